"""A consistent view of the store and its search indexes, as they are now or as they were at an earlier time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from treering.graph import reach
from treering.graph.access_filter import visible
from treering.graph.point_in_time import state_at
from treering.graph.reader import Reader
from treering.service.store.history_index import HistoryIndex
from treering.service.store.link_index import LinkIndex
from treering.service.store.search_index import SearchIndex
from treering.service.store.store import Store


@dataclass(frozen=True)
class Snapshot:
    """What a query reads. It is valid only inside the block that yielded it."""

    reader: Reader
    index: SearchIndex
    links: LinkIndex
    history: HistoryIndex


@dataclass(frozen=True)
class Snapshots:
    """The source of snapshots for recall and search."""

    store: Store
    index: SearchIndex
    links: LinkIndex
    history: HistoryIndex
    past: Reader | None = None

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """Yields a snapshot of what the present caller may see."""
        with self.store.read() as reader:
            yield Snapshot(visible(self.past) if self.past else reader, self.index, self.links, self.history)

    @contextmanager
    def as_of(self, moment: datetime | None) -> Iterator[Snapshots]:
        """Yields the source for an earlier time, or this one for None.

        The past is replayed from the journal and searched with today's index, so other requests wait for the block.
        """
        if moment is None:
            yield self
            return
        with self.store.read():
            past = state_at(self.store.journal.history(), moment)
            # What is personal or limited now is so in its past too.
            for then in list(past.memories.values()):
                if (now := self.store.state.find_memory(then.id)) and reach.reach_of(now) != reach.reach_of(then):
                    limits = {name: getattr(now, name) for name in reach.FIELDS}
                    past.apply({"op": "put", "type": "memory", "id": then.id, "set": limits})
            index = self.index.only(filter(past.node, past.node_ids()))
            yield replace(self, index=index, links=LinkIndex(past), history=self.history.for_past(past), past=past)
