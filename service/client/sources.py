"""Finds and reads the files of an import. The service recognises their format."""

from __future__ import annotations

import os
from pathlib import Path

from treering.errors import InvalidInput, LimitExceeded, NotFound
from treering.service import limits
from treering.service.client.decoding import Decoded, decode

# What a folder may hold; the first pattern that finds anything is taken.
_PATTERNS = (".beads/issues.jsonl", ".beads/beads.jsonl", "issues.jsonl", "*.jsonl")


def read_sources(path: str | os.PathLike[str]) -> list[Decoded]:
    place = Path(os.path.expanduser(path))
    if not os.path.isdir(place):
        return [read_file(place)]
    for pattern in _PATTERNS:
        if files := sorted(file for file in place.glob(pattern) if file.is_file()):
            return [read_file(file) for file in files]
    raise InvalidInput(
        f"There is nothing to import in {place}.",
        "Give a beads issues.jsonl, or a repository with .beads/issues.jsonl.",
    )


def read_file(path: Path) -> Decoded:
    try:
        with path.open("rb") as file:
            data = file.read(limits.BODY_BYTES + 1)
    except FileNotFoundError:
        raise NotFound(f"There is no file or folder {path}.", "Check the path.") from None
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.", "Check the path and its permissions.") from None
    if len(data) > limits.BODY_BYTES:
        raise LimitExceeded(f"{path} is larger than {limits.BODY_BYTES // 2**20} MB.", "Split it into several files.")
    return decode(data, os.fsencode(path.name).decode(errors="replace"))
