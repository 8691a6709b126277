"""The base classes of all requests and replies. Wherever an id is asked for, a prefix, `ref` or title will do."""

from __future__ import annotations

from pydantic import ConfigDict, model_validator
from pydantic_core import PydanticKnownError

from treering.service.base import limits
from treering.service.schemas.documented import DocumentedModel
from treering.service.schemas.fields import Name, PageSize


def comma_separated(value: object) -> object:
    """Splits the values of a list field at commas, as a query string gives them."""
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list) or not all(isinstance(item, str) for item in values):
        return value
    return [part.strip() for item in values for part in item.split(",") if part.strip()]


class Request(DocumentedModel):
    """The base of every request."""

    # A misspelt field is refused, because ignoring it would lose what the caller meant to store.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, body: object) -> object:
        """Each unknown field would cost an error of its own."""
        if isinstance(body, dict) and len(body) > limits.OBJECT_FIELDS:
            sizes = {"field_type": "An object", "max_length": limits.OBJECT_FIELDS, "actual_length": len(body)}
            raise PydanticKnownError("too_long", sizes)
        return body


class InProject(Request):
    """A request that may name a project."""

    project: Name | None = None
    """Where a title or `ref` is looked up. A read without it covers all projects."""


class Batch(Request):
    """A request with one list, whose items may share a project."""

    @model_validator(mode="before")
    @classmethod
    def _share_project(cls, body: object) -> object:
        """A `project` beside the list serves every item that names none."""
        (name,) = cls.model_fields
        if not (isinstance(body, dict) and "project" in body and isinstance(body.get(name), list)):
            return body
        shared = {"project": body["project"]}
        rest = {key: value for key, value in body.items() if key != "project"}
        return rest | {name: [shared | item if isinstance(item, dict) else item for item in body[name]]}


class Read(InProject):
    """A request that changes nothing."""

    # Proxies and browsers add query parameters of their own.
    model_config = ConfigDict(extra="ignore")


class Page(Read):
    """A request for one page of a list."""

    limit: PageSize = 100
    cursor: Name | None = None
    ref: Name | None = None


class Reply(DocumentedModel):
    """The base of every reply."""


class Problem(Reply):
    """An error, as RFC 9457 problem+json. Some add `path` (a cycle), `holder` (a claim) or `candidates`."""

    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The cause, then the fix."""
    cause: str
    fix: str
