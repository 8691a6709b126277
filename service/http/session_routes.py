"""Routes for sessions."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.capture import intake
from treering.service.capture.requests import CaptureReport, Handoff, HandoffQuery, NewMessages
from treering.service.capture.spool import Spool
from treering.service.core import Treering
from treering.service.fields import Name


def add(app: FastAPI, core: Treering) -> None:
    core.part(Spool)

    @app.post("/sessions/{id:path}/messages", tags=["sessions"])
    def add_messages(id: Name, messages: NewMessages) -> CaptureReport:
        """Distils the turns that are new, and moves the baton on. Sending a turn again changes nothing."""
        return intake.add_messages(core, id, messages)

    @app.get("/handoff", tags=["sessions"])
    def handoff(query: Annotated[HandoffQuery, Query()]) -> Handoff:
        """The session's own baton, else the latest on the line of work, else the project's latest."""
        return intake.handoff(core, query)
