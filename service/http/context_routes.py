"""The routes that keep a conversation's context at a constant size."""

import json
from typing import Annotated

from fastapi import FastAPI, Query, Response

from treering.service.client.results import Context
from treering.service.compression import context
from treering.service.compression.context import ContextQuery
from treering.service.core import Treering
from treering.service.requests import Read


def add(app: FastAPI, core: Treering) -> None:
    core.part(context.KeptOriginals)

    @app.post("/context", response_model=Context, tags=["agents"])
    def build_context(query: ContextQuery) -> Response:
        """What to send to a model in place of a message history, within a token budget."""
        # Escaped, because JavaScript cuts strings inside a character, and such a history must come back as it was.
        return Response(json.dumps(dict(context.build(core, query))), media_type="application/json")

    @app.get("/originals/{handle}", tags=["agents"])
    def original(handle: str, query: Annotated[Read, Query()]) -> context.FullText:
        """The full text behind one of the `handles` that `/context` gave."""
        return context.full_text(core, handle, query.project)
