"""The store's locks: reads share one, a commit takes it alone, and writers take turns."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from treering.errors import StorageError

_PATIENCE_SECONDS = 0.05


class StoreBusy(StorageError):
    """A long write is running, or another node is writing."""


class ReadWriteLock:
    """`with lock` excludes everyone, and `with lock.shared()` only that. Either may be taken inside the other.

    New readers queue behind a waiting writer, so that it cannot starve, but not while a slow reader holds it up.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._readers: dict[int, object] = {}  # for each thread, a token that is new with each read
        self._queued: dict[int, object] = {}
        self._is_closed = False  # to new readers
        self._writers = threading.Lock()
        self._owner: int | None = None
        self._depth = 0
        self._owner_was_reading = False

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Keeps writers out."""
        me = threading.get_ident()
        if me in self._readers or me == self._owner:
            yield
            return
        try:
            self._join()
            yield
        finally:
            self._leave()

    @contextmanager
    def unshared(self) -> Iterator[None]:
        """Gives up this thread's share for the block, if it has one."""
        was_reading = self._leave()
        try:
            yield
        finally:
            if was_reading:
                self._join()

    def wait_for_readers(self, seconds: float) -> bool:
        """Waits for the reads that other threads have open now, and tells whether they ended in time."""
        with self._changed:
            others = {token for thread, token in self._readers.items() if thread != threading.get_ident()}
            return self._changed.wait_for(lambda: others.isdisjoint(self._readers.values()), seconds)

    def __enter__(self) -> None:
        if self._owner != (me := threading.get_ident()):
            was_reading = self._leave()
            self._writers.acquire()
            try:
                self._drain()
            except BaseException:
                self._release()
                raise
            self._owner, self._owner_was_reading = me, was_reading
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            was_reading = self._owner_was_reading
            self._release()
            if was_reading:
                self._join()

    def _join(self) -> None:
        me = threading.get_ident()
        with self._changed:
            (self._queued if self._is_closed else self._readers)[me] = object()
            self._changed.wait_for(lambda: me in self._readers)

    def _leave(self) -> bool:
        me = threading.get_ident()
        with self._changed:
            self._queued.pop(me, None)
            self._changed.notify_all()
            return self._readers.pop(me, None) is not None

    def _drain(self) -> None:
        """Returns once there is no reader. Its patience doubles with each try, so slow readers cannot starve it."""
        patience = _PATIENCE_SECONDS
        with self._changed:
            while True:
                self._is_closed = True
                if not (present := set(self._readers.values())):
                    return
                if not self._changed.wait_for(lambda: len(self._readers) < len(present), patience):
                    self._open()
                    self._changed.wait_for(lambda: present.isdisjoint(self._readers.values()))
                    patience *= 2

    def _open(self) -> None:
        self._readers.update(self._queued)
        self._queued, self._is_closed = {}, False
        self._changed.notify_all()

    def _release(self) -> None:
        with self._changed:
            self._owner = None
            self._open()
        self._writers.release()


class Locks:
    """The turn is taken before `access`. A thread that is reading gives up its share for as long as it writes."""

    def __init__(self) -> None:
        self.access = ReadWriteLock()
        self._changed = threading.Condition(threading.Lock())
        self._queue: deque[tuple[int, bool]] = deque()  # threads, and whether their write is long; the first writes
        self._writer: int | None = None

    @property
    def has_turn(self) -> bool:
        """Whether this thread is the writer."""
        return self._writer == threading.get_ident()

    def are_free(self) -> bool:
        """Tells whether others' present writes and reads end within moments. It waits for no long write."""
        with self._changed:
            is_free = not self._has_long_write() and self._changed.wait_for(lambda: not self._queue, _PATIENCE_SECONDS)
        return is_free and self.access.wait_for_readers(_PATIENCE_SECONDS)

    @contextmanager
    def turn(self, *, long: bool = False, wait: bool = True) -> Iterator[None]:
        """Makes this thread the writer, after those that came first. Without `wait`, it waits for no long write."""
        if self.has_turn:
            yield
            return
        ticket = threading.get_ident(), long
        with self._changed:
            if not wait and self._has_long_write():
                raise StoreBusy("A long write is running.")
            self._queue.append(ticket)
        with self.access.unshared():
            try:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue[0] is ticket)
                    self._writer = ticket[0]
                yield
            finally:
                with self._changed:
                    self._writer = None if self.has_turn else self._writer
                    self._queue.remove(ticket)
                    self._changed.notify_all()

    def _has_long_write(self) -> bool:
        return any(is_long for _, is_long in self._queue)
