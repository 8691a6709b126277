"""Notes which repositories have been imported and with which options, so that hooks can keep them current."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treering.atomic import replace_file
from treering.service.base.home import Home, create_data_folder, file_name
from treering.service.base.project_name import derive_project_name, is_bare, locate_repository
from treering.service.base.scoped_cache import cached_in_scope
from treering.service.base.server_url import remote_url
from treering.service.local import renamed_projects


class ImportedRepository(NamedTuple):
    """What is kept current from one repository. If that is neither documents nor history, its import was undone."""

    root: str
    """The folder that the documents come from. The history follows whichever worktree an agent is in."""
    project: str
    documents: bool
    history: bool
    exclude: list[str]
    origin: str
    """The name derived from its remote, which tells it from another repository that is later put in its place."""


class RepositoryFiles(NamedTuple):
    """The files in the data folder that belong to a repository and all its worktrees."""

    record: Path
    last_check: Path
    lock: Path

    @classmethod
    def of(cls, home: Home, common: Path) -> RepositoryFiles:
        """Names them by git's common folder. The local service and each team's server have their own."""
        name = file_name((common.parent if common.name == ".git" else common).name)
        key = zlib.crc32(os.fsencode(f"{common}\0{remote_url()}"))
        stem = home.path / "repositories" / f"{name}-{key:08x}"
        return cls(Path(f"{stem}.json"), Path(f"{stem}.checked"), Path(f"{stem}.lock"))

    def read(self) -> ImportedRepository | None:
        """Returns the repository's record, or None if it has never been imported."""
        with suppress(OSError, ValueError, TypeError):
            return ImportedRepository(**json.loads(self.record.read_bytes()))
        return None


def register(
    home: Home, root: Path, project: str, *, documents: bool, history: bool, exclude: Sequence[str] = ()
) -> None:
    """Adds to what is kept current from the repository at `root`. With documents, `exclude` is replaced.

    Nothing is noted for a folder that `common_folder` refuses.
    """
    if (common := common_folder(root)) is None:
        return
    files, project = RepositoryFiles.of(home, common), _present_name(home, project)
    origin = derive_project_name(common)
    record = ImportedRepository(os.path.realpath(root), project, documents, history, list(exclude), origin)
    if (before := files.read()) and before.project == project:
        record = (record if documents else before)._replace(history=history or before.history)
    create_data_folder(home)
    _save(files, record)


def unregister(home: Home, root: Path, *, documents: bool = True, history: bool = True) -> None:
    """Stops keeping a repository's documents, its history or both current. Only `register` starts that again."""
    if (common := common_folder(root)) and (before := (files := RepositoryFiles.of(home, common)).read()):
        _save(
            files, before._replace(documents=before.documents and not documents, history=before.history and not history)
        )


def stop_catch_up(home: Home, project: str, origin: str, files: Sequence[str] | None) -> None:
    """Keeps hooks from bringing back an undone import from `origin`: those documents of it, or with None all of it."""
    for path in home.path.glob("repositories/*.json"):
        with suppress(OSError, ValueError, TypeError):
            record = ImportedRepository(**json.loads(path.read_bytes()))
            if (record.project, record.origin) != (_present_name(home, project), origin):
                continue
            if files is None:
                unregister(home, Path(record.root))
            elif find(home, Path(record.root)) == record and record.documents:
                exact = ["/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", file) for file in files]
                register(
                    home, Path(record.root), project, documents=True, history=False, exclude=record.exclude + exact
                )


def follow_project(home: Home, old: str, new: str | None) -> None:
    """Has hooks keep a removed project's repositories current in its successor, or with None not at all."""
    for path in home.path.glob("repositories/*.json"):
        with suppress(OSError, ValueError, TypeError):
            record = ImportedRepository(**json.loads(path.read_bytes()))
            if record.project == old and (common := common_folder(Path(record.root))):
                changed = record._replace(project=new) if new else record._replace(documents=False, history=False)
                if (files := RepositoryFiles.of(home, common)).record == path:  # and not a team's server's
                    _save(files, changed)


def find(home: Home, root: Path) -> ImportedRepository | None:
    """Returns the record of the repository that a folder is in, or None if it has never been imported."""
    common = common_folder(root)
    return RepositoryFiles.of(home, common).read() if common else None


@cached_in_scope
def common_folder(folder: Path) -> Path | None:
    """Returns git's common folder, or None outside a repository and in one that holds the user's home folder."""
    if is_bare(folder):
        return folder.resolve()
    top, common = locate_repository(folder)
    return None if Path.home().resolve().is_relative_to(top) else common


def _present_name(home: Home, project: str) -> str:
    return project if remote_url() else renamed_projects.current_name(home, project)


def _save(files: RepositoryFiles, record: ImportedRepository) -> None:
    files.record.parent.mkdir(exist_ok=True)
    replace_file(files.record, json.dumps(record._asdict()).encode(), durable=False)
    files.last_check.unlink(missing_ok=True)
