"""Has a node's writers wait for the database's locks without using up its connections or holding up its readers."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from treering.graph.postgres import write_locks
from treering.graph.postgres.database import CONNECTIONS, Database
from treering.graph.postgres.journal import HEAD, Head, checked_head
from treering.graph.side_files import NamedLocks
from treering.service.store.locks import Locks, StoreBusy

_USUAL_WAIT_MILLISECONDS = 200
_PAUSE_SECONDS = 0.05
# Once bookkeeping has waited in vain, it hardly waits for this long, since reads set it off.
_IMPATIENT_SECONDS = 2.0
# The other connections are left to a write to the whole store, and to single statements.
_PROJECT_WRITERS = CONNECTIONS - 4


class Turns:
    """Writers queue in this process first, so that only one for each project waits in the database."""

    def __init__(self, database: Database, locks: Locks) -> None:
        self._database, self._locks = database, locks
        self._queues = NamedLocks()
        self._connections = threading.Semaphore(_PROJECT_WRITERS)
        self._impatient_until = 0.0

    @contextmanager
    def take(self, projects: frozenset[str] | None, *, long: bool, wait: bool) -> Iterator[Head]:
        """Opens a transaction that has locked some projects, or the whole store and its head, and yields the head.

        Without `wait` it raises `StoreBusy` unless the locks are free within moments.
        """
        with self._locks.access.unshared(), ExitStack() as queued:
            for project in sorted(projects or ()) if wait else ():
                queued.enter_context(self._queues.acquire(project))
            while True:
                with (
                    nullcontext() if projects else self._locks.turn(long=long, wait=wait),
                    self._connections if projects else nullcontext(),
                    self._database.transaction(),
                ):
                    if head := self._try_lock(projects, long=long, wait=wait):
                        yield head
                        return
                if not wait:
                    raise StoreBusy("Another write is running.")
                time.sleep(_PAUSE_SECONDS)

    def _try_lock(self, projects: frozenset[str] | None, *, long: bool, wait: bool) -> Head | None:
        """Whoever waits for the whole store holds up every project, so bookkeeping does not behind a long write."""
        if not (wait or projects) and write_locks.is_long_write_running(self._database):
            return None
        is_patient = wait or time.monotonic() > self._impatient_until
        milliseconds, query = _USUAL_WAIT_MILLISECONDS if is_patient else 1, HEAD if projects else f"{HEAD} FOR UPDATE"
        if row := write_locks.try_lock(self._database, projects, milliseconds, long=long, then=query):
            return checked_head(row)
        if is_patient and not wait:
            self._impatient_until = time.monotonic() + _IMPATIENT_SECONDS
        return None
