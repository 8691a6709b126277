"""The open store: the journal, the state built from it, the graph, and the locks that order their use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path

from treering.graph.access_filter import visible, visible_history
from treering.graph.backend import Graph, Journal
from treering.graph.callers import acting_as, as_service, author, caller
from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.embedded.journal import FileJournal
from treering.graph.embedded.kuzu_graph import KuzuGraph
from treering.graph.embedded.record_tables import RecordTables
from treering.graph.erasure import blank_op
from treering.graph.model import now
from treering.graph.reader import Reader
from treering.graph.records import HistoryEntry, Op, Record, history_entries
from treering.graph.state import IndexedState
from treering.graph.transaction import Transaction
from treering.service.store.locks import Locks
from treering.service.store.locks import StoreBusy as StoreBusy

Listener = Callable[[list[Op]], None]

# A transaction with `wait=False` does not queue behind these.
LONG_ACTIONS = frozenset(
    {"import", "sync", "forget", "history", "undo", "upgrade", "salvage", "wither", "move", "reindex"}
)


class Store:
    """Use cases call `read`, `snapshot` and `transaction`, which show what the present caller may see.

    Reads run beside each other and beside a transaction, so a buffer that they change needs a lock of its own. They
    exclude only the moment in which a durable write is shown and the listeners are told. A snapshot excludes nothing.

    `state`, `journal` and `graph` are unfiltered and unlocked. They are for building indexes and for `doctor`.
    `state` shows a write in progress only to the writer's thread.
    """

    shared = False  # whether other nodes write to it too
    rebuilt = False  # whether the start could not build on the last one's state
    state: IndexedState
    journal: Journal
    graph: Graph

    def __init__(
        self, journal: Path, kuzu: Path, clock: Callable[[], datetime] = now, new_confidence: float = 0.7
    ) -> None:
        self._prepare(clock, new_confidence)
        with ExitStack() as opened:
            self.journal = self._file = opened.enter_context(closing(FileJournal(journal)))
            self.tables = opened.enter_context(closing(RecordTables(journal.parent / "sqlite", self._file)))
            self.tables.open()
            self.state, self._seq = self.tables.state, self._file.seq
            self.graph = self.state.walks = KuzuGraph(kuzu, self.tables.committed, self._freeze)
            self.notices = self._file.notices + self.graph.open(self.position) + self.tables.notices
            self.rebuilt = bool(self.tables.notices)
            opened.pop_all()

    def _prepare(self, clock: Callable[[], datetime], new_confidence: float) -> None:
        self.clock, self._new_confidence = clock, new_confidence
        self._locks = Locks()
        self._lock = self._locks.access  # `with self._lock` keeps every reader out
        self._listeners: list[Listener] = []
        # Called with a durable write's operations before readers see it, and if they can, beside those readers.
        self.preparers: list[Listener] = []
        # Called under the lock with the action and the transaction of each write that this node has made.
        self.commit_watchers: list[Callable[[str, Transaction], None]] = []

    @property
    def position(self) -> JournalPosition:
        """The store's id, and the number of the last record that this node has applied."""
        return JournalPosition(self.journal.store_id, self._seq)

    @property
    def outages(self) -> int:
        """A count that rises whenever the connection to the database is lost."""
        return 0

    @contextmanager
    def read(self) -> Iterator[Reader]:
        """Yields a reader, for a short read. A write waits for its end to change the store and the indexes."""
        self._repair_if_damaged()
        with self._lock.shared():
            yield visible(self.state)

    @contextmanager
    def snapshot(self) -> Iterator[Reader]:
        """Yields a reader of one committed state, for long reads. The indexes may change during the block."""
        with self.whole_snapshot() as (state, _):
            yield visible(state)

    @contextmanager
    def whole_snapshot(self) -> Iterator[tuple[IndexedState, JournalPosition]]:
        """Yields an unfiltered snapshot, and its position. Without the tables' file it is a `read`."""
        self._repair_if_damaged()
        with self.tables.snapshot() as found, nullcontext() if found else self._lock.shared():
            yield (found[0], JournalPosition(*found[1][:2])) if found else (self.state, self.position)

    @contextmanager
    def transaction(self, action: str, by: str | None = None, *, wait: bool = True) -> Iterator[Transaction]:
        """Yields a transaction. Its changes are all durable when the block ends, or all undone if it raises.

        Bookkeeping that a read sets off passes `wait=False`, and gets `StoreBusy` rather than wait for a long write.
        """
        who, claimed = caller.get(), author.get()

        def begin() -> Transaction:
            return Transaction(self.state, self.clock(), by or claimed, self._new_confidence, who)

        # Only the block itself runs with the caller's rights. Catching up and the listeners deal with every project.
        with as_service(), self._writing(action, begin, wait) as tx:
            with acting_as(who, claimed):
                yield tx
            tx.sign()

    def is_free(self) -> bool:
        """Tells whether a write would go through at once. Ask it before bookkeeping that a read can do without."""
        return self._locks.are_free()

    def history(self, node_id: str | None = None, until: JournalPosition | None = None) -> Iterable[HistoryEntry]:
        """Returns the records that the caller may see: all of them, or those that mention one id.

        `until` is the position of a snapshot, whose history is then returned.
        """
        return visible_history(visible(self.state), self._history(node_id, (until or self.position).seq))

    def entries(self, numbers: Iterable[int]) -> Iterator[HistoryEntry]:
        """Yields the unfiltered history of the records that have these numbers, in order."""
        for _, run in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0]):
            consecutive = [number for _, number in run]
            for record in self._records(consecutive[0] - 1, consecutive[-1]):
                yield from history_entries(record)

    def records_since(self, position: tuple[str, int]) -> Iterator[Record] | None:
        """Returns the unfiltered records after a position, or None if that is another store's or lies ahead.

        It reads nothing before them. Records from before a `forget` come without the forgotten text.
        """
        store_id, last = self.position
        if position[0] != store_id or not 0 <= position[1] <= last:
            return None
        return self._records(position[1], last) if position[1] < last else iter(())

    def subscribe(self, listener: Listener) -> None:
        """Has `listener` called, under the lock, with the operations of each durable write by any node."""
        with self._lock:
            self._listeners.append(listener)

    def catch_up(self) -> None:
        """Applies what other nodes have written. Never call it inside a transaction."""

    def is_leader(self) -> bool:
        """Tells whether this is the one node that does the background work of a shared store."""
        return True

    def scrub(self, *, wait: bool = True) -> bool:
        """Clears a data folder's tables of what has been erased. Returns False if that must be tried again."""
        if self.tables.is_unscrubbed:
            with suppress(StoreBusy), self._locks.turn(long=True, wait=wait):
                self.tables.scrub()
        return not self.tables.is_unscrubbed

    def drop_caches(self) -> None:
        """Makes a node of a shared store read the tables as they are now, even if they were changed by hand."""

    def rebuild_tables(self) -> None:
        """Builds a data folder's tables again from its journal. Every other request waits for that."""
        self.tables.is_damaged = True
        self._repair_if_damaged()

    def is_journal_sound(self) -> bool:
        """Reads a data folder's whole journal, and tells whether it is as it was written. Writes go on meanwhile."""
        if self._file.holds(self._file.bookmark, thoroughly=True):
            return True
        with self._locks.turn(long=True):  # a `forget` may have been rewriting it
            return self._file.holds(self._file.bookmark, thoroughly=True)

    def close(self) -> None:
        """Closes the graph, the tables and the journal."""
        with self._locks.turn(), self._lock, closing(self.journal), closing(self.tables):
            self.graph.close(self.position)

    @contextmanager
    def _writing(self, action: str, begin: Callable[[], Transaction], wait: bool) -> Iterator[Transaction]:
        """Yields a new transaction, and commits it."""
        self._repair_if_damaged()
        tables, long = self.tables, action in LONG_ACTIONS
        with self._locks.turn(long=long, wait=wait):
            with nullcontext() if tables.is_isolated else self._lock:
                tables.begin()
                try:
                    yield (tx := begin())
                    tables.check()
                    self._append(tx, action)
                except BaseException:
                    tables.roll_back()
                    raise
                tables.prepare(tx)
                for prepare in self.preparers:
                    prepare(tx.ops)
                with self._lock if tx.ops or tx.erased else nullcontext():
                    self._seq = self._file.seq
                    tables.commit(tx)
                    self._announce(tx, action)
            tables.tidy()

    @contextmanager
    def _freeze(self, then: Callable[[], None]) -> Iterator[IndexedState]:
        """Yields a snapshot, and calls `then` before any later commit."""
        with ExitStack() as stack:
            with self._lock.shared():
                state, _ = stack.enter_context(self.whole_snapshot())
                then()
            yield state

    def _append(self, tx: Transaction, action: str) -> None:
        record = action, tx.author, tx.at, tx.ops, tx.past
        if tx.erased:
            self.journal.rewrite(tx.erased, lambda op: blank_op(op, tx.erased), *record)
        elif tx.ops:
            self.journal.append(*record)

    def _announce(self, tx: Transaction, action: str) -> None:
        self._notify(tx.ops)
        for callback in tx.on_commit:
            callback()
        for watcher in self.commit_watchers:
            watcher(action, tx)

    def _notify(self, ops: list[Op]) -> None:
        self.graph.queue(ops)
        for listener in self._listeners:
            listener(ops)

    def _history(self, node_id: str | None, last: int) -> Iterable[HistoryEntry]:
        return self.tables.mentioning(node_id, last) if node_id else self._file.history(last)

    def _records(self, after: int, last: int) -> Iterator[Record]:
        return self._file.records(after, last, self.tables.start_of(after + 1))

    def _repair_if_damaged(self) -> None:
        if self.tables.is_damaged and not self._locks.has_turn:
            with self._locks.turn(long=True), self._lock:
                if self.tables.is_damaged:
                    self.tables.repair()
