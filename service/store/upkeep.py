"""What a data folder's records need beside reads and writes: clearing forgotten text, and checking a long journal."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence

from treering.errors import StorageError
from treering.graph.model import Event, Memory
from treering.service.store.store import Store

log = logging.getLogger("treering")

_DAMAGED = "The journal is damaged. Run `treering doctor --fix` before you stop the service."
_SCRUB_WAIT_SECONDS = 20
_SCRUB_PAUSE_SECONDS = 0.1
_FIRST_CHECK_SECONDS = 30
_CHECK_SECONDS = 24 * 3600


class RecordUpkeep:
    """It does nothing for a shared store, whose database looks after its own files."""

    def __init__(self, store: Store, notices: list[str]) -> None:
        self._store, self._notices = store, notices
        self._check_at = time.monotonic() + _FIRST_CHECK_SECONDS

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Clears the tables' file of what has been erased, for which the snapshots from before that must end."""
        deadline = time.monotonic() + _SCRUB_WAIT_SECONDS
        while not (self._store.shared or self._store.scrub()):
            if time.monotonic() > deadline:
                raise StorageError(
                    f"{self._store.tables.path} is in use by an export or another long read, or cannot be changed.",
                    "Wait for the read to end, or run `treering doctor`.",
                )
            time.sleep(_SCRUB_PAUSE_SECONDS)

    def maintain(self) -> None:
        """Finishes a clearing that had to wait. Soon after the start, and then daily, it checks the whole journal."""
        if self._store.shared:
            return
        self._store.scrub(wait=False)
        if time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + _CHECK_SECONDS
            if not self._store.is_journal_sound():
                log.warning(_DAMAGED)
                self._notices += [] if _DAMAGED in self._notices else [_DAMAGED]
