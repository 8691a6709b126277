"""Putting search hits in an order that does not say the same thing twice."""

from __future__ import annotations

import re
from functools import cache

import numpy as np

from treering.embeddings.diversity import diversify
from treering.service.catalog import body
from treering.service.recall.ranking import Candidate, Ranking

# What repeating a shown item costs, in standard deviations of score.
PENALTY = 3.0
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NEGATION = re.compile(r"\b(?:not|no|never|without|cannot)\b|n['’]t\b|[不没别勿禁无]", re.IGNORECASE)


def varied(ranking: Ranking, candidates: list[Candidate]) -> tuple[list[Candidate], dict[str, str]]:
    """The new order, and each id left out with the id that it repeats."""
    catalog, calibration = ranking.catalog, ranking.question.calibration
    if len(candidates) < 2 or calibration is None or not ranking.recipe.diversity:
        return candidates, {}
    vectors = catalog.index.vectors(
        [catalog.index.best_row(catalog.slots[c.node.id], ranking.matches) for c in candidates]
    )
    if vectors is None:
        return candidates, {}

    @cache
    def particulars(position: int) -> tuple[frozenset[str], bool]:
        text = body(candidates[position].node)
        return frozenset(_NUMBER.findall(text)), bool(_NEGATION.search(text))

    scores = np.array([candidate.score for candidate in candidates], np.float32)
    likeness = calibration.scale(vectors @ vectors.T)
    order, dropped = diversify(scores, likeness, PENALTY, lambda one, other: particulars(one) == particulars(other))
    repeats = {candidates[left].node.id: candidates[kept].node.id for left, kept in dropped.items()}
    return [candidates[position] for position in order], repeats
