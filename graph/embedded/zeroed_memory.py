"""Keeps stray text from the process's memory out of Kùzu's files.

Kùzu writes whole pages from memory that it has not cleared, so whatever the process held there before, such as a
request with a secret in it, would reach the disk. glibc can clear memory as it hands it out; macOS does so on release.
On Windows nothing does.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_M_PERTURB = -6
_ZEROES = 0xFF  # new memory is filled with the complement
_mallopt = None if sys.platform == "win32" else getattr(ctypes.CDLL(None), "mallopt", None)
_lock = threading.Lock()
_users = 0


@contextmanager
def zeroed_memory() -> Iterator[None]:
    """Makes malloc return zeroed memory. That slows every allocation, so it is on only while Kùzu writes."""
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _users
    with _lock:
        _users += change
        if _mallopt:
            _mallopt(_M_PERTURB, _ZEROES if _users else 0)
