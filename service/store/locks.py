"""The store's two locks: a mutex for reads and commits, and the turn that writers take one after another."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from treering.errors import StorageError


class StoreBusy(StorageError):
    """A long write is running, or another node is writing."""


class Locks:
    """Either lock may be taken inside the other, or inside itself.

    They cannot deadlock, since a thread that waits for its turn gives up the mutex meanwhile.
    """

    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self._changed = threading.Condition(self.mutex)
        self._queue: deque[tuple[int, bool]] = deque()  # threads, and whether their write is long; the first writes

    @property
    def has_turn(self) -> bool:
        """Whether this thread is the writer."""
        with self.mutex:
            return bool(self._queue) and self._queue[0][0] == threading.get_ident()

    @contextmanager
    def turn(self, *, long: bool = False, wait: bool = True) -> Iterator[None]:
        """Makes this thread the writer, after those that came first. Without `wait`, it waits for no long write."""
        if self.has_turn:
            yield
            return
        ticket = threading.get_ident(), long
        with self.mutex:
            if not wait and any(is_long for _, is_long in self._queue):
                raise StoreBusy("A long write is running.")
            self._queue.append(ticket)
        try:
            with self.mutex:
                self._changed.wait_for(lambda: self._queue[0] is ticket)
            yield
        finally:
            with self.mutex:
                self._queue.remove(ticket)
                self._changed.notify_all()
