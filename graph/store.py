"""The journal, its folded state and the Kùzu graph, kept in step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path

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

    def __init__(
        self, journal: Path, kuzu: Path, clock: Callable[[], datetime] = now, new_confidence: float = 0.7
    ) -> None:
        self._new_confidence = new_confidence
        self.lock = threading.RLock()
        self.clock = clock
        self.state = State()
        self.journal = Journal(journal)
        try:
            for record in self.journal.replay():
                for op in record["ops"]:
                    self.state.apply(op)
            self.walks = KuzuStore(kuzu, self.state)
            self.notices = self.journal.notices + self.walks.open(self._position)
        except BaseException:
            self.journal.close()
            raise
        # Called under the lock with the operations of each write, once it is durable.
        self.listeners: list[Callable[[list[Op]], None]] = []

    @property
    def _position(self) -> tuple[str, int]:
        return self.journal.store_id, self.journal.seq

    @contextmanager
    def transaction(self, action: str, by: str | None = None) -> Iterator[Transaction]:
        """All of the block's changes are on disk when it ends, or none if it raises."""
        with self.lock:
            tx = Transaction(self.state, self.clock(), by or author.get(), self._new_confidence)
            try:
                yield tx
                if tx.erased:
                    self.journal.rewrite(
                        tx.erased, lambda op: scrub(op, tx.erased), action, tx.author, tx.at, tx.ops, tx.past
                    )
                elif tx.ops:
                    self.journal.append(action, tx.author, tx.at, tx.ops, tx.past)
            except BaseException:
                tx.roll_back()
                raise
            self.walks.queue(tx.ops)
            for listener in self.listeners:
                listener(tx.ops)

    def close(self) -> None:
        with self.lock:
            self.walks.close(self._position)
            self.journal.close()
