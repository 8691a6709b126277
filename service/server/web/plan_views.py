"""What the page draws of a plan: every event in brief, and one event with the decisions that it rests on."""

from __future__ import annotations

from typing import Literal

from treering.graph import lookup, rules
from treering.graph.chain import current_decisions, upstream_events
from treering.graph.model import Event
from treering.graph.reader import Reader
from treering.service.memories import views
from treering.service.schemas.common import Reply
from treering.service.schemas.events import EventView
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate

DisplayStatus = Literal["question", "held", "doing", "ready", "blocked", "done", "abandoned"]

_DECISION_SIZE = 600
_EXPLAINED_STEPS = 60


class GraphNode(Reply):
    """One event in the drawing. `standing` is the page's name for the status that it displays."""

    id: str
    title: str
    standing: DisplayStatus
    ref: str | None
    agent: str | None
    tags: list[str]
    priority: int
    parent: str | None
    depends_on: list[str]


class PlanGraph(Reply):
    """All the events of a project, with the edges between them."""

    events: list[GraphNode]


class DecisionView(Reply):
    """The current version of a decision, and the texts that it replaced."""

    id: str
    text: str
    constraint: bool
    replaces: list[str]


class ChainStep(Reply):
    """One event of a chain, with its current decisions."""

    id: str
    decisions: list[DecisionView]


class ChainView(Reply):
    """An event, the ids of all that is upstream of it, nearest first, and the decisions that it rests on."""

    event: EventView
    upstream: list[str]
    steps: list[ChainStep]
    """The event, its parents and its nearest upstream events, with what stands of their decisions."""


def plan(store: Store, project: str) -> PlanGraph:
    """Returns a project's events for the drawing."""
    with store.snapshot() as reader:
        return PlanGraph(events=[_graph_node(reader, event) for event in reader.events_in(project)])


def chain(store: Store, name: str, project: str) -> ChainView:
    """Returns the decision chain of the event that `name` identifies."""
    with store.read() as reader:
        event = lookup.event(reader, name, project)
        distances = upstream_events(reader, event.id)
        upstream = sorted(distances, key=distances.__getitem__)
        sources = dict.fromkeys([event.id, *upstream[:_EXPLAINED_STEPS], *reader.ancestors(event.id)])
        return ChainView(
            event=views.event_view(reader, event, deep=True),
            upstream=upstream,
            steps=[ChainStep(id=source, decisions=_decisions(reader, source)) for source in sources],
        )


def _graph_node(reader: Reader, event: Event) -> GraphNode:
    return GraphNode(
        id=event.id,
        title=event.title,
        standing=_display_status(reader, event),
        ref=event.ref,
        agent=event.agent,
        tags=list(event.tags),
        priority=event.priority,
        parent=reader.parent(event.id),
        depends_on=list(reader.targets("depends_on", event.id)),
    )


def _display_status(reader: Reader, event: Event) -> DisplayStatus:
    if reader.has_open_question(event):
        return "question"
    if event.status == "todo" and rules.waits_for_person(reader, event):
        return "held"
    if event.status != "todo":
        return event.status
    return "ready" if rules.is_ready(reader, event) else "blocked"


def _decisions(reader: Reader, event_id: str) -> list[DecisionView]:
    return [
        DecisionView(
            id=memory.id,
            text=truncate(memory.text, _DECISION_SIZE),
            constraint=memory.kind == "constraint",
            replaces=[
                truncate(old.text, _DECISION_SIZE)
                for old in views.replaced_versions(reader, reader.targets("supersedes", memory.id))
            ],
        )
        for memory in current_decisions(reader, event_id)
    ]
