"""A store that several nodes share. They read the same tables, each as of the last record that it knows of."""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from functools import partial
from typing import Any, LiteralString, NamedTuple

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
from treering.graph.postgres.write_locks import HeldProjects
from treering.graph.records import HistoryEntry, Op, Record, history_entries, mentioned_ids
from treering.graph.state import IndexedState
from treering.graph.transaction import Transaction
from treering.graph.write_scope import declared_projects
from treering.service.store import postgres_passage_rows as passage_rows
from treering.service.store.documents import changed_by, describe
from treering.service.store.postgres_passages import PostgresPassages
from treering.service.store.postgres_turns import Turns
from treering.service.store.store import LONG_ACTIONS, Listener, Store

log = logging.getLogger("treering")

# An open snapshot keeps the database from clearing away old rows, so it is renewed even if nothing is written.
_SNAPSHOT_SECONDS = 2.0
_SMALL_CACHE_BYTES = 8 * 2**20
_INDEXED_AT_ONCE = 1_000


class _Own(NamedTuple):
    """A write that this node has just committed."""

    tx: Transaction
    action: str
    head: Head
    changed: set[Hashable]  # the keys of the caches that it has outdated


class _Writer(threading.local):
    session: NodeSession | None = None  # of the write that this thread is making


class PostgresStore(Store):
    """A record, the tables' rows, the search index's and whatever `before_commit` adds are one database transaction.

    Reads go through a snapshot, which only `catch_up` and a write replace. So the state, the search index and their
    caches always show the same record. Writes to different projects run beside each other until they commit.
    """

    shared = True
    state: PostgresState

    def __init__(
        self, url: str, clock: Callable[[], datetime] = now, new_confidence: float = 0.7, replica_url: str = ""
    ) -> None:
        self._prepare(clock, new_confidence)
        # Called with a write's operations inside its transaction, to add rows that commit or fail with it.
        self.before_commit: list[Callable[[list[Op]], None]] = []
        # Called without the lock at the end of `catch_up`.
        self.after_catch_up: list[Callable[[], None]] = []
        # Called under the lock, and before the other listeners, when any node has built the derived tables again.
        self.rebuild_listeners: list[Listener] = []
        # What other nodes have forgotten, as it was, until this one has cleared its own files of it.
        self.forgotten_elsewhere: list[Event | Memory] = []
        self._untold: deque[tuple[Listener, list[Op]]] = deque()
        self._writer = _Writer()
        self._spare: NodeSession | None = None  # the last write's session, whose cache serves the next
        with ExitStack() as opened:
            self.database = opened.enter_context(closing(schema.open_database(url)))
            self.files = opened.enter_context(closing(PostgresFiles(self.database)))
            self._turns = Turns(self.database, self._locks)
            self._reader = NodeSession(self._read)
            self.state = self._state_of(lambda: self._writer.session or self._reader)
            self.graph = PostgresGraph(self.state, self.rebuild_tables)
            self.journal = self._journal = PostgresJournal(self.database, self.state)
            self.passages = PostgresPassages(self.database, self._read_shared)
            self._upgrade()
            self._snapshots = opened.enter_context(closing(Snapshots(self.database)))
            self._replica = (
                opened.enter_context(closing(Replica(replica_url, self._snapshots))) if replica_url else None
            )
            self._snapshot = Snapshot(self._snapshots)
            opened.callback(lambda: self._snapshot.release())
            self._journal.advance(self._snapshot.head)
            self._opened = opened.pop_all()

    @property
    def position(self) -> JournalPosition:
        return JournalPosition(*self._journal.position[:2])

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
        with self._shared_snapshot() as snapshot:
            session = NodeSession(snapshot.run, _SMALL_CACHE_BYTES)
            yield self._state_of(lambda: session), JournalPosition(*snapshot.head[:2])

    def drop_caches(self) -> None:
        with self._lock, as_service():
            self._follow()
            with self._reader.lock:
                self._reader.clear()
                self._spare = None

    def rebuild_tables(self) -> None:
        """Builds the tables again from the journal. Every node's writes wait for that, and reads go on."""
        with self._rebuilding() as head:
            with record_tables.replayed(self._journal.records(0, head.seq)) as draft:
                record_tables.fill(self.database, draft)
            self._index_again()

    def reindex(self, node_ids: Sequence[str] | None = None) -> None:
        """Builds the search index again from the records, or only these nodes' part. Every node's writes wait."""
        with self._rebuilding():
            self._index_again(node_ids)

    def close(self) -> None:
        self.files.close()
        with self._locks.turn(), self._lock:
            self._opened.close()

    def _upgrade(self) -> None:
        """Of nodes that start at once, one builds what is missing, and the others wait."""
        with self.database.transaction():
            self.notices = schema.upgrade(self.database)
            if (built := passage_rows.stored_build(self.database)) != self._journal.head().build:
                self._journal.head(lock=True)
                if built is None:
                    passage_rows.create(self.database)
                self._index_again()
            self.database.commit()

    @contextmanager
    def _rebuilding(self) -> Iterator[Head]:
        with as_service():
            with self._turns.take(None, long=True, wait=True) as head:
                yield head
                self.database.commit()
            with self._lock:
                self._follow()

    def _index_again(self, node_ids: Sequence[str] | None = None) -> None:
        """The documents are numbered anew, so a new `build` tells every node to empty its caches."""
        with self._through(NodeSession(self.database.run, _SMALL_CACHE_BYTES)):
            if node_ids is None:
                self.passages.clear()
                if len(node_ids := self.state.node_ids()) > _INDEXED_AT_ONCE:
                    log.info("indexing the texts of %s events and memories", f"{len(node_ids):,}")
            self._index(node_ids)
        self.passages.settle_all()
        renew = "WITH head AS (UPDATE head SET build = %s RETURNING build) UPDATE indexed SET build = (TABLE head)"
        self.database.run(renew, secrets.randbits(63))

    def _index(self, node_ids: Sequence[str]) -> None:
        for start in range(0, len(node_ids), _INDEXED_AT_ONCE):
            nodes = map(self.state.node, batch := node_ids[start : start + _INDEXED_AT_ONCE])
            self.passages.put(batch, [describe(self.state, node) for node in nodes if node])

    @contextmanager
    def _writing(self, action: str, begin: Callable[[], Transaction], wait: bool) -> Iterator[Transaction]:
        """If the answer to the commit is lost, the node stays where it was, and `catch_up` finds the record or not."""
        if self._writer.session:
            raise RuntimeError("A transaction cannot be opened inside another.")
        with self._lock.shared():
            projects = declared_projects(self.state)
        with self._turns.take(projects, long=action in LONG_ACTIONS, wait=wait) as began:
            self._follow_to(began)
            with self._reader.lock:
                session, self._spare = self._spare or NodeSession(self.database.run, _SMALL_CACHE_BYTES), None
            held = projects and HeldProjects(self.database, set(projects), partial(self._changed_since, began))
            session.database = Dialect(self.database.run, held.extend if held else None)
            with self._through(session):
                yield (tx := begin())
                if session.database.failure:
                    raise session.database.failure
                if tx.ops:
                    self._index(changed_by(self.state, tx.ops))
                    for call in self.before_commit:
                        call(tx.ops)
            if tx.ops:
                self._commit(tx, action, session, began, self._journal.lock_head() if projects else began)
            else:
                self._announce(tx, action)
                if not session.changed:
                    self._keep(session, began)

    def _changed_since(self, began: Head) -> set[str]:
        records = self._journal.records(began.seq, self._journal.head().seq)
        return {project for record in records for op in record["ops"] for project in self.state.projects_changed_by(op)}

    @contextmanager
    def _through(self, session: NodeSession) -> Iterator[None]:
        """Has this thread's use of `state` go through a write's session."""
        self._writer.session = session
        try:
            yield
        finally:
            self._writer.session = None

    def _commit(self, tx: Transaction, action: str, session: NodeSession, began: Head, head: Head) -> None:
        """Gives a write the number after `head`, which is locked. Other projects may have had writes since `began`."""
        self._follow_to(head)
        with self._through(session):
            session.database.write_counts()
            self._append(tx, action)
            if head != began:
                self.state.renumber()
        mentions = "INSERT INTO treering.mentions SELECT unnest(%b::text[]), %s"
        self.database.run(mentions, mentioned_ids(tx.ops, tx.past), (written := self._journal.written).seq)
        with self._lock:
            self.database.commit()
            try:
                self._follow(own=_Own(tx, action, written, session.changed))
            except Unavailable as error:
                raise Unavailable(
                    f"The write is stored, but the database {self.database.name} was lost before the reply was ready.",
                    "Do not repeat it.",
                    uncertain=True,
                ) from error
            if head == began:
                session.changed.clear()
                self._keep(session, written)

    def _keep(self, session: NodeSession, head: Head) -> None:
        """Keeps a session whose cache reflects `head` for the next write, unless the node has moved on."""
        with self._reader.lock:
            if self._snapshot.head == head:
                self._spare = session

    def _follow_to(self, head: Head) -> None:
        """Makes sure that this node, with all its listeners, has come at least as far as a record."""
        with self._lock.shared():
            is_due = self._must_follow(head)
        if is_due:
            with self._lock:
                self._follow()

    def _must_follow(self, head: Head) -> bool:
        return head != self._journal.position or self._snapshot.is_lost or bool(self._untold)

    def _follow(self, new: Snapshot | None = None, own: _Own | None = None) -> None:
        """Moves to a new snapshot, and tells the listeners of this node's `own` write and then of the other nodes'.

        They are told of those once, at the end, since a record may have been blanked by a later one.
        """
        known, new = own.head if own else self._journal.position, new or Snapshot(self._snapshots)
        try:
            ops = [op for record in self._journal.records_between(known, new.head, new.run) for op in record["ops"]]
            if is_rebuilt := new.head.build != known.build:
                passage_rows.check_version(new.run)
            self._note_forgotten(ops)
        except BaseException:
            new.release()
            raise
        with self._reader.lock:
            old, self._snapshot = self._snapshot, new
            for session in filter(None, (self._reader, self._spare)):
                session.evict(own.changed if own else ())
                if is_rebuilt:
                    session.clear()
                elif ops:
                    session.evict_changed_by(ops)
            self._journal.advance(known)
        old.release()
        self._untold += ((listener, []) for listener in self.rebuild_listeners if is_rebuilt)
        try:
            if own:
                self._announce(own.tx, own.action)
        finally:
            self._journal.advance(new.head)
            self._notify(ops)
            self._tell()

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
        if ops:
            self._reader.expect(list(dict.fromkeys(op.get("id") or op["source"] for op in ops)))
            self._untold += ((listener, ops) for listener in self._listeners)
            self._tell()

    def _tell(self) -> None:
        """A listener that loses the database is told again at the next catch-up, and so are those after it."""
        while self._untold:
            listener, told = self._untold.popleft()
            try:
                listener(told)
            except Unavailable:
                self._untold.appendleft((listener, told))
                raise

    @contextmanager
    def _shared_snapshot(self) -> Iterator[Snapshot]:
        """Yields the node's snapshot, which stays open for the block even if the node moves on."""
        with ExitStack() as stack:
            with self._reader.lock:
                snapshot = self._snapshot
                stack.enter_context(snapshot.shared())
            yield snapshot

    def _read(self, statement: LiteralString, *values: object) -> list[Any]:
        return self._snapshot.run(statement, *values)

    def _read_shared(self, statement: LiteralString, *values: object) -> list[Any]:
        with self._shared_snapshot() as snapshot:
            return snapshot.run(statement, *values)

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
