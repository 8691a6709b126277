"""JSON over kept-alive HTTP connections, straight to the service whatever the proxy settings say."""

from __future__ import annotations

import http.client
import json
import os
import select
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from treering import errors
from treering.errors import InvalidInput, LimitExceeded, TreeringError
from treering.service import limits

Json = dict[str, Any]

# Long enough for the largest batch to be embedded on a slow machine.
DEFAULT_TIMEOUT_SECONDS = 900.0

_BY_STATUS = {
    kind.status: kind
    for kind in (errors.NotFound, errors.Conflict, errors.LimitExceeded, errors.InvalidInput, errors.StorageError)
}
_PROBLEM_FIELDS = ("type", "title", "status", "detail", "cause", "fix")


class Unreachable(TreeringError):
    """No connection could be made, so nothing was sent."""


class NoReply(TreeringError):
    """The request was sent and no answer came. A write may or may not have been stored."""


class Transport:
    """Safe to share between threads. `locate` gives the service's URL, and is asked for each new connection."""

    def __init__(
        self, locate: Callable[[], str], *, author: str | None = None, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        self._locate = locate
        self._timeout = timeout
        self._headers = {"Accept": "application/json"}
        if author:
            self._headers["Treering-Author"] = quote(author, errors="replace")
        self._idle: list[tuple[int, str, http.client.HTTPConnection]] = []

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: Mapping[str, object] | None = None,
    ) -> Json:
        """The reply, or the service's error raised as one of `treering.errors`."""
        target, payload = _encode(path, query, body)
        try:
            status, content = self._exchange(method, target, payload)
        except NoReply as error:
            if method != "GET" or error.extra["timed_out"]:
                raise
            status, content = self._exchange(method, target, payload)
        try:
            reply = json.loads(content)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise TreeringError(f"The answer (HTTP {status}) is not from Treering.", "Check the service's URL.")
        if status >= 300 and not (path == "/health" and reply.get("status") == "starting"):
            raise _error(status, reply)
        return reply

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[-1].close()

    def _exchange(self, method: str, target: str, payload: bytes | None) -> tuple[int, bytes]:
        prefix, connection = self._reuse() or self._connect()
        headers = self._headers if payload is None else self._headers | {"Content-Type": "application/json"}
        try:
            connection.request(method, prefix + target, payload, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            timed_out = isinstance(error, TimeoutError)
            what = f"did not answer in {self._timeout:g} s" if timed_out else "closed the connection without an answer"
            fix = (
                "Try again."
                if method == "GET"
                else "If this was a write, see whether it is stored before repeating it."
            )
            raise NoReply(f"The service {what}.", fix, timed_out=timed_out) from None
        self._idle.append((os.getpid(), prefix, connection))
        return response.status, content

    def _reuse(self) -> tuple[str, http.client.HTTPConnection] | None:
        while True:
            try:
                owner, prefix, connection = self._idle.pop()
            except IndexError:
                return None
            # A forked child must not share its parent's socket.
            if owner == os.getpid() and _is_open(connection):
                return prefix, connection
            connection.close()

    def _connect(self) -> tuple[str, http.client.HTTPConnection]:
        url = self._locate()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            kind = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}[parts.scheme]
            if not parts.hostname:
                raise ValueError(url)
            connection = kind(parts.hostname, parts.port, timeout=self._timeout)
            connection.connect()
        except OSError as error:
            raise Unreachable(
                f"Nothing answers at {url}: {error.strerror or error}.", "Start the service with `treering serve`."
            ) from None
        except (KeyError, ValueError, http.client.InvalidURL):
            raise InvalidInput(f"{url!r} is not an HTTP URL.", "Write it like http://127.0.0.1:8000.") from None
        return parts.path.rstrip("/"), connection


def _is_open(connection: http.client.HTTPConnection) -> bool:
    """An idle socket with something to read has been closed by the other side."""
    if connection.sock is None:
        return False
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return not poll.poll(0)


def _encode(
    path: str, query: Mapping[str, object] | None, body: Mapping[str, object] | None
) -> tuple[str, bytes | None]:
    try:
        parameters = urlencode({key: value for key, value in (query or {}).items() if value is not None})
        payload = None if body is None else json.dumps(body, ensure_ascii=False, default=_plain).encode()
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


def _plain(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise InvalidInput(f"A {type(value).__name__} cannot be sent as JSON.", "Use text, numbers, lists and dates.")


def _error(status: int, problem: Json) -> TreeringError:
    kind = errors.ModelError if problem.get("title") == errors.ModelError.title else _BY_STATUS.get(status)
    cause = problem.get("cause") or problem.get("detail") or f"The service answered HTTP {status}."
    error = (kind or TreeringError)(str(cause), str(problem.get("fix", "")))
    error.extra = {key: value for key, value in problem.items() if key not in _PROBLEM_FIELDS}
    error.status = status
    error.title = str(problem.get("title", error.title))
    return error
