"""JSON requests to the service, over kept-alive httpx connections.

It uses httpx's transport and not its client, so that proxy settings, redirects and cookies have no effect.
"""

from __future__ import annotations

import json
import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import IO, TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlencode

from treering import errors
from treering.errors import InvalidInput, LimitExceeded, NoReply, TooManyRequests, TreeringError, Unreachable
from treering.service.base import limits
from treering.service.base.server_url import ParsedUrl, Server, clean_token

if TYPE_CHECKING:
    import httpx

Json = dict[str, Any]

# Long enough for the largest batch to be embedded on a slow machine.
DEFAULT_TIMEOUT_SECONDS = 900.0
_CONNECT_SECONDS = 15.0
_RATE_RETRIES, _USUAL_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 3, 1.0, 30.0
_BLOCK_BYTES = 2**18
_CREATED = 201
_UNSURE = "If this was a write, see whether it is stored before repeating it."

_ERROR_BY_STATUS = {
    kind.status: kind
    for kind in (
        errors.Unauthorized,
        errors.Forbidden,
        errors.NotFound,
        errors.Conflict,
        errors.LimitExceeded,
        errors.InvalidInput,
        errors.TooManyRequests,
        errors.StorageError,
    )
}
_PROBLEM_FIELDS = ("type", "title", "status", "detail", "cause", "fix")


class RawReply(NamedTuple):
    """An HTTP response, before its body is read as JSON."""

    status: int
    text: str
    retry_after: str

    @classmethod
    def of(cls, server: Server, status: int, body: bytes, headers: Any) -> RawReply:
        """Decodes a response. The token is masked in a refusal, since a proxy's error page may quote the request."""
        text = body.decode(errors="replace")
        return cls(status, text if status < 300 else server.masked(text), headers.get("Retry-After", ""))


class _Connection(NamedTuple):
    """One connection, with the server that it leads to and the process that opened it."""

    http: httpx.HTTPTransport
    server: Server
    pid: int


class _ConnectionClosed(Exception):
    """The server has closed an idle connection, so nothing was sent on it."""


class Transport:
    """Sends requests to the service, and raises its errors as the classes of `treering.errors`.

    It is safe to share between threads. `locate` gives the service, and is asked for each new connection, since a
    restarted service may have another port and key. `token` takes the place of the one that `locate` gives.
    Redirects are not followed, so a token goes nowhere else. `on_created` is called when a request has made a record.
    """

    def __init__(
        self,
        locate: Callable[[], str | Server],
        *,
        author: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        token: str | None = None,
        on_created: Callable[[], None] = lambda: None,
    ) -> None:
        self._locate, self._on_created = locate, on_created
        self._timeout = timeout
        self._token = None if token is None else clean_token(token)
        self._author = quote(author or "", errors="replace")
        # One httpx transport for each connection, because httpx's shared pool knows nothing of a fork.
        self._idle: list[_Connection] = []

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: Mapping[str, object] | None = None,
    ) -> Json:
        """Returns the reply's JSON. Past the rate limit, it waits as long as it is told and tries a few more times."""
        target, payload = _encode(path, query, body)
        return self._answer(path, partial(self._exchange_with_retry, method, target, payload))

    def upload(self, path: str, query: Mapping[str, object], file: IO[bytes]) -> Json:
        """Posts all of a file as the body, without holding it in memory, and returns the reply's JSON."""
        return self._answer(path, partial(self._exchange_once, "POST", _encode(path, query, None)[0], file))

    def download(self, path: str, query: Mapping[str, object], write: Callable[[bytes], object]) -> Json:
        """Hands the reply's body to `write` as it comes, and returns the JSON in its header `Treering-Counts`."""
        return self._answer(path, partial(self._exchange_once, "GET", _encode(path, query, None)[0], None, write))

    def _answer(self, path: str, exchange: Callable[[], RawReply]) -> Json:
        raw = exchange()
        for _ in range(_RATE_RETRIES):
            if raw.status != TooManyRequests.status:
                break
            if (seconds := _pause(raw.retry_after)) > min(_LONGEST_PAUSE_SECONDS, self._timeout):
                break
            time.sleep(seconds)
            raw = exchange()
        try:
            reply = json.loads(raw.text)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise _foreign_error(raw.status)
        if raw.status >= 300 and not (path in ("/health", "/ready") and reply.get("status") == "starting"):
            raise _problem_error(raw.status, reply)
        if raw.status == _CREATED:
            self._on_created()
        return reply

    def close(self) -> None:
        """Closes the idle connections. A later request opens a new one."""
        while self._idle:
            self._idle.pop().http.close()

    def _exchange_with_retry(self, method: str, target: str, payload: bytes | None) -> RawReply:
        """Repeats a GET once if its connection drops. A write is never repeated."""
        try:
            return self._exchange(method, target, payload)
        except NoReply as error:
            if method != "GET" or error.extra["timed_out"]:
                raise
            return self._exchange(method, target, payload)

    def _exchange(self, method: str, target: str, payload: bytes | None) -> RawReply:
        while connection := self._take_idle():
            with suppress(_ConnectionClosed):
                return self._send(connection, method, target, payload, trace=_refuse_to_reconnect)
        return self._send(self._new_connection(), method, target, payload)

    def _take_idle(self) -> _Connection | None:
        with suppress(IndexError):
            # A forked child must not share its parent's socket.
            while (connection := self._idle.pop()).pid != os.getpid():
                connection.http.close()
            return connection
        return None

    def _server(self) -> Server:
        found = self._locate()
        server = Server(found) if isinstance(found, str) else found
        return server if self._token is None else server._replace(token=self._token)

    def _new_connection(self) -> _Connection:
        import httpx  # here, because `SingleUseTransport` must not load it

        server = self._server()
        # HTTPS trusts the system's authorities, where httpx would trust certifi's. Plain HTTP need not load any.
        is_https = ParsedUrl.of(server.url).scheme == "https"
        tls = ssl.create_default_context() if is_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        http = httpx.HTTPTransport(verify=tls, limits=httpx.Limits(keepalive_expiry=None))
        return _Connection(http, server, os.getpid())

    def _send(
        self, connection: _Connection, method: str, target: str, payload: bytes | None, **extensions: object
    ) -> RawReply:
        import httpx

        server = connection.server
        url = ParsedUrl.of(server.url)
        extensions["timeout"] = httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS)).as_dict()
        extensions["target"] = (url.prefix + target).encode()  # in a URL, httpx would resolve a name such as `..`
        try:
            headers = self._headers(server, payload)
            request = httpx.Request(method, url.url, content=payload, headers=headers, extensions=extensions)
            response = connection.http.handle_request(request)
            body = response.read()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise unreachable(url, (error.__cause__ or error).args[0]) from None
        except (httpx.InvalidURL, UnicodeError) as error:
            raise unreachable(url, error) from None
        except httpx.RequestError as error:
            raise self._no_reply(method, timed_out=isinstance(error, httpx.TimeoutException)) from None
        self._idle.append(connection)
        return RawReply.of(server, response.status_code, body, response.headers)

    def _exchange_once(
        self,
        method: str,
        target: str,
        payload: bytes | IO[bytes] | None,
        write: Callable[[bytes], object] | None = None,
    ) -> RawReply:
        """Uses a connection of its own, from `http.client`."""
        import http.client

        @contextmanager
        def talking() -> Iterator[None]:
            try:
                yield
            except (OSError, http.client.HTTPException) as error:
                raise self._no_reply(method, timed_out=isinstance(error, TimeoutError)) from None

        server = self._server()
        url, headers, size = ParsedUrl.of(server.url), self._headers(server, None), 0
        if isinstance(payload, bytes):
            headers = self._headers(server, payload)
        elif payload is not None:
            size = payload.seek(0, os.SEEK_END)
            headers |= {"Content-Type": "application/x-ndjson", "Content-Length": str(size)}
            payload.seek(0)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        try:
            connection = kind(url.host, url.port, timeout=min(self._timeout, _CONNECT_SECONDS), blocksize=_BLOCK_BYTES)
            connection.connect()
        except (OSError, http.client.InvalidURL, UnicodeError) as error:
            raise unreachable(url, error) from None
        with closing(connection):
            with talking():
                # The timeout is meant for the largest request, so a file gets it for each such part.
                connection.sock.settimeout(self._timeout * max(1, size / limits.BODY_BYTES))
                with suppress(BrokenPipeError, ConnectionResetError):  # a refusal may come before the body is sent
                    connection.request(method, url.prefix + target, payload, headers)
                reply = connection.getresponse()
                if not (write and reply.status == 200 and (counts := reply.getheader("Treering-Counts"))):
                    return RawReply.of(server, reply.status, reply.read(), reply.headers)
            while True:
                with talking():
                    if not (block := reply.read(_BLOCK_BYTES)) and reply.length:
                        raise http.client.IncompleteRead(block)
                if not block:
                    return RawReply(reply.status, counts, "")
                write(block)

    def _no_reply(self, method: str, *, timed_out: bool) -> NoReply:
        what = f"did not answer in {self._timeout:g} s" if timed_out else "closed the connection without an answer"
        return NoReply(f"The service {what}.", "Try again." if method == "GET" else _UNSURE, timed_out=timed_out)

    def _headers(self, server: Server, payload: bytes | None) -> dict[str, str]:
        headers = {
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "Authorization": server.token and f"Bearer {server.token}",
            "Content-Type": "application/json" if payload else "",
            "Treering-Author": self._author,
        }
        return {name: value for name, value in headers.items() if value}


class SingleUseTransport(Transport):
    """Opens a connection for each request, with `http.client`.

    Hooks and commands use it because they live for a request or two, and importing httpx would take as long as all
    the rest of their work.
    """

    def _exchange(self, method: str, target: str, payload: bytes | None) -> RawReply:
        return self._exchange_once(method, target, payload)


def _refuse_to_reconnect(event: str, _: object) -> None:
    """A trace callback that stops httpx from reopening a connection, since another program may have the port now."""
    if event == "connection.connect_tcp.started":
        raise _ConnectionClosed


def unreachable(url: ParsedUrl, error: Exception) -> Unreachable:
    """Explains why no connection to the URL could be made."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return Unreachable(
            f"The certificate of {url.url} is not trusted: {error.verify_message.rstrip('.')}.",
            "If your own authority signed it, set SSL_CERT_FILE to that authority's certificate.",
        )
    if isinstance(error, ssl.SSLError):
        return Unreachable(f"No TLS connection to {url.url} can be made: {error.reason}.", "Is it an http:// address?")
    is_local = url.host in ("127.0.0.1", "localhost", "::1")
    return Unreachable(
        f"Nothing answers at {url.url}: {getattr(error, 'strerror', None) or error}.",
        "Start the service with `treering serve`." if is_local else "Check the address, and that the server runs.",
    )


def _pause(retry_after: str) -> float:
    """Reads a `Retry-After` header, which holds seconds or a date, as the seconds to wait."""
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        return max(0.0, mktime_tz(date) - time.time() if date else float(retry_after))
    return _USUAL_PAUSE_SECONDS


def _encode(
    path: str, query: Mapping[str, object] | None, body: Mapping[str, object] | None
) -> tuple[str, bytes | None]:
    try:
        parameters = urlencode({key: value for key, value in (query or {}).items() if value is not None})
        payload = None if body is None else json.dumps(body, ensure_ascii=False, default=_as_json).encode()
    except UnicodeEncodeError:
        raise InvalidInput("The text holds bytes that are not valid Unicode.", "Send it as UTF-8.") from None
    if payload and len(payload) > limits.BODY_BYTES:
        raise LimitExceeded(
            f"The request is {len(payload) / 2**20:.1f} MB, and the limit is {limits.BODY_BYTES // 2**20} MB.",
            "Send it in parts.",
        )
    # The server's parser gives up on a URL of 64 KB before the application sees it.
    if len(parameters) > 60_000:
        raise LimitExceeded("The query is too long.", "Shorten it, or give the text to `recall`, which takes more.")
    return (f"{path}?{parameters}" if parameters else path), payload


def _as_json(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InvalidInput(f"A {type(value).__name__} cannot be sent as JSON.", "Use text, numbers, lists and dates.")


def _foreign_error(status: int) -> TreeringError:
    """Explains an answer that is not JSON. It comes from another program, such as a proxy in front of the service."""
    cause = f"The answer (HTTP {status}) is not from Treering."
    if status in (502, 503, 504):
        return NoReply(cause, f"The service behind that address may be down. {_UNSURE}", timed_out=status == 504)
    if status in (401, 403, 413, 429):
        return _ERROR_BY_STATUS[status](cause, "Check the service's URL, and the proxy in front of it.")
    return TreeringError(cause, "Check the service's URL." + (" Redirects are not followed." * (300 <= status < 400)))


def _problem_error(status: int, problem: Json) -> TreeringError:
    """Rebuilds the error that the service raised from its problem+json reply."""
    kind = errors.ModelError if problem.get("title") == errors.ModelError.title else _ERROR_BY_STATUS.get(status)
    cause = problem.get("cause") or problem.get("detail") or f"The service answered HTTP {status}."
    error = (kind or TreeringError)(str(cause), str(problem.get("fix", "")))
    error.extra = {key: value for key, value in problem.items() if key not in _PROBLEM_FIELDS}
    error.status = status
    error.title = str(problem.get("title", error.title))
    return error
