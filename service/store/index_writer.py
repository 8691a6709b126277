"""Keeps the search index's tables in step with the store, and repairs them from its records."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from treering.errors import StorageError
from treering.graph.callers import as_service
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.service.store.documents import changed_by, describe
from treering.service.store.passage_tables import DamagedTables, PassageTables
from treering.service.store.search_index import SearchIndex
from treering.service.store.sqlite_passages import SqlitePassages, remove_files
from treering.service.store.store import Store

log = logging.getLogger("treering")

_BATCH, _REBUILT_AT_ONCE = 2_000, 100_000
_WRITE_WAIT_SECONDS = 60


@dataclass
class _Change:
    """What has been written to the tables since their last commit."""

    ops: list[Op]
    nodes: list[str]
    partitions: set[int] = field(default_factory=set)
    reset_keys: list[int] = field(default_factory=list)


class IndexWriter:
    """A write's documents are stored beside the readers, and become visible when the write itself does.

    The journal has the write by then, so nothing here fails it. A document that cannot be stored is tried again, and
    its node is left out of searches meanwhile.
    """

    def __init__(self, store: Store, path: Path | None = None, progress: Path | None = None) -> None:
        self._store, self._path, self._progress = store, path, progress
        self._turn = threading.Condition()  # held while the tables are written
        self._change: _Change | None = None
        self.rebuilds = 0  # since the start
        self.index = SearchIndex(store.state, self._open())
        self._tables = self.index.tables
        if self._path:  # tables in memory would show the documents to readers at once
            store.preparers.append(self._prepare)
        store.subscribe(self._publish)

    def set_waiting(self, keys: Sequence[int], *, waiting: bool) -> None:
        """Adds keys to the backlog, or takes off it those whose vectors are stored for good."""
        if keys:
            with self._between_writes():
                self._tables.set_waiting(keys, waiting=waiting)
                self._tables.commit(self._tables.position)
                self.index.embedded.difference_update(keys)

    def settle(self, keys: Sequence[int]) -> None:
        """Takes embedded passages off the stored backlog, unless they have begun to wait again."""
        if keys:
            with suppress(StorageError), self._between_writes():
                self.set_waiting([key for key in keys if key in self.index.embedded], waiting=False)

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Clears the files of what is left of the documents that were removed."""
        if self._path:
            self.repair()
            with self._store_held(), self._between_writes():
                try:
                    self._tables.scrub()
                except DamagedTables:
                    self._rebuild()

    def repair(self) -> None:
        """Rebuilds damaged tables, and stores the documents that could not be stored. Call it outside a read."""
        if self._tables.damaged or self.index.outdated:
            with self._store_held(), self._between_writes():
                with suppress(DamagedTables):
                    if not self._tables.damaged:
                        _write(self._tables, self._store.state, _Change([], list(self.index.outdated)))
                        self._tables.commit(self._store.position)
                if self._tables.damaged:
                    self._rebuild()
                self.index.outdated.clear()
                self.index.drop_cache()

    def is_sound(self) -> bool:
        """Reads the tables through and compares them with the records. Writers wait meanwhile."""
        state = self._store.state
        with suppress(DamagedTables), self._store_held(), self._between_writes():
            node_ids, count = state.node_ids(), 0
            self._tables.check()
            for start in range(0, len(node_ids), _BATCH):
                nodes = filter(None, map(state.node, node_ids[start : start + _BATCH]))
                if not self._tables.holds(documents := [describe(state, node) for node in nodes]):
                    return False
                count += len(documents)
            return count == sum(size.documents for sizes in self._tables.sizes.values() for size in sizes.values())
        return False

    def rebuild(self) -> None:
        """Builds the tables again from the records."""
        with self._store_held(), self._between_writes():
            self._rebuild()

    def maintain(self) -> None:
        """Repairs the tables if they need that, and lets them do their upkeep. What fails is left for next time."""
        with suppress(StorageError):
            self._tables.maintain()
        with suppress(StorageError):
            self.repair()
            self._note_position()

    def close(self) -> None:
        """Notes the journal's position, and closes the tables."""
        with suppress(StorageError):
            self._note_position()
        self._tables.close()

    def _open(self) -> PassageTables:
        try:
            self._tables = SqlitePassages(self._path)
            try:
                self._catch_up()
            except BaseException:
                self._tables.close()
                raise
        except StorageError as error:
            if self._path is None:
                raise
            self._store.notices.append(f"{error.cause} It is held in memory until the next start.")
            with suppress(OSError):
                remove_files(self._path)
            self._path = None
            return self._open()
        return self._tables

    def _catch_up(self) -> None:
        tables, state = self._tables, self._store.state
        trusted = not (tables.damaged or self._store.rebuilt)
        records = self._store.records_since(tables.position) if tables.position and trusted else None
        with suppress(DamagedTables):
            if records is not None and tables.position != self._store.position:
                ops = [op for record in records for op in record["ops"]]
                _write(tables, state, _Change(ops, changed_by(state, ops)))
                if any(op["op"] == "put" and op["set"].get("forgotten") for op in ops):
                    tables.commit(tables.position)
                    tables.scrub()
                tables.commit(self._store.position)
        if tables.damaged:
            self._store.notices.append("The search index was damaged or of another version, and was rebuilt.")
        if records is None or tables.damaged:
            self._fill()

    def _rebuild(self) -> None:
        log.warning("The search index was damaged, and is being rebuilt.")
        self._tables.damaged = True
        self._fill()
        self.rebuilds += 1
        self.index.embedded.clear()
        self.index.drop_cache()

    def _fill(self) -> None:
        """The tables have no position until they are whole, so a start that is killed begins again."""
        tables, state = self._tables, self._store.state
        if tables.damaged or tables.sizes:
            tables.clear()
        every: Iterator[Event | Memory] = chain(state.events.values(), state.memories.values())
        nodes = (node for node in every if not node.forgotten)
        done, total = 0, len(state.events) + len(state.memories)
        try:
            while batch := list(islice(nodes, _BATCH)):
                if done:
                    self._report(f"indexing the texts: {done:,} of {total:,}")
                tables.put([node.id for node in batch], [describe(state, node) for node in batch])
                if (done := done + len(batch)) % _REBUILT_AT_ONCE == 0:
                    tables.commit(None)
                    tables.maintain()
        finally:
            self._report("")
        tables.commit(self._store.position)
        tables.damaged = False

    def _report(self, text: str) -> None:
        """A client that waits for the start shows the text of a file."""
        with suppress(OSError):
            if self._progress:
                self._progress.write_text(text) if text else self._progress.unlink()

    def _prepare(self, ops: list[Op]) -> None:
        if not (nodes := changed_by(self._store.state, ops)):
            return
        with self._turn:
            if self._change:  # its write was not announced
                self._give_up(self._change)
            change = self._change = _Change(ops, nodes)
            try:
                _write(self._tables, self._store.state, change)
            except StorageError as error:
                log.warning("%s", error.cause)
                self._give_up(change)

    def _publish(self, ops: list[Op]) -> None:
        if not self._change or self._change.ops is not ops:
            self._prepare(ops)
        if not (change := self._change):
            self.index.note_changes([], set(), ops)
            return
        with self._turn:
            try:
                self._tables.commit(self._tables.position if self.index.outdated else self._store.position)
            except StorageError as error:
                log.warning("%s", error.cause)
                self._give_up(change)
                return
            self._change = None
            self.index.embedded.difference_update(change.reset_keys)
            self._turn.notify_all()
        self.index.note_changes(change.nodes, change.partitions, ops)

    def _give_up(self, change: _Change) -> None:
        self._tables.roll_back()
        self.index.outdated.update(dict.fromkeys(change.nodes))
        self._change = None
        self._turn.notify_all()

    def _note_position(self) -> None:
        """A write that changes no document does not touch the tables, so their position lags."""
        if self._tables.position == self._store.position:
            return
        with self._store.read():
            position, sound = self._store.position, not (self.index.outdated or self._tables.damaged)
        with self._between_writes():
            if sound and self._tables.position and self._tables.position.seq < position.seq:
                self._tables.commit(position)

    @contextmanager
    def _between_writes(self) -> Iterator[None]:
        with self._turn:
            if not self._turn.wait_for(lambda: self._change is None, _WRITE_WAIT_SECONDS):
                raise StorageError("The search index is busy with a long write.", "Try again shortly.")
            try:
                yield
            finally:
                self._tables.roll_back()

    @contextmanager
    def _store_held(self) -> Iterator[None]:
        """Keeps writers out, and lets readers go on."""
        with as_service(), self._store.transaction("reindex"):
            yield


def index_of(reader: Reader) -> SearchIndex:
    """Returns an index in memory, of a state that does not change."""
    tables = SqlitePassages()
    _write(tables, reader, _Change([], reader.node_ids()))
    tables.commit(None)
    return SearchIndex(reader, tables)


def _write(tables: PassageTables, reader: Reader, change: _Change) -> None:
    for start in range(0, len(change.nodes), _BATCH):
        node_ids = change.nodes[start : start + _BATCH]
        documents = [describe(reader, node) for node in map(reader.node, node_ids) if node]
        change.partitions.update(document.partition.code for document in documents)
        change.reset_keys += tables.put(node_ids, documents)
