"""Identifies the file that a memory came from, in the same way from any working folder, clone or worktree."""

from __future__ import annotations

import hashlib
import os
import posixpath
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from treering.graph.callers import caller
from treering.service.base import limits
from treering.service.base.project_name import locate_repository
from treering.service.base.repository_names import repository_names
from treering.service.memories.file_sources import SOURCE_PREFIX, SOURCE_SEPARATOR
from treering.service.text.sanitize import clean

_KEY_CHARS = 240


class SourcePath(NamedTuple):
    """The names of an imported file."""

    key: str
    """What identifies the file: its repository and its path there, or else its whole path."""
    name: str
    """What a `ref` shows: its path in its repository, or else under the folder that was imported."""
    path: str


class SourcePaths:
    """Resolves the names of one import's files, which are absolute or relative to `root`."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._on_disk = not caller.get().token  # or else the files are another machine's
        self._repository = cache(_repository)
        self._tops: dict[str, str] = {}

    def of(self, name: str) -> SourcePath:
        """Resolves a file's name, through its git repository if it lies in one on this machine."""
        path = posixpath.normpath(posixpath.join(self._root, name.replace("\\", "/")))
        if not posixpath.isabs(path):
            return SourcePath(_key(path), path, path)
        if self._on_disk and (found := self._repository(posixpath.dirname(path))):
            top, labels = found
            self._tops |= dict.fromkeys(labels, top)
            inside = posixpath.relpath(
                posixpath.join(os.path.realpath(posixpath.dirname(path)), posixpath.basename(path)), top
            )
            return SourcePath(_key(f"{labels[0]}/{inside}"), inside, path)
        return SourcePath(_key(path), posixpath.relpath(path, self._root or "/"), path)

    def present_key(self, key: str) -> str:
        """Returns the key that a file has now, which changes with `git init`, a new remote or a move."""
        return self.of(path).key if (path := self._path(key)) else key

    def missing(self, key: str) -> str:
        """Returns the highest folder that has gone with a key's file, or the file, or "" if it may still be there."""
        path, gone = self._path(key), ""
        while path and not os.path.exists(path):
            path, gone = posixpath.dirname(path), path
        return gone

    def _path(self, key: str) -> str:
        label, _, inside = key.partition("/")
        top = self._tops.get(label) if label else "/"
        return posixpath.join(top, inside) if top and self._on_disk and "…" not in key else ""


def in_repository(label: str, inside: str) -> SourcePath:
    """Names a file whose sender gave its repository or folder, and its path there."""
    whole = f"{label}/{inside}"
    return SourcePath(_key(whole), inside, whole)


def join_source_keys(keys: Iterable[str]) -> str | None:
    """Makes a memory's `source` from as many keys as fit, or None from no keys."""
    kept = list(dict.fromkeys(keys))
    while len(source := SOURCE_PREFIX + SOURCE_SEPARATOR.join(kept)) > limits.NAME_CHARS:
        kept.pop()
    return source if kept else None


def _repository(folder: str) -> tuple[str, list[str]] | None:
    """Finds a folder's repository: its top folder, and its labels, the present one first."""
    top, common = locate_repository(folder)
    return None if common is None else (str(top), repository_names(common))


def _key(path: str) -> str:
    key = " ".join(clean(path).replace("|", "¦").split())
    if key == path and len(key) <= _KEY_CHARS:
        return key
    return f"{key[:_KEY_CHARS]}…{hashlib.blake2b(path.encode(), digest_size=4).hexdigest()}"
