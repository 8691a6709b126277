"""The journal, its folded state and the graph, kept in step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path

from treering.graph.backend import Log, Walks
from treering.graph.erasure import scrub
from treering.graph.journal import Journal, Op
from treering.graph.kuzu_store import KuzuStore
from treering.graph.model import now
from treering.graph.state import State
from treering.graph.transaction import Transaction

# Who is writing. A door sets it for the length of a request.
author: ContextVar[str | None] = ContextVar("author", default=None)


class Store:
    """Hold `lock` to read `state` or `walks`. A transaction holds it throughout, which makes every write atomic."""

    # Whether other processes write to it too.
    shared = False

    def __init__(
        self, journal: Path, kuzu: Path, clock: Callable[[], datetime] = now, new_confidence: float = 0.7
    ) -> None:
        self._open(State(), Journal(journal), lambda state: KuzuStore(kuzu, state), clock, new_confidence)

    def _open(
        self,
        state: State,
        journal: Log,
        walks: Callable[[State], Walks],
        clock: Callable[[], datetime],
        new_confidence: float,
    ) -> None:
        self._new_confidence = new_confidence
        self.lock = threading.RLock()
        self.clock = clock
        self.state = state
        self.journal = journal
        try:
            for record in journal.replay():
                for op in record["ops"]:
                    state.apply(op)
            self.walks = walks(state)
            self.notices = journal.notices + self.walks.open(self._position)
        except BaseException:
            journal.close()
            raise
        # Called under the lock with the operations of each write, this process's or another's, once it is durable.
        self.listeners: list[Callable[[list[Op]], None]] = []

    @property
    def _position(self) -> tuple[str, int]:
        return self.journal.store_id, self.journal.seq

    @contextmanager
    def transaction(self, action: str, by: str | None = None) -> Iterator[Transaction]:
        """All of the block's changes are on disk when it ends, or none if it raises. It starts from the last write."""
        with self.lock:
            with self._turn():
                tx = Transaction(self.state, self.clock(), by or author.get(), self._new_confidence)
                try:
                    yield tx
                    self._commit(tx, action)
                except BaseException:
                    tx.roll_back()
                    raise
            self._announce(tx.ops)

    def catch_up(self) -> None:
        """Takes in what other nodes have written. Never call it inside a transaction."""

    def leads(self) -> bool:
        """Whether this is the one node that does the work which belongs to no request."""
        return True

    def close(self) -> None:
        with self.lock:
            self.walks.close(self._position)
            self.journal.close()

    def _turn(self) -> AbstractContextManager[object]:
        """Keeps other nodes from writing."""
        return nullcontext()

    def _commit(self, tx: Transaction, action: str) -> None:
        if tx.erased:
            self.journal.rewrite(tx.erased, lambda op: scrub(op, tx.erased), action, tx.author, tx.at, tx.ops, tx.past)
        elif tx.ops:
            self.journal.append(action, tx.author, tx.at, tx.ops, tx.past)

    def _announce(self, ops: list[Op]) -> None:
        self.walks.queue(ops)
        for listener in self.listeners:
            listener(ops)
