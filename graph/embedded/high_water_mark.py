"""Records how far the journal has reached, in a file beside it. A journal that lost whole records looks sound alone."""

from __future__ import annotations

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treering import portable

_LINE = re.compile(rb"([0-9a-f]{8}) ((\d{20}) (\S+))\n")


class JournalPosition(NamedTuple):
    """A store's id and the number of one of its records."""

    store_id: str
    seq: int


def mark_path(journal: Path) -> Path:
    """Returns the path of a journal's mark. Whoever shortens or replaces a journal on purpose deletes this file."""
    return journal.with_suffix(".mark")


def read_mark(journal: Path) -> JournalPosition | None:
    """Returns the last position written, or None if the mark is missing or damaged and so proves nothing."""
    try:
        found = _LINE.match(mark_path(journal).read_bytes())
    except OSError:
        return None
    if not found or int(found[1], 16) != zlib.crc32(found[2]):
        return None
    return JournalPosition(found[4].decode(errors="replace"), int(found[3]))


def write_mark(journal: Path, mark: JournalPosition) -> None:
    """Notes a position once its record is on disk. A mark may lag, so it needs no sync, but must never lead."""
    body = b"%020d %s" % (mark.seq, mark.store_id.encode())
    with suppress(OSError):
        # Overwritten in place and at one length, which a full disk still allows.
        fd = os.open(mark_path(journal), os.O_WRONLY | os.O_CREAT | portable.BINARY, 0o600)
        try:
            os.write(fd, b"%08x %s\n" % (zlib.crc32(body), body))
        finally:
            os.close(fd)
