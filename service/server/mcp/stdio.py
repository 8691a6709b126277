"""Serves MCP on stdin and stdout with the SDK, from where `handshake` stopped."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import anyio
from mcp.server.stdio import stdio_server
from mcp.types import ListRootsResult

from treering.service.base.project_name import current_project, keep_project, project_root
from treering.service.client.session import Session
from treering.service.server.mcp.handshake import Unanswered
from treering.service.server.mcp.tools import Caller, create_server
from treering.service.server.mcp.workspace import Workspace


def serve(unanswered: Unanswered, session: Callable[[], Session], named_project: str | None, agent: str) -> None:
    """Serves until the client leaves. Without a named project, each call is for that of the client's folder."""
    workspace, is_named = Workspace(), named_project or os.environ.get("TREERING_PROJECT", "").strip()

    def connect(ctx: object, roots: ListRootsResult) -> Caller:
        doubt = workspace.enter(roots)
        if not is_named:
            keep_project()
        return Caller(session(), named_project or current_project(), project_root(), "" if is_named else doubt)

    async def run(client: anyio.AsyncFile[str]) -> None:
        async with stdio_server(client, client) as streams:
            await create_server(connect, lambda: agent, asks_roots=True).run_on(*streams)

    client = _ResumedClient(unanswered)
    with redirect_stdout(sys.stderr):
        anyio.run(run, anyio.wrap_file(cast(IO[str], client)))


class _ResumedClient(io.TextIOBase):
    """Repeats the client's `initialize` to the SDK, and drops the reply, which the client has had."""

    def __init__(self, unanswered: Unanswered) -> None:
        self._lines = chain(unanswered.opening, [unanswered.line], sys.stdin.buffer)
        self._output, self._drops_reply = sys.stdout.buffer, bool(unanswered.opening)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = next(self._lines, b"").decode(errors="replace")
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(line, object_hook=_with_file_uri)) if '"roots"' in line else line
        return line

    def write(self, text: str, /) -> int:
        if not self._drops_reply:
            self._output.write(text.encode())
            self._output.flush()
        self._drops_reply = False
        return len(text)


def _with_file_uri(root: dict[str, Any]) -> dict[str, Any]:
    """Cursor gives its roots as bare paths, which the SDK refuses."""
    is_path = isinstance(uri := root.get("uri"), str) and os.path.isabs(uri)
    return root | {"uri": Path(str(uri)).as_uri()} if is_path else root
