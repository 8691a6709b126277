"""Routes that capture an agent's session, and give the hand-off from the last one."""

from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Query
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from treering.service.app import Application
from treering.service.schemas.fields import Name
from treering.service.schemas.sessions import CaptureReport, Handoff, HandoffQuery, NewMessages
from treering.service.schemas.store import DistillerStatus

_OBJECT = NewMessages.model_json_schema()
_BODY = {"anyOf": [_OBJECT, _OBJECT["properties"]["messages"]]}


def _messages(body: Annotated[Any, Body(json_schema_extra=_BODY)], project: Name | None = None) -> NewMessages:
    """Parses the body, which may be a bare list of messages, with the project named in the query."""
    fields = {"messages": body} if isinstance(body, list) else body
    try:
        return NewMessages.model_validate(
            {"project": project} | fields if project and isinstance(fields, dict) else fields
        )
    except ValidationError as error:
        faults = [{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults, body=body) from None


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for sessions to the API."""

    @api.post("/sessions/{id:path}/messages", tags=["sessions"])
    def add_messages(id: Name, messages: Annotated[NewMessages, Depends(_messages)]) -> CaptureReport:
        """Captures a session's new turns and updates its hand-off. Sending a turn again changes nothing."""
        return app.ingest.add_messages(id, messages)

    @api.post("/distiller/run", tags=["sessions"])
    def run_distiller() -> DistillerStatus:
        """Gives the LLM all that waits for it now, within the daily cap, and answers when it is done or has failed."""
        app.distiller.run(now=True)
        return app.distiller.status() or DistillerStatus(llm="off")

    @api.get("/handoff", tags=["sessions"])
    def handoff(query: Annotated[HandoffQuery, Query()]) -> Handoff:
        """Gives the session's own hand-off, else the latest on the line of work, else the project's latest."""
        return app.handoffs.latest(query)
