"""Routes for Markdown: the notes folders and the watched paths."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.app import Application
from treering.service.schemas.imports import ImportReport
from treering.service.schemas.notes import (
    EndedLineList,
    NotesFolder,
    NotesRequest,
    NoteText,
    WatchList,
    WatchRequest,
    WatchView,
)


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for notes and watched paths to the API."""

    @api.post("/notes", tags=["markdown"])
    def update_notes(request: NotesRequest) -> NotesFolder:
        """Takes in the edits in a project's folder, brings it up to date, and says where it is."""
        path = app.notes.folder(request.project)
        return NotesFolder(project=request.project, path=path, warnings=app.notes.warnings(request.project))

    @api.get("/watches", tags=["markdown"])
    def list_watches(project: str | None = None) -> WatchList:
        """Lists the watched paths, with any problem."""
        return app.notes.watched(project)

    @api.post("/watches", status_code=201, tags=["markdown"])
    def add_watch(request: WatchRequest) -> ImportReport:
        """Imports a Markdown file or folder, now and whenever it changes."""
        return app.notes.watch(request.project, request.path)

    @api.post("/watches/ended-lines", tags=["markdown"])
    def find_ended_lines(request: NoteText) -> EndedLineList:
        """Says which lines of a watched file's text were superseded, retracted or forgotten here. It stores nothing."""
        return app.notes.ended_lines(request)

    @api.delete("/watches", tags=["markdown"])
    def remove_watch(request: Annotated[WatchRequest, Query()]) -> WatchView:
        """Stops watching a path. What was read from it stays."""
        return app.notes.unwatch(request.project, request.path)
