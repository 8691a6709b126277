"""Routes for sessions."""

from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Query
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from treering.service.capture import intake
from treering.service.capture.requests import HandoffQuery, NewMessages
from treering.service.capture.spool import Spool
from treering.service.client.results import CaptureReport, Handoff
from treering.service.core import Treering
from treering.service.fields import Name

_OBJECT = NewMessages.model_json_schema()
_BODY = {"anyOf": [_OBJECT, _OBJECT["properties"]["messages"]]}


def _messages(body: Annotated[Any, Body(json_schema_extra=_BODY)], project: Name | None = None) -> NewMessages:
    """The body may be a bare list of messages, and the project may be named in the query."""
    fields = {"messages": body} if isinstance(body, list) else body
    try:
        return NewMessages.model_validate(
            {"project": project} | fields if project and isinstance(fields, dict) else fields
        )
    except ValidationError as error:
        faults = [{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults, body=body) from None


def add(app: FastAPI, core: Treering) -> None:
    core.part(Spool)

    @app.post("/sessions/{id:path}/messages", tags=["sessions"])
    def add_messages(id: Name, messages: Annotated[NewMessages, Depends(_messages)]) -> CaptureReport:
        """Distils the turns that are new, and moves the baton on. Sending a turn again changes nothing."""
        return intake.add_messages(core, id, messages)

    @app.get("/handoff", tags=["sessions"])
    def handoff(query: Annotated[HandoffQuery, Query()]) -> Handoff:
        """The session's own baton, else the latest on the line of work, else the project's latest."""
        return intake.handoff(core, query)
