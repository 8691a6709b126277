"""The port and the owner's key, which the service keeps over restarts so that a client is set up only once."""

from __future__ import annotations

import json
import random
import secrets
import socket
from contextlib import suppress
from typing import NamedTuple

from treering.atomic import replace_file
from treering.errors import Conflict, TreeringError
from treering.service.base.home import Home
from treering.service.server.listener import listen

# Systems give higher ports to outgoing connections, and one of those could hold ours during a restart.
_PORTS = range(20_000, 32_768)
_TRIES = 20


class Endpoint(NamedTuple):
    """The listening socket and the owner's key."""

    listener: socket.socket
    key: str
    notice: str
    """What the user must be told if the usual port could not be had."""


def open_endpoint(home: Home, host: str, port: int) -> Endpoint:
    """Listens on `port`, or if that is 0 on the port that this data folder was given at its first start."""
    before = usual, key = _read(home)
    listener, notice = listen(host, port) if port else None, ""
    if usual and not listener:
        try:
            listener = listen(host, usual)
        except TreeringError as error:
            key, notice = "", error.cause  # clients may have sent the key to the program that has the port
    if not listener:
        listener = _listen_on_a_free_port(host)
        usual = listener.getsockname()[1]
    if notice:
        notice += (
            f" The service has moved to port {usual}, with a new owner's key. Commands, hooks and `treering mcp` find"
            " it by themselves; give the new address to any client that has the old one."
        )
    key = key or secrets.token_urlsafe(32)
    if (usual, key) != before:
        replace_file(home.endpoint, json.dumps({"port": usual, "key": key}).encode())
    return Endpoint(listener, key, notice)


def _read(home: Home) -> tuple[int, str]:
    try:
        kept = json.loads(home.endpoint.read_bytes())
        return int(kept["port"]), str(kept.get("key") or "")
    except (OSError, ValueError, KeyError, TypeError):
        return 0, ""


def _listen_on_a_free_port(host: str) -> socket.socket:
    for port in random.sample(_PORTS, _TRIES):
        with suppress(Conflict):
            return listen(host, port)
    return listen(host, 0)
