"""Routes that keep memories true: the garden and the review."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.client.results import Garden, Review
from treering.service.core import Treering
from treering.service.knowledge import review
from treering.service.lifecycle import garden
from treering.service.replies import MemoryView


def add(app: FastAPI, core: Treering) -> None:
    @app.get("/garden", tags=["upkeep"])
    def get_garden(query: Annotated[garden.GardenQuery, Query()]) -> Garden:
        """How many memories are at each stage, and what is about to be archived."""
        return garden.garden(core, query)

    @app.get("/review", tags=["upkeep"])
    def get_review(project: str | None = None) -> Review:
        """Possible conflicts, and lessons that several projects share."""
        return review.review(core, project)

    @app.post("/review", tags=["upkeep"])
    def settle_conflict(verdict: review.Verdict) -> MemoryView:
        return review.settle(core, verdict)

    @app.post("/memories/{id}/promote", status_code=201, tags=["upkeep"])
    def promote_memory(id: str, project: str | None = None) -> MemoryView:
        """Gives the new memory, in `global`."""
        return review.promote(core, id, project)
