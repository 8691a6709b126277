"""The edges between commits and the files that they touch, and a file's history across its renames."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from treering.graph.backend import FileHistory
from treering.graph.commits import is_commit, renames_of
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.selection import moment_of
from treering.graph.sql_lists import LATEST, group_hash

# A walk covers all of a file's commits, and returns this many of each kind of result.
MOST_COMMITS, MOST_REVERTED, MOST_FILES = 40, 20, 30
_MOST_RENAMES = 8

Rows = Iterable[Sequence[Any]]


class Touch(NamedTuple):
    """An edge from a commit to a file. It holds no text, and only `history` ever changes."""

    commit: str
    file: int  # see `file_key`
    history: int  # see `history_key`
    at: int  # the commit's moment
    size: int  # how many files the commit touches


def file_key(path: str) -> int:
    """Returns the number that stands for a path, in any project."""
    return group_hash(("file", path))


def history_key(project: str) -> int:
    """Returns the number that a project's commits have while HEAD reaches them. Other memories have 0."""
    return group_hash(("commits", project))


def touches_of(node: object) -> list[Touch]:
    """Returns a commit's edges, and none for any other node."""
    if not (isinstance(node, Memory) and is_commit(node)) or node.forgotten:
        return []
    history, paths = 0 if node.retracted else history_key(node.project), dict.fromkeys(node.files)
    return [Touch(node.id, file_key(path), history, moment_of(node.created_at), len(paths)) for path in paths]


def from_rows(reader: Reader, commits: Rows, reverted: Rows, files: Rows) -> FileHistory:
    """Returns a walk's result. A row of `files` has a file's key, its weight, and a commit that tells its path."""
    weights = {
        path: round(float(weight), 6)
        for key, weight, commit in files
        for path in reader.memory(commit).files
        if file_key(path) == key
    }
    return FileHistory([row[0] for row in commits], [row[0] for row in reverted], weights)


def across_renames(reader: Reader, project: str, path: str) -> FileHistory:
    """Returns a file's history under all of its names, in which other files have the names that they had then.

    The commits that renamed it are among `commits`, however old they are.
    """
    commits: list[str] = []
    reverted: list[str] = []
    renaming: list[str] = []
    changed_with: dict[str, float] = defaultdict(float)
    for name, since, until, renamed_by in islice(_names(reader, project, path, LATEST, None), _MOST_RENAMES):
        found = reader.walks.file_history(project, name, since, until)
        commits += found.commits
        reverted += found.reverted
        renaming += filter(None, [renamed_by])
        for other, weight in found.changed_with.items():
            changed_with[path if other == name else other] += weight
    commits = list(dict.fromkeys([*commits[:MOST_COMMITS], *renaming]))
    return FileHistory(commits, reverted[:MOST_REVERTED], dict(changed_with))


def present_name(reader: Reader, project: str, path: str, exists: Callable[[str], bool]) -> str:
    """Follows a path's latest renames until it reaches one that exists."""
    for _ in range(_MOST_RENAMES):
        later = [] if exists(path) else [new for _, _, old, new in _renames(reader, project, path) if old == path]
        if not later:
            break
        path = later[0]
    return path


def _names(
    reader: Reader, project: str, path: str, until: int, renamed_by: str | None
) -> Iterator[tuple[str, int, int, str | None]]:
    """Yields each name of a file, latest first, with the period in which it had it and the commit that ended that."""
    renames = [rename for rename in _renames(reader, project, path) if rename[0] <= until]
    # What happened to the path before it was last given up belongs to another file.
    since = max((at for at, _, old, _ in renames if old == path), default=-LATEST)
    yield path, since, until, renamed_by
    for at, commit, old, new in renames:
        if new == path and at >= since:
            yield from _names(reader, project, old, at - 1, commit)


def _renames(reader: Reader, project: str, path: str) -> list[tuple[int, str, str, str]]:
    """Returns the moment, the commit and the two paths of each rename from or to a path, latest first."""
    live = (commit for commit in reader.members("renaming", project, path) if not commit.retracted)
    found = ((moment_of(c.created_at), c.id, *pair) for c in live for pair in renames_of(c) if path in pair)
    return sorted(found, reverse=True)
