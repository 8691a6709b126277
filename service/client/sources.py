"""Finds and reads the files of an import. The service recognises their format."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from treering.errors import InvalidInput, LimitExceeded, NotFound
from treering.service import limits
from treering.service.client.decoding import Decoded, decode

# A folder with one of these is a beads repository, and the first is all that is taken from it.
_TASK_GRAPHS = (".beads/issues.jsonl", ".beads/beads.jsonl", "issues.jsonl")
_PASSED_OVER = ("node_modules", "site-packages", "subagents")
_SNIFFED_BYTES = 4_096


def read_sources(path: str | os.PathLike[str]) -> list[Decoded]:
    return [read_file(file) for file in find_sources(path)]


def find_sources(path: str | os.PathLike[str]) -> list[Path]:
    place = Path(os.path.expanduser(path))
    if not os.path.isdir(place):
        return [place]
    if graph := next((place / name for name in _TASK_GRAPHS if os.path.isfile(place / name)), None):
        return [graph]
    found: list[Path] = []
    for folder, inner, names in os.walk(place):
        inner[:] = [name for name in inner if not name.startswith(".") and name not in _PASSED_OVER]
        found += filter(_may_be_imported, (Path(folder, name) for name in names if not name.startswith(".")))
    if not found:
        raise InvalidInput(
            f"There is nothing to import in {place}.",
            "Give a beads issues.jsonl, a repository with .beads/issues.jsonl, or a folder of transcripts.",
        )
    return sorted(found)


def _may_be_imported(file: Path) -> bool:
    """Most JSON files are settings, so only those that look like messages are taken."""
    if file.suffix.lower() not in (".json", ".jsonl") or not os.path.isfile(file):
        return False
    if file.suffix.lower() == ".jsonl":
        return True
    with suppress(OSError), file.open("rb") as opened:
        return b'"role"' in opened.read(_SNIFFED_BYTES).replace(b"\0", b"")
    return False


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
