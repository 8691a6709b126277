"""Gives everything in scope a base score from its keywords and its vector. The boosts then add to that score."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntFlag
from functools import cache

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.encoder import Vectors
from treering.embeddings.hybrid_index import Mask
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.service.memories.lifecycle import Lifecycle
from treering.service.recall import weights
from treering.service.recall.query import ParsedQuery
from treering.service.store.search_index import SearchIndex, SearchScope, Slots

_UNFOUND = np.float32(-1e9)


class Reason(IntFlag):
    """The boosts that a slot has received, which `why` puts into words."""

    AUTHOR = 1
    DATE = 2
    THREAD = 4
    LINK = 8
    DEPENDENCY = 16
    SIBLING = 32
    MENTION = 64
    PLANNED_TOGETHER = 128
    BASIS_OF_SIMILAR = 256
    FILE = 512
    USEFUL = 1024
    NOISY = 2048


_WORDS = {
    Reason.AUTHOR: "its author is named",
    Reason.DATE: "its date is named",
    Reason.THREAD: "the turns around it match",
    Reason.LINK: "linked to a hit",
    Reason.DEPENDENCY: "the task depends on it",
    Reason.SIBLING: "same parent as the task",
    Reason.MENTION: "the task mentions it",
    Reason.PLANNED_TOGETHER: "planned just before the task",
    Reason.BASIS_OF_SIMILAR: "similar work depends on it",
    Reason.FILE: "it names the file",
    Reason.USEFUL: "marked useful",
    Reason.NOISY: "marked noisy",
}


@dataclass(slots=True)
class Candidate:
    """A hit, with its score."""

    node: Event | Memory  # what to show
    slot: int  # what matched: the node, an older version of it, or the event that produced it
    score: float
    probability: float = 0.0  # that it answers the query, once `relevance.relevant` has weighed it


class Ranking:
    """The scores of one query, in arrays with one entry per slot. It is valid inside one read of the store."""

    def __init__(self, reader: Reader, source: SearchIndex, query: ParsedQuery, scope: SearchScope) -> None:
        self.reader, self.source, self.query, self.scope = reader, source, query, scope
        self.index = scope.index
        self.matches = matches = self.index.passages.match(query.terms, query.vector, scope.selection)
        self.term_weights = matches.row_keywords.weights
        self.similarity = query.calibration.scale(matches.cosine) if query.calibration else matches.cosine
        self.base = self._base() if query.recipe.keyword or query.recipe.vector else self._recency()
        self.scores = self.base.copy()
        self.reasons = np.zeros(len(self.base), np.uint16)
        # Evidence of relevance, on the scale of `similarity`: from a named author or day, and from the surroundings.
        self.named = np.zeros(len(self.base), np.float32)
        self.support = np.zeros(len(self.base), np.float32)
        self.rivals: dict[str, list[Memory]] = {}  # what `rivals_of` has found

    def boost(self, slots: Slots, score: float | NDArray[np.floating], reason: Reason, support: float = 0.0) -> None:
        """Adds to the slots' scores, and with `support` to their evidence of relevance."""
        self.scores[slots] += score
        self.reasons[slots] |= reason.value
        if support:
            self.support[slots] += support

    def break_ties(self, lifecycle: Lifecycle, count: int) -> None:
        """Adds a little for each memory's confidence, among the best `count`. The rest count as the least of those."""
        slots = self.best(count)
        if self.index.trusted_on != (today := lifecycle.today):
            self.index.trust, self.index.trusted_on = {}, today
        known, ids = self.index.trust, [self.index.ids[slot] for slot in slots.tolist()]
        known.update({node_id: lifecycle.trust(node_id) for node_id in ids if node_id not in known})
        found = list(map(known.__getitem__, ids))
        trust = np.full(len(self.scores), min(found, default=0), np.float32)
        trust[slots] = found
        self.scores += np.float32(weights.CONFIDENCE) * trust

    def best(self, count: int, among: Slots | None = None) -> Slots:
        """Returns the best slots, best first. Among equals the newer comes first."""
        scores = self.scores if among is None else self.scores[among]
        least = _UNFOUND / 2
        if len(scores) > count:
            # The k-th best of the blocks' leaders is soon found, and lies a little under the k-th best of all.
            blocks = max(len(scores) // (8 * count), 1)
            leaders = scores[: len(scores) // blocks * blocks].reshape(blocks, -1).max(axis=0)
            least = max(least, np.partition(leaders, -count)[-count])
        top = (scores >= least).nonzero()[0]
        age = self.index.number.values[top] if among is None else top
        top = top[np.lexsort((age, scores[top]))[: -count - 1 : -1]]
        return top if among is None else among[top]

    def score_of(self, node_id: str) -> float:
        """Returns a node's base score."""
        slot = self.index.slots.get(node_id)
        return float(_UNFOUND) if slot is None else self.base.item(slot)

    def why(self, candidate: Candidate) -> str:
        """Says in a few words why a hit was found."""
        slot = candidate.slot
        reasons = []
        if self.matches.embedded[slot]:
            reasons.append(f"meaning {self.similarity.item(slot):.2f}")
        if (keywords := self.matches.keyword.item(slot)) > 0:
            reasons.append(f"keywords {keywords:.1f}")
        reasons += _words(self.reasons.item(slot))
        matched = self.index.ids[slot]
        if matched != candidate.node.id:
            reasons.append(
                f"through {'its event' if self.reader.find_event(matched) else 'an older version,'} {matched}"
            )
        return ", ".join(reasons) or "recent"

    def _base(self) -> Vectors:
        matches, selection = self.matches, self.scope.selection
        inside = None if selection.whole else selection.slots
        ample = weights.FULL_KEYWORD_COVERAGE * sum(sorted(self.term_weights.values())[-weights.RAREST_TERMS :]) or 1.0
        keyword = matches.keyword * np.minimum(matches.keyword * np.float32(1 / ample), 1)
        scores = self._standard(keyword, inside, weights.MIN_KEYWORD_DEVIATION, weights.KEYWORD_SHARE)
        embedded = inside if matches.embedded is selection.slots else matches.embedded
        foreign = self.scope.scripts[not self.query.is_cjk]
        if self.query.vector is not None:
            self.similarity[foreign] += weights.OTHER_SCRIPT_EVIDENCE
        meaning = self._standard(self.similarity, embedded, weights.MIN_SIMILARITY_DEVIATION, 1 - weights.KEYWORD_SHARE)
        meaning[foreign] *= weights.OTHER_SCRIPT_FACTOR
        if embedded is not None:
            meaning *= embedded
        scores += meaning
        return scores if embedded is None else np.where(embedded | (matches.keyword > 0), scores, _UNFOUND)

    def _recency(self) -> Vectors:
        places = np.full(len(self.scope.mask), _UNFOUND)
        slots = self.scope.in_order
        places[slots] = np.argsort(np.argsort(self.index.time.values[slots], kind="stable"))
        return places

    def _standard(self, values: Vectors, among: Mask | None, least_spread: float, weight: float) -> Vectors:
        """Returns weighted z-scores."""
        count, total, squares = self.scope.sums(values, slice(None) if among is None else among)
        if not count:
            return np.zeros_like(values)
        mean = total / count
        return (values - np.float32(mean)) * np.float32(weight / max(squares / count - mean**2, least_spread**2) ** 0.5)


@cache
def _words(reasons: int) -> list[str]:
    return [words for reason, words in _WORDS.items() if reason & reasons]
