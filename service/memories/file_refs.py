"""Hashes the files that a memory names, so that a pack can say when they have changed.

The files of a caller with a token are on another machine, so for such a caller nothing is read.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import stat
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from treering.graph import globs
from treering.graph.callers import caller
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.service.memories.file_sources import source_keys

Change = Literal["changed", "gone"]
_LARGEST_BYTES = 16 * 2**20


def relative_path(path: str, root: str) -> str:
    """Makes a path within the project relative to it, so that it holds in every worktree and clone."""
    path = posixpath.normpath(path.replace("\\", "/"))
    inside = root and path.startswith(root.rstrip("/") + "/")
    return path[len(root.rstrip("/")) + 1 :] if inside else path


def root_of(reader: Reader, project: str, given: str | None = None) -> str:
    """Returns the given folder, or else the project's folder on this machine if the caller may know it."""
    known = reader.find_project(project)
    return given or (known.root if known and not caller.get().token else "")


def content_hashes(paths: Iterable[str], root: str) -> dict[str, str] | None:
    """Returns a digest for each of the files that exists, or None if there is none."""
    if caller.get().token:
        return None
    return {path: digest for path in paths if (digest := _digest(path, root))} or None


def changed_files(memory: Memory, root: str) -> dict[str, Change]:
    """Returns those of a memory's files that changed or are gone. Relative paths need the project's folder."""
    found: dict[str, Change] = {}
    for path, recorded in memory.file_hashes.items() if memory.file_hashes and not caller.get().token else ():
        if (os.path.isabs(path) or os.path.isdir(root)) and (now := _digest(path, root)) != recorded:
            found[path] = "changed" if now else "gone"
    return found


def memories_naming(reader: Reader, path: str, projects: Iterable[str]) -> list[Memory]:
    """Returns the current memories that name a path or are limited to it. A bare name matches anywhere."""
    wanted = path.casefold()

    def fits(named: str) -> bool:
        return f"/{named}".endswith(f"/{wanted}") or wanted.endswith(f"/{named}") or named.startswith(f"{wanted}/")

    def governs(memory: Memory) -> bool:
        """A folder's rules file may have dozens of rules, so those are left to the ranking."""
        return not source_keys(memory) and any(globs.holds(glob, path) for glob in memory.paths)

    part = wanted.rpartition("/")[2]
    found = (m for name in projects for m in reader.scan(("path part", name, part), ("limited to paths", name)))
    naming = (m for m in found if any(fits(named.casefold()) for named in m.files) or governs(m))
    return [memory for memory in naming if reader.is_current(memory.id)]


def _digest(path: str, root: str) -> str | None:
    if not (root or os.path.isabs(path)):
        return None
    whole = os.path.join(root, path)
    try:
        seen = os.stat(whole)
        if not stat.S_ISREG(seen.st_mode):
            return None
        return _content_digest(whole, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns)
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=4096)
def _content_digest(path: str, size: int, _modified: int, _changed: int) -> str:
    """Line ends do not count, since git changes them between systems. A huge file is known by its size and start."""
    with open(path, "rb") as file:
        content = file.read(_LARGEST_BYTES).replace(b"\r\n", b"\n")
    return hashlib.blake2b(content + (b"%d" % size if size > _LARGEST_BYTES else b""), digest_size=8).hexdigest()
