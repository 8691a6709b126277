"""Routes that keep memories true: the garden and the review."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.app import Application
from treering.service.schemas.memories import MemoryView
from treering.service.schemas.upkeep import (
    ConflictResolution,
    Garden,
    GardenQuery,
    ProposalVerdict,
    Review,
    SettlementUndo,
)


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for the garden and the review to the API."""

    @api.get("/garden", tags=["upkeep"])
    def get_garden(query: Annotated[GardenQuery, Query()]) -> Garden:
        """Counts the memories at each stage of confidence, and lists those about to be archived."""
        return app.garden(query)

    @api.get("/review", tags=["upkeep"])
    def get_review(project: str | None = None) -> Review:
        """Lists possible conflicts, proposals from recent sessions, and lessons that several projects share."""
        return app.reviews.pending(project).model_copy(update={"proposals": app.proposals.pending(project)})

    @api.post("/review", tags=["upkeep"])
    def settle_conflict(resolution: ConflictResolution) -> MemoryView:
        """Settles a conflict: `keep` supersedes `other`, or with `both` they both stay."""
        return app.reviews.resolve_conflict(resolution)

    @api.post("/review/undo", tags=["upkeep"])
    def undo_settlement(undo: SettlementUndo) -> MemoryView:
        """Opens a settled conflict again, with both memories as they were."""
        return app.reviews.undo(undo)

    @api.post("/proposals/{id}", tags=["upkeep"])
    def settle_proposal(id: str, verdict: ProposalVerdict) -> MemoryView:
        """Accepts a proposal and gives the new memory, or drops it and gives its turn."""
        return app.proposals.settle(id, verdict)

    @api.post("/memories/{id}/promote", status_code=201, tags=["upkeep"])
    def promote_memory(id: str, project: str | None = None) -> MemoryView:
        """Moves a memory to `global`, and gives the new one."""
        return app.reviews.promote(id, project)
