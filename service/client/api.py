"""The typed client: one method for each route of the service."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import quote

from treering.graph.model import Certainty, Kind, Priority, Stage, Status
from treering.service.client import importing
from treering.service.client.results import (
    Answered,
    Asked,
    CaptureReport,
    Context,
    Garden,
    Handoff,
    Lease,
    Review,
    Runs,
    Verdict,
    WatchView,
)
from treering.service.client.session import NodeType, Session, given
from treering.service.client.transport import DEFAULT_TIMEOUT_SECONDS
from treering.service.replies import (
    EventList,
    EventView,
    Health,
    History,
    ImportReport,
    MemoryList,
    MemoryView,
    Next,
    Pack,
    ProjectList,
    ProjectView,
    SearchResult,
    ServiceStatus,
)
from treering.service.tidy.models import LintReport, PlanReport, Rule

Scope = Literal["project", "global", "all"]
EventState = Status | Literal["blocked", "ready", "open"]


class MemoryTraits(TypedDict, total=False):
    kind: Kind
    certainty: Certainty
    priority: Priority
    tags: Sequence[str]


class VersionFields(MemoryTraits, total=False):
    author: str
    created_at: datetime | str
    ref: str


class MemoryFields(VersionFields, total=False):
    project: str
    source: str
    thread: str
    about: Sequence[str]
    links: Sequence[str]
    files: Sequence[str]
    root: str
    heading: str


class MemoryDraft(MemoryFields):
    text: str


class MemoryFilters(TypedDict, total=False):
    kind: Kind
    certainty: Certainty
    priority: Priority
    tag: str
    author: str
    thread: str
    since: datetime | str
    until: datetime | str
    superseded: bool


class EventFields(TypedDict, total=False):
    description: str
    acceptance: Sequence[str]
    depends_on: Sequence[str]
    priority: int
    tags: Sequence[str]
    ref: str | None


class PartDraft(EventFields):
    title: str


class EventChanges(EventFields, total=False):
    title: str
    parent: str | None


class EventDraft(PartDraft, total=False):
    project: str
    parent: str
    created_at: datetime | str
    force: bool


class ContextOptions(TypedDict, total=False):
    project: str
    budget: int
    session: str
    capture: bool
    agent: str
    line: str
    peek: bool


class RejectedOption(TypedDict):
    option: str
    reason: str


class Client:
    """Treering from Python. Safe to share between threads.

    Without `url` it uses the data folder's service, and starts it on the first call if need be. Without `project` it
    works in the project of the working folder. Events and memories are named by id, id prefix, `ref`, or a unique part
    of a title or text. Failures raise the classes in `treering.errors`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        project: str | None = None,
        home: str | os.PathLike[str] | None = None,
        author: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        token: str | None = None,
    ) -> None:
        self._session = Session(url, home=home, project=project, author=author, timeout=timeout, token=token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. The service keeps running."""
        self._session.close()

    @property
    def project(self) -> str:
        return self._session.project

    def recall(
        self,
        task: str | None = None,
        *,
        file: str | None = None,
        root: str | None = None,
        as_of: datetime | str | None = None,
        budget: int | None = None,
        project: str | None = None,
        scope: Scope = "project",
        peek: bool = False,
        explain: bool = False,
    ) -> Pack:
        """What must be known for a task (an event or free text) or of a `file`, in at most `budget` tokens."""
        fields = {"budget": budget, "project": project or self.project, "scope": scope, "peek": peek}
        return Pack(
            **self._session.post("/recall", task=task, file=file, root=root, as_of=as_of, explain=explain, **fields)
        )

    def search(
        self,
        q: str,
        *,
        limit: int | None = None,
        type: NodeType | None = None,
        project: str | None = None,
        scope: Scope = "project",
        peek: bool = False,
        **filters: Unpack[MemoryFilters],
    ) -> SearchResult:
        query = given(q=q, limit=limit, type=type, project=project or self.project, scope=scope, peek=peek, **filters)
        return SearchResult(**self._session.get("/search", **query))

    def next(self, *, budget: int | None = None, project: str | None = None, peek: bool = False) -> Next:
        """The ready event that unblocks the most, with its pack. It is not claimed."""
        return Next(**self._session.get("/next", budget=budget, project=project or self.project, peek=peek))

    def resolve(self, name: str, *, type: NodeType | None = None) -> str:
        """The id that a name stands for."""
        return self._session.resolve(name, type)

    def history(self, name: str) -> History:
        return History(**self._session.get(f"/history/{self.resolve(name)}"))

    def remember(self, text: str, **fields: Unpack[MemoryFields]) -> MemoryView:
        return MemoryView(**self._session.post("/memories", text=text, **self._in_project(fields)))

    def remember_many(self, memories: Sequence[str | MemoryDraft]) -> list[MemoryView]:
        """Stores all of them, in order, or none."""
        drafts = [self._in_project({"text": item} if isinstance(item, str) else item) for item in memories]
        return [MemoryView(**item) for item in self._session.post("/memories/batch", memories=drafts)["memories"]]

    def memory(self, memory: str) -> MemoryView:
        return MemoryView(**self._session.get(self._session.path(memory, "memory")))

    def memories(
        self,
        *,
        project: str | None = None,
        ref: str | None = None,
        stage: Stage | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        **filters: Unpack[MemoryFilters],
    ) -> MemoryList:
        """One page; `iter_memories` walks them all."""
        query = given(project=project or self.project, ref=ref, stage=stage, limit=limit, cursor=cursor, **filters)
        return MemoryList(**self._session.get("/memories", **query))

    def iter_memories(self, *, project: str | None = None, **filters: Unpack[MemoryFilters]) -> Iterator[MemoryView]:
        for page in self._session.pages("/memories", project=project or self.project, **filters):
            yield from MemoryList(**page).memories

    def edit_memory(self, memory: str, **changes: Unpack[MemoryTraits]) -> MemoryView:
        path = self._session.path(memory, "memory")
        return MemoryView(**self._session.transport.request("PATCH", path, body=changes))

    def supersede(
        self,
        memory: str,
        text: str | None = None,
        *,
        reason: str,
        by: str | None = None,
        **fields: Unpack[VersionFields],
    ) -> MemoryView:
        """Replaces a memory with new `text`, or with the existing memory `by`. Returns the successor."""
        successor = by and self.resolve(by, type="memory")
        return self._on_memory(memory, "supersede", text=text, reason=reason, by=successor, **fields)

    def use(self, memory: str) -> MemoryView:
        return self._on_memory(memory, "use")

    def confirm(self, memory: str) -> MemoryView:
        return self._on_memory(memory, "confirm")

    def restore(self, memory: str) -> MemoryView:
        return self._on_memory(memory, "restore")

    def forget(self, memory_id: str) -> MemoryView:
        """Erases a memory for good. A part of its text is not enough to name it."""
        return MemoryView(**self._session.transport.request("DELETE", f"/memories/{quote(memory_id, safe='')}"))

    def add_event(
        self,
        title: str,
        *,
        parent: str | None = None,
        project: str | None = None,
        created_at: datetime | str | None = None,
        force: bool = False,
        **fields: Unpack[EventFields],
    ) -> EventView:
        """A repeat of an open or abandoned event returns that one, with `duplicate`, unless `force` is set."""
        body = given(title=title, parent=parent, project=project or self.project, created_at=created_at, **fields)
        return EventView(**self._session.post("/events", force=force, **body))

    def add_events(self, events: Sequence[str | EventDraft]) -> list[EventView]:
        """Adds all of them, in order, or none. One may name an earlier one by its title."""
        drafts = [self._in_project({"title": item} if isinstance(item, str) else item) for item in events]
        return EventList(**self._session.post("/events/batch", events=drafts)).events

    def event(self, event: str) -> EventView:
        return EventView(**self._session.get(self._session.path(event, "event")))

    def events(
        self,
        *,
        status: EventState | None = None,
        project: str | None = None,
        ref: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> EventList:
        """One page; `iter_events` walks them all."""
        query = given(status=status, project=project or self.project, ref=ref, limit=limit, cursor=cursor)
        return EventList(**self._session.get("/events", **query))

    def iter_events(self, *, status: EventState | None = None, project: str | None = None) -> Iterator[EventView]:
        for page in self._session.pages("/events", status=status, project=project or self.project):
            yield from EventList(**page).events

    def edit_event(self, event: str, **changes: Unpack[EventChanges]) -> EventView:
        """Only what is passed changes. `parent=None` and `ref=None` remove them."""
        return EventView(**self._session.transport.request("PATCH", self._session.path(event, "event"), body=changes))

    def add_dependency(self, event: str, on: str) -> EventView:
        return self._dependency("PUT", event, on)

    def remove_dependency(self, event: str, on: str) -> EventView:
        return self._dependency("DELETE", event, on)

    def claim(self, event: str, agent: str) -> EventView:
        """Raises `Conflict` if another agent holds it."""
        return self._on_event(event, "claim", agent=agent)

    def done(
        self,
        event: str,
        outcome: str,
        *,
        constraints: Sequence[str] | None = None,
        rejected: Sequence[str | RejectedOption] | None = None,
        certainty: Certainty | None = None,
        agent: str | None = None,
    ) -> EventView:
        return self._on_event(
            event, "done", outcome=outcome, constraints=constraints, rejected=rejected, certainty=certainty, agent=agent
        )

    def abandon(self, event: str, reason: str, *, agent: str | None = None) -> EventView:
        return self._on_event(event, "abandon", reason=reason, agent=agent)

    def reopen(self, event: str, reason: str = "", *, agent: str | None = None) -> EventView:
        return self._on_event(event, "reopen", reason=reason, agent=agent)

    def split(self, event: str, into: Sequence[str | PartDraft]) -> EventView:
        return self._on_event(event, "split", into=into)

    def forget_event(self, event_id: str) -> EventView:
        """Erases an event for good. A part of its title is not enough to name it."""
        return EventView(**self._session.transport.request("DELETE", f"/events/{quote(event_id, safe='')}"))

    def plan(
        self, outline: str, *, parent: str | None = None, dry_run: bool = False, project: str | None = None
    ) -> PlanReport:
        """Turns the text of a Markdown outline into events, all or none."""
        body = given(text=outline, parent=parent, dry_run=dry_run, project=project or self.project)
        return PlanReport(**self._session.post("/plan", **body))

    def lint(
        self,
        *,
        fix: bool = False,
        only: Sequence[Rule] = (),
        skip: Sequence[Rule] = (),
        stale_hours: float | None = None,
        project: str | None = None,
    ) -> LintReport:
        """What is untidy in the plan. With `fix`, what is left after the safe repairs."""
        rules = {"only": ",".join(only) or None, "skip": ",".join(skip) or None}
        query = given(stale_hours=stale_hours, project=project or self.project, **rules)
        return LintReport(**(self._session.post("/lint/fix", **query) if fix else self._session.get("/lint", **query)))

    def lease(self, event: str, agent: str, *, seconds: float | None = None) -> Lease:
        """Claims a ready event for as long as the lease is renewed."""
        return Lease(**self._post_event(event, "lease", agent=agent, seconds=seconds))

    def renew(self, event: str, lease: str, *, activity: str | None = None) -> Lease:
        """Raises `Conflict` if the lease is lost."""
        return Lease(**self._post_event(event, "renew", lease=lease, activity=activity))

    def release(self, event: str, lease: str) -> EventView:
        return self._on_event(event, "release", lease=lease)

    def feedback(
        self,
        event: str,
        feedback: Mapping[str, Any],
        *,
        lease: str | None = None,
        agent: str | None = None,
        max_attempts: int | None = None,
        max_new_events: int | None = None,
    ) -> Verdict:
        """Applied whole, or counted as a failed attempt."""
        bounds = {"max_attempts": max_attempts, "max_new_events": max_new_events}
        return Verdict(
            **self._post_event(event, "feedback", feedback=dict(feedback), lease=lease, agent=agent, **bounds)
        )

    def check_feedback(self, feedback: Mapping[str, Any], *, event: str | None = None) -> str:
        """Why it would be refused, or an empty string. Nothing is written."""
        event_id = event and self.resolve(event, type="event")
        return str(self._session.post("/feedback-check", feedback=dict(feedback), event=event_id)["problem"])

    def feedback_schema(self) -> dict[str, Any]:
        return self._session.get("/feedback-schema")

    def inbox(self, *, project: str | None = None) -> list[Asked]:
        """The questions that wait for a person."""
        return [Asked(**asked) for asked in self._session.get("/inbox", project=project or self.project)["questions"]]

    def answer(self, event: str, answer: str, *, verdict: Literal["uphold", "supersede"] | None = None) -> Answered:
        """`verdict` settles the review of a challenged decision."""
        return Answered(**self._post_event(event, "answer", answer=answer, verdict=verdict))

    def runs(self, *, project: str | None = None) -> Runs:
        return Runs(**self._session.get("/runs", project=project or self.project))

    def notes(self, *, project: str | None = None) -> str:
        """Brings the project's Markdown folder up to date, and returns its path."""
        return str(self._session.post("/notes", project=project or self.project)["path"])

    def watch(self, path: str | os.PathLike[str], *, project: str | None = None) -> ImportReport:
        """Imports a Markdown file or folder, now and whenever it changes."""
        return ImportReport(**self._session.post("/watches", path=_absolute(path), project=project or self.project))

    def unwatch(self, path: str | os.PathLike[str], *, project: str | None = None) -> WatchView:
        query = {"path": _absolute(path), "project": project or self.project}
        return WatchView(**self._session.transport.request("DELETE", "/watches", query))

    def watches(self, *, project: str | None = None) -> list[WatchView]:
        return [
            WatchView(**watch) for watch in self._session.get("/watches", project=project or self.project)["watches"]
        ]

    def import_path(
        self, path: str | os.PathLike[str], *, project: str | None = None, wait: bool = True
    ) -> ImportReport:
        """Imports a file, a folder or a repository. With `wait=False` the indexing goes on after the reply."""
        unread: list[str] = []
        sources = importing.read(path, unread.append)
        report = ImportReport(**importing.send(self._session, project or self.project, sources, wait=wait))
        report.warnings += unread
        return report

    def garden(self, *, days: int | None = None, project: str | None = None) -> Garden:
        """How many memories are at each stage, and what will be archived within `days` of use."""
        return Garden(**self._session.get("/garden", days=days, project=project or self.project))

    def review(self, *, project: str | None = None) -> Review:
        """Possible conflicts, and lessons that several projects share."""
        return Review(**self._session.get("/review", project=project or self.project))

    def settle(self, keep: str, other: str | None = None, *, both: bool = False, reason: str = "") -> MemoryView:
        """`keep` supersedes `other`, by default all that it conflicts with. With `both`, they all stay."""
        ids = {"keep": self.resolve(keep, type="memory"), "other": other and self.resolve(other, type="memory")}
        return MemoryView(**self._session.post("/review", both=both, reason=reason, **ids))

    def promote(self, memory: str) -> MemoryView:
        """Returns the new memory, in `global`."""
        return self._on_memory(memory, "promote")

    def add_messages(
        self,
        session: str,
        messages: Sequence[Mapping[str, Any]],
        *,
        project: str | None = None,
        agent: str | None = None,
        line: str | None = None,
        wait: bool = True,
    ) -> CaptureReport:
        """Distils a session's new turns into memories. Sending a turn again changes nothing."""
        body = given(messages=messages, project=project or self.project, agent=agent, line=line, wait=wait)
        return CaptureReport(**self._session.post(f"/sessions/{quote(session, safe='')}/messages", **body))

    def handoff(
        self,
        *,
        session: str | None = None,
        line: str | None = None,
        budget: int | None = None,
        project: str | None = None,
    ) -> Handoff:
        """Where the work was left: by that session, else on that line of work, else in the project."""
        query = given(session=session, line=line, budget=budget, project=project or self.project)
        return Handoff(**self._session.get("/handoff", **query))

    def context(self, messages: Sequence[Mapping[str, Any]], **options: Unpack[ContextOptions]) -> Context:
        """What to send to a model in place of a whole history."""
        return Context(**self._session.post("/context", messages=messages, **self._in_project(options)))

    def set_project(self, name: str | None = None, *, goal: str | None = None) -> ProjectView:
        """Creates a project, or changes its goal."""
        return ProjectView(**self._session.post("/projects", name=name or self.project, goal=goal))

    def projects(self) -> list[ProjectView]:
        return ProjectList(**self._session.get("/projects")).projects

    def health(self) -> Health:
        return Health(**self._session.get("/health"))

    def status(self) -> ServiceStatus:
        return ServiceStatus(**self._session.get("/status"))

    def _in_project(self, fields: Mapping[str, object]) -> dict[str, object]:
        return {**fields, "project": fields.get("project") or self.project}

    def _on_memory(self, memory: str, action: str, /, **fields: object) -> MemoryView:
        return MemoryView(**self._session.post(f"{self._session.path(memory, 'memory')}/{action}", **fields))

    def _on_event(self, event: str, action: str, /, **fields: object) -> EventView:
        return EventView(**self._post_event(event, action, **fields))

    def _post_event(self, event: str, action: str, /, **fields: object) -> dict[str, Any]:
        return self._session.post(f"{self._session.path(event, 'event')}/{action}", **fields)

    def _dependency(self, method: str, event: str, on: str) -> EventView:
        path = f"{self._session.path(event, 'event')}/dependencies/{self.resolve(on, type='event')}"
        return EventView(**self._session.transport.request(method, path))


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))
