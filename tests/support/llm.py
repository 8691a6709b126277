"""An LLM endpoint on the loopback, and the settings that lead a service to it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tomlkit


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.calls.append({"path": self.path, "headers": self.headers, "body": body})
        mock.before_reply()
        answer = mock.answer(shown(mock.calls[-1])) if callable(mock.answer) else mock.answer
        text = answer if isinstance(answer, str) else json.dumps(answer)
        reply = (
            {"content": [{"type": "text", "text": text}]}
            if self.path.endswith("/messages")
            else {"choices": [{"message": {"content": text}}]}
        )
        self.send_response(mock.status)
        self.send_header("Retry-After", "120")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(mock.raw or json.dumps(reply).encode())

    def log_message(self, *args):
        pass


def shown(call):
    """The data in a call's prompt."""
    return json.loads(call["body"]["messages"][-1]["content"].splitlines()[0])


@contextmanager
def endpoint():
    """Its `answer` is a text, a value, or a function of the prompt's data."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.calls, server.status, server.raw, server.before_reply = [], 200, None, lambda: None
        server.answer = {"memories": [], "merge": []}
        server.settings = {"llm": "openai", "llm_model": "tiny", "llm_url": f"http://127.0.0.1:{server.server_port}/v1"}
        threading.Thread(target=server.serve_forever, args=(0.002,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def change_settings(home, **settings):
    """Edits `config.toml` under a running service."""
    saved = tomlkit.parse(home.config.read_text()) if home.config.exists() else tomlkit.document()
    saved.update(settings)
    draft = home.config.with_suffix(".new")
    draft.write_text(tomlkit.dumps(saved))
    draft.replace(home.config)


@contextmanager
def configurable(app):
    """Yields a function that changes a shared service's settings. Its thread then waits until a test says `now`."""
    before = app.home.config.read_text()
    change_settings(app.home, llm_quiet_seconds=3_600, llm_daily_calls=100_000)
    try:
        yield lambda **settings: change_settings(app.home, **settings)
    finally:
        app.home.config.write_text(before)
        app.distiller.run(now=True)
