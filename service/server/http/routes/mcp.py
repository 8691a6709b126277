"""MCP over streamable HTTP, at /mcp. The SDK takes a second to import, so it is loaded by the first request."""

from __future__ import annotations

import asyncio
import contextvars
import secrets
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from treering.graph.callers import caller
from treering.service.app import Application
from treering.service.client.session import Session
from treering.service.server.http.middleware.admission import bearer_token

if TYPE_CHECKING:
    from mcp.server import MCPServer


def add(api: FastAPI, app: Application) -> None:
    """Adds the MCP endpoint to the API."""
    api.router.routes.append(Route("/mcp", _McpEndpoint(), methods=["POST"], include_in_schema=False))


class _McpEndpoint:
    """Serves MCP. The tools call the service's own routes with the caller's token, so the same rules apply."""

    def __init__(self) -> None:
        self._app: asyncio.Future[ASGIApp] | None = None
        self._running: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            self._app = asyncio.get_running_loop().create_future()
            # It outlives this request, and must not keep this caller's rights.
            self._running = asyncio.create_task(self._run(self._app), context=contextvars.Context())
        projects = caller.get().projects or ()
        scope["treering.project"] = next(iter(projects)) if len(projects) == 1 else None
        await (await asyncio.shield(self._app))(scope, receive, send)

    async def _run(self, started: asyncio.Future[ASGIApp]) -> None:
        try:
            server, app = await asyncio.to_thread(_server)
        except Exception as error:
            started.set_exception(error)
            return
        async with server.session_manager.run():
            started.set_result(app)
            await asyncio.Future()


def _server() -> tuple[MCPServer, ASGIApp]:
    from mcp.server.transport_security import TransportSecuritySettings

    from treering.service.server.mcp.tools import Caller, create_server

    def connect(ctx: Any, roots: object) -> Caller:
        request = ctx.request_context.request
        session = _session_with_self(*request.scope["server"], bearer_token(request.headers.get("authorization", "")))
        return Caller(session, request.query_params.get("project") or request.scope["treering.project"])

    # Callers over HTTP cannot be told apart, so no two claims without a name count as one agent's.
    server = create_server(connect, lambda: f"mcp#{secrets.token_hex(3)}")
    # `Admission` has checked Host and Origin, and the SDK would allow only the loopback.
    checked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    return server, server.streamable_http_app(stateless_http=True, json_response=True, transport_security=checked)


@lru_cache(maxsize=64)
def _session_with_self(host: str, port: int, token: str) -> Session:
    return Session(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", token=token)
