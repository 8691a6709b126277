"""Validates projects, events and memories as they arrive from an export or a change file.

The models here are generated from those of `graph/model.py`, so a reader takes every field that a store has, with the
store's own type and default. The limits on requests do not apply: redacting, joining and merging all make stored values
that are longer than any request may send. A text is changed only if it holds a secret or a control character.
"""

from __future__ import annotations

from dataclasses import MISSING, fields
from typing import Annotated, Any, get_origin, get_type_hints

from pydantic import AfterValidator, Field, StringConstraints, ValidationError, ValidationInfo, create_model
from pydantic_core import from_json

from treering.errors import InvalidInput, TreeringError
from treering.graph.model import Event, Memory, Project, QuestionKind
from treering.service.base import limits
from treering.service.schemas.common import Request
from treering.service.schemas.fields import Certainty, Kind, Many, Priority, Time, Urgency, describe
from treering.service.text.sanitize import clean, safe_line, safe_text

# These fields of an event make sense only together, so a merge takes them all from one side.
PROGRESS = ("status", "agent", "finished_at", "result_id", "reopened_because")

# These fields are shown on one line, so a line break in them could pass for another entry of a pack or a page.
_ONE_LINE = (
    *("title", "heading", "tags", "ref", "agent", "author", "source", "thread", "root", "files", "file_hashes"),
    *("paths", "branch", "owner", "shared_by", "former_names"),
)


def _sanitizer(*, one_line: bool) -> AfterValidator:
    """Cleans every string in a value. If the validation's context is a list, it receives the changed fields' names."""

    def safe(value: Any) -> Any:
        if isinstance(value, str):
            return safe_line(value) if one_line else safe_text(value)
        if isinstance(value, tuple):
            return tuple(map(safe, value))
        return {safe(key): safe(item) for key, item in value.items()} if isinstance(value, dict) else value

    def validate(value: Any, info: ValidationInfo) -> Any:
        cleaned = safe(value)
        if cleaned != value and isinstance(info.context, list):
            info.context.append(info.field_name)
        return cleaned

    return AfterValidator(validate)


EventId = Annotated[str, StringConstraints(pattern=r"^e[0-9]{12}$")]
MemoryId = Annotated[str, StringConstraints(pattern=r"^m[0-9]{12}$")]
NodeId = Annotated[str, StringConstraints(pattern=r"^[em][0-9]{12}$")]
StoredText = Annotated[str, _sanitizer(one_line=False)]
StoredLine = Annotated[str, _sanitizer(one_line=True)]
# A project's name is a key in the database. Redaction can make it several times as long as a request allows.
ProjectName = Annotated[
    str, StringConstraints(pattern=r"\S", max_length=10 * limits.NAME_CHARS), _sanitizer(one_line=True)
]


class _Question(Request):
    kind: QuestionKind
    text: StoredText
    at: Time
    decision: MemoryId | None = None


class _Deferral(Request):
    until: Time | None = None
    reason: StoredText = ""


# The fields whose values the store relies on beyond their type. Every other field is read with the model's own type.
_CHECKED: dict[str, Any] = {
    "project": ProjectName | None,
    **dict.fromkeys(("created_at", "finished_at", "stored_at", "used_at", "hit_at"), Time | None),
    "event": EventId | None,
    "result_id": MemoryId | None,
    "question": _Question | None,
    "deferral": _Deferral | None,
    "kind": Kind,
    "certainty": Certainty,
    "confidence": Annotated[float, Field(ge=0, le=1)],
    "attempts": Annotated[int, Field(ge=0)],
    # Only the store that gave a lease can end it, so one that comes from a file is left out.
    "lease": Annotated[str, AfterValidator(lambda _: "")],
    "lease_seconds": Annotated[float, AfterValidator(lambda _: 0.0)],
}


def _fields_model(model: type[Project | Event | Memory], **checked: Any) -> type[Request]:
    """Returns a model of all fields but the id. Each is optional, because a change sets only some."""
    types, checked = get_type_hints(model), _CHECKED | checked
    definitions: dict[str, Any] = {}
    for field in fields(model):
        stored = Annotated[types[field.name], Many] if get_origin(types[field.name]) is tuple else types[field.name]
        read = checked.get(field.name, Annotated[stored, _sanitizer(one_line=field.name in _ONE_LINE)])
        definitions[field.name] = (read, None if field.default is MISSING else field.default)
    del definitions["id"]
    return create_model(f"{model.__name__}Fields", __base__=Request, **definitions)


FIELDS: dict[str, type[Request]] = {
    "project": _fields_model(Project),
    "event": _fields_model(Event, priority=Urgency),
    "memory": _fields_model(Memory, priority=Priority),
}


def parse(text: str) -> dict[str, Any]:
    """Parses a JSON object, and raises `InvalidInput` for anything else."""
    try:
        value = from_json(text.strip("\ufeff \t\r\n").encode(), allow_inf_nan=False)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise InvalidInput("It is not a whole JSON object.")
    return value


def is_blank(value: object) -> bool:
    """Tells whether a value is empty, or a string of white space."""
    return not (value.strip() if isinstance(value, str) else value)


def error_message(error: ValidationError | TreeringError) -> str:
    """Describes a validation error. The message may quote the input, so it is cleaned too."""
    return clean(describe(error.errors()) if isinstance(error, ValidationError) else error.cause)
