"""Gets one completion from an OpenAI-compatible or an Anthropic endpoint."""

from __future__ import annotations

import json
import os
import queue
import re
import ssl
import threading
import time
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from treering.service.base.config import Config
from treering.service.base.llm_errors import MAX_REPLY_BYTES, LlmError, LlmOutputError, LlmOverflow, LlmUnavailable
from treering.service.features.llm.error_messages import safe_message
from treering.service.text.tokens import count_tokens

_PROVIDERS = {
    "openai": ("api.openai.com", "OPENAI_API_KEY", "/chat/completions"),
    "anthropic": ("api.anthropic.com", "ANTHROPIC_API_KEY", "/messages"),
}
_ANTHROPIC_REPLY_TOKENS = 4_096
_STATUS_ADVICE = {
    401: "refused the key",
    403: "refused the key",
    404: "knows no such address or model",
    429: "is rate-limited",
}
_TOO_LONG = re.compile(r"context[ _](?:length|size|window)|too (?:long|large|many tokens)", re.IGNORECASE)
_CUT_SHORT = ("length", "max_tokens", "model_context_window_exceeded")
_REFUSED = ("content_filter", "refusal")
# Tokenizers differ, but not by so much. A count that is tiny says only that the server had the rest in its cache.
_LEAST_READ_SHARE, _LEAST_READ_TOKENS = 0.6, 1_000


def complete(config: Config, system: str, prompt: str, seconds: float, stopping: threading.Event) -> str:
    """Returns the model's answer. Raises `LlmError` if it fails, takes over `seconds`, or the service stops first."""
    outcome: queue.SimpleQueue[bytes | LlmError] = queue.SimpleQueue()
    deadline = time.monotonic() + seconds

    def call() -> None:
        try:
            outcome.put(_send(build_request(config, system, prompt), prompt, seconds + 1))
        except LlmError as error:
            outcome.put(error)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError) as error:  # the last, for SOCKS
            failure = LlmError if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError) else LlmUnavailable
            outcome.put(failure(f"cannot be reached ({_error_kind(error)})"))

    # httpx's time-outs cover neither the name lookup nor a reply that trickles in, and they would hold up a shutdown.
    threading.Thread(target=call, name="treering-llm", daemon=True).start()
    while time.monotonic() < deadline and not stopping.is_set():
        try:
            reply = outcome.get(timeout=0.05)
        except queue.Empty:
            continue
        if isinstance(reply, LlmError):
            raise reply
        return _text(config, reply, count_tokens(system + prompt))
    raise LlmError("was interrupted" if stopping.is_set() else f"did not answer within {seconds:g} s")


def build_request(config: Config, system: str, prompt: str) -> httpx.Request:
    """Returns the request in the provider's format, with the key that may be sent to that address."""
    host, usual_variable, route = _PROVIDERS[config.llm]
    address = urlsplit(config.llm_url or f"https://{host}")
    path = address.path.rstrip("/").removesuffix(route) or "/v1"
    key = os.environ.get(config.llm_key_env, "").strip()
    if not key and (address.scheme, address.netloc) == ("https", host):
        # The provider's own variable is sent to that provider only.
        key = os.environ.get(usual_variable, "").strip()
        if not key:
            raise LlmUnavailable(f"has no key: set TREERING_LLM_KEY or {usual_variable}")
    headers = {"Content-Type": "application/json", "User-Agent": "treering", "Accept-Encoding": "identity"}
    messages = [{"role": "user", "content": prompt}]
    body: dict[str, Any] = {"model": config.llm_model}
    if config.llm == "anthropic":
        path = path.removesuffix("/v1") + "/v1"
        headers |= {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        body |= {"system": system, "messages": messages, "max_tokens": _ANTHROPIC_REPLY_TOKENS}
    else:
        # Servers and models disagree on temperature, token limits and response formats, so none is sent.
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        body["messages"] = [{"role": "system", "content": system}, *messages]
    url = address._replace(path=path + route).geturl()
    return httpx.Request("POST", url, headers=headers, content=json.dumps(body))


def _send(request: httpx.Request, prompt: str, seconds: float) -> bytes:
    """Returns the start of the reply's body. It follows no redirect, which would carry the key to another address."""
    # The system's certificates are trusted, and not only those that httpx brings.
    client = httpx.Client(
        proxy=_proxy(request.url), verify=ssl.create_default_context(), trust_env=False, timeout=seconds
    )
    with client, closing(client.send(request, stream=True, follow_redirects=False)) as response:
        body = next(response.iter_raw(MAX_REPLY_BYTES), b"")
    if response.is_success:
        return body
    status, wait, message = response.status_code, response.headers.get("Retry-After", ""), _error_message(body)
    key = request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
    said = safe_message(message, prompt, key)
    if status == 413 or (status in (400, 500) and _TOO_LONG.search(message)):
        raise LlmOverflow(f"found the prompt too long (HTTP {status})", said=said)
    reason = f"{_STATUS_ADVICE.get(status, 'answered with an error')} (HTTP {status})"
    raise LlmUnavailable(reason, float(wait) if wait.isdecimal() else 0.0, said=said)


def _error_message(body: bytes) -> str:
    """Returns the message in an error's JSON, which servers nest in several ways. Any other body is not repeated."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return ""
    while found and isinstance(found, dict | list):
        found = (
            found[0] if isinstance(found, list) else found.get("error") or found.get("message") or found.get("detail")
        )
    return found if isinstance(found, str) else ""


def _proxy(url: httpx.URL) -> str | None:
    """Returns the system's proxy for a URL. httpx's own choice would obey ALL_PROXY, and would proxy this machine."""
    proxy = getproxies().get(url.scheme)
    if not proxy or url.host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _error_kind(error: BaseException) -> str:
    """Names the system's error behind httpx's. The message is left out, since an invalid header's repeats the key."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    return type(cause or error).__name__


def _text(config: Config, reply: bytes, sent_tokens: int) -> str:
    """Returns the message in a reply, unless the reply shows that the model read or wrote only a part."""
    try:
        body = json.loads(reply)
        choice = body if config.llm == "anthropic" else body["choices"][0]
        _check_whole(choice.get("finish_reason") or choice.get("stop_reason"), body.get("usage") or {}, sent_tokens)
        content = choice["content"] if config.llm == "anthropic" else choice["message"]["content"]
        if isinstance(content, str):
            return content
        return "".join(block["text"] for block in content if block["type"] == "text")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise LlmOutputError("sent a reply that holds no message") from None


def _check_whole(finish: object, usage: dict[str, Any], sent_tokens: int) -> None:
    if finish in _CUT_SHORT:
        raise LlmOverflow("ran out of room for its answer")
    if finish in _REFUSED:
        raise LlmOutputError("refused to answer")
    read = usage.get("prompt_tokens") or sum(n or 0 for name, n in usage.items() if name.endswith("input_tokens"))
    if _LEAST_READ_TOKENS <= read < _LEAST_READ_SHARE * sent_tokens:
        raise LlmOverflow(f"read only {read:,} of about {sent_tokens:,} tokens; see `llm_context_tokens`")
