"""The open store: the journal, the state built from it and the graph, behind one lock."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path

from treering.errors import StorageError
from treering.graph.access_filter import visible, visible_history
from treering.graph.backend import Graph, Journal
from treering.graph.callers import acting_as, as_service, author, caller
from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.embedded.journal import FileJournal
from treering.graph.embedded.kuzu_graph import KuzuGraph
from treering.graph.erasure import blank_op
from treering.graph.model import now
from treering.graph.reader import Reader
from treering.graph.records import HistoryEntry, Op
from treering.graph.state import State
from treering.graph.transaction import Transaction

Listener = Callable[[list[Op]], None]


class StoreBusy(StorageError):
    """Another node is writing."""


class Store:
    """Use cases call `read` and `transaction`, which take the lock and show what the present caller may see.

    `state`, `journal` and `graph` are unfiltered and unlocked. They are for building indexes and for `doctor`.
    """

    shared = False  # whether other nodes write to it too

    def __init__(
        self, journal: Path, kuzu: Path, clock: Callable[[], datetime] = now, new_confidence: float = 0.7
    ) -> None:
        self._open(State(), FileJournal(journal), lambda state: KuzuGraph(kuzu, state), clock, new_confidence)

    def _open(
        self,
        state: State,
        journal: Journal,
        make_graph: Callable[[State], Graph],
        clock: Callable[[], datetime],
        new_confidence: float,
    ) -> None:
        self.state, self.journal, self.clock = state, journal, clock
        self._new_confidence = new_confidence
        self._lock = threading.RLock()
        self._listeners: list[Listener] = []
        # Called under the lock with the action and the transaction of each write that this node has made.
        self.commit_watchers: list[Callable[[str, Transaction], None]] = []
        try:
            for record in journal.replay():
                for op in record["ops"]:
                    state.apply(op)
            self.graph = state.walks = make_graph(state)
            self.notices = journal.notices + self.graph.open(self.position)
        except BaseException:
            journal.close()
            raise

    @property
    def position(self) -> JournalPosition:
        """The store's id, and the number of the last record that this node has applied."""
        return JournalPosition(self.journal.store_id, self.journal.seq)

    @property
    def outages(self) -> int:
        """A count that rises whenever the connection to the database is lost."""
        return 0

    @contextmanager
    def read(self) -> Iterator[Reader]:
        """Yields a reader. Neither the store nor the indexes that follow it change during the block."""
        with self._lock:
            yield visible(self.state)

    def snapshot(self) -> AbstractContextManager[Reader]:
        """Yields a reader of one committed state, for long reads. The indexes may change during the block."""
        return self.read()

    @contextmanager
    def transaction(self, action: str, by: str | None = None, *, wait: bool = True) -> Iterator[Transaction]:
        """Yields a transaction. Its changes are all durable when the block ends, or all undone if it raises.

        Bookkeeping that a read sets off passes `wait=False`, and gets `StoreBusy` if another node writes at length.
        """
        who, claimed = caller.get(), author.get()
        # Only the block itself runs with the caller's rights. Catching up and the listeners deal with every project.
        with self._lock, as_service():
            with self._exclude_other_nodes(wait):
                tx = Transaction(self.state, self.clock(), by or claimed, self._new_confidence, who)
                try:
                    with acting_as(who, claimed):
                        yield tx
                    tx.sign()
                    self._commit(tx, action)
                except BaseException:
                    tx.roll_back()
                    raise
            self._notify(tx.ops)
            for callback in tx.on_commit:
                callback()
            for watcher in self.commit_watchers:
                watcher(action, tx)

    def history(self, node_id: str | None = None) -> Iterable[HistoryEntry]:
        """Returns the records that the caller may see: all of them, or those that mention one id."""
        entries = self.journal.mentioning(node_id) if node_id else self.journal.history()
        return visible_history(visible(self.state), entries)

    def subscribe(self, listener: Listener) -> None:
        """Has `listener` called, under the lock, with the operations of each durable write by any node."""
        with self._lock:
            self._listeners.append(listener)

    def catch_up(self) -> None:
        """Applies what other nodes have written. Never call it inside a transaction."""

    def is_leader(self) -> bool:
        """Tells whether this is the one node that does the background work of a shared store."""
        return True

    def close(self) -> None:
        """Closes the graph and the journal."""
        with self._lock:
            self.graph.close(self.position)
            self.journal.close()

    def _exclude_other_nodes(self, wait: bool = True) -> AbstractContextManager[object]:
        return nullcontext()

    def _commit(self, tx: Transaction, action: str) -> None:
        record = action, tx.author, tx.at, tx.ops, tx.past
        if tx.erased:
            self.journal.rewrite(tx.erased, lambda op: blank_op(op, tx.erased), *record)
        elif tx.ops:
            self.journal.append(*record)

    def _notify(self, ops: list[Op]) -> None:
        self.graph.queue(ops)
        for listener in self._listeners:
            listener(ops)
