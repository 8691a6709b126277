"""Lists a project's git history as part of its repository's import, and takes it back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from treering.graph.commits import count_live
from treering.service.schemas.imports import ImportView, UndoImport, UndoReport
from treering.service.store.history_index import HistoryIndex
from treering.service.store.store import Store


@dataclass(frozen=True)
class ImportedHistory:
    """All of a project's commits count as those of the repository that was imported last."""

    store: Store
    history: HistoryIndex
    retract_commits: Callable[[str], None]

    def list_in(self, project: str) -> list[ImportView]:
        """Returns one entry if the project has current commits."""
        with self.store.read() as reader:
            commits = count_live(reader, project)
            origin = self.history.imported_head(project).repository or "git"
        return [ImportView(origin=origin, commits=commits)] if commits else []

    def brought(self, project: str, found: ImportView) -> list[str]:
        """Returns the commits, if the import has any."""
        with self.store.snapshot() as reader:
            return [commit.id for commit in reader.scan(("commits", project))] if found.commits else []

    def undo(self, request: UndoImport, found: ImportView, report: UndoReport) -> None:
        """Retracts the commits."""
        if found.commits and request.files is None:
            report.commits = found.commits
            if not request.dry_run:
                self.retract_commits(request.project)
