"""The little that a hook reads of an agent's transcript."""

from __future__ import annotations

import os
from contextlib import suppress

_HEAD_BYTES = 65_536


def head_of(transcript: str | None) -> bytes:
    """Returns the beginning of a transcript, or nothing if it is no file that can be read."""
    with suppress(OSError, ValueError):
        if transcript and os.path.isfile(transcript):
            with open(transcript, "rb") as file:
                return file.read(_HEAD_BYTES)
    return b""


def size_of(transcript: str | None) -> int:
    """Returns a transcript's length in bytes, or 0 if there is none."""
    with suppress(OSError, ValueError):
        return os.path.getsize(transcript or "")
    return 0
