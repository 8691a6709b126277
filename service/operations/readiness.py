"""Whether a balancer should send requests here."""

from __future__ import annotations

import asyncio
import threading
from typing import Literal

from treering.errors import TreeringError
from treering.service.core import Treering
from treering.service.parts import Part
from treering.service.replies import Reply

# Never held back or refused, or a balancer would take the node for dead.
PROBES = ("/health", "/ready")
_DATABASE_SECONDS = 5


class Ready(Reply):
    """Anyone may ask, so it tells nothing of the store."""

    status: Literal["ready", "starting", "draining", "no database"]


class Readiness(Part):
    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self.draining = threading.Event()
        self._probe: asyncio.Future[bool] | None = None

    async def check(self) -> Ready:
        """A model that failed does not count: writes, keywords and the graph go on without it."""
        if self.draining.is_set():
            return Ready(status="draining")
        if not self.core.ready.is_set():
            return Ready(status="starting")
        return Ready(status="ready" if not self.core.store.shared or await self._has_database() else "no database")

    async def _has_database(self) -> bool:
        # One probe at a time, or a database that hangs would collect a thread for each question.
        if self._probe is None or self._probe.done():
            self._probe = asyncio.ensure_future(asyncio.to_thread(self._catches_up))
        done, _ = await asyncio.wait([self._probe], timeout=_DATABASE_SECONDS)
        return any(probe.result() for probe in done)

    def _catches_up(self) -> bool:
        try:
            self.core.store.catch_up()
        except TreeringError:
            return False
        return True
