"""Routes that retrieve: the pack for a task, search, and the next event to work on."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Response

from treering.service.app import Application
from treering.service.schemas.recall import Next, NextQuery, Pack, RecallQuery, SearchQuery, SearchResult
from treering.service.server.http.direct_route import direct

_OR_MARKDOWN: dict[int | str, dict[str, Any]] = {200: {"content": {"text/markdown": {"schema": {"type": "string"}}}}}


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for recall, search and the next event to the API."""

    def answer(query: RecallQuery) -> Response:
        notices = app.checkouts.enter(query)
        found = app.retriever.recall(query)
        found.warnings += notices
        if query.format == "markdown":
            return Response(found.text, media_type="text/markdown", headers={"X-Content-Type-Options": "nosniff"})
        return Response(found.model_dump_json(), media_type="application/json")

    @direct(api, "GET", "/recall", response_model=Pack, responses=_OR_MARKDOWN, tags=["recall"])
    def recall(query: Annotated[RecallQuery, Query()]) -> Response:
        """Gives the pack for a task: what must be known to do it, within a token budget."""
        return answer(query)

    @direct(api, "POST", "/recall", response_model=Pack, responses=_OR_MARKDOWN, tags=["recall"])
    def recall_long_task(query: RecallQuery) -> Response:
        """Does the same as `GET /recall`, for a task that is too long for an address."""
        return answer(query)

    @direct(api, "GET", "/search", tags=["recall"])
    def search_memories(query: Annotated[SearchQuery, Query()]) -> SearchResult:
        """Searches by keywords and by meaning. A finished event is found as its outcome, an open one as itself."""
        notices = app.checkouts.enter(query)
        found = app.retriever.search(query)
        found.warnings += notices
        return found

    @api.get("/next", tags=["recall"])
    def next_event(query: Annotated[NextQuery, Query()]) -> Next:
        """Gives the ready event that unblocks the most, with its pack."""
        app.checkouts.enter(query, tell=False)
        return app.scheduler.next_event(query)
