"""Routes for Markdown: the notes folders and the watched paths."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.client.results import WatchView
from treering.service.core import Treering
from treering.service.notes import uses
from treering.service.notes.watcher import Watcher
from treering.service.replies import ImportReport


def add(app: FastAPI, core: Treering) -> None:
    core.part(Watcher)

    @app.post("/notes", tags=["markdown"])
    def update_notes(request: uses.NotesRequest) -> uses.NotesFolder:
        """Takes in the edits in a project's folder, brings it up to date, and says where it is."""
        return uses.notes(core, request)

    @app.get("/watches", tags=["markdown"])
    def list_watches(project: str | None = None) -> uses.WatchList:
        return uses.watched(core, project)

    @app.post("/watches", status_code=201, tags=["markdown"])
    def add_watch(request: uses.WatchRequest) -> ImportReport:
        """Imports a Markdown file or folder, now and whenever it changes."""
        return uses.watch(core, request)

    @app.delete("/watches", tags=["markdown"])
    def remove_watch(request: Annotated[uses.WatchRequest, Query()]) -> WatchView:
        """What was read from the path stays."""
        return uses.unwatch(core, request)
