"""Whom a memory is for and where it holds, and the place from which a request reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from treering.graph import globs
from treering.graph.model import Memory

# The thread of a captured session's turns begins with this, and so does the source of what is learnt from them.
SESSION = "session:"
# The fields of a memory that make up its reach. A new version of it keeps them.
FIELDS = ("paths", "branch", "personal", "owner")
_PATHS_SHOWN = 4


class Reach(NamedTuple):
    """The limits of a memory. Many memories have the same ones."""

    only_for: str | None = None  # a token's name, "" for the store's owner, or None if it is shared
    branch: str | None = None
    paths: tuple[str, ...] = ()

    def covers(self, other: Reach) -> bool:
        """Tells whether a memory with this reach is seen wherever, and by whomever, one with the other is."""
        inside = bool(other.paths) and all(any(globs.holds(own, path) for own in self.paths) for path in other.paths)
        same_people, same_branch = self.only_for in (None, other.only_for), self.branch in (None, other.branch)
        return same_people and same_branch and (not self.paths or inside)


EVERYWHERE = Reach()


def reach_of(memory: Memory) -> Reach:
    """Returns a memory's limits."""
    if not (memory.personal or memory.branch or memory.paths):
        return EVERYWHERE
    return Reach((memory.owner or "") if memory.personal else None, memory.branch, memory.paths)


def limits_note(memory: Memory) -> str:
    """Returns what a reader must be told after a memory's text, such as " (only in packages/web)", or ""."""
    return describe_limits(memory.paths, memory.branch)


def describe_limits(paths: Sequence[str], branch: str | None) -> str:
    """Words these limits in brackets after a space, or returns "" if there are none."""
    more = f" and {len(paths) - _PATHS_SHOWN} more" if len(paths) > _PATHS_SHOWN else ""
    parts = [f"in {', '.join(paths[:_PATHS_SHOWN])}{more}"] if paths else []
    parts += [f"on the branch {branch}"] if branch else []
    return f" (only {', '.join(parts)})" if parts else ""


def is_turn(memory: Memory) -> bool:
    """Tells whether a memory is a raw turn of a captured session. Those are always personal."""
    return (memory.thread or "").startswith(SESSION)


def session_of(source: str | None) -> str:
    """Returns the session that a memory's `source` names, or "" if it names none."""
    return source.removeprefix(SESSION).rpartition("#")[0] if source and source.startswith(SESSION) else ""


def prompt_key_of(source: str | None) -> str:
    """Returns the digest of the prompt whose turn a memory's `source` names."""
    return (source or "").rpartition("#")[2].partition("-")[0]


@dataclass(frozen=True)
class Place:
    """Where someone works. What it leaves unknown excludes nothing."""

    branch: str | None = None
    folder: str = ""  # the working folder, if it is below the project's root
    file: str = ""  # the file or folder that is asked about
    named: tuple[str, ...] = ()  # the words of the task that may be paths
    _admitted: dict[Reach, bool] = field(default_factory=dict, init=False, compare=False)

    def admits(self, reach: Reach) -> bool:
        """Tells whether a memory with this reach may hold here."""
        if reach not in self._admitted:
            on_branch = not (reach.branch and self.branch) or reach.branch == self.branch
            self._admitted[reach] = on_branch and (not reach.paths or self._is_among(reach.paths))
        return self._admitted[reach]

    def _is_among(self, paths: tuple[str, ...]) -> bool:
        if self.file:
            return any(globs.meets(glob, self.file, file=globs.looks_like_file(self.file)) for glob in paths)
        if any(globs.is_named(glob, name) for glob in paths for name in self.named):
            return True
        if self.folder:
            return any(globs.meets(glob, self.folder) for glob in paths)
        # A word with a slash may be anything, so it counts against a memory only as a sibling of its folder.
        return not any(globs.is_beside(glob, name) for glob in paths for name in self.named)


# Set while a pack or a search is made. Readers then show only what holds there, and only the caller's own.
place: ContextVar[Place | None] = ContextVar("place", default=None)


@contextmanager
def working_at(where: Place | None) -> Iterator[None]:
    """Runs the block with readers that show what holds at a place, or with None everything."""
    before = place.set(where)
    try:
        yield
    finally:
        place.reset(before)
