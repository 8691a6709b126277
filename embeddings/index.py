"""Hybrid search in memory. A document has a slot; each of its passages has a row, with terms and a vector."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.columns import Column
from treering.embeddings.encoder import Vectors
from treering.embeddings.keywords import KeywordIndex, KeywordScores
from treering.embeddings.terms import terms
from treering.embeddings.vectors import VectorCache

Mask = NDArray[np.bool_]


def passage_key(text: str) -> int:
    """What a passage's vector is stored under. Equal texts share a vector, and a changed text needs a new one."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


@dataclass(frozen=True)
class Matches:
    """How well each slot answers a query, by its best passage."""

    keyword: Vectors
    cosine: Vectors
    embedded: Mask  # where `cosine` means something
    row_keywords: KeywordScores
    row_cosines: Vectors


class HybridIndex:
    """Slots are never reused: a changed document takes a new one. Not thread-safe."""

    def __init__(self) -> None:
        self.waiting: dict[int, str] = {}  # passages without a vector, by key
        self._keywords = KeywordIndex()
        self._vectors: VectorCache | None = None
        self._first_row = Column(np.intp)
        self._slot = Column(np.intp)
        self._key = Column(np.int64)
        self._later_rows = Column(np.intp)  # every row but the first of its slot
        self._rows_of_key: dict[int, list[int]] = {}

    def add(self, passages: Sequence[str]) -> int:
        slot = len(self._first_row)
        self._first_row.append(len(self._slot))
        for number, text in enumerate(passages):
            row, key = len(self._slot), passage_key(text)
            self._slot.append(slot)
            self._key.append(key)
            self._keywords.add(terms(text))
            if number:
                self._later_rows.append(row)
            twins = self._rows_of_key.setdefault(key, [])
            if self._vectors:
                self._vectors.add_row()
            if not twins:
                self.waiting[key] = text
            elif self._vectors and key not in self.waiting:
                self._vectors.put([row], self._vectors.get(twins[:1]))
            twins.append(row)
        return slot

    def remove(self, slot: int) -> None:
        """Lets go of a slot's keys. The caller keeps the slot out of every later scope."""
        for row, key in zip(self.rows(slot), self.keys(slot), strict=True):
            self._rows_of_key[key].remove(row)
            if not self._rows_of_key[key]:
                del self._rows_of_key[key]
                self.waiting.pop(key, None)

    def rows(self, slot: int) -> range:
        starts = self._first_row.values
        return range(starts[slot], starts[slot + 1] if slot + 1 < len(starts) else len(self._slot))

    def keys(self, slot: int) -> list[int]:
        rows = self.rows(slot)
        return [int(key) for key in self._key.values[rows.start : rows.stop]]

    def unused(self, keys: Iterable[int]) -> list[int]:
        return [key for key in keys if key not in self._rows_of_key]

    def put_vectors(self, keys: Sequence[int], vectors: Vectors) -> list[int]:
        """Takes the vectors that passages are waiting for, and returns their positions in `keys`."""
        self._vectors = self._vectors or VectorCache(vectors.shape[1], len(self._slot))
        taken = [position for position, key in enumerate(keys) if self.waiting.pop(key, None) is not None]
        pairs = [(row, position) for position in taken for row in self._rows_of_key[keys[position]]]
        if pairs:
            self._vectors.put([row for row, _ in pairs], vectors[[position for _, position in pairs]])
        return taken

    def vectors(self, rows: Sequence[int]) -> Vectors | None:
        """Zero for a row that has none; None if no row has one."""
        return self._vectors.get(rows) if self._vectors else None

    def match(self, query_terms: list[str], query_vector: Vectors | None, scope: Mask) -> Matches:
        keywords = self._keywords.score(query_terms, scope[self._slot.values])
        if query_vector is None or self._vectors is None:
            cosines, embedded = np.zeros(len(self._slot), np.float32), np.zeros(len(scope), np.bool_)
        else:
            cosines = self._vectors.cosines(query_vector)
            embedded = scope & self._vectors.filled[self._first_row.values] if self.waiting else scope
        return Matches(self._best(keywords.scores), self._best(cosines), embedded, keywords, cosines)

    def best_row(self, slot: int, matches: Matches) -> int:
        """The passage of a slot that fits the query best."""
        rows = self.rows(slot)
        if len(rows) == 1:
            return rows.start
        keyword = matches.row_keywords.scores[rows.start : rows.stop]
        cosine = matches.row_cosines[rows.start : rows.stop]
        blend = keyword / max(float(keyword.max()), 1e-6) + (cosine - cosine.min()) / max(float(np.ptp(cosine)), 0.1)
        return rows.start + int(blend.argmax())

    def _best(self, by_row: Vectors) -> Vectors:
        later = self._later_rows.values
        if not len(later):
            return by_row
        by_slot = by_row[self._first_row.values]
        np.maximum.at(by_slot, self._slot.values[later], by_row[later])
        return by_slot
