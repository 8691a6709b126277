"""What the service takes. Wherever an id is asked for, a unique prefix, a `ref` or an event's title will do."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticKnownError

from treering.graph.model import Stage
from treering.service import limits
from treering.service.fields import (
    Budget,
    Certainty,
    Kind,
    Lower,
    Many,
    Name,
    Names,
    PageSize,
    Priority,
    Prose,
    Question,
    Text,
    Texts,
    Time,
    Title,
    Titles,
    Until,
    Urgency,
)

Scope = Annotated[Literal["project", "global", "all"], Lower]
RankingStage = Literal["keyword", "vector", "structure", "graph", "supersede", "diversity", "gate"]


def comma_separated(value: object) -> object:
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list):
        return value
    return [part.strip() for item in values for part in str(item).split(",") if part.strip()]


class Request(BaseModel):
    # A misspelt field is refused, because ignoring it would lose what the caller meant to store.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, body: object) -> object:
        """Each unknown field would cost an error of its own."""
        if isinstance(body, dict) and len(body) > limits.OBJECT_FIELDS:
            sizes = {"field_type": "An object", "max_length": limits.OBJECT_FIELDS, "actual_length": len(body)}
            raise PydanticKnownError("too_long", sizes)
        return body


class InProject(Request):
    project: Name | None = None
    """Where a title or `ref` is looked up. A read without it covers all projects."""


class ProjectChange(Request):
    name: Name
    goal: Prose | None = None
    root: Title | None = None
    """Its folder on this machine."""


class NewMemory(Request):
    text: Text
    project: Name
    """Created if it is new. `global` holds knowledge for all projects."""
    kind: Kind = "note"
    certainty: Certainty = "inferred"
    priority: Priority = "P1"
    """P0 makes it a rule, shown first in every pack."""
    tags: Names = []
    author: Name | None = None
    source: Name | None = None
    created_at: Time | None = None
    thread: Name | None = None
    """Memories with one thread follow each other in the order written."""
    ref: Name | None = None
    """The caller's own key."""
    about: Titles = []
    """The events that it concerns."""
    links: Names = []
    """Memories that should be recalled with it."""
    files: Titles = []
    """The files that it concerns. Their content is noted, and a pack says when it has changed."""
    root: Title | None = None
    """The project's folder, to which `files` are relative. It is remembered."""
    heading: Title | None = None
    """A title, by which `[[links]]` find it."""


class _Batch(Request):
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


class MemoryBatch(_Batch):
    memories: Annotated[list[NewMemory], Field(max_length=limits.BATCH_MEMORIES)]


class MemoryEdit(InProject):
    """Changes what is known of a memory. Its text changes only by superseding it."""

    kind: Kind | None = None
    certainty: Certainty | None = None
    priority: Priority | None = None
    tags: Names | None = None


class Supersession(InProject):
    reason: Text
    text: Text | None = None
    by: Name | None = None
    """An existing memory that takes its place."""
    kind: Kind | None = None
    certainty: Certainty | None = None
    priority: Priority | None = None
    tags: Names | None = None
    author: Name | None = None
    created_at: Time | None = None
    ref: Name | None = None

    @model_validator(mode="after")
    def _one_successor(self) -> Self:
        if (self.text is None) == (self.by is None):
            raise ValueError("give either `text` (the new version) or `by` (an existing memory), and not both")
        return self


class Part(Request):
    title: Title
    description: Prose = ""
    acceptance: Texts = []
    depends_on: Titles = []
    priority: Urgency = 2
    """0 is the most urgent, 4 the least."""
    tags: Names = []
    ref: Name | None = None
    created_at: Time | None = None


class NewEvent(Part):
    project: Name
    parent: Title | None = None


class Proposal(NewEvent):
    force: bool = False
    """Create it even if it repeats an open or abandoned event."""


class EventBatch(_Batch):
    events: Annotated[list[Proposal], Field(max_length=limits.LIST_ITEMS)]
    """An event may name an earlier one by its title."""


class EventEdit(InProject):
    """Only the fields that are sent change. A null `parent` or `ref` removes it."""

    title: Title | None = None
    description: Prose | None = None
    acceptance: Texts | None = None
    parent: Title | None = None
    depends_on: Titles | None = None
    priority: Urgency | None = None
    tags: Names | None = None
    ref: Name | None = None


class Claim(InProject):
    agent: Name


class Rejection(Request):
    option: Text
    reason: Prose = ""


class Report(InProject):
    agent: Name | None = None
    """If another agent holds the event, the report is refused."""


class Completion(Report):
    outcome: Text
    """What was chosen, and why."""
    constraints: Texts = []
    rejected: Annotated[list[Text | Rejection], Field(max_length=limits.LIST_ITEMS), Many] = []
    certainty: Certainty = "inferred"


class Abandonment(Report):
    reason: Text


class Reopening(InProject):
    reason: Prose = ""
    agent: Name | None = None


class Split(InProject):
    into: Annotated[
        list[Annotated[Part, BeforeValidator(lambda part: {"title": part} if isinstance(part, str) else part)]],
        Field(min_length=1, max_length=limits.LIST_ITEMS),
    ]
    """Titles, or whole parts. A part may depend on an earlier one by its title."""


class Read(InProject):
    # Proxies and browsers add query parameters of their own.
    model_config = ConfigDict(extra="ignore")


class Page(Read):
    limit: PageSize = 100
    cursor: Name | None = None
    ref: Name | None = None


class EventQuery(Page):
    status: Annotated[Literal["todo", "doing", "done", "abandoned", "blocked", "ready", "open"], Lower] | None = None


class MemoryFilter(Read):
    kind: Kind | None = None
    certainty: Certainty | None = None
    priority: Priority | None = None
    tag: Name | None = None
    author: Name | None = None
    thread: Name | None = None
    since: Time | None = None
    until: Until | None = None


class MemoryQuery(Page, MemoryFilter):
    stage: Annotated[Stage, Lower] | None = None
    superseded: bool = True
    """Whether superseded memories are listed too."""


class ScopedRead(Read):
    scope: Scope = "project"
    """`project` is the project and `global`; `all` is every project."""
    peek: bool = False
    """Read without reinforcing."""
    without: Annotated[list[RankingStage], Field(max_length=limits.LIST_ITEMS), BeforeValidator(comma_separated)] = []
    """Stages to switch off, to measure what each one gives."""


class SearchQuery(ScopedRead, MemoryFilter):
    q: Question
    limit: PageSize = 10
    type: Annotated[Literal["memory", "event"], Lower] | None = None
    superseded: bool = False
    """Return superseded memories as they are, in place of their newest versions."""


class RecallQuery(ScopedRead):
    task: Question
    """An event's id or title, or free text. It may be left out if `file` is given."""
    as_of: Until | None = None
    """What was known then. A day means its end."""
    file: Title | None = None
    """What is known of this file or folder comes first."""
    root: Title | None = None
    """The folder in which named files are checked, if it is not the project's usual one."""
    budget: Budget = limits.DEFAULT_BUDGET
    format: Annotated[Literal["json", "markdown"], Lower] = "json"
    explain: bool = False
    """Also list what was left out, and why."""

    @model_validator(mode="before")
    @classmethod
    def _file_as_task(cls, query: object) -> object:
        asks_for_file = isinstance(query, dict) and query.get("file") and not query.get("task")
        return query | {"task": query["file"]} if isinstance(query, dict) and asks_for_file else query


class NextQuery(Read):
    budget: Budget = limits.DEFAULT_BUDGET
    peek: bool = False


class ImportFile(Request):
    name: Title
    """The file's name, which helps to recognise the format and appears in the report."""
    text: str
    repository: Title | None = None
    """From another machine: what names the file's repository or folder there. `name` is then the path inside it."""


class Import(Request):
    project: Name
    files: Annotated[list[ImportFile], Field(min_length=1, max_length=10 * limits.LIST_ITEMS)]
    wait: bool = True
    """With false the reply comes once the records are durable; `GET /status` then shows the indexing."""
