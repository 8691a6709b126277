"""Answers a client's handshake and lists the tools, without the MCP SDK.

The SDK takes over a second to import, and Codex waits only one for a server's tools. These answers are the SDK's own,
recorded in `handshake.json` by `python -m treering.service.server.mcp.record_handshake`.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

RECORDING = Path(__file__).with_suffix(".json")
# Since 2026 there is no `initialize`, and each request names the protocol's version here.
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


class Unanswered(NamedTuple):
    """The first line that needs the SDK, after the lines of the `initialize` exchange, which it must be shown too."""

    opening: list[bytes]
    line: bytes


def answer_first_requests() -> Unanswered | None:
    """Answers on stdout for as long as the answers are recorded. Returns None if the client leaves first."""
    recordings = json.loads(RECORDING.read_bytes())
    opening: list[bytes] = []
    agreed = None
    for line in sys.stdin.buffer:
        try:
            message = json.loads(line)
            method, params = message["method"], message.get("params") or {}
            if "id" not in message:
                opening += [line] if opening and method == "notifications/initialized" else []
                continue
            version = agreed or params.get("protocolVersion") or params["_meta"][VERSION_KEY]
            result: dict[str, Any] = next(each for each in recordings if version in each["versions"])["results"][method]
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError):
            return Unanswered(opening, line)
        if method == "initialize":
            opening, agreed, result = [line], version, result | {"protocolVersion": version}
        sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode() + b"\n")
        sys.stdout.buffer.flush()
    return None
