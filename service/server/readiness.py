"""The readiness probe, which tells a load balancer whether to send requests to this node."""

from __future__ import annotations

import asyncio
import threading

from treering.errors import TreeringError
from treering.service.schemas.store import Ready
from treering.service.store.store import Store

# Never held back or refused, or a balancer would take the node for dead.
PROBES = ("/health", "/ready")
# A hook cannot wait for the model, and is better off with rules, the hand-off and keyword hits than with nothing.
FOR_HOOKS = ("/injections", "/branches")
_DATABASE_SECONDS = 5


class Readiness:
    """Answers `GET /ready` from the node's state and, on a shared store, from a probe of the database."""

    def __init__(self, store: Store, ready: threading.Event, draining: threading.Event) -> None:
        self._store, self._ready, self._draining = store, ready, draining
        self._probe: asyncio.Future[bool] | None = None

    async def check(self) -> Ready:
        """Returns the node's readiness. A failed model does not count: writes, keywords and the graph work without."""
        if self._draining.is_set():
            return Ready(status="draining")
        if not self._ready.is_set():
            return Ready(status="starting")
        return Ready(status="ready" if not self._store.shared or await self._has_database() else "no database")

    async def _has_database(self) -> bool:
        # One probe at a time, or a database that hangs would collect a thread for each question.
        if self._probe is None or self._probe.done():
            self._probe = asyncio.ensure_future(asyncio.to_thread(self._catches_up))
        done, _ = await asyncio.wait([self._probe], timeout=_DATABASE_SECONDS)
        return any(probe.result() for probe in done)

    def _catches_up(self) -> bool:
        try:
            self._store.catch_up()
        except TreeringError:
            return False
        return True
