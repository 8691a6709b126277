"""The use cases that list a project's imports and undo one. No log of imports is kept: all is read from the store."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from treering.errors import NotFound
from treering.service.schemas.imports import ImportList, ImportView, UndoImport, UndoReport


class ImportedKind(Protocol):
    """One kind of thing that imports bring, such as documents or sessions."""

    def list_in(self, project: str) -> list[ImportView]:
        """Returns what a project holds of this kind. Entries with one origin are added up by the caller."""

    def brought(self, project: str, found: ImportView) -> list[str]:
        """Returns the ids of all of this kind that an import has brought, whether or not it still holds."""

    def undo(self, request: UndoImport, found: ImportView, report: UndoReport) -> None:
        """Takes back this kind's share of an import, unless it is a dry run, and adds it to the report."""


@dataclass(frozen=True)
class Imports:
    """An import is all that came from one origin: a repository, a folder or a file."""

    kinds: Sequence[ImportedKind]

    def list_in(self, project: str) -> ImportList:
        """Returns a project's imports, sorted by origin."""
        found: dict[str, ImportView] = {}
        for part in (part for kind in self.kinds for part in kind.list_in(project)):
            whole = found.setdefault(part.origin, ImportView(id=_id(part.origin), origin=part.origin))
            whole.files += part.files
            whole.sessions += part.sessions
            whole.rules += part.rules
            whole.memories += part.memories
            whole.tasks += part.tasks
            whole.commits += part.commits
        return ImportList(imports=[found[origin] for origin in sorted(found)])

    def undo(self, import_id: str, request: UndoImport) -> UndoReport:
        """Takes back what an import brought, and reports what went."""
        found = self._named(request.project, import_id)
        if unknown := sorted(set(request.files or ()).difference(found.files)):
            raise NotFound(f"{unknown[0]} is not among the files of {found.id}.", "`GET /imports` lists them.")
        report = UndoReport(id=found.id, origin=found.origin)
        for kind in self.kinds:
            kind.undo(request, found, report)
        return report

    def brought(self, project: str, name: str) -> list[str]:
        """Returns the ids of all that the import with this id or origin has brought."""
        found = self._named(project, name)
        return list(dict.fromkeys(key for kind in self.kinds for key in kind.brought(project, found)))

    def _named(self, project: str, name: str) -> ImportView:
        if found := next((each for each in self.list_in(project).imports if name in (each.id, each.origin)), None):
            return found
        raise NotFound(f"{project} has no import {name[:80]!r}.", "`treering imports` lists them.")


def _id(origin: str) -> str:
    return f"i{hashlib.blake2b(origin.encode(errors='replace'), digest_size=4).hexdigest()}"
