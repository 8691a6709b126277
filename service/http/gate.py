"""What happens to every request before it is routed."""

from __future__ import annotations

import asyncio
import re
import threading
from urllib.parse import unquote

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treering.errors import LimitExceeded
from treering.graph.store import author
from treering.service import limits
from treering.service.core import Treering
from treering.service.fields import clean
from treering.service.http.problems import from_error, problem

_LOCAL_HOST = re.compile(rb"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?", re.IGNORECASE)


class Gate:
    """Refuses other sites' pages and oversized bodies, holds requests until the start is over, and notes the author."""

    def __init__(self, app: ASGIApp, ready: threading.Event, core: Treering | None = None, owner_key: str = "") -> None:
        self._app = app
        self._ready = ready

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        if refusal := _refusal(headers):
            return await refusal(scope, receive, send)

        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > limits.BODY_BYTES:
                return await _too_large()(scope, receive, send)
            if not message.get("more_body"):
                break
        else:
            return None
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        # Every body is JSON. `curl -d` calls it a form, and the Origin check already keeps real forms out.
        scope["headers"] = [
            *(h for h in scope["headers"] if h[0] != b"content-type"),
            (b"content-type", b"application/json"),
        ]
        while scope["path"] != "/health" and not self._ready.is_set():
            await asyncio.sleep(0.02)
        name = clean(unquote(headers.get(b"treering-author", b"").decode(errors="replace")))
        author.set(" ".join(name.split())[: limits.NAME_CHARS] or None)
        return await self._app(scope, replay, send)


def _refusal(headers: dict[bytes, bytes]) -> Response | None:
    host = headers.get(b"host", b"")
    if not _LOCAL_HOST.fullmatch(host):
        return problem(400, "The Host header names another machine.", "Address the service as 127.0.0.1 or localhost.")
    origin = headers.get(b"origin")
    if origin is not None:
        scheme, _, site = origin.partition(b"://")
        if not (scheme == b"http" and _LOCAL_HOST.fullmatch(site) and _port(site) == _port(host)):
            return problem(403, "The request comes from another site's page.", "Call the service without an Origin.")
    elif headers.get(b"sec-fetch-site") == b"cross-site" and headers.get(b"sec-fetch-mode") != b"navigate":
        return problem(403, "The request comes from another site's page.", "Call the service directly.")
    length = headers.get(b"content-length", b"0")
    return _too_large() if length.isdigit() and int(length) > limits.BODY_BYTES else None


def _port(host: bytes) -> bytes:
    return host.rpartition(b"]")[2].partition(b":")[2]


def _too_large() -> Response:
    return from_error(LimitExceeded(f"The body is over {limits.BODY_BYTES >> 20} MiB.", "Send it in smaller pieces."))
