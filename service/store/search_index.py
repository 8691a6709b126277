"""The search index: tables of documents that follow the journal, and a bounded cache of small scopes in arrays."""

from __future__ import annotations

import copy
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np

from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors.table import Keys
from treering.errors import StorageError
from treering.graph.access_filter import hidden_reaches
from treering.graph.callers import caller
from treering.graph.lookup import SHORT_ID_CHARS
from treering.graph.model import GLOBAL, Memory
from treering.graph.reach import place
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.service.store.documents import (
    EVERYONE,
    HISTORY,
    NONE,
    Partition,
    TurnTrait,
    commit_passage,
    only_for,
    searchable_text,
)
from treering.service.store.passage_tables import PassageTables, Size
from treering.service.store.postings import PostingsCache
from treering.service.store.shortlist import Shortlist
from treering.service.store.working_set import SearchScope, Slots, VectorsOf, View, WorkingSet

__all__ = ["NONE", "SearchIndex", "SearchScope", "Slots", "TurnTrait", "commit_passage", "searchable_text"]

# A scope of up to this many passages is ranked whole, and the cache holds this many in all.
WHOLE_PASSAGES, CACHED_PASSAGES = 25_000, 75_000
_LESSONS = 10_000
_GIVEN_UP_SLOTS = 256
_CACHED_SETS, _SETS_ALWAYS_KEPT, _REMEMBERED_VIEWS = 256, 3, 16
# These change a memory's rank only from the next day.
_HIT = {"confidence", "hit_at"}


class VectorSource(Protocol):
    """What a search needs of a vector table."""

    def get(self, keys: Keys) -> Vectors:
        """Returns a row for each key, of zeros if it has no vector."""

    def nearest(self, vector: Vectors, projects: Sequence[str] | None, count: int) -> Keys:
        """Returns the keys of the most similar vectors, best first."""


class _Content(NamedTuple):
    """What a cached working set holds."""

    partitions: frozenset[int]
    lessons: bool = False


class SearchIndex:
    """Answers look-ups and prepares scopes. Use it inside a `read` or a `transaction`. `IndexWriter` changes it."""

    def __init__(self, reader: Reader, tables: PassageTables) -> None:
        self._reader, self.tables = reader, tables
        self.vectors: VectorSource | None = None
        self.outdated: dict[str, None] = {}  # the nodes whose documents could not be written
        self.embedded: set[int] = set()  # the keys that have a vector, but are still in the tables' backlog
        self._only: Collection[str] | None = None
        self._sets: dict[_Content, WorkingSet] = {}  # the last used comes last
        self._postings = PostingsCache()
        self._lock = threading.RLock()  # over the cached sets
        self._vectors_of: VectorsOf = lambda keys: self.vectors.get(keys) if self.vectors else None

    @property
    def backlog(self) -> int:
        """The number of passages that have no vector yet."""
        return max(self.tables.backlog - len(self.embedded), 0)

    def scope(self, project: str | None, scope: str) -> SearchScope | Shortlist:
        """Returns a project and `global`, `global` or all, within what the caller may read.

        A small scope comes whole. A large one comes as an empty shortlist, to which the caller adds candidates.
        """
        view, sizes = self._visible(project, scope)
        content = _Content(frozenset(partition.code for partition in sizes))
        if sum(size.passages for size in sizes.values()) <= WHOLE_PASSAGES:
            return self._whole(content, view)
        with self._lock:
            self._sets.pop(content, None)
        if self._only is not None and len(self._only) <= WHOLE_PASSAGES:
            past = WorkingSet()
            past.add(self.tables.load(self.tables.numbers(self._only), content.partitions), self._vectors_of)
            return past.scope(view)
        used = {partition: size for partition, size in sizes.items() if size.documents}
        nearest = self.vectors.nearest if self.vectors else None
        return Shortlist(self.tables, used, view, self._vectors_of, nearest, self._postings)

    def lessons(self) -> SearchScope:
        """Returns all that the caller may read, or if that is a large scope, only its newest lessons."""
        view, sizes = self._visible(None, "all")
        large = sum(size.passages for size in sizes.values()) > WHOLE_PASSAGES
        return self._whole(_Content(frozenset(partition.code for partition in sizes), lessons=large), view)

    def similar_earlier(self, memory: Memory, words: list[str], rarest: int, count: int) -> list[str]:
        """Returns up to `count` nodes that were stored before a memory, and best match the rarest of its words."""
        scope = self.scope(memory.project, "project")
        if isinstance(scope, Shortlist):
            scope.add_ids([memory.id])
            scope.add(scope.by_terms(words, 6 * count, rarest=rarest, effort=0.25))
            scope = scope.keyword_scope()
        found = scope.index
        if (own := found.slots.get(memory.id)) is None:
            return []
        earlier = found.number.values < found.number.values[own]
        return [found.ids[at] for at in found.passages.similar_slots(words, scope.selection, earlier, rarest, count)]

    def authors(self, project: str | None) -> dict[str, bool]:
        """Maps each author in a project and `global`, or in all, to whether they speak in threads."""
        return self.tables.authors([partition.code for partition in self._visible(project, "project")[1]])

    def short_ids(self, node_ids: Collection[str]) -> dict[str, str]:
        """Maps each id to its start if that names no other node, and else to itself."""
        whole = self.tables.with_namesakes(node_ids, SHORT_ID_CHARS)
        return {node_id: node_id if node_id in whole else node_id[:SHORT_ID_CHARS] for node_id in node_ids}

    def only(self, node_ids: Iterable[str]) -> SearchIndex:
        """Returns a view of the index that has only these nodes."""
        view = copy.copy(self)
        view._only = frozenset(node_ids)
        return view

    def first_vectors(self, node_ids: Iterable[str]) -> Vectors | None:
        """Returns the vector of each node's first passage, or zeros if it has none. Without a model it is None."""
        if self.vectors is None:
            return None
        keys = self.tables.keys(node_ids := list(node_ids))
        return self.vectors.get(np.array([keys.get(node_id, [0])[0] for node_id in node_ids], np.int64))

    def waiting_keys(self, node_ids: Iterable[str]) -> list[int]:
        """Returns the keys of these nodes' passages that have no vector yet."""
        with suppress(StorageError):  # a stored write is answered, and a rebuild finds what waits
            if self.backlog:
                keys = self.tables.keys(node_ids := list(node_ids))
                return self.still_waiting([key for node_id in node_ids for key in keys.get(node_id, ())])
        return []

    def still_waiting(self, keys: Sequence[int]) -> list[int]:
        """Returns those of the keys that are in use and have no vector yet."""
        keys = [key for key in dict.fromkeys(keys) if key not in self.embedded]
        waiting = self.tables.waiting(keys) if keys else ()
        return [key for key in keys if key in waiting]

    def next_waiting(self, most: int, *, newest: bool = False) -> list[int]:
        """Returns the keys that have waited longest for a vector, or the newest. Those of commits come last."""
        if not self.backlog:
            return []
        keys = self.tables.next_waiting(most + len(self.embedded), newest=newest)
        return [key for key in keys if key not in self.embedded][:most]

    def waiting_counts(self) -> tuple[int, int]:
        """Counts the passages without a vector that the caller may read: the commits', and then the others."""
        if not self.backlog or self.tables.damaged:
            return 0, 0
        sizes = self._visible(None, "all")[1]
        codes = [code for each in sizes for code in (each.code, Partition(each.project, HISTORY).code)]
        return self.tables.waiting_counts(codes if caller.get().token else None, list(self.embedded))

    def unused(self, keys: Iterable[int]) -> list[int]:
        """Returns those of the keys that no passage has."""
        keys = list(keys)
        pages = (keys[start : start + WHOLE_PASSAGES] for start in range(0, len(keys), WHOLE_PASSAGES))
        return [key for page in pages for key in set(page).difference(self.tables.holders(page))]

    def project_of(self, key: int) -> str | None:
        """Returns the project of the first node that has this passage."""
        node = self._reader.node(self.tables.holders([key]).get(key, ""))
        return node.project if node else None

    def put_vectors(self, keys: Sequence[int], vectors: Vectors) -> None:
        """Takes the vectors of passages that waited for them, once the vector table has them too."""
        with self._lock:
            self.embedded.update(keys)
            for cached in self._sets.values():
                cached.put_vectors(np.array(keys, np.int64), vectors)

    def use_vectors(self, vectors: VectorSource) -> None:
        """Starts to read vectors from a table."""
        with self._lock:
            self.vectors = vectors
            self._sets.clear()

    def drop_cache(self) -> None:
        """Lets go of all that was read from the tables."""
        with self._lock:
            self._sets.clear()
            self._postings.clear()

    def note_changes(self, changed: Sequence[str], partitions: set[int], ops: Sequence[Op]) -> None:
        """Has the cached sets read the `changed` nodes' documents, which are in `partitions`, when next used."""
        reconsidered = [op["id"] for op in ops if op["op"] == "put" and not _is_hit(op["set"])]
        with self._lock:
            for content, cached in list(self._sets.items()):
                for node_id in reconsidered:
                    cached.trust.pop(node_id, None)
                concerned = not content.partitions.isdisjoint(partitions)
                cached.changed.update(changed if concerned else filter(cached.slots.__contains__, changed))
                if len(cached.changed) > WHOLE_PASSAGES:
                    del self._sets[content]

    def _visible(self, project: str | None, scope: str) -> tuple[View, dict[Partition, Size]]:
        """Returns what the caller may see of a scope, and its partitions, including those that are still empty."""
        who, stored = caller.get(), self.tables.sizes
        named = None if scope == "all" or (project is None and scope == "project") else {GLOBAL}
        if named and scope != "global" and project:
            named.add(project)
        projects = who.readable if named is None else frozenset(named.intersection(who.readable or named))
        own = EVERYONE, only_for(who.person)
        sizes: dict[Partition, Size] = {}
        for name in stored if projects is None else projects:
            held = stored.get(name, {})
            sizes |= {(each := Partition(name, audience)): held.get(each, Size(0, 0)) for audience in own}
            if not (who.token or place.get()):
                sizes |= {each: size for each, size in held.items() if each.audience != HISTORY}
        return View(projects, hidden_reaches(self._reader), self._only, tuple(self.outdated)), sizes

    def _whole(self, content: _Content, view: View) -> SearchScope:
        with self._lock:
            cached = self._sets.pop(content, None)
            if cached is None or len(cached.ids) > 2 * len(cached.slots) + _GIVEN_UP_SLOTS:
                numbers = (
                    self.tables.newest(content.partitions, _LESSONS, lessons=True)
                    if content.lessons
                    else self.tables.sample(content.partitions, 1)
                )
                (cached := WorkingSet()).add(self.tables.load(numbers, content.partitions), self._vectors_of)
            elif cached.changed:
                changed, cached.changed = cached.changed, set()
                cached.remove(changed)
                numbers = self.tables.numbers(changed)
                if len(numbers := self.tables.lessons_among(numbers) if content.lessons else numbers):
                    cached.add(self.tables.load(numbers, content.partitions), self._vectors_of)
            self._sets[content] = cached
            self._evict()
            if view.only is not None:
                return cached.scope(view)
            if view not in cached.scopes:
                if len(cached.scopes) >= _REMEMBERED_VIEWS:
                    cached.scopes.clear()
                cached.scopes[view] = cached.scope(view)
            return cached.scopes[view]

    def _evict(self) -> None:
        total = sum(len(cached.passages) for cached in self._sets.values())
        while len(self._sets) > _CACHED_SETS or (total > CACHED_PASSAGES and len(self._sets) > _SETS_ALWAYS_KEPT):
            total -= len(self._sets.pop(next(iter(self._sets))).passages)


def _is_hit(changed: Collection[str]) -> bool:
    return "hit_at" in changed and _HIT.issuperset(changed)
