"""Read-your-writes on a shared store: a request sees every write that any node has acknowledged."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from treering.errors import StorageError, TreeringError
from treering.service.server.http.problems import from_error
from treering.service.store.store import Store

# These answer without the database.
_NODE_ROUTES = {"/health", "/ready", "/metrics", "/openapi.json"}


class CatchUp:
    """Applies what other nodes have written before it passes a request on."""

    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app = app
        self._store = store
        self._threads = ThreadPoolExecutor(32, "treering-catch-up")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in _NODE_ROUTES:
            try:
                await asyncio.get_running_loop().run_in_executor(self._threads, self._store.catch_up)
            except TreeringError as error:
                return await from_error(error)(scope, receive, send)
        return await self._app(scope, receive, send)


async def failed_meanwhile(request: Request, error: StorageError) -> Response:
    """Answers a request that failed after it had caught up. The database may have been lost after its commit."""
    if error.status == 503 and request.method != "GET" and not error.extra.get("uncertain"):
        fix = f"{error.fix} If this was a write, see whether it is stored before repeating it."
        error = type(error)(error.cause, fix, **error.extra | {"uncertain": True})
    return from_error(error)
