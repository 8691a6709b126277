"""The format of a capture that waits in the spool."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel

from treering.graph.callers import Caller
from treering.service.schemas.fields import Name
from treering.service.schemas.sessions import OptionalName


class CaptureJob(BaseModel):
    """A session's messages, or the path of its transcript, as a JSON file that a hook or a request has queued."""

    format: Literal[1] = 1
    session: Name
    project: Name
    agent: OptionalName = None
    line: OptionalName = None
    branch: str | None = None
    cwd: str | None = None
    transcript: str | None = None
    transcript_bytes: int | None = None  # when the hook ran; a turn that begins after them is not the one that ended
    messages: list[dict[str, Any]] | None = None
    last_assistant_message: str | None = None
    # Whose request queued it, and the name that they gave. A hook's own file is the owner's.
    caller: Caller | None = None
    author: str | None = None
