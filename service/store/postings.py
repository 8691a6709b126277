"""A bounded cache of the passages that hold a term, which a large scope would take milliseconds to read each time."""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treering.service.store.passage_tables import PASSAGE_BITS, Numbers, PassageTables

# Of a term that more passages hold, only the count and the latest are kept.
MOST_POSTINGS = 150_000
_CACHE_BYTES, _ENTRY_BYTES = 24 << 20, 800
# After a write the latest postings are read again, and more of them until the oldest few are as they were.
_LATEST, _OVERLAP, _DEEPER = 64, 8, 32


class Postings(NamedTuple):
    """The passages that hold a term, in about two bytes each."""

    frequency: int
    first: int  # the first document's number
    gaps: NDArray[np.unsignedinteger]  # from each passage's document to the next one's
    later: NDArray[np.int32]  # where a passage is not the first of its document
    places: NDArray[np.uint16]  # the places of those in their documents

    @classmethod
    def of(cls, passages: Numbers, frequency: int) -> Postings:
        """Packs passages' numbers, which are in ascending order."""
        documents, places = passages >> PASSAGE_BITS, (passages & 2**PASSAGE_BITS - 1).astype(np.uint16)
        gaps, later = np.diff(documents, prepend=documents[:1]), np.flatnonzero(places).astype(np.int32)
        narrow = gaps.astype(np.min_scalar_type(gaps.max(initial=0)))
        return cls(frequency, int(documents[:1].sum()), narrow, later, places[later])

    @property
    def size(self) -> int:
        """About how many bytes they take."""
        return _ENTRY_BYTES + self.gaps.nbytes + self.later.nbytes + self.places.nbytes

    def passages(self) -> Numbers:
        """Returns the passages' numbers, in ascending order."""
        numbers = self.gaps.astype(np.int64)
        numbers[:1] = self.first
        numbers.cumsum(out=numbers)
        numbers <<= PASSAGE_BITS
        numbers[self.later] |= self.places
        return numbers


class _Entry(NamedTuple):
    postings: Postings
    position: object  # of the tables, when they were read
    total: int  # how many passages the scope had then; once it has fewer, they are read again whole


class PostingsCache:
    """It may still list a passage that an edit has replaced. That costs a candidate, since no document is found."""

    def __init__(self) -> None:
        self._entries: dict[tuple[frozenset[int], int], _Entry] = {}  # the last used comes last
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, tables: PassageTables, partitions: frozenset[int], total: int, term: int) -> Postings:
        """Returns a hashed term's postings in a scope of `total` passages."""
        key, position = (partitions, term), tables.position
        entry = self._entries.get(key)
        if entry is None or entry.position != position or position is None:
            old = entry.postings if entry and entry.total <= total else None
            entry = _Entry(_read(tables, partitions, term, old), position, total)
        with self._lock:
            if replaced := self._entries.pop(key, None):
                self._bytes -= replaced.postings.size
            self._entries[key] = entry
            self._bytes += entry.postings.size
            while self._bytes > _CACHE_BYTES:
                self._bytes -= self._entries.pop(next(iter(self._entries))).postings.size
        return entry.postings

    def clear(self) -> None:
        """Lets go of everything."""
        with self._lock:
            self._entries, self._bytes = {}, 0


def _read(tables: PassageTables, partitions: frozenset[int], term: int, old: Postings | None) -> Postings:
    """Reads a term's postings, or only those that are newer than the `old` ones."""
    known = old.passages() if old else np.zeros(0, np.int64)
    most = _LATEST if len(known) else MOST_POSTINGS
    while len(latest := np.sort(tables.holding([term], partitions, most))) == most:
        start = int(known.searchsorted(latest[0]))
        if old and np.array_equal(known[start : start + _OVERLAP], latest[:_OVERLAP]):
            joined = np.concatenate([known[:start], latest])
            frequency = old.frequency + len(joined) - len(known)
            break
        if most >= MOST_POSTINGS:
            joined, frequency = latest, tables.frequency(term, partitions)
            break
        most = min(most * _DEEPER, MOST_POSTINGS)
    else:
        joined, frequency = latest, len(latest)
    return Postings.of(joined[-MOST_POSTINGS:], frequency)
