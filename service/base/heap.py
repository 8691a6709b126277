"""Gives freed memory back to the system, which glibc otherwise keeps for the thread that freed it."""

from __future__ import annotations

import ctypes
import sys

_malloc_trim = None if sys.platform == "win32" else getattr(ctypes.CDLL(None), "malloc_trim", None)


def trim() -> None:
    """Releases the heap's free pages. Other C libraries do that by themselves."""
    if _malloc_trim:
        _malloc_trim(0)
