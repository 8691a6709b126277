"""A hook's dealings with the service. The ordinary client waits for a start, and `http.client` is slow to import."""

from __future__ import annotations

import json
import socket
import sys
import time
from collections.abc import Mapping
from typing import Any

from treering.errors import TreeringError
from treering.service.client.address import HOST

_START = (
    "from treering.service.client.launcher import Launcher; from treering.service.home import Home; "
    "Launcher(Home()).start()"
)


def post(port: int, path: str, fields: Mapping[str, object], deadline: float) -> Any:
    """The reply's JSON, or a `TimeoutError` once `time.monotonic` passes the deadline."""
    body = json.dumps(fields).encode()
    head = f"POST {path} HTTP/1.0\r\nHost: {HOST}:{port}\r\nContent-Length: {len(body)}\r\n\r\n"
    received = bytearray()
    with socket.socket() as connection:
        connection.settimeout(_left(deadline))
        connection.connect((HOST, port))
        connection.sendall(head.encode() + body)
        while chunk := connection.recv(2**16):
            received += chunk
            connection.settimeout(_left(deadline))
    headers, _, content = received.partition(b"\r\n\r\n")
    if headers.split()[1:2] != [b"200"]:
        raise TreeringError(f"The service answered: {content[:300].decode(errors='replace') or 'nothing'}")
    return json.loads(content)


def wake() -> None:
    """Starts the service, or replaces an outdated one, in a process that shares no pipe or group with the agent."""
    import subprocess

    nowhere = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", _START]
    subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)
