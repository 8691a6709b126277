"""Routes that answer questions."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Response

from treering.service.core import Treering
from treering.service.http.direct import direct
from treering.service.planning import ordering
from treering.service.recall import pack, search
from treering.service.replies import Next, Pack, SearchResult
from treering.service.requests import NextQuery, RecallQuery, SearchQuery

_OR_MARKDOWN: dict[int | str, dict[str, Any]] = {200: {"content": {"text/markdown": {"schema": {"type": "string"}}}}}


def add(app: FastAPI, core: Treering) -> None:
    def answer(query: RecallQuery) -> Response:
        found = pack.recall(core, query)
        if query.format == "markdown":
            return Response(found.text, media_type="text/markdown", headers={"X-Content-Type-Options": "nosniff"})
        return Response(found.model_dump_json(), media_type="application/json")

    @direct(app, "GET", "/recall", response_model=Pack, responses=_OR_MARKDOWN, tags=["recall"])
    def recall(query: Annotated[RecallQuery, Query()]) -> Response:
        """What must be known to do a task, within a token budget."""
        return answer(query)

    @direct(app, "POST", "/recall", response_model=Pack, responses=_OR_MARKDOWN, tags=["recall"])
    def recall_long_task(query: RecallQuery) -> Response:
        """The same, for a task too long for an address."""
        return answer(query)

    @direct(app, "GET", "/search", tags=["recall"])
    def search_memories(query: Annotated[SearchQuery, Query()]) -> SearchResult:
        """Hybrid search. A finished event is found as its outcome, an open one as itself."""
        return search.search(core, query)

    @app.get("/next", tags=["recall"])
    def next_event(query: Annotated[NextQuery, Query()]) -> Next:
        """The ready event that unblocks the most, with its pack."""
        return ordering.next_event(core, query)
