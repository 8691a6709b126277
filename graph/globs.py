"""Compares the globs that limit a memory with files and folders, all relative to the project's root.

A glob covers everything below what it matches. `*` stays within a name, `**` crosses folders, `{a,b}` is either, and a
lone name with a wildcard, such as `*.ts`, matches at any depth. Libraries match whole paths, but a session works in a
folder, of which it matters whether it *can* hold a match.
"""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from functools import lru_cache

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_WILDCARD = re.compile(r"[*?]")
_EXTENSION = re.compile(r"[^/]\.\w{1,8}$")
_MOST_ALTERNATIVES = 64


def holds(glob: str, path: str) -> bool:
    """Tells whether a glob covers the whole of a path."""
    return glob == path or meets(glob, path, file=True)


def meets(glob: str, path: str, *, file: bool = False) -> bool:
    """Tells whether a glob covers a path or, unless that is a `file`, may cover something in it."""
    return any(_matches(parts, path.split("/"), file) for parts in _alternatives(glob))


def is_named(glob: str, name: str) -> bool:
    """Tells whether a word of a task names what a glob covers: by its path, or as `*/NAME` by its last folder."""
    if name.startswith("*/"):
        return any([p for p in parts if not _WILDCARD.search(p)][-1:] == [name[2:]] for parts in _alternatives(glob))
    steps = name.split("/")
    starts = range(1, len(steps)) if name.startswith("/") else [0]  # where the root is in an absolute path is unknown
    return any(_names(parts, steps[start:]) for parts in _alternatives(glob) for start in starts)


def is_beside(glob: str, name: str) -> bool:
    """Tells whether a path begins in a glob's top folder and then leaves it, as `packages/b` does `packages/a`."""
    top = name.partition("/")[0]
    return any(parts[0] == top for parts in _alternatives(glob)) and not meets(glob, name, file=looks_like_file(name))


def looks_like_file(path: str) -> bool:
    """Tells whether a path ends in an extension."""
    return bool(_EXTENSION.search(path))


def _names(parts: tuple[str, ...], steps: list[str]) -> bool:
    """A path names a glob if it matches, or reaches at least as far as the folders that the glob spells out."""
    spelt = next((at for at, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    return _matches(parts, steps, not 0 < spelt <= len(steps) or looks_like_file(steps[-1]))


def _matches(parts: tuple[str, ...], steps: list[str], whole: bool) -> bool:
    """Follows a path through a glob, keeping every position in the glob that it may have reached."""
    reached = {0}
    for step in (*steps, None):
        reached |= {at + 1 for at in reached if parts[at : at + 1] == ("**",)}
        if len(parts) in reached:
            return True
        if step is not None:
            fitting = (at for at in reached if parts[at] == step or fnmatchcase(step, parts[at]))
            reached = {at + (parts[at] != "**") for at in fitting}
    return bool(reached) and not whole


@lru_cache(maxsize=4096)
def _alternatives(glob: str) -> list[tuple[str, ...]]:
    """Returns each glob that the braces stand for, as its parts. Brackets are plain text, as in `app/[id]`."""
    waiting, found = [glob], list[tuple[str, ...]]()
    while waiting and len(found) < _MOST_ALTERNATIVES:
        text = waiting.pop()
        if braces := _BRACES.search(text):
            waiting += [text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(",")]
        else:
            anywhere = "**/" if "/" not in text and _WILDCARD.search(text) else ""
            parts = re.sub(r"(?:\*\*/)+(?=\*\*(?:/|$))", "", anywhere + text).split("/")
            found.append(tuple(part.replace("[", "[[]") if _WILDCARD.search(part) else part for part in parts))
    return found
