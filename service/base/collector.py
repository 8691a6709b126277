"""Keeps Python's garbage collector from stopping every thread while one of them holds a whole project in memory."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG, _MIDDLE, _FULL = gc.get_threshold()
_NEVER = 2**30
_lock = threading.Lock()
_running: list[None] = []


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Puts off the collections that go through every object until the last such block ends. It also decorates."""
    with _lock:
        _running.append(None)
        gc.set_threshold(_YOUNG, _MIDDLE, _NEVER)
    try:
        yield
    finally:
        with _lock:
            _running.pop()
            gc.set_threshold(_YOUNG, _MIDDLE, _NEVER if _running else _FULL)
