"""Admits or refuses every request before it is routed, and establishes who its caller is."""

from __future__ import annotations

import asyncio
import hmac
import re
import threading
from urllib.parse import unquote

from fastapi import Response
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treering.errors import LimitExceeded, TreeringError, Unauthorized
from treering.graph.callers import OWNER, Caller, acting_as
from treering.service.base import limits
from treering.service.base.config import Config
from treering.service.features.admin.tokens import Tokens
from treering.service.server.auth import policy
from treering.service.server.http.problems import from_error, problem
from treering.service.server.http.uploads import is_upload
from treering.service.server.readiness import FOR_HOOKS, PROBES
from treering.service.text.sanitize import clean

_LOCAL_HOST = re.compile(rb"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?", re.IGNORECASE)
_DEFAULT_PORTS = {b"http": b":80", b"https": b":443"}
_ANONYMOUS = Caller("anyone", "anyone", frozenset(), writes=False)


class Admission:
    """Refuses other sites' pages, unentitled callers and oversized bodies, and holds requests during the start."""

    def __init__(self, app: ASGIApp, ready: threading.Event, tokens: Tokens, config: Config, owner_key: str) -> None:
        self._app, self._ready, self._tokens = app, ready, tokens
        self._owner_key = owner_key.encode()
        self._needs_tokens, self._on_database = config.needs_tokens, bool(config.database_url)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        if refusal := _cross_site_refusal(headers, any_host=self._needs_tokens):
            return await refusal(scope, receive, send)
        try:
            who = await self._authenticate(scope, bearer_token(headers.get(b"authorization", b"").decode("latin-1")))
            scope["treering.caller"] = who.token or who.name
            body = b"" if who is _ANONYMOUS or is_upload(scope) else await _read_body(headers, receive)
        except TreeringError as error:
            refusal = from_error(error)
            if isinstance(error, Unauthorized):
                refusal.headers["WWW-Authenticate"] = "Bearer"
            return await refusal(scope, receive, send)
        if body is None:
            return None
        # A body that is parsed is JSON. `curl -d` calls it a form, and the Origin check already keeps real forms out.
        scope["headers"] = [
            *(h for h in scope["headers"] if h[0] != b"content-type"),
            (b"content-type", b"application/json"),
        ]
        while not self._ready.is_set() and scope["path"] not in (*PROBES, *FOR_HOOKS):
            await asyncio.sleep(0.02)
        name = clean(unquote(headers.get(b"treering-author", b"").decode(errors="replace")))
        with acting_as(who, " ".join(name.split())[: limits.NAME_CHARS] or None):
            read = {"type": "http.request", "body": body, "more_body": is_upload(scope)}
            return await self._app(scope, replay(read, receive), send)

    async def _authenticate(self, scope: Scope, token: str) -> Caller:
        if not (token or self._needs_tokens):
            return OWNER
        if token and hmac.compare_digest(token.encode(), self._owner_key):
            return OWNER
        route = _route(scope)
        if route and policy.required_permission(route) is policy.Permission.NONE:
            return _ANONYMOUS
        # A database must not be waited for on the event loop.
        check = self._tokens.authenticate
        who = await asyncio.to_thread(check, token) if self._on_database else check(token)
        if route:
            policy.check_route(who, route)
        return who


def bearer_token(authorization: str) -> str:
    """Returns the token in an Authorization header, or "" for another scheme, which is a proxy's business."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def replay(message: Message, receive: Receive) -> Receive:
    """Returns a `receive` that first gives a message which a middleware has already read."""
    unread = [message]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def _route(scope: Scope) -> str | None:
    """Returns the route that the router will choose. Without one, the router can only answer that there is none."""
    for route in scope["app"].routes:
        if route.matches(scope)[0] is Match.FULL:
            return f"{scope['method']} {getattr(route, 'path', scope['path'])}"
    return None


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes | None:
    """Returns the whole body, or None if the caller has left."""
    length = headers.get(b"content-length", b"0")
    too_large = length.isdigit() and int(length) > limits.BODY_BYTES
    body = bytearray()
    while not too_large:
        if (message := await receive())["type"] != "http.request":
            return None
        body += message.get("body", b"")
        too_large = len(body) > limits.BODY_BYTES
        if not (too_large or message.get("more_body")):
            return bytes(body)
    raise LimitExceeded(f"The body is over {limits.BODY_BYTES >> 20} MiB.", "Send it in smaller pieces.")


def _cross_site_refusal(headers: dict[bytes, bytes], *, any_host: bool) -> Response | None:
    """Returns the refusal for a foreign Host or Origin, if there is one.

    Where tokens are required any Host will do, since a page that rebinds its own name to this address has no token.
    """
    host = headers.get(b"host", b"")
    if not (any_host or _LOCAL_HOST.fullmatch(host)):
        return problem(400, "The Host header names another machine.", "Address the service as 127.0.0.1 or localhost.")
    origin = headers.get(b"origin")
    if origin is not None:
        if not (_is_same_site if any_host else _is_local)(origin, host):
            return problem(403, "The request comes from another site's page.", "Call the service without an Origin.")
    elif headers.get(b"sec-fetch-site") == b"cross-site" and headers.get(b"sec-fetch-mode") != b"navigate":
        return problem(403, "The request comes from another site's page.", "Call the service directly.")
    return None


def _is_same_site(origin: bytes, host: bytes) -> bool:
    scheme, _, site = origin.lower().partition(b"://")
    default = _DEFAULT_PORTS.get(scheme)
    return default is not None and site.removesuffix(default) == host.lower().removesuffix(default)


def _is_local(origin: bytes, host: bytes) -> bool:
    scheme, _, site = origin.partition(b"://")
    return scheme == b"http" and bool(_LOCAL_HOST.fullmatch(site)) and _port(site) == _port(host)


def _port(host: bytes) -> bytes:
    return host.rpartition(b"]")[2].partition(b":")[2]
