"""Routes that rename, merge and delete projects."""

from fastapi import FastAPI

from treering.service.app import Application
from treering.service.schemas.projects import ProjectDeletion, ProjectMove, ProjectReport


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes that change whole projects to the API."""

    @api.post("/projects/rename", tags=["store"])
    def rename_project(request: ProjectMove) -> ProjectReport:
        """Previews giving a project a new name, and with `confirm` does it. The old name keeps working."""
        return app.project_changes.rename(request)

    @api.post("/projects/merge", tags=["store"])
    def merge_project(request: ProjectMove) -> ProjectReport:
        """Previews moving all of a project into another, and with `confirm` does it. The old name keeps working."""
        return app.project_changes.merge(request)

    @api.post("/projects/delete", tags=["store"])
    def delete_project(request: ProjectDeletion) -> ProjectReport:
        """Previews erasing a whole project, and with `confirm` does it. This cannot be undone."""
        return app.project_changes.delete(request)
