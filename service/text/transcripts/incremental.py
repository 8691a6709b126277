"""Reads on in a transcript from where it was left, unless the file has been replaced since."""

from __future__ import annotations

import hashlib
from typing import BinaryIO

from treering.service.text.transcripts.messages import PlacedRecord, as_record

_MARK_BYTES = 4_096


def records_from(file: BinaryIO, offset: int, mark: str) -> tuple[int, list[PlacedRecord]]:
    """Returns where the reading began, and the records from there. A half-written line is not JSON yet, so it waits."""
    start = place = offset if digest_before(file, offset) == mark else 0
    file.seek(start)
    records = []
    for line in file:
        if record := as_record(line.decode("utf-8-sig", errors="replace")):
            records.append((place, record))
        place += len(line)
    return start, records


def digest_before(file: BinaryIO, offset: int) -> str:
    """Returns a digest of the bytes before an offset, which shows later whether the file was replaced."""
    file.seek(max(0, offset - _MARK_BYTES))
    return hashlib.blake2b(file.read(min(offset, _MARK_BYTES)), digest_size=8).hexdigest()
