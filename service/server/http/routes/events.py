"""Routes that add, read and edit events, and change their status and dependencies."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.app import Application
from treering.service.schemas.events import (
    Abandonment,
    Claim,
    Completion,
    EventBatch,
    EventEdit,
    EventList,
    EventQuery,
    EventView,
    Postponement,
    Proposal,
    Reopening,
    Split,
)


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for events to the API."""

    @api.post("/events", status_code=201, tags=["events"])
    def add_event(event: Proposal) -> EventView:
        """Adds an event. A repeat of an open or abandoned one returns that one, with `duplicate`."""
        return app.events.propose(event)

    @api.post("/events/batch", status_code=201, tags=["events"])
    def add_events(batch: EventBatch) -> EventList:
        """Adds events in order, all or none."""
        return app.events.propose_all(batch.events)

    @api.get("/events", tags=["events"])
    def list_events(query: Annotated[EventQuery, Query()]) -> EventList:
        """Lists events, oldest first. `status` may also be `blocked`, `deferred`, `ready` or `open`."""
        return app.events.list_page(query)

    @api.get("/events/{id}", tags=["events"])
    def get_event(id: str, project: str | None = None) -> EventView:
        """Gives one event."""
        return app.events.get(id, project)

    @api.patch("/events/{id}", tags=["events"])
    def edit_event(id: str, change: EventEdit) -> EventView:
        """Changes an event's fields. A list replaces the old one."""
        return app.events.edit(id, change)

    @api.delete("/events/{id}", tags=["events"])
    def forget_event(id: str, project: str | None = None) -> EventView:
        """Forgets an event: its text, and that of what it produced, is removed from every store and file."""
        return app.forgetter.forget_event(id, project)

    @api.post("/events/{id}/claim", tags=["events"])
    def claim(id: str, request: Claim) -> EventView:
        """Claims an event that is not blocked. Of several agents one wins; the others get 409 with the `holder`."""
        return app.transitions.claim(id, request)

    @api.post("/events/{id}/done", tags=["events"])
    def done(id: str, report: Completion) -> EventView:
        """Finishes an event. Its outcome, constraints and rejected options become memories."""
        return app.transitions.complete(id, report)

    @api.post("/events/{id}/abandon", tags=["events"])
    def abandon(id: str, report: Abandonment) -> EventView:
        """Gives up an event and its open parts."""
        return app.transitions.abandon(id, report)

    @api.post("/events/{id}/defer", tags=["events"])
    def defer(id: str, request: Postponement | None = None) -> EventView:
        """Defers an event: neither it nor its parts are ready `until` a time, or else until it is reopened."""
        return app.transitions.defer(id, request or Postponement())

    @api.post("/events/{id}/split", tags=["events"])
    def split(id: str, request: Split) -> EventView:
        """Splits an event into parts. Its dependants wait for them, and it finishes with the last."""
        return app.events.split(id, request)

    @api.post("/events/{id}/reopen", tags=["events"])
    def reopen(id: str, request: Reopening | None = None) -> EventView:
        """Reopens an event, or resumes a deferred one. What it produced stops being current."""
        return app.transitions.reopen(id, request or Reopening())

    @api.put("/events/{id}/dependencies/{other}", tags=["events"])
    def add_dependency(id: str, other: str, project: str | None = None) -> EventView:
        """Makes an event wait for another. A cycle gets 409 with its `path`."""
        return app.events.add_dependency(id, other, project)

    @api.delete("/events/{id}/dependencies/{other}", tags=["events"])
    def remove_dependency(id: str, other: str, project: str | None = None) -> EventView:
        """Stops an event waiting for another."""
        return app.events.remove_dependency(id, other, project)
