"""A model on the loopback that speaks the streaming protocols of Anthropic, OpenAI and Gemini."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from treering.service.client.transport import Json

# Gemini CLI first asks a small model which model should answer.
_ROUTE = json.dumps({"complexity_reasoning": "simple", "complexity_score": 1, "model_choice": "flash"})


class MockModel(ThreadingHTTPServer):
    """Gives every request the same `answer`, or refuses it with the message `refusal`, and keeps the requests."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = self.refusal = ""
        self.requests: list[Json] = []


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
        events = next((events for part, events in protocols.items() if part in path), _gemini)(model.answer)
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


def _anthropic(text: str) -> list[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(text: str) -> list[Json]:
    item = {"type": "message", "role": "assistant", "id": "msg", "content": [{"type": "output_text", "text": text}]}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def _chat(text: str) -> list[Json]:
    return [{"id": "c", "choices": [{"index": 0, "delta": {"content": text}, "finish_reason": "stop"}]}]


def _gemini(text: str) -> list[Json]:
    return [{"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]}]
