"""MCP over streamable HTTP, at /mcp. The SDK takes a second to import, so it is loaded by the first request."""

from __future__ import annotations

import asyncio
import secrets
from functools import cache
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from treering.service.client.session import Session
from treering.service.core import Treering

if TYPE_CHECKING:
    from mcp.server import MCPServer


def add(app: FastAPI, core: Treering) -> None:
    app.router.routes.append(Route("/mcp", _Mcp(), methods=["POST"], include_in_schema=False))


class _Mcp:
    """The tools call the service's own routes, so they obey the same rules as over stdio."""

    def __init__(self) -> None:
        self._app: asyncio.Future[ASGIApp] | None = None
        self._running: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            self._app = asyncio.get_running_loop().create_future()
            self._running = asyncio.create_task(self._run(self._app))
        await (await asyncio.shield(self._app))(scope, receive, send)

    async def _run(self, started: asyncio.Future[ASGIApp]) -> None:
        try:
            server = await asyncio.to_thread(_server)
            app = server.streamable_http_app(stateless_http=True, json_response=True)
        except Exception as error:
            started.set_exception(error)
            return
        async with server.session_manager.run():
            started.set_result(app)
            await asyncio.Future()


def _server() -> MCPServer:
    from treering.service.mcp.tools import create_server

    def connect(ctx: Any) -> tuple[Session, str | None]:
        request = ctx.request_context.request
        return _own(*request.scope["server"]), request.query_params.get("project")

    # Callers over HTTP cannot be told apart, so no two claims without a name count as one agent's.
    return create_server(connect, lambda: f"mcp#{secrets.token_hex(3)}")


@cache
def _own(host: str, port: int) -> Session:
    return Session(f"http://{host}:{port}")
