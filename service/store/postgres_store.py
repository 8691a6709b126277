"""A store that several nodes share. Each node builds its own state from the journal, and they take turns to write."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime

from treering.graph.callers import as_service
from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.model import Event, Memory, now
from treering.graph.postgres import schema
from treering.graph.postgres.database import SNAPSHOT
from treering.graph.postgres.journal import Head, PostgresJournal
from treering.graph.postgres.side_files import PostgresFiles
from treering.graph.postgres.walks import PostgresGraph
from treering.graph.records import HistoryEntry, Op, Record, history_entries
from treering.graph.state import IndexedState, State
from treering.graph.transaction import Transaction
from treering.service.store.store import Store, StoreBusy

_USUAL_WAIT_MILLISECONDS = 200
_PAUSE_SECONDS = 0.05


class PostgresStore(Store):
    """A record, its edges and whatever `before_commit` adds are one database transaction."""

    shared = True

    def __init__(self, url: str, clock: Callable[[], datetime] = now, new_confidence: float = 0.7) -> None:
        self.database = schema.open_database(url)
        self.files = PostgresFiles(self.database)
        # Called with a write's operations inside its transaction, to add rows that commit or fail with it.
        self.before_commit: list[Callable[[list[Op]], None]] = []
        # Called without the lock at the end of `catch_up`.
        self.after_catch_up: list[Callable[[], None]] = []
        state = State()
        self._journal = PostgresJournal(self.database, state)
        self._graph = PostgresGraph(self.database, self._journal, state, self._exclude_other_nodes)
        # What other nodes have forgotten, as it was, until this one has cleared its own files of it.
        self.forgotten_elsewhere: list[Event | Memory] = []
        self._prepare(clock, new_confidence)
        self.state, self.journal, self.graph = state, self._journal, self._graph
        try:
            with self.database.transaction(SNAPSHOT):
                for record in self._journal.replay():
                    for op in record["ops"]:
                        state.apply(op)
                state.walks = self._graph
                self.notices = self._journal.notices + self._graph.open(self.position)
        except BaseException:
            self._journal.close()
            raise
        self._contended = False
        self._pause = threading.Condition(self._lock)

    @property
    def position(self) -> JournalPosition:
        return JournalPosition(self._journal.store_id, self._journal.seq)

    @property
    def outages(self) -> int:
        return self.database.outages

    def catch_up(self) -> None:
        if self._journal.head() != self._journal.position:
            with self._lock, as_service(), self.database.transaction(SNAPSHOT):
                self._apply_new_records(self._journal.head())
        for call in self.after_catch_up:
            call()

    def is_leader(self) -> bool:
        return self.files.is_leader()

    @contextmanager
    def whole_snapshot(self) -> Iterator[tuple[IndexedState, JournalPosition]]:
        with self._lock:
            yield self.state, self.position

    def close(self) -> None:
        self.files.close()
        with self._lock, closing(self._journal):
            self._graph.close(self.position)

    @contextmanager
    def _writing(self, action: str, begin: Callable[[], Transaction], wait: bool) -> Iterator[Transaction]:
        with self._lock:
            with self._exclude_other_nodes(wait):
                tx = begin()
                try:
                    yield tx
                    self._commit(tx, action)
                except BaseException:
                    tx.roll_back()
                    raise
            self._announce(tx, action)

    def _history(self, node_id: str | None, last: int) -> Iterable[HistoryEntry]:
        if node_id:
            return self._journal.mentioning(node_id)
        return (entry for record in self._records(0, last) for entry in history_entries(record))

    def _records(self, after: int, last: int) -> Iterator[Record]:
        return self._journal.records(after, last)

    def _repair_if_damaged(self) -> None:
        """Does nothing, since the state is in no file."""

    @contextmanager
    def _exclude_other_nodes(self, wait: bool = True) -> Iterator[None]:
        """Locks the journal's head. While another node holds that, the store's lock is released, so reads go on."""
        while True:
            with self.database.transaction():
                head = self._journal.try_lock_head(1 if self._contended else _USUAL_WAIT_MILLISECONDS)
                self._contended = head is None
                if head:
                    self._apply_new_records(head)
                    yield
                    return
            if not wait:
                raise StoreBusy("Another node is writing.")
            self._pause.wait(_PAUSE_SECONDS)

    def _commit(self, tx: Transaction, action: str) -> None:
        """If the answer to the commit is lost, the state is rolled back, and `catch_up` finds the record or not."""
        if not tx.ops:
            return
        self._append(tx, action)
        self._graph.write(self._journal.written.seq, tx.ops)
        for call in self.before_commit:
            call(tx.ops)
        self.database.commit()
        self._journal.advance(self._journal.written)

    def _apply_new_records(self, head: Head) -> None:
        """Listeners are told once, at the end, since a record may have been blanked by a later one."""
        if head == self._journal.position:
            return
        ops = [op for record in self._journal.records_until(head) for op in record["ops"]]
        erased = (op["id"] for op in ops if op["op"] == "put" and op["set"].get("forgotten"))
        self.forgotten_elsewhere += filter(None, map(self.state.node, erased))
        for op in ops:
            self.state.apply(op)
        self._journal.advance(head)
        self._notify(ops)
