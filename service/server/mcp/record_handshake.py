"""Writes `handshake.json`. Run it after a change to the tools or to Treering's version."""

from __future__ import annotations

import json
from typing import Any, NoReturn

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest, JSONRPCResponse
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from treering.service.server.mcp.handshake import RECORDING, VERSION_KEY
from treering.service.server.mcp.tools import create_server

_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")


def recordings() -> list[dict[str, Any]]:
    """Returns the SDK's results by method, each set with the versions of the protocol that it holds for."""
    found: list[dict[str, Any]] = []
    for version in (*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS):
        results = anyio.run(_results, version)
        results.get("initialize", {}).pop("protocolVersion", None)
        if not found or found[-1]["results"] != results:
            found.append({"versions": [], "results": results})
        found[-1]["versions"].append(version)
    return found


async def _results(version: str) -> dict[str, Any]:
    requests: dict[str, dict[str, Any]]
    if version in MODERN_PROTOCOL_VERSIONS:
        envelope = {"_meta": {VERSION_KEY: version, "io.modelcontextprotocol/clientCapabilities": {}}}
        requests = dict.fromkeys(("server/discover", *_LISTS), envelope)
    else:
        hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "recorder", "version": "1"}}
        requests = {"initialize": hello} | {method: {} for method in (*_LISTS, "ping")}
    send, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
    reply, replies = anyio.create_memory_object_stream[SessionMessage]()
    results = {}
    async with anyio.create_task_group() as group, send, replies:
        group.start_soon(create_server(_no_caller, str).run_on, received, reply)
        for method, params in requests.items():
            await send.send(SessionMessage(JSONRPCRequest(jsonrpc="2.0", id=method, method=method, params=params)))
            results[method] = JSONRPCResponse.model_validate((await replies.receive()).message).result
    return results


def _no_caller(*_: object) -> NoReturn:
    raise AssertionError("no tool is called")


if __name__ == "__main__":
    RECORDING.write_text(json.dumps(recordings(), indent=1) + "\n", encoding="utf-8")
