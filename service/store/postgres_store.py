"""A store that several nodes share. They read the same tables, each as of the last record that it knows of."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from datetime import datetime
from typing import Any, LiteralString

from treering.graph.callers import as_service
from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.embedded.sqlite_connection import DamagedRecords
from treering.graph.model import Event, Memory, now
from treering.graph.postgres import record_tables, schema
from treering.graph.postgres.database import Unavailable
from treering.graph.postgres.journal import Head, PostgresJournal
from treering.graph.postgres.replica import Replica
from treering.graph.postgres.side_files import PostgresFiles
from treering.graph.postgres.snapshots import Snapshot, Snapshots
from treering.graph.postgres.state import Dialect, NodeSession, PostgresState
from treering.graph.postgres.walks import PostgresGraph
from treering.graph.records import HistoryEntry, Op, Record, history_entries, mentioned_ids
from treering.graph.state import IndexedState
from treering.graph.transaction import Transaction
from treering.service.store.store import LONG_ACTIONS, Listener, Store, StoreBusy

log = logging.getLogger("treering")

_USUAL_WAIT_MILLISECONDS = 200
_PAUSE_SECONDS = 0.05
# An open snapshot keeps the database from clearing away old rows, so it is renewed even if nothing is written.
_SNAPSHOT_SECONDS = 2.0
_SMALL_CACHE_BYTES = 8 * 2**20


class PostgresStore(Store):
    """A record, the tables' rows and whatever `before_commit` adds are one database transaction.

    Reads go through a snapshot, which only `catch_up` and a write replace. So the state, its cache and the indexes
    that follow it always show the same record.
    """

    shared = True

    def __init__(
        self, url: str, clock: Callable[[], datetime] = now, new_confidence: float = 0.7, replica_url: str = ""
    ) -> None:
        self._prepare(clock, new_confidence)
        # Called with a write's operations inside its transaction, to add rows that commit or fail with it.
        self.before_commit: list[Callable[[list[Op]], None]] = []
        # Called without the lock at the end of `catch_up`.
        self.after_catch_up: list[Callable[[], None]] = []
        # Called when `position` has passed a write that a listener has not taken.
        self.on_listener_failure: list[Callable[[], None]] = []
        # What other nodes have forgotten, as it was, until this one has cleared its own files of it.
        self.forgotten_elsewhere: list[Event | Memory] = []
        self._untold: deque[tuple[Listener, list[Op]]] = deque()
        self._contended = False
        self._writing_thread: int | None = None
        with ExitStack() as opened:
            self.database = opened.enter_context(closing(schema.open_database(url)))
            self.files = opened.enter_context(closing(PostgresFiles(self.database)))
            with self.database.transaction():
                self.notices = schema.upgrade(self.database)
                self.database.commit()
            self._snapshots = opened.enter_context(closing(Snapshots(self.database)))
            self._replica = (
                opened.enter_context(closing(Replica(replica_url, self._snapshots))) if replica_url else None
            )
            self._snapshot = Snapshot(self._snapshots)
            opened.callback(lambda: self._snapshot.release())
            self._reader = NodeSession(self._read)
            self._writer = NodeSession(self.database.run, _SMALL_CACHE_BYTES)
            self.state = self._state_of(
                lambda: self._writer if threading.get_ident() == self._writing_thread else self._reader
            )
            self.graph = PostgresGraph(self.state, self.rebuild_tables)
            self.journal = self._journal = PostgresJournal(self.database, self.state)
            self._journal.advance(self._snapshot.head)
            self._opened = opened.pop_all()

    @property
    def position(self) -> JournalPosition:
        return JournalPosition(*self._journal.position[:2])

    @property
    def head(self) -> Head:
        """The last record that this node knows of."""
        return self._journal.position

    @property
    def outages(self) -> int:
        return self.database.outages

    def catch_up(self) -> None:
        old, head = self._snapshot, self._journal.head()
        is_due = self._must_follow(head) or time.monotonic() - old.opened_at > _SNAPSHOT_SECONDS
        offered = (
            self._replica.snapshot_at(head) if self._replica and (is_due or old.source is self._snapshots) else None
        )
        if is_due or offered:
            with self._lock, as_service():
                if self._snapshot is old:
                    self._follow(offered)
                else:  # this node has moved on meanwhile, perhaps beyond `head`
                    if offered:
                        offered.release()
                    if self._must_follow(head):
                        self._follow()
        for call in self.after_catch_up:
            call()

    def is_leader(self) -> bool:
        return self.files.is_leader()

    @contextmanager
    def whole_snapshot(self) -> Iterator[tuple[IndexedState, JournalPosition]]:
        with ExitStack() as stack:
            with self._reader.lock:
                snapshot = self._snapshot
                stack.enter_context(snapshot.shared())
            session = NodeSession(snapshot.run, _SMALL_CACHE_BYTES)
            yield self._state_of(lambda: session), JournalPosition(*snapshot.head[:2])

    def drop_caches(self) -> None:
        with self._lock, as_service():
            self._follow()
            with self._reader.lock:
                self._reader.clear()

    def rebuild_tables(self) -> None:
        """Builds the tables again from the journal. Every node's writes wait for that, and reads go on."""
        with as_service():
            with self._head_locked(long=True, wait=True) as head:
                with record_tables.replayed(self._journal.records(0, head.seq)) as draft:
                    record_tables.fill(self.database, draft)
                self.database.commit()
            with self._lock:
                self._follow()

    def close(self) -> None:
        self.files.close()
        with self._locks.turn(), self._lock:
            self._opened.close()

    @contextmanager
    def _writing(self, action: str, begin: Callable[[], Transaction], wait: bool) -> Iterator[Transaction]:
        """If the answer to the commit is lost, the node stays where it was, and `catch_up` finds the record or not."""
        long = action in LONG_ACTIONS
        with self._head_locked(long=long, wait=wait) as head, nullcontext() if long else self._lock:
            if self._must_follow(head):
                with self._lock:
                    self._follow()
            with self._writer.lock:
                if self._writer.changed:  # by a write that was rolled back
                    self._writer.clear()
                    self._writer.changed.clear()
            self._writer.database, self._writing_thread = Dialect(self.database.run), threading.get_ident()
            try:
                yield (tx := begin())
                self._write_record(tx, action)
                with self._lock:
                    self._commit(tx, action)
            finally:
                self._writing_thread = None

    @contextmanager
    def _head_locked(self, *, long: bool, wait: bool) -> Iterator[Head]:
        """Opens a transaction and locks the journal's head. While another node holds that, no lock is kept here."""
        if self._writing_thread == threading.get_ident():
            raise RuntimeError("A transaction cannot be opened inside another.")
        while True:
            with self._locks.turn(long=long, wait=wait), self.database.transaction():
                head = self._journal.try_lock_head(1 if self._contended else _USUAL_WAIT_MILLISECONDS)
                self._contended = head is None
                if head:
                    yield head
                    return
            if not wait:
                raise StoreBusy("Another node is writing.")
            with self._lock.unshared():
                time.sleep(_PAUSE_SECONDS)

    def _write_record(self, tx: Transaction, action: str) -> None:
        if self._writer.database.failure:
            raise self._writer.database.failure
        if tx.ops:
            self._writer.database.write_counts()
            self._append(tx, action)
            mentions = "INSERT INTO treering.mentions SELECT unnest(%b::text[]), %s"
            self.database.run(mentions, mentioned_ids(tx.ops, tx.past), self._journal.written.seq)

    def _commit(self, tx: Transaction, action: str) -> None:
        if not tx.ops:
            self.database.connection.rollback()
            self._writing_thread = None
            self._announce(tx, action)
            return
        for call in self.before_commit:
            call(tx.ops)
        self.database.commit()
        self._writing_thread = None
        try:
            self._follow(own=(tx, action))
        except Unavailable as error:
            raise Unavailable(
                f"The write is stored, but the database {self.database.name} was lost before the reply was ready.",
                "Do not repeat it.",
                uncertain=True,
            ) from error

    def _must_follow(self, head: Head) -> bool:
        return head != self._journal.position or self._snapshot.is_lost or bool(self._untold)

    def _follow(self, new: Snapshot | None = None, own: tuple[Transaction, str] | None = None) -> None:
        """Moves to a new snapshot, and tells the listeners of this node's `own` write and then of the other nodes'.

        They are told of those once, at the end, since a record may have been blanked by a later one.
        """
        known, new = self._journal.written if own else self._journal.position, new or Snapshot(self._snapshots)
        try:
            ops = [op for record in self._journal.records_between(known, new.head, new.run) for op in record["ops"]]
            self._note_forgotten(ops)
        except BaseException:
            new.release()
            raise
        with self._writer.lock, self._reader.lock:
            old, self._snapshot = self._snapshot, new
            if own:
                self._reader.evict(self._writer.changed)
                self._writer.changed.clear()
            for session in self._reader, self._writer:
                if new.head.build != known.build:
                    session.clear()
                elif ops:
                    session.evict_changed_by(ops)
            self._journal.advance(known)
        old.release()
        try:
            if own:
                self._announce(*own)
        finally:
            self._journal.advance(new.head)
            self._notify(ops)

    def _note_forgotten(self, ops: list[Op]) -> None:
        """Only the old snapshot still has the texts that this node must clear from its own files."""
        self._reader.expect(ids := [op["id"] for op in ops if op["op"] == "put" and op["set"].get("forgotten")])
        for node_id in ids:
            try:
                self.forgotten_elsewhere += filter(None, [self.state.node(node_id)])
            except (Unavailable, DamagedRecords):
                log.warning(
                    "%s was forgotten while this node was cut off, so its own files may still quote it.", node_id
                )

    def _notify(self, ops: list[Op]) -> None:
        """A listener that loses the database is told again at the next catch-up, and so are those after it."""
        if ops:
            self._reader.expect(list(dict.fromkeys(op.get("id") or op["source"] for op in ops)))
            self._untold += ((listener, ops) for listener in self._listeners)
        while self._untold:
            listener, told = self._untold.popleft()
            try:
                listener(told)
            except BaseException as error:
                if isinstance(error, Unavailable):
                    self._untold.appendleft((listener, told))
                for call in self.on_listener_failure:
                    call()
                raise

    def _read(self, statement: LiteralString, *values: object) -> list[Any]:
        return self._snapshot.run(statement, *values)

    def _state_of(self, session: Callable[[], NodeSession]) -> PostgresState:
        state = PostgresState(session)
        state.walks = PostgresGraph(state, self.rebuild_tables)
        return state

    def _history(self, node_id: str | None, last: int) -> Iterable[HistoryEntry]:
        if node_id:
            return self._journal.mentioning(node_id, last)
        return (entry for record in self._records(0, last) for entry in history_entries(record))

    def _records(self, after: int, last: int) -> Iterator[Record]:
        return self._journal.records(after, last)

    def _repair_if_damaged(self) -> None:
        """Does nothing, since rebuilding the tables holds up every node's writes, and is left to `doctor`."""
