"""Gathers the candidates of a scope that is too large to rank whole, and estimates the scope's statistics."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from treering.embeddings.bm25 import MAX_TERMS, rarity, term_hash
from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors.table import Keys
from treering.service.store.documents import Partition
from treering.service.store.passage_tables import PASSAGE_BITS, Numbers, PassageTables, Size
from treering.service.store.working_set import SearchScope, VectorsOf, View, WorkingSet

# About this many documents stand for the scope in its means and deviations.
SAMPLE = 384
# A term that more passages hold is common, and finds candidates only together with others.
POSTINGS_OF_A_TERM, POSTINGS_OF_A_QUERY = 3_000, 12_000
_COMBINED_TERMS = 4
_MOST_TERMS = 96
_REMEMBERED_TERMS = 20_000
_TOLERATED_GROWTH = 0.05

Nearest = Callable[[Vectors, Sequence[str] | None, int], Keys]


class Frequencies(dict[tuple[frozenset[int], int], tuple[int, int]]):
    """For a scope's partitions and a common term: how many passages held it, of how many. Counting takes long."""


class Shortlist:
    """A working set that grows as candidates are added. The `by_` methods only find documents, best first."""

    def __init__(
        self,
        tables: PassageTables,
        sizes: Mapping[Partition, Size],
        view: View,
        vectors_of: VectorsOf,
        nearest: Nearest | None,
        frequencies: Frequencies,
    ) -> None:
        self.tables, self.partitions = tables, frozenset(partition.code for partition in sizes)
        self.size = Size(*map(sum, zip(*sizes.values(), strict=True)))
        self._projects = sorted({partition.project for partition in sizes})
        self._view, self._vectors_of, self._nearest, self._common = view, vectors_of, nearest, frequencies
        self._set = WorkingSet()
        self._added: list[Numbers] = []
        self._frequencies: dict[str, int] = {}
        self._stands_for: Vectors | None = None

    @property
    def is_past(self) -> bool:
        """Whether many of the candidates may not have existed at the time that is asked about."""
        return self._view.only is not None

    def add(self, numbers: Numbers) -> None:
        """Adds documents. Those outside the scope are left out."""
        self._added.append(numbers)

    def add_ids(self, node_ids: Collection[str]) -> None:
        """Adds the documents of these nodes."""
        if missing := [node_id for node_id in node_ids if node_id not in self._set.slots]:
            self.add(self.tables.numbers(missing))

    def by_vector(self, vector: Vectors, count: int) -> Numbers:
        """Returns the documents of the nearest passages."""
        keys = self._nearest(vector, self._projects, count).tolist() if self._nearest else []
        return self.tables.with_keys(keys, self.partitions)

    def by_terms(self, terms: list[str], count: int, *, rarest: int = MAX_TERMS, effort: float = 1) -> Numbers:
        """Returns the documents whose passages hold most of the terms' weight, and notes how common each term is."""
        most, budget = int(POSTINGS_OF_A_TERM * effort), POSTINGS_OF_A_QUERY * effort
        # Of a pasted log, the longer words are the likelier to be rare.
        distinct = sorted(dict.fromkeys(terms), key=len, reverse=True)[:_MOST_TERMS]
        postings = {term: self._postings(term, most) for term in distinct}
        held = sorted(filter(self._frequencies.__getitem__, distinct), key=self._frequencies.__getitem__)[:rarest]
        weights = {term: rarity(self._frequencies[term], self.size.passages) for term in held}
        found: dict[str, Numbers] = {}  # for each term, passages that are known to hold it
        for term in held:
            if (passages := postings[term]) is None or (budget := budget - len(passages)) < 0:
                break
            found[term] = passages
        rare, common = list(found), held[len(found) :][:_COMBINED_TERMS]
        # Common terms decide among the passages of the rarest ones, if those are too many, and are tried together.
        groups = [([one, other], most) for one in rare[:2] if len(found[one]) > count // 2 for other in common]
        groups += [(common[:size], count) for size in range(1, len(common) + 1)]
        for group, limit in groups:
            together = self.tables.holding(list(map(term_hash, group)), self.partitions, limit)
            found |= {term: np.union1d(found.get(term, together), together) for term in group if term in common}
        if not found:
            return np.zeros(0, np.int64)
        passages, places = np.unique(np.concatenate(list(found.values())), return_inverse=True)
        scores = np.bincount(places, np.repeat([weights[term] for term in found], list(map(len, found.values()))))
        return passages[scores.argsort(kind="stable")[: -count - 1 : -1]] >> PASSAGE_BITS

    def scope(self) -> SearchScope:
        """Returns the candidates with the scope's sample. What is added after the first call changes no statistic."""
        if self._stands_for is None:
            chosen = np.concatenate([*self._added, np.zeros(0, np.int64)])
            self.add(self._sample)
            self._load(self._vectors_of)
            drawn = ~np.isin(self._set.number.values, chosen)
            others = self.size.documents - np.count_nonzero(~drawn)
            self._stands_for = np.where(drawn, others / max(int(drawn.sum()), 1), 1).astype(np.float32)
        self._load(self._vectors_of)
        stands_for = np.pad(self._stands_for, (0, len(self._set.ids) - len(self._stands_for)))
        return self._set.scope(self._view, stands_for, self._frequencies)

    def keyword_scope(self) -> SearchScope:
        """Returns the candidates without vectors or a sample, which is enough to compare their keyword scores."""
        self._load(lambda _: None)
        each = self.size.documents / max(len(self._set.ids), 1)
        return self._set.scope(self._view, np.full(len(self._set.ids), each, np.float32), self._frequencies)

    @cached_property
    def _sample(self) -> Numbers:
        return self.tables.sample(self.partitions, min(SAMPLE / self.size.documents, 1))

    def _load(self, vectors_of: VectorsOf) -> None:
        if self._added:
            numbers, self._added = np.setdiff1d(np.concatenate(self._added), self._set.number.values), []
            self._set.add(self.tables.load(numbers, self.partitions), vectors_of)

    def _postings(self, term: str, most: int) -> Numbers | None:
        """Notes a term's frequency, and returns the passages that hold it unless they are more than `most`."""
        key, total = (self.partitions, hashed := term_hash(term)), self.size.passages
        count, of = self._common.get(key, (0, 0))
        if count <= most or abs(total - of) > _TOLERATED_GROWTH * total:
            passages = self.tables.holding([hashed], self.partitions, most + 1)
            if len(passages) <= most:
                self._frequencies[term] = len(passages)
                return passages
            if len(self._common) >= _REMEMBERED_TERMS:
                self._common.clear()
            count, _ = self._common[key] = self.tables.frequency(hashed, self.partitions), total
        self._frequencies[term] = count
        return None
