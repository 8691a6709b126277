"""Adds most routes only when a request may need one, since building them would delay a start's first answer."""

from __future__ import annotations

from collections.abc import Callable, Collection

from starlette.types import ASGIApp, Receive, Scope, Send


class LateRoutes:
    """Calls `add_routes` before the first request to a path other than `early`. It must precede every other check."""

    def __init__(self, app: ASGIApp, early: Collection[str], add_routes: Callable[[], None]) -> None:
        self._app, self._early = app, early
        self._add_routes: Callable[[], None] | None = add_routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._add_routes and scope["type"] == "http" and scope["path"] not in self._early:
            self._add_routes()
            self._add_routes = None
        await self._app(scope, receive, send)
