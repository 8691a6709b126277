"""Notices that a folder seems to belong to a project which the store has under another name."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote

from treering.errors import NotFound
from treering.graph.selection import Selection
from treering.service.base import known_folders
from treering.service.base.git_command import run_git
from treering.service.base.home import Home
from treering.service.base.known_folders import KnownFolder
from treering.service.base.project_name import locate_repository, project_of_folder
from treering.service.base.repository_names import note_name
from treering.service.store.store import Store

# For all the runs of git in one request. A request with less time leaves the comparison to the next.
_GIT_SECONDS = 0.4
_DERIVED_NAME = re.compile(r"(.+)-[0-9a-f]{6}")


class Namesakes:
    """Compares a folder with the others that this machine has seen. It changes no project."""

    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._settled: set[tuple[str, Path]] = set()

    def notices(self, project: str, folder: Path, deadline: float) -> list[str]:
        """Names each likely project once, and again for as long as the folder's own is empty."""
        if (project, folder) in self._settled or time.monotonic() + _GIT_SECONDS > deadline:
            return []
        deadline = time.monotonic() + _GIT_SECONDS
        own = known_folders.find(self._home, folder)
        if own is None or own.path != str(folder):
            own = known_folders.as_it_is(folder, project_of_folder(folder))
        own = self._with_first_commits(own, deadline)
        alike = dict(self._alike(project, own, deadline))
        with self._store.whole_snapshot() as (whole, _):
            found = {name: why for old, why in alike.items() if whole.find_project(name := whole.current_name(old))}
            is_empty = not any(whole.count(Selection(kind, project)) for kind in ("memories", "events"))
            has_project = whole.find_project(project) is not None
        found = {name: why for name, why in found.items() if name != project and (is_empty or name not in own.told_of)}
        if (told := own._replace(told_of=sorted({*own.told_of, *found}))) != known_folders.find(self._home, folder):
            known_folders.save(self._home, told)
        if not (found and is_empty):
            self._settled.add((project, folder))
        return [
            f"This folder's project is {project}, but it seems to be {name}: {why}. "
            + how_to_join(project, name, has_project)
            for name, why in found.items()
        ]

    def _alike(self, project: str, own: KnownFolder, deadline: float) -> Iterator[tuple[str, str]]:
        for other in known_folders.every(self._home):
            if other.path == own.path:
                continue
            is_there = os.path.isdir(other.path)
            if is_there and own.first_commits:
                other = self._with_first_commits(other, deadline)
            if {*own.first_commits} & {*other.first_commits}:
                # Should the user join the projects, this clone's files take the place of the deleted one's.
                if not is_there and (common := locate_repository(own.path)[1]):
                    note_name(common, other.project)
                yield other.project, f"its history begins like that of {other.path}"
            elif own.first_commits and other.first_commits:
                continue
            elif not is_there and _stem(other.project) == _stem(project):
                yield other.project, f"that has the same name, and its folder {other.path} is gone"
            elif own.is_repository and not other.is_repository and Path(other.path).is_relative_to(own.path):
                yield other.project, f"that was begun in {other.path}, before this was a repository"

    def _with_first_commits(self, known: KnownFolder, deadline: float) -> KnownFolder:
        """Clones and forks have the same first commits. They are noted, since the folder may be deleted."""
        if known.is_repository and not known.first_commits and os.path.lexists(Path(known.path, ".git")):
            with suppress(NotFound, TimeoutError):
                listed = run_git(Path(known.path), ["rev-list", "--max-parents=0", "HEAD", "--"], deadline=deadline)
                if commits := listed.stdout.decode().split():
                    known_folders.save(self._home, known := known._replace(first_commits=commits))
        return known


def how_to_join(project: str, other: str, exists: bool) -> str:
    """Returns the advice for making a folder's project another one. One that does not exist yet cannot be merged."""
    command = f"projects merge {quote(project)}" if exists else "init"
    return f"If they are one, run `treering {command} {quote(other)}`."


def _stem(project: str) -> str:
    return found[1] if (found := _DERIVED_NAME.fullmatch(project)) else project
