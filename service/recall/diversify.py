"""Reorders hits by maximal marginal relevance, so that they do not say the same thing twice."""

from __future__ import annotations

import numpy as np

from treering.embeddings.mmr import COSINE_RAMP, diversify, redundancy
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.service.recall import weights
from treering.service.recall.candidates import Candidate, Ranking
from treering.service.store.search_index import NONE, searchable_text
from treering.service.text.statements import adds_nothing


def diversify_hits(ranking: Ranking, candidates: list[Candidate]) -> tuple[list[Candidate], dict[str, str]]:
    """Returns the hits in their new order, and maps each dropped id to the id that it repeats."""
    index, calibration = ranking.index, ranking.query.calibration
    if len(candidates) < 2 or calibration is None or not ranking.query.recipe.diversity:
        return candidates, {}
    slots = np.array([index.slots.get(candidate.node.id, candidate.slot) for candidate in candidates])
    rows = index.passages.best_rows(slots, ranking.matches)
    vectors = index.passages.vectors(rows)
    if vectors is None:
        return candidates, {}
    # Where everything is alike, as in one long conversation, it takes more to be a repeat.
    size = ranking.scope.selection.rows.count
    typical = 0.0 if (centre := ranking.scope.centre) is None else float(centre @ centre)
    usual = min(
        max(typical - calibration.unrelated, 0) * size / (size + weights.USUAL_SIMILARITY_PASSAGES),
        weights.MAX_USUAL_SIMILARITY,
    )
    stretch = (1 - calibration.unrelated) / (1 - calibration.unrelated - usual)
    meaning = calibration.scale(1 - (1 - vectors @ vectors.T) * np.float32(stretch))
    if np.count_nonzero(meaning > COSINE_RAMP[0]) <= len(rows):
        return candidates, {}
    words = index.passages.term_overlap(rows)
    short = np.array([len(searchable_text(candidate.node)) <= weights.SHORT_TEXT_CHARS for candidate in candidates])
    sentences = short & ~(index.is_produced.values[slots] | index.is_event.values[slots])
    words += np.where(
        index.thread.values[slots] != NONE,
        weights.TURN_OVERLAP,
        np.where(sentences, weights.SHORT_TEXT_OVERLAP, weights.LONG_TEXT_OVERLAP),
    )
    cjk = index.is_cjk.values[slots]
    words[cjk[:, None] != cjk] = 1  # a translation shares no words

    def repeats(shown: int, other: int) -> bool:
        if candidates[other].node.id in ranking.reader.conflicts(candidates[shown].node.id):
            return False
        return adds_nothing(*(_said(ranking.reader, candidates[at].node) for at in (shown, other)))

    order, dropped = diversify(
        [c.score for c in candidates], redundancy(meaning, words), weights.REPEAT_PENALTY, repeats
    )
    left_out = {candidates[left].node.id: candidates[kept].node.id for left, kept in dropped.items()}
    return [candidates[position] for position in order], left_out


def _said(reader: Reader, node: Event | Memory) -> str:
    if isinstance(node, Memory) and node.event:
        return f"{reader.event(node.event).title}. {node.text}"
    return searchable_text(node)
