"""Scores everything in scope against a question."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treering.embeddings.encoder import Calibration, Vectors
from treering.embeddings.index import Mask
from treering.embeddings.terms import terms
from treering.graph.model import Event, Memory
from treering.graph.state import State
from treering.service.catalog import Catalog
from treering.service.recall.recipe import Recipe

KEYWORD_WEIGHT = 0.3


@dataclass(frozen=True)
class Question:
    text: str
    vector: Vectors | None
    calibration: Calibration | None


@dataclass(frozen=True)
class Candidate:
    node: Event | Memory  # what to show
    slot: int  # what matched: the node, an older version of it, or the event that produced it
    score: float


class Ranking:
    """Built and read under the store's lock."""

    def __init__(self, state: State, catalog: Catalog, question: Question, scope: Mask, recipe: Recipe) -> None:
        self.state, self.catalog, self.question, self.scope, self.recipe = state, catalog, question, scope, recipe
        self.matches = catalog.index.match(terms(question.text) if recipe.keyword else [], question.vector, scope)
        self.weights = self.matches.row_keywords.weights
        self.similarity = (
            question.calibration.scale(self.matches.cosine) if question.calibration else self.matches.cosine
        )
        if recipe.keyword or recipe.vector:
            self.scores = KEYWORD_WEIGHT * _standard(self.matches.keyword, scope, 0.3)
            self.scores += (1 - KEYWORD_WEIGHT) * _standard(self.similarity, self.matches.embedded, 0.1)
            self.found = (self.matches.keyword > 0) | self.matches.embedded
        else:
            self.scores = np.argsort(np.argsort(catalog.time.values, kind="stable")).astype(np.float32)
            self.found = scope

    def relevant(self, slot: int) -> bool:
        coverage = self.matches.keyword[slot] / max(sum(self.weights.values()), 1e-6)
        return bool(self.similarity[slot] + 0.5 * coverage >= 0.35 or coverage >= 0.4)

    def slots(self, within: Mask | None = None, first: int = 128) -> Iterator[int]:
        """Best first. Only as many are sorted as are asked for; among equals the newer leads."""
        pool = np.flatnonzero(self.found if within is None else self.found & within)
        while len(pool):
            scores = self.scores[pool]
            top = scores >= (np.partition(scores, -first)[-first] if len(pool) > first else -np.inf)
            yield from pool[top][np.argsort(scores[top], kind="stable")[::-1]].tolist()
            pool, first = pool[~top], first * 8

    def candidates(self, *, as_stored: bool = False) -> Iterator[Candidate]:
        """Best first, each once. An old version yields the newest, and a finished event its result."""
        seen: set[str] = set()
        for slot in self.slots():
            node = self._shown_for(self.catalog.ids[slot], as_stored)
            if node and node.id not in seen:
                seen.add(node.id)
                yield Candidate(node, slot, float(self.scores[slot]))

    def score_of(self, node_id: str) -> float:
        slot = self.catalog.slots.get(node_id)
        return 0.0 if slot is None else float(self.scores[slot])

    def why(self, candidate: Candidate) -> str:
        slot = candidate.slot
        reasons = []
        if self.matches.embedded[slot]:
            reasons.append(f"meaning {self.similarity[slot]:.2f}")
        if self.matches.keyword[slot] > 0:
            reasons.append(f"keywords {self.matches.keyword[slot]:.1f}")
        matched = self.catalog.ids[slot]
        if matched != candidate.node.id:
            reasons.append(f"through {'its event' if matched in self.state.events else 'an older version,'} {matched}")
        return ", ".join(reasons) or "recent"

    def _shown_for(self, node_id: str, as_stored: bool) -> Event | Memory | None:
        if event := self.state.events.get(node_id):
            return event if as_stored else self.state.result(event) or event
        if as_stored or not self.recipe.supersede:
            return self.state.memories[node_id]
        return self.state.newest(node_id)


def _standard(values: Vectors, among: Mask, least_spread: float) -> Vectors:
    sample = values[among]
    if not len(sample):
        return np.zeros_like(values)
    return np.where(among, (values - sample.mean()) / max(float(sample.std()), least_spread), np.float32(0))
