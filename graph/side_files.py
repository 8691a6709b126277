"""What a store keeps beside its journal, and every node must see: batons, ledgers, tokens, the terms of leases."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

# The project of a file that belongs to the store as a whole.
STORE_WIDE = ""


class SideFile(NamedTuple):
    project: str  # as `read` and `delete` want it; a data folder does not record it
    path: str
    changed_at: float  # seconds since the epoch
    size: int


class SideFiles(Protocol):
    """Small files under relative paths. A path is unique by itself; the project says where it would be stored.

    Safe to use from any thread, with or without the store's lock. A failure is a `StorageError`.
    """

    def read(self, project: str, path: str) -> bytes | None: ...

    def write(self, project: str, path: str, data: bytes, *, durable: bool = True) -> None:
        """Whole or not at all. If it is not `durable`, a power cut may bring the old version back."""

    def delete(self, project: str, path: str) -> None:
        """Of a file that is not there, too."""

    def under(self, folder: str) -> list[SideFile]:
        """The files in a folder and below it, by path."""

    def locked(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        """Excludes other threads and nodes, and is not re-entrant. Without `wait` it gives False if it is taken."""


class NamedLocks:
    """A lock for each name, between the threads of one process."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._making = threading.Lock()

    @contextmanager
    def held(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        with self._making:
            lock = self._locks.setdefault(name, threading.Lock())
        taken = lock.acquire(wait)
        try:
            yield taken
        finally:
            if taken:
                lock.release()
