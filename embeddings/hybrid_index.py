"""Hybrid search in memory. A document has a slot; each of its passages has a row, with terms and a vector."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.bm25 import Entries, KeywordIndex, KeywordScores, RowSelection, TermBits
from treering.embeddings.columns import Column
from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors.cache import VectorCache
from treering.embeddings.vectors.table import Keys

Mask = NDArray[np.bool_]
T = TypeVar("T", bound=np.generic)
# A passage: the key of its vector, its number of terms, and how many of those are distinct.
PASSAGE = np.dtype([("key", "<i8"), ("length", "<i4"), ("entries", "<i4")])


def passage_key(text: str) -> int:
    """Returns the hash that a passage's vector is stored under, so that equal texts share a vector."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


@dataclass(frozen=True)
class Selection:
    """The slots to search, valid until the next `extend`."""

    slots: Mask
    rows: RowSelection
    whole: bool  # every slot is selected


@dataclass(frozen=True)
class Matches:
    """The keyword score and the cosine of each slot for one query, taken from its best passage."""

    keyword: Vectors
    held: TermBits  # the query's terms in any of its passages
    cosine: Vectors
    embedded: Mask  # where `cosine` means something
    row_keywords: KeywordScores
    row_cosines: Vectors


class HybridIndex:
    """A keyword index and a vector index over the same passages.

    Several threads may search it while one gives it vectors, but not while it is extended.
    """

    def __init__(self) -> None:
        self._keywords = KeywordIndex()
        self._vectors: VectorCache | None = None
        self._first_row = Column(np.intp)
        self._slot = Column(np.intp)
        self._key = Column(np.int64)
        self._later_rows = Column(np.intp)  # every row but the first of its slot

    def __len__(self) -> int:
        return len(self._key)

    def extend(self, counts: NDArray[np.integer], passages: NDArray[np.void], entries: Entries) -> None:
        """Gives the next slots `counts` of the passages each. They have no vectors until `put_vectors`."""
        starts = counts.cumsum() - counts
        self._later_rows.extend(len(self) + np.delete(np.arange(len(passages)), starts))
        self._slot.extend((len(self._first_row) + np.arange(len(counts))).repeat(counts))
        self._first_row.extend(len(self) + starts)
        self._key.extend(passages["key"])
        self._keywords.extend(entries, passages["entries"].astype(np.int64), passages["length"])
        if self._vectors:
            self._vectors.add_rows(len(passages))

    def rows(self, slot: int) -> range:
        """Returns the rows of a slot's passages."""
        starts = self._first_row.values
        return range(starts.item(slot), starts.item(slot + 1) if slot + 1 < len(starts) else len(self._slot))

    def put_vectors(self, keys: Keys, vectors: Vectors) -> None:
        """Gives the vectors to the passages that have these keys and no vector yet. Zeros are no vector."""
        if not len(usable := np.flatnonzero(vectors.any(axis=1))):
            return
        cache = self._vectors or VectorCache(vectors.shape[1], len(self))
        rows, order = np.flatnonzero(~cache.filled), usable[keys[usable].argsort()]
        found = order.take(np.searchsorted(keys[order], self._key.values[rows]), mode="clip")
        same = keys[found] == self._key.values[rows]
        cache.put(rows[same], vectors[found[same]])
        self._vectors = cache

    def vectors(self, rows: Sequence[int]) -> Vectors | None:
        """Returns the rows' vectors, with zeros for a row that has none, or None if the index has no vectors yet."""
        return self._vectors.get(rows) if self._vectors else None

    def select(self, slots: Mask, stands_for: Vectors | None = None) -> Selection:
        """Prepares a search of the slots in a mask. Each may stand for some of a larger collection's documents."""
        of_row = self._slot.values
        rows = self._keywords.select(slots[of_row], None if stands_for is None else stands_for[of_row])
        return Selection(slots, rows, bool(slots.all()))

    def match(self, query_terms: list[str], query_vector: Vectors | None, selection: Selection) -> Matches:
        """Scores every slot against a query, by keywords and, if there is a query vector, by cosine."""
        scope = selection.slots
        keywords = self._keywords.score(query_terms, selection.rows)
        if query_vector is None or self._vectors is None:
            cosines, embedded = np.zeros(len(self._slot), np.float32), np.zeros(len(scope), np.bool_)
        else:
            filled = self._vectors.filled
            embedded = scope if filled.all() else scope & filled[self._first_row.values]
            cosines = self._vectors.cosines(query_vector)
        best, held = self._per_slot(keywords.scores, np.maximum), self._per_slot(keywords.held, np.bitwise_or)
        return Matches(best, held, self._per_slot(cosines, np.maximum), embedded, keywords, cosines)

    def similar_slots(
        self, query_terms: list[str], selection: Selection, among: Mask, terms: int, count: int
    ) -> list[int]:
        """Returns up to `count` of the slots in `among` that best match the query's `terms` rarest terms."""
        scores = self._keywords.score(query_terms, selection.rows, terms).scores * among[self._slot.values]
        rows = np.flatnonzero(scores > scores.max(initial=0) / 2)
        best = rows[np.argsort(scores[rows], kind="stable")[: -count - 1 : -1]]
        return list(dict.fromkeys(self._slot.values[best].tolist()))

    def mean_vector(self, slots: NDArray[np.intp]) -> Vectors | None:
        """Returns the mean vector of the slots' first passages, or None if there is none."""
        return self._vectors.get(self._first_row.values[slots]).mean(axis=0) if self._vectors and len(slots) else None

    def term_overlap(self, rows: Sequence[int]) -> Vectors:
        """Returns a matrix that estimates, at [i, j], the share of row j's terms that row i contains too."""
        return self._keywords.term_overlap(rows)

    def best_rows(self, slots: NDArray[np.intp], matches: Matches) -> list[int]:
        """Returns the `best_row` of each slot, and skips the work for slots with one passage."""
        first = self._first_row.values[slots]
        rows: list[int] = first.tolist()
        for at in np.flatnonzero(self._slot.values.take(first + 1, mode="clip") == slots).tolist():
            rows[at] = self.best_row(slots.item(at), matches)
        return rows

    def best_row(self, slot: int, matches: Matches) -> int:
        """Returns the row of the slot's passage that fits the query best."""
        rows = self.rows(slot)
        if len(rows) == 1:
            return rows.start
        keyword = matches.row_keywords.scores[rows.start : rows.stop].tolist()
        cosine = matches.row_cosines[rows.start : rows.stop].tolist()
        most, spread = max(*keyword, 1e-6), max(max(cosine) - min(cosine), 0.1)
        return max(rows, key=lambda row: keyword[row - rows.start] / most + cosine[row - rows.start] / spread)

    def _per_slot(self, by_row: NDArray[T], merge: np.ufunc) -> NDArray[T]:
        later = self._later_rows.values
        if not len(later):
            return by_row
        by_slot = by_row.take(self._first_row.values)
        merge.at(by_slot, self._slot.values.take(later), by_row.take(later))
        return by_slot
