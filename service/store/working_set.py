"""The documents that a query is ranked on, in arrays: a small scope whole, or a large one's candidates."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.columns import Column
from treering.embeddings.encoder import Vectors
from treering.embeddings.hybrid_index import HybridIndex, Mask, Selection
from treering.embeddings.vectors.table import Keys
from treering.graph.reach import Reach
from treering.service.store.documents import NONE, Documents, reach_key

_SAMPLE = 128
_VECTORS_AT_ONCE = 4096

Slots = NDArray[np.intp]
VectorsOf = Callable[[Keys], Vectors | None]


@dataclass(frozen=True)
class View:
    """What one caller may see of the documents in their partitions."""

    projects: frozenset[str] | None  # None for all
    hidden: frozenset[Reach] = frozenset()
    only: Collection[str] | None = None  # the nodes that there were at an earlier time
    outdated: Collection[str] = ()  # the nodes whose documents could not be written


class WorkingSet:
    """Each document has a slot, which is its position in every column. A changed one takes a new slot."""

    def __init__(self) -> None:
        self.passages = HybridIndex()
        self.slots: dict[str, int] = {}
        self.ids: list[str] = []
        self.scopes: dict[Hashable, SearchScope] = {}  # those that were prepared since the last change
        self.changed: set[str] = set()  # the nodes that have been written since it was last used
        self.trust: dict[str, float] = {}  # what the ranking has looked up on the day `trusted_on`
        self.trusted_on = 0
        self.number = Column(np.int64)  # NONE once the slot is given up
        self.is_event = Column(np.bool_)
        self.is_produced = Column(np.bool_)  # by an event
        self.is_cjk = Column(np.bool_)
        self.dependants = Column(np.int32)
        self.author = Column(np.int64)
        self.thread = Column(np.int64)
        self.day = Column(np.int32)
        self.time = Column(np.float64)
        self.previous = Column(np.intp)
        self.following = Column(np.intp)
        self.traits = Column(np.uint8)
        self.news = Column(np.float32)  # how many terms a turn is the first to use
        self._reaches: dict[str, int] = {}
        self._reach = Column(np.int32)
        self._followers: dict[str, str] = {}

    def add(self, documents: Documents, vectors_of: VectorsOf) -> None:
        """Adds documents that the set does not have."""
        first, features = len(self.ids), documents.features
        self.scopes = {}
        self.ids += documents.ids
        self.slots.update(zip(documents.ids, range(first, len(self.ids)), strict=True))
        for name in "is_event", "is_produced", "is_cjk", "dependants", "author", "thread", "day", "time", "traits":
            getattr(self, name).extend(features[name])
        self.number.extend(documents.numbers)
        self.news.extend(documents.news)
        codes = {reach: self._reaches.setdefault(reach, len(self._reaches)) for reach in set(documents.reaches)}
        self._reach.extend(np.fromiter(map(codes.__getitem__, documents.reaches), np.int32))
        for column in self.previous, self.following:
            column.extend(np.full(len(features), NONE))
        self._join(documents)
        self.passages.extend(features["passages"], documents.passages, documents.entries)
        for start in range(0, len(documents.passages), _VECTORS_AT_ONCE):
            keys = documents.passages["key"][start : start + _VECTORS_AT_ONCE].copy()
            if (vectors := vectors_of(keys)) is not None:
                self.passages.put_vectors(keys, vectors)

    def remove(self, node_ids: Iterable[str]) -> None:
        """Gives up the slots of those of the nodes that the set has."""
        for node_id in node_ids:
            if (slot := self.slots.pop(node_id, None)) is not None:
                self.scopes, self.number[slot] = {}, NONE
                if (before := self.previous.values[slot]) != NONE and self._followers.get(self.ids[before]) == node_id:
                    del self._followers[self.ids[before]]
                for toward, back in (self.previous, self.following), (self.following, self.previous):
                    if (neighbour := toward.values[slot]) != NONE and back.values[neighbour] == slot:
                        back[neighbour] = NONE

    def put_vectors(self, keys: Keys, vectors: Vectors) -> None:
        """Gives passages the vectors that they were waiting for."""
        self.passages.put_vectors(keys, vectors)
        for scope in list(self.scopes.values()):
            vars(scope).pop("centre", None)

    def slots_of(self, node_ids: Iterable[str]) -> Slots:
        """Returns the slots of those of the nodes that the set has."""
        return np.array([slot for slot in map(self.slots.get, node_ids) if slot is not None], np.intp)

    def scope(
        self, view: View, stands_for: Vectors | None = None, frequencies: Mapping[str, int] | None = None
    ) -> SearchScope:
        """Returns what a caller may see of the set, which with `stands_for` is a part of a large scope."""
        mask = self.number.values != NONE
        if view.hidden:
            shown = np.ones(len(self._reaches) + 1, np.bool_)
            shown[[self._reaches.get(reach_key(reach), NONE) for reach in view.hidden]] = False
            mask &= shown[self._reach.values]
        if view.only is not None:
            mask &= np.fromiter(map(view.only.__contains__, self.ids), np.bool_)
        mask[self.slots_of(view.outdated)] = False
        selection = self.passages.select(mask, stands_for)
        if stands_for is not None and frequencies:
            visible = float(stands_for.sum(where=mask) / max(stands_for.sum(), 1))
            among_visible = {term: round(count * visible) for term, count in frequencies.items()}
            selection = replace(selection, rows=replace(selection.rows, frequencies=among_visible))
        return SearchScope(self, selection, view.projects, stands_for)

    def _join(self, documents: Documents) -> None:
        turns = np.flatnonzero(documents.features["thread"] != NONE).tolist()
        pairs = [(turn, later) for at in turns if (later := self._followers.get(turn := documents.ids[at]))]
        new = [(earlier, documents.ids[at]) for at in turns if (earlier := documents.previous[at])]
        self._followers.update(new)
        slots = self.slots
        if joined := [(slots[one], slots[other]) for one, other in pairs + new if one in slots and other in slots]:
            before, after = np.array(joined).T
            self.previous.values[after], self.following.values[before] = before, after


@dataclass
class SearchScope:
    """The slots that a query may see. It is valid until the next write."""

    index: WorkingSet
    selection: Selection
    projects: frozenset[str] | None  # those that it covers, or None for all
    # Of a large scope, how many of its documents each slot represents. More than 1 marks the sample.
    stands_for: Vectors | None = None

    @property
    def mask(self) -> Mask:
        """True for each slot in the scope."""
        return self.selection.slots

    def count(self, slots: Slots) -> float:
        """Returns how many of the scope's documents these slots represent."""
        return len(slots) if self.stands_for is None else float(self.stands_for[slots].sum())

    def sums(self, values: Vectors, slots: Slots | Mask | slice) -> tuple[float, float, float]:
        """Returns the count of the documents that the slots represent, and the sums of their values and squares."""
        chosen = values[slots]
        if self.stands_for is None:
            return len(chosen), float(chosen.sum()), float(np.einsum("i,i", chosen, chosen))
        each = self.stands_for[slots]
        return float(each.sum()), float(each @ chosen), float(each @ np.square(chosen))

    def sample(self, slots: Slots, most: int) -> Slots:
        """Returns an even sample of these slots, which is not biased towards the query."""
        if self.stands_for is not None and (drawn := self.stands_for[slots] > 1).any():
            slots = slots[drawn]
        return slots[:: len(slots) // most + 1]

    @cached_property
    def events(self) -> Slots:
        """The slots of the scope's events, oldest first."""
        found = np.flatnonzero(self.mask & self.index.is_event.values)
        return found[np.lexsort((self.index.number.values[found], self.index.time.values[found]))]

    @cached_property
    def knowledge(self) -> NDArray[np.float32]:
        """For each slot, 1 if it is a memory that no event produced, else 0."""
        return (~(self.index.is_event.values | self.index.is_produced.values)).astype(np.float32)

    @cached_property
    def in_order(self) -> Slots:
        """The scope's slots in the order in which their texts were stored."""
        slots = np.flatnonzero(self.mask)
        return slots[self.index.number.values[slots].argsort(kind="stable")]

    @cached_property
    def centre(self) -> Vectors | None:
        """The mean vector of an even sample of the scope."""
        return self.index.passages.mean_vector(self.sample(self.in_order, _SAMPLE))

    @cached_property
    def scripts(self) -> tuple[Slots, Slots]:
        """The slots in alphabetic scripts, and those in Chinese, Japanese or Korean."""
        cjk = self.index.is_cjk.values
        return np.flatnonzero(self.mask & ~cjk), np.flatnonzero(self.mask & cjk)
