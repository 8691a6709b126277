"""The typed client's calls for what comes from elsewhere: files, and agents' sessions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import quote

from treering.service.client import private_turns, upload
from treering.service.client.arguments import ContextOptions
from treering.service.client.calls import Calls
from treering.service.client.history import HistoryReport, import_history
from treering.service.client.import_undo import undo_imports
from treering.service.schemas.context import Context
from treering.service.schemas.imports import ImportReport, ImportView, UndoReport
from treering.service.schemas.notes import WatchView
from treering.service.schemas.sessions import CaptureReport, Handoff


class IngestCalls(Calls):
    """The client's methods for files and for agents' sessions."""

    def notes(self, *, project: str | None = None) -> str:
        """Brings the project's Markdown folder up to date, and returns its path."""
        self._session.require_local("`notes`")
        return str(self._post("/notes", project)["path"])

    def watch(self, path: str | os.PathLike[str], *, project: str | None = None) -> ImportReport:
        """Imports a Markdown file or folder, now and whenever it changes."""
        self._session.require_local("Watching a path")
        return ImportReport(**self._post("/watches", project, path=_absolute(path)))

    def unwatch(self, path: str | os.PathLike[str], *, project: str | None = None) -> WatchView:
        """Stops watching a path. What was imported from it stays."""
        self._session.require_local("Watching a path")
        query = {"path": _absolute(path), "project": project or self.project}
        return WatchView(**self._session.transport.request("DELETE", "/watches", query))

    def watches(self, *, project: str | None = None) -> list[WatchView]:
        """Lists the paths that are being watched."""
        self._session.require_local("Watching a path")
        return [WatchView(**watch) for watch in self._get("/watches", project)["watches"]]

    def import_path(
        self,
        path: str | os.PathLike[str],
        *,
        project: str | None = None,
        wait: bool = True,
        exclude: Sequence[str] = (),
    ) -> ImportReport:
        """Imports a file, or a folder's documentation. With `wait=False` the indexing goes on after the reply."""
        project = project or self.project
        return ImportReport(**upload.import_documents(self._session, project, path, exclude=exclude, wait=wait))

    def import_history(
        self, repository: str | os.PathLike[str] = ".", *, depth: int | None = None, project: str | None = None
    ) -> HistoryReport:
        """Imports the latest `depth` commits of a git repository, or on later calls those that are new."""
        return import_history(self._session, project or self.project, Path(repository), depth=depth)

    def imports(self, *, project: str | None = None) -> list[ImportView]:
        """Lists what the project holds from each repository, folder or file that was imported."""
        return [ImportView(**found) for found in self._get("/imports", project)["imports"]]

    def undo_import(self, name: str, *, project: str | None = None, dry_run: bool = False) -> list[UndoReport]:
        """Takes back the import with that id, or all that came from that path, and returns what went."""
        undone = undo_imports(self._session, project or self.project, name, dry_run=dry_run)
        return [UndoReport(**report) for report in undone]

    def add_messages(
        self,
        session: str,
        messages: Sequence[Mapping[str, Any]],
        *,
        project: str | None = None,
        agent: str | None = None,
        line: str | None = None,
        wait: bool = True,
    ) -> CaptureReport:
        """Distils a session's new turns into memories. Sending a turn again changes nothing."""
        if self._session.remote_url:
            messages = private_turns.screened_messages(self._session.home, project or self.project, session, messages)
        return CaptureReport(
            **self._post(
                f"/sessions/{quote(session, safe='')}/messages",
                project,
                messages=messages,
                agent=agent,
                line=line,
                wait=wait,
            )
        )

    def handoff(
        self,
        *,
        session: str | None = None,
        line: str | None = None,
        budget: int | None = None,
        project: str | None = None,
    ) -> Handoff:
        """Returns where the work was left: by that session, else on that line of work, else in the project."""
        return Handoff(**self._get("/handoff", project, session=session, line=line, budget=budget))

    def context(self, messages: Sequence[Mapping[str, Any]], **options: Unpack[ContextOptions]) -> Context:
        """Returns the messages to send to a model in place of a whole history, within a budget of tokens."""
        request = {"messages": messages, **self._in_project(options)}
        unsent = self._session.remote_url and private_turns.unsent_context(self._session.home, request)
        return Context(**(unsent or self._session.post("/context", **request)))

    def original(self, handle: str, *, project: str | None = None) -> str:
        """Returns the full text of something that `context` shortened."""
        return str(self._get(f"/originals/{quote(handle, safe='')}", project)["text"])


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))
