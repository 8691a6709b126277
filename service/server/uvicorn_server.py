"""Uvicorn, with a limit on what precedes a request's body, and a stop that balancers are warned of."""

from __future__ import annotations

import logging
import socket
import threading

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from treering.errors import LimitExceeded
from treering.service.app import Application
from treering.service.base import limits
from treering.service.server.http.api import create_api
from treering.service.server.http.problems import MEDIA_TYPE, from_error

log = logging.getLogger("treering")

_KEEP_ALIVE_SECONDS = 3600


class WebServer(uvicorn.Server):
    """Serves the API. When told to stop, it reports `draining` and lets the requests in flight finish."""

    def __init__(self, app: Application, owner_key: str) -> None:
        self._draining = threading.Event()
        config = uvicorn.Config(
            create_api(app, owner_key=owner_key, draining=self._draining),
            http=_BoundedHead,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=app.config.shutdown_notice,
            timeout_graceful_shutdown=app.config.shutdown_timeout,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._draining.set()
        log.info("Stopping, with %d requests in flight", len(self.server_state.tasks))
        await super().shutdown(sockets)

    def stop(self) -> None:
        """Tells the server to stop. A signal handler may call it, also before `run` and after."""
        self.should_exit = True


class _BoundedHead(HttpToolsProtocol):
    """Limits the address and the headers, which the parser would collect without end before any token is checked."""

    _head_bytes: int | None = None

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > limits.HEAD_BYTES:
                self._refuse(f"The address and headers are over {limits.HEAD_BYTES >> 20} MiB.")

    def send_400_response(self, msg: str) -> None:
        if len(getattr(self, "url", b"")) > limits.URL_BYTES:
            self._refuse(f"The address is over {limits.URL_BYTES:,} bytes.")
        else:
            super().send_400_response(msg)

    def _refuse(self, cause: str) -> None:
        body = from_error(LimitExceeded(cause, "Send long text in a body, as `POST /recall` takes it.")).body
        head = f"HTTP/1.1 413 Content Too Large\r\ncontent-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\n"
        self.transport.write(f"{head}connection: close\r\n\r\n".encode() + body)
        self.transport.close()
