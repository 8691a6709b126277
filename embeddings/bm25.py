"""Keyword search: BM25 over the hashed terms of passages, or rows, which are held in arrays."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.columns import Column

K1 = 1.2
# Passages are bounded in length, and a longer one mostly says more, so length counts for little.
B = 0.3
# A long question is scored by its rarest terms, as many as there are bits to note which of them a row holds.
MAX_TERMS = 32
_SKETCH_BITS = 512
_COUNT_BITS = 4
_MAX_COUNT = 2**_COUNT_BITS - 1
_BITS = np.uint32(1) << np.arange(MAX_TERMS, dtype=np.uint32)
# Up to this many entries are scanned for each query, which takes less time than sorting them once.
_SCANNED_ENTRIES = 50_000
_FILTER_SIZE = 2**14

TermBits = NDArray[np.uint32]
Entries = NDArray[np.int64]
Rows = NDArray[np.int32]


@dataclass(frozen=True)
class KeywordScores:
    """The BM25 score of every row for one query, and the query terms that each row contains."""

    scores: NDArray[np.float32]  # one per row
    held: TermBits  # for each row, a bit for each term in `present`
    present: list[str]  # the query's terms that some row in scope holds
    weights: dict[str, float]  # the inverse document frequency of those, and of the terms that no row holds

    def coverage(self, held: TermBits) -> NDArray[np.float32]:
        """Returns the share of the query's weight that each of these sets of terms has."""
        bits = np.unpackbits(held.view(np.uint8), bitorder="little").reshape(-1, MAX_TERMS)
        return bits[:, : len(self.present)] @ self._shares

    @cached_property
    def _shares(self) -> NDArray[np.float32]:
        total = sum(self.weights.values())
        return np.array([self.weights[term] / total for term in self.present], np.float32)


@dataclass(frozen=True)
class RowSelection:
    """The rows to search, with statistics from these rows alone, so that other projects never affect a rank."""

    mask: NDArray[np.bool_]
    count: int
    length_norms: NDArray[np.float32]
    # If the rows only stand for a larger collection of `count` rows: how many of those hold each term.
    frequencies: Mapping[str, int] = field(default_factory=dict)


@lru_cache(maxsize=20_000)
def term_hash(term: str) -> int:
    """Returns the 59 bits by which a term is stored and compared."""
    data = term.encode()
    return (zlib.crc32(data[::-1]) >> 5) << 32 | zlib.crc32(data)


def count_terms(terms: list[str]) -> list[int]:
    """Returns an entry for each distinct term, which packs its hash and its count."""
    counts = Counter(map(term_hash, terms))
    return [term << _COUNT_BITS | (count if count < _MAX_COUNT else _MAX_COUNT) for term, count in counts.items()]


def hashes_of(entries: Entries) -> Entries:
    """Returns the hash of each entry's term."""
    return entries >> _COUNT_BITS


def rarity(holders: int, count: int) -> float:
    """Returns Lucene's inverse document frequency of a term that `holders` of `count` rows have."""
    return math.log(1 + (count - holders + 0.5) / (holders + 0.5))


class KeywordIndex:
    """The terms of each row, in memory. Several threads may search it at once, but not while rows are added."""

    def __init__(self) -> None:
        self._entries, self._row = Column(np.int64), Column(np.int32)
        self._ends = Column(np.intp, length=1)  # row n has the entries from _ends[n] to _ends[n + 1]
        self._lengths = Column(np.float32)
        # The earlier entries in the order of their terms, and their rows. The later ones are scanned.
        self._inverted = self._entries.values, self._row.values

    def add(self, terms: list[str]) -> None:
        """Adds the next row, which has these terms."""
        entries = np.array(count_terms(terms), np.int64)
        self._entries.extend(entries)
        self._row.extend(np.full(len(entries), len(self._lengths)))
        self._ends.append(len(self._entries))
        self._lengths.append(len(terms))

    def extend(self, entries: Entries, sizes: Entries, lengths: Entries) -> None:
        """Adds rows, each with as many of the entries as `sizes` says, and with `lengths` terms in all."""
        self._ends.extend(len(self._entries) + sizes.cumsum())
        self._entries.extend(entries)
        self._row.extend((len(self._lengths) + np.arange(len(sizes), dtype=np.int32)).repeat(sizes))
        self._lengths.extend(lengths)

    def term_overlap(self, rows: Sequence[int]) -> NDArray[np.float32]:
        """Returns a matrix that estimates, at [i, j], the share of row j's terms that row i contains too."""
        entries, ends = self._entries.values, self._ends.values
        held = [entries[ends.item(row) : ends.item(row + 1)] for row in rows]
        bits = np.zeros((len(rows), _SKETCH_BITS), np.float32)
        bits[np.arange(len(rows)).repeat(list(map(len, held))), hashes_of(np.concatenate(held)) % _SKETCH_BITS] = 1
        common = bits @ bits.T
        sizes = np.maximum(common.diagonal(), 1)
        by_chance = sizes[:, None] / np.float32(_SKETCH_BITS + 1)
        return np.asarray((common / sizes - by_chance) / (1 - by_chance))

    def select(self, mask: NDArray[np.bool_], stands_for: NDArray[np.float32] | None = None) -> RowSelection:
        """Computes the length statistics of the rows in `mask`. They are valid until the next `add`.

        `stands_for` says how many rows of a larger collection each one represents.
        """
        lengths = self._lengths.values
        count = int(np.count_nonzero(mask)) if stands_for is None else round(float(stands_for.sum(where=mask)))
        total = (lengths if stands_for is None else lengths * stands_for).sum(where=mask)
        average = max(float(total) / max(count, 1), 1.0)
        return RowSelection(mask, count, K1 * (1 - B) + (K1 * B / average) * lengths)

    def score(self, terms: list[str], scope: RowSelection, max_terms: int = MAX_TERMS) -> KeywordScores:
        """Scores the rows in scope on the query's rarest terms, by Okapi BM25 with Lucene's idf."""
        size, distinct = len(scope.mask), list(dict.fromkeys(terms))
        found: dict[str, tuple[Entries, Rows]] = {}
        weights: dict[str, float] = {}
        for term, (entries, rows) in zip(distinct, self._postings(distinct), strict=True):
            if len(rows) and (scope.count != size or scope.frequencies):
                inside = scope.mask.take(rows)
                entries, rows = entries[inside], rows[inside]
            holders = min(max(len(rows), scope.frequencies.get(term, 0)), scope.count)
            weights[term] = rarity(holders, scope.count)
            if holders:
                found[term] = entries, rows
        present = sorted(found, key=weights.__getitem__, reverse=True)
        for term in present[max_terms:]:
            del weights[term]
        del present[max_terms:]
        scores, held = np.zeros(size, np.float32), np.zeros(size, np.uint32)
        if present:
            sizes = [len(found[term][1]) for term in present]
            counts = (np.concatenate([found[term][0] for term in present]) & _MAX_COUNT).astype(np.float32)
            holding = np.concatenate([found[term][1] for term in present]).astype(np.intp)
            gains = np.array([weights[term] * (K1 + 1) for term in present], np.float32).repeat(sizes)
            np.add.at(scores, holding, gains * counts / (counts + scope.length_norms.take(holding)))
            np.add.at(held, holding, _BITS[: len(present)].repeat(sizes))
        return KeywordScores(scores, held, present, weights)

    def _postings(self, terms: list[str]) -> Iterator[tuple[Entries, Rows]]:
        """Yields the entries of each term, and their rows."""
        entries, rows, inverted = self._entries.values, self._row.values, self._inverted
        if len(entries) - len(inverted[0]) > max(_SCANNED_ENTRIES, len(entries) // 16):
            inverted = self._inverted = _by_term(entries, rows)
        hashes = np.array([term_hash(term) for term in terms], np.int64)
        wanted = np.zeros(_FILTER_SIZE, np.bool_)
        wanted[hashes & (_FILTER_SIZE - 1)] = True
        done = len(inverted[0])
        likely = done + np.flatnonzero(wanted.take(hashes_of(entries[done:]) & (_FILTER_SIZE - 1)))
        runs = [run for run in (inverted, _by_term(entries[likely], rows[likely])) if len(run[0])] or [inverted]
        bounds = (hashes << _COUNT_BITS)[:, None] + (0, _MAX_COUNT)
        spans = [np.searchsorted(run[0], bounds, "right").tolist() for run in runs]
        for each in zip(*spans, strict=True):
            parts = [(run[0][start:end], run[1][start:end]) for run, (start, end) in zip(runs, each, strict=True)]
            held, holders = zip(*parts, strict=True)
            yield parts[0] if len(parts) == 1 else (np.concatenate(held), np.concatenate(holders))


def _by_term(entries: Entries, rows: Rows) -> tuple[Entries, Rows]:
    order = entries.argsort()
    return entries[order], rows[order]
