"""A server's URL and token: parsing them, reading them from the environment, and keeping the token out of text."""

from __future__ import annotations

import os
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from treering.errors import InvalidInput

URL_VARIABLE, TOKEN_VARIABLE = "TREERING_URL", "TREERING_TOKEN"
_PORTS = {"http": 80, "https": 443}
_MASK = "[redacted-token]"
# Anything shorter is no token, and turns up in other texts by chance.
_SHORTEST_TOKEN = 16
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class ParsedUrl(NamedTuple):
    """The parts of a service's URL. Two spellings of one URL are equal."""

    scheme: str
    host: str
    port: int
    prefix: str

    @classmethod
    def of(cls, url: str, name: str = "The service's address") -> ParsedUrl:
        """Parses and checks a URL. A refusal does not repeat it, since it may hold a password or a token."""
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            host = parts.hostname or ""
            host = host if host.isascii() else host.encode("idna").decode()
            port = _PORTS[parts.scheme] if parts.port is None else parts.port
            if parts.scheme not in _PORTS or not host or " " in host or not host.isprintable():
                raise ValueError
            prefix = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        except (KeyError, ValueError):
            raise not_a_url(name) from None
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InvalidInput(
                f"{name} holds a user, a query or a fragment.", f"Leave that out. A token belongs in {TOKEN_VARIABLE}."
            )
        return cls(parts.scheme, host, port, prefix)

    @property
    def url(self) -> str:
        """The URL in its normal form, without a default port or a final slash."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}{self.prefix}"


class Server(NamedTuple):
    """A service's URL together with the token that was given for it, so that neither travels without the other."""

    url: str
    token: str = ""

    def __repr__(self) -> str:
        return f"Server({self.url!r})"

    def masked(self, text: str) -> str:
        """Masks the token in a text. A proxy's error page may quote the request, and a transcript the environment."""
        return text.replace(self.token, _MASK) if len(self.token) >= _SHORTEST_TOKEN else text


def variable(name: str) -> str:
    """Reads an environment variable. A reference such as `${NAME}` that an agent could not expand counts as unset."""
    value = os.environ.get(name, "").strip()
    return "" if value in (f"${name}", f"${{{name}}}", f"${{env:{name}}}") else value


def without_token(text: str) -> str:
    """Masks `TREERING_TOKEN` in text from other programs, which have it in their environment and may print it."""
    return Server("", variable(TOKEN_VARIABLE)).masked(text)


def not_a_url(name: str) -> InvalidInput:
    """Returns the error for a value that should have been a URL."""
    return InvalidInput(
        f"{name} is not an HTTP URL.", "Write it like http://127.0.0.1:8000 or https://memory.example.com."
    )


def clean_token(token: str, name: str = "The token") -> str:
    """Strips what a file or a paste puts around a token, and refuses anything else that a header cannot hold."""
    token = token.strip().strip("\ufeff\u200b").strip()
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise InvalidInput(
            f"{name} holds a space, a line break or another character that no token has.", "Copy the token again."
        )
    return token


def remote_server() -> Server | None:
    """Returns the team's server with its token, if `TREERING_URL` names one."""
    url = remote_url()
    return Server(url, clean_token(variable(TOKEN_VARIABLE), TOKEN_VARIABLE)) if url else None


def remote_url() -> str:
    """Returns `TREERING_URL` in its normal form, or an empty string if it is not set."""
    url = variable(URL_VARIABLE)
    if url and ":" not in url:  # a bare word may be the token, which must not be looked up as a host
        raise not_a_url(URL_VARIABLE)
    return url and ParsedUrl.of(url, URL_VARIABLE).url


def is_remote(url: str) -> bool:
    """Whether this is the URL that `TREERING_TOKEN` was given for."""
    try:
        return ParsedUrl.of(url).url == remote_url()
    except InvalidInput:
        return False


def is_loopback(url: str) -> bool:
    """Whether a URL names this machine in one of the usual ways."""
    try:
        return ParsedUrl.of(url).host in LOOPBACK
    except InvalidInput:
        return False


def require_local(what: str) -> None:
    """Refuses what needs the service to be on this machine."""
    if url := remote_url():
        raise local_only_error(what, url)


def local_only_error(what: str, url: str) -> InvalidInput:
    """Returns the error for something that a team's server cannot do for this machine."""
    return InvalidInput(
        f"{what} needs the service on this machine, and {URL_VARIABLE} names the server {url}.",
        f"Run it on the server, or unset {URL_VARIABLE} to use the data folder here.",
    )
