"""Adds a warning to the reply of any write from which a secret was removed."""

from __future__ import annotations

import json

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treering.service.text import redaction_report, redaction_retries

# These read, though they are posted. The tools behind /mcp call the routes, and are warned by those.
_NO_WRITES = {"/mcp", "/recall", "/injections"}


class RedactionWarning:
    """Appends to the `warnings` of a successful JSON reply, which gains that field if it lacks it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET" or scope["path"] in _NO_WRITES:
            await self._app(scope, receive, send)
            return
        held: list[Message] = []

        async def send_with_warning(message: Message) -> None:
            if held:
                reply = json.loads(message["body"])
                reply["warnings"] = [*reply.get("warnings", ()), redaction_report.warning(places)]
                message["body"] = json.dumps(reply).encode()
                MutableHeaders(scope=held[0])["content-length"] = str(len(message["body"]))
                await send(held.pop())
            elif places and message["type"] == "http.response.start" and _is_whole_json(message):
                held.append(message)
                return
            await send(message)

        with redaction_report.collecting() as places, redaction_retries.one_request():
            await self._app(scope, receive, send_with_warning)


def _is_whole_json(start: Message) -> bool:
    headers = MutableHeaders(scope=start)
    return headers.get("content-type") == "application/json" and "content-length" in headers
