"""Notes in the data folder which project each folder had, so that a folder is recognised after a move or `git init`.

A folder keeps its inode when it is moved. A new one may get a deleted one's inode, so its contents must agree too.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from treering.atomic import replace_file
from treering.service.base.home import Home

_ENTRIES_NOTED = 20


class KnownFolder(NamedTuple):
    """A folder as it was last seen."""

    path: str
    project: str
    signs: list[int]
    """Digests of the times of the folder and of some of its entries."""
    is_repository: bool = False
    first_commits: list[str] = []  # noqa: RUF012
    told_of: list[str] = []  # noqa: RUF012
    """The other projects that the user has been told it may belong to."""


def earlier_project(folder: Path) -> str:
    """Returns the project that the folder had here or before a move, or ""."""
    known = find(Home(), folder)
    if known and ((known.path == str(folder) and not known.is_repository) or {*known.signs} & {*_signs(folder)}):
        return known.project
    return ""


def note(folder: Path, project: str) -> None:
    """Notes a folder's project, unless the note says so already and the folder has not changed."""
    known, same = find(Home(), folder), (str(folder), project, os.path.lexists(folder / ".git"))
    if not known or (known.path, known.project, known.is_repository) != same:
        save(Home(), as_it_is(folder, project))
    elif known.signs[:1] != list(islice(_signs(folder), 1)):
        save(Home(), known._replace(signs=list(_signs(folder))))


def as_it_is(folder: Path, project: str) -> KnownFolder:
    """Returns a new note of a folder."""
    return KnownFolder(str(folder), project, list(_signs(folder)), os.path.lexists(folder / ".git"))


def find(home: Home, folder: Path) -> KnownFolder | None:
    """Returns the note of the folder, or of a deleted one that had its inode."""
    with suppress(OSError):
        return _read(_note_of(home, folder))
    return None


def every(home: Home) -> list[KnownFolder]:
    """Returns all the notes."""
    return list(filter(None, map(_read, sorted(_notes(home).glob("*.json")))))


def save(home: Home, known: KnownFolder) -> None:
    """Writes a note. Without a data folder, or if that cannot be written, the folder is just not recognised later."""
    with suppress(OSError):
        path = _note_of(home, Path(known.path))
        for folder in path.parent.parent, path.parent:
            folder.mkdir(exist_ok=True)
        replace_file(path, json.dumps(known).encode(), durable=False)


def _read(path: Path) -> KnownFolder | None:
    with suppress(OSError, ValueError, TypeError):
        return KnownFolder(*json.loads(path.read_bytes()))
    return None


def _notes(home: Home) -> Path:
    return home.path / "repositories" / "folders"


def _note_of(home: Home, folder: Path) -> Path:
    return _notes(home) / f"{folder.stat().st_ino}.json"


def _signs(folder: Path) -> Iterator[int]:
    with suppress(OSError):
        yield zlib.crc32(str(folder.stat().st_mtime_ns).encode())
        with os.scandir(folder) as entries:
            for entry in islice(entries, _ENTRIES_NOTED):
                status = entry.stat(follow_symlinks=False)
                yield zlib.crc32(os.fsencode(f"{entry.name} {status.st_ino} {status.st_mtime_ns}"))
