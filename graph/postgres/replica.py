"""A streaming replica, which takes a node's reads whenever it has exactly what the primary has."""

from __future__ import annotations

import logging
import threading
import time

from treering.errors import TreeringError
from treering.graph.postgres.database import Database
from treering.graph.postgres.journal import Head
from treering.graph.postgres.snapshots import Snapshot, Snapshots

log = logging.getLogger("treering")

_LAGGING_SECONDS, _FAILED_SECONDS = 0.05, 30.0  # how long it is left alone


class Replica:
    """It is connected to when first needed. Nothing fails with it, since the primary can answer instead."""

    def __init__(self, url: str, primary: Snapshots) -> None:
        self._url, self._primary = url, primary
        self._snapshots: Snapshots | None = None
        self._lock = threading.Lock()
        self._due = 0.0

    def snapshot_at(self, head: Head) -> Snapshot | None:
        """Returns a snapshot of this very record, or None if the replica lags, fails or is being asked already."""
        if time.monotonic() < self._due or not self._lock.acquire(blocking=False):
            return None
        try:
            self._snapshots = self._snapshots or Snapshots(Database(self._url))
            if (snapshot := Snapshot(self._snapshots, fallback=self._primary)).head == head:
                return snapshot
            snapshot.release()
            self._due = time.monotonic() + _LAGGING_SECONDS
        except TreeringError as error:
            log.warning("Reads go to the primary, since `replica_url` cannot be used: %s", error.cause)
            self._due = time.monotonic() + _FAILED_SECONDS
        finally:
            self._lock.release()
        return None

    def close(self) -> None:
        """Closes its connections."""
        with self._lock:
            self._due = float("inf")
            if self._snapshots:
                self._snapshots.close()
                self._snapshots.database.close()
