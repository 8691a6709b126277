"""Undoes an import, and stops the hooks from bringing it back."""

from __future__ import annotations

import os
from pathlib import Path

from treering.errors import NotFound
from treering.service.base.import_sources import TASK_GRAPHS
from treering.service.base.project_name import derive_project_name, is_bare, locate_repository
from treering.service.client.import_selection import may_hold_records
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.client.upload import origin_for
from treering.service.local.imported_repositories import stop_catch_up


def undo_imports(session: Session, project: str, name: str, *, dry_run: bool = False) -> list[Json]:
    """Undoes the import with that id or origin, or else all that came from that path. Returns what went from each."""
    reports = []
    for found, files in imports_named(session, project, name):
        if not dry_run:  # first, or a hook might import it again at once
            stop_catch_up(session.home, project, found["origin"], files)
        reports.append(session.post(f"/imports/{found['id']}/undo", project=project, files=files, dry_run=dry_run))
    return reports


def imports_named(session: Session, project: str, name: str) -> list[tuple[Json, list[str] | None]]:
    """Finds the imports that an id, an origin or a path names, each with its documents if only some are meant."""
    imports = session.get("/imports", project=project)["imports"]
    named: list[tuple[Json, list[str] | None]]
    named = [(found, None) for found in imports if name in (found["id"], found["origin"])]
    if not (chosen := named or (_from_path(session, imports, name) if name else [])):
        raise NotFound(f"Nothing in {project} was imported from {name!r}.", "`treering imports` lists the imports.")
    return chosen


def _from_path(session: Session, imports: list[Json], name: str) -> list[tuple[Json, list[str] | None]]:
    """Finds the imports that lie at or below a path, and those of which only some documents do, with these."""
    path = Path(os.path.realpath(os.path.expanduser(name)))
    top, common = locate_repository(path)
    if is_bare(path):
        top, common = path, path
    repository, here = common and derive_project_name(common), Path(origin_for(session, str(path)))
    older = _older_origins(path) if any(found["origin"].startswith(("session:", "beads")) for found in imports) else ()
    chosen: list[tuple[Json, list[str] | None]] = []
    for found in imports:
        folder, wanted = (top, path) if found["origin"] == repository else (Path(found["origin"]), here)
        if folder.is_relative_to(wanted) or found["origin"] in older:
            chosen.append((found, None))
        elif files := [file for file in found["files"] if (folder / file).is_relative_to(wanted)]:
            chosen.append((found, files))
    return chosen


def _older_origins(path: Path) -> set[str]:
    """Guesses the origins of what 0.2.0 imported from a path. It noted none, but named a session after its file."""
    files = [path, *(Path(folder, name) for folder, _, names in os.walk(path) for name in names)]
    sessions = {
        f"session:{file.stem}" for file in files if file.suffix in (".json", ".jsonl") and may_hold_records(file)
    }
    return sessions | {"beads" for file in files if file.as_posix().endswith(TASK_GRAPHS)}
