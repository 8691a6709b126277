"""Routes that show a person their own activity, and take their marks."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.app import Application
from treering.service.schemas.activity import Activity, ActivityQuery, MarkedItem, MarkList, NewMark
from treering.service.schemas.common import Read


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for activity and marks to the API."""

    @api.get("/activity", tags=["agents"])
    def read_activity(query: Annotated[ActivityQuery, Query()]) -> Activity:
        """Gives the caller's own sessions: what each prompt got and why, and what each session taught."""
        return app.activity.read(query)

    @api.get("/marks", tags=["agents"])
    def list_marks(query: Annotated[Read, Query()]) -> MarkList:
        """Lists what the caller has marked."""
        return app.marks.list_all(query.project)

    @api.put("/marks/{id}", tags=["agents"])
    def mark(id: str, new: NewMark) -> MarkedItem:
        """Marks an item wrong, noisy or useful. A wrong memory stops being current, which needs the right to write."""
        return app.marks.mark(id, new)

    @api.delete("/marks/{id}", tags=["agents"])
    def unmark(id: str, project: str | None = None) -> MarkedItem:
        """Takes back a mark or an undo."""
        return app.marks.unmark(id, project)

    @api.post("/memories/{id}/undo", tags=["memories"])
    def undo_memory(id: str, project: str | None = None) -> MarkedItem:
        """Marks a memory wrong, and restores what it replaced."""
        return app.marks.undo(id, project)
