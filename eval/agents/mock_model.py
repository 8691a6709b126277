"""A model on the loopback that speaks the streaming protocols of Anthropic, OpenAI and Gemini."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from treering.service.client.transport import Json

# Gemini CLI first asks a small model which model should answer.
_ROUTE = json.dumps({"complexity_reasoning": "simple", "complexity_score": 1, "model_choice": "flash"})


class Tool(NamedTuple):
    """A tool that a request declares. Codex groups a server's tools in a namespace."""

    name: str
    namespace: str = ""


class _Call(NamedTuple):
    id: str
    tool: Tool
    arguments: Json


class MockModel(ThreadingHTTPServer):
    """Makes the `calls` one by one and then gives the `answer`, or refuses with `refusal`. It keeps the requests."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = self.refusal = ""
        self.calls: list[tuple[str, Json]] = []  # the end of a tool's name, and its arguments
        self.requests: list[Json] = []

    def reply_to(self, request: Json) -> _Call | str:
        """Returns the next call if the request declares its tool, and else the answer."""
        for tool in sorted(tools_of(request), key=lambda tool: len(tool.name)):  # `write` before `todowrite`
            if self.calls and tool.name.endswith(self.calls[0][0]):
                return _Call(f"call_{len(self.requests)}", tool, self.calls.pop(0)[1])
        return self.answer


def tools_of(request: Json) -> Iterator[Tool]:
    """Yields the tools that a request declares, in any of the protocols."""
    for tool in request.get("tools") or ():
        for each in tool.get("functionDeclarations") or tool.get("tools") or [tool.get("function") or tool]:
            yield Tool(str(each.get("name") or each.get("type")), tool["name"] if "tools" in tool else "")


@contextmanager
def mock_model() -> Iterator[MockModel]:
    """Serves a mock on a free port for the length of the block."""
    with MockModel() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: MockModel

    def do_GET(self) -> None:
        self._send(200, "application/json", '{"data": [], "models": []}')

    def do_POST(self) -> None:
        model, path = self.server, self.path
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count" in path:
            return self._send(200, "application/json", '{"input_tokens": 1, "totalTokens": 1}')
        model.requests.append(body)
        if model.refusal:
            error = {"code": 400, "type": "invalid_request_error", "message": model.refusal}
            return self._send(400, "application/json", json.dumps({"type": "error", "error": error}))
        if ":generateContent" in path:
            return self._send(200, "application/json", json.dumps(_gemini(_ROUTE)[0]))
        protocols = {"/messages": _anthropic, "/responses": _responses, "/chat/": _chat}
        events = next((events for part, events in protocols.items() if part in path), _gemini)(model.reply_to(body))
        names = (f"event: {e['type']}\n" if "type" in e else "" for e in events)
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
        return self._send(200, "text/event-stream", stream + "data: [DONE]\n\n" * ("/chat/" in path))

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal for the results."""

    def _send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def _anthropic(reply: _Call | str) -> list[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage}
    block: Json = {"type": "text", "text": ""}
    delta, reason = {"type": "text_delta", "text": reply}, "end_turn"
    if isinstance(reply, _Call):
        message["id"] = f"msg_{reply.id}"
        block = {"type": "tool_use", "id": reply.id, "name": reply.tool.name, "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}, "tool_use"
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(reply: _Call | str) -> list[Json]:
    item = {"type": "message", "role": "assistant", "id": "msg", "content": [{"type": "output_text", "text": reply}]}
    if isinstance(reply, _Call):
        item = {"type": "function_call", "call_id": reply.id, "arguments": json.dumps(reply.arguments)}
        item |= {key: value for key, value in reply.tool._asdict().items() if value}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def _chat(reply: _Call | str) -> list[Json]:
    choice: Json = {"delta": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    if isinstance(reply, _Call):
        function = {"name": reply.tool.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": reply.id, "type": "function", "function": function}
        choice = {"delta": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
    return [{"id": "c", "choices": [{"index": 0, **choice}]}]


def _gemini(reply: _Call | str) -> list[Json]:
    part: Json = {"text": reply}
    if isinstance(reply, _Call):
        part = {"functionCall": {"name": reply.tool.name, "args": reply.arguments}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
