"""Reads the lines of a JSON Lines file that may be of any size."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from treering.errors import LimitExceeded
from treering.service.base import limits

EXPORT_HEADER_CHARS = 400
_EXPORT_HEADER = re.compile(r'(?<!\\)"treering"\s*:\s*"export"')


def is_export(start: str) -> bool:
    """Tells by a file's start whether it is an export, even below a stray first line."""
    return bool(_EXPORT_HEADER.search(start[:EXPORT_HEADER_CHARS]))


def lines_of(file: IO[bytes]) -> Iterator[str]:
    """Yields a UTF-8 file's lines from its start, whatever they end with. A damaged byte becomes a lone surrogate."""
    file.seek(0)
    for line in iter(partial(file.readline, limits.LINE_BYTES + 1), b""):
        if len(line) > limits.LINE_BYTES:
            raise LimitExceeded(f"A line is over {limits.LINE_BYTES >> 20} MiB.", "Put each record on its own line.")
        yield from (part.decode(errors="surrogateescape") for part in line.splitlines())
