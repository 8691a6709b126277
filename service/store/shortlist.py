"""Gathers the candidates of a scope that is too large to rank whole, and estimates the scope's statistics."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from operator import attrgetter

import numpy as np

from treering.embeddings.bm25 import MAX_TERMS, rarity, term_hash
from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors.table import Keys
from treering.service.store.documents import Partition
from treering.service.store.passage_tables import PASSAGE_BITS, Numbers, PassageTables, Size
from treering.service.store.postings import PostingsCache
from treering.service.store.working_set import SearchScope, VectorsOf, View, WorkingSet

# About this many documents stand for the scope in its means and deviations.
SAMPLE = 384
# A query's rarest terms find its candidates, as many of them as have so many postings together.
POSTINGS_OF_A_QUERY = 250_000
_MOST_TERMS = 96
_WEIGHT_BITS = 8

Nearest = Callable[[Vectors, Sequence[str] | None, int], Keys]
Frequencies = PostingsCache


class Shortlist:
    """A working set that grows as candidates are added. The `by_` methods only find documents, best first."""

    def __init__(
        self,
        tables: PassageTables,
        sizes: Mapping[Partition, Size],
        view: View,
        vectors_of: VectorsOf,
        nearest: Nearest | None,
        postings: PostingsCache,
    ) -> None:
        self.tables, self.partitions = tables, frozenset(partition.code for partition in sizes)
        self.size = Size(*map(sum, zip(*sizes.values(), strict=True)))
        self._projects = sorted({partition.project for partition in sizes})
        self._view, self._vectors_of, self._nearest, self._postings = view, vectors_of, nearest, postings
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
        # Of a pasted log, the longer words are the likelier to be rare.
        distinct = sorted(dict.fromkeys(terms), key=len, reverse=True)[:_MOST_TERMS]
        total, budget = self.size.passages, POSTINGS_OF_A_QUERY * effort
        postings = {term: self._postings.get(self.tables, self.partitions, total, term_hash(term)) for term in distinct}
        self._frequencies |= {term: each.frequency for term, each in postings.items()}
        held = sorted((each for each in postings.values() if each.frequency), key=attrgetter("frequency"))[:rarest]
        spent = accumulate(each.frequency for each in held)
        if not (held := held[: max(sum(sofar <= budget for sofar in spent), 1)]):
            return np.zeros(0, np.int64)
        # With a term's weight in the low bits, one sort brings together the weights of each passage.
        unit = rarity(held[0].frequency, max(total, held[0].frequency)) / (2**_WEIGHT_BITS - 1)
        weights = (int(rarity(min(each.frequency, total), total) / unit) for each in held)
        packed = np.concatenate([each.passages() << _WEIGHT_BITS | next(weights) for each in held])
        packed.sort()
        passages = packed >> _WEIGHT_BITS
        lasts = np.flatnonzero(np.append(passages[1:] != passages[:-1], True))
        scores = np.diff((packed & 2**_WEIGHT_BITS - 1).cumsum()[lasts], prepend=0)
        best = np.flatnonzero(scores >= np.partition(scores, -count)[-count] if count < len(scores) else scores >= 0)
        chosen = lasts[best[scores[best].argsort(kind="stable")[: -count - 1 : -1]]]
        return np.asarray(passages[chosen] >> PASSAGE_BITS)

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
