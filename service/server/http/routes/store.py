"""Routes for the service and the store as a whole."""

from typing import Annotated

from fastapi import FastAPI, Query, Response

from treering.graph import lookup
from treering.service.app import Application
from treering.service.schemas.fields import Title
from treering.service.schemas.imports import Import, ImportList, ImportReport, ImportsQuery, UndoImport, UndoReport
from treering.service.schemas.store import (
    Health,
    History,
    ProjectChange,
    ProjectList,
    ProjectView,
    Resolved,
    ServiceStatus,
)


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for the service and the store to the API."""

    @api.get("/health", responses={503: {"model": Health, "description": "Still starting"}}, tags=["store"])
    async def health(response: Response) -> Health:
        """Answers 200 once the service is up, and 503 while it starts. Other requests wait until it is `answering`."""
        found = app.status.health()
        response.status_code = 503 if found.status == "starting" else 200
        return found

    @api.get("/status", tags=["store"])
    def status() -> ServiceStatus:
        """Gives the store's sizes, back end and model, the indexing backlog, and repairs made at the start."""
        return app.status.status()

    @api.get("/projects", tags=["store"])
    def list_projects() -> ProjectList:
        """Lists the projects."""
        return app.projects.list_all()

    @api.post("/projects", tags=["store"])
    def save_project(change: ProjectChange) -> ProjectView:
        """Creates a project, or sets its goal."""
        return app.projects.save(change)

    @api.get("/resolve", tags=["store"])
    def resolve(name: Title, project: str | None = None, type: lookup.NodeType | None = None) -> Resolved:
        """Finds the one id that is meant by an id's prefix, a `ref`, or a part of a title or text."""
        return app.projects.resolve(name, project, type)

    @api.get("/history/{id}", tags=["store"])
    def get_history(id: str, project: str | None = None) -> History:
        """Gives every version and change of an event or a memory."""
        return app.memories.history(id, project)

    @api.post("/import", tags=["store"])
    def import_files(request: Import) -> ImportReport:
        """Imports files of any known format. What cannot be read is reported by line, and the rest is kept."""
        return app.importer.import_files(request)

    @api.get("/imports", tags=["store"])
    def list_imports(query: Annotated[ImportsQuery, Query()]) -> ImportList:
        """Lists what a project holds from each repository, folder or file that was imported."""
        return app.imports.list_in(query.project)

    @api.post("/imports/{id}/undo", tags=["store"])
    def undo_import(id: str, request: UndoImport) -> UndoReport:
        """Takes back an import's documents, tasks, sessions and history. Importing again brings them back."""
        return app.imports.undo(id, request)
