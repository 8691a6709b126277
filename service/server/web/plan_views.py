"""What the page draws of a plan: every event in brief, and one event with the decisions that it rests on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from treering.graph import lookup, rules
from treering.graph.chain import ChainItem, abandonment_reason, chain_items, is_side_effect, upstream_events
from treering.graph.model import Event
from treering.graph.reach import Place, working_at
from treering.graph.reader import Reader
from treering.service.memories import views
from treering.service.schemas.briefs import DeferralView
from treering.service.schemas.common import Reply
from treering.service.schemas.events import EventView
from treering.service.server.web.cards import TEXT_SIZE, Card, card
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate

DisplayStatus = Literal["question", "held", "doing", "ready", "blocked", "deferred", "done", "abandoned"]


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
    waits_for: list[str]
    """Its open prerequisites, or else its open parts."""
    deferral: DeferralView | None
    challenged: bool
    """A decision of its own is under review."""


class PlanGraph(Reply):
    """All the events of a project, with the edges between them."""

    events: list[GraphNode]


class ChainCard(Card):
    """The current version of a decision, a rejected option, or an abandoned event with the reason as its text."""

    replaces: list[str]
    challenge: str
    """Why it is under review, if it is."""
    conflicts: list[Card]


class ChainStep(Reply):
    """One event of a chain, with the items that come from it."""

    id: str
    items: list[ChainCard]


class ChainView(Reply):
    """An event, the ids of all that is upstream of it, and the Decisions and Rejected of its pack with no budget."""

    event: EventView
    upstream: list[str]
    decisions: list[ChainStep]
    """In causal order."""
    rejected: list[ChainStep]


def plan(store: Store, project: str) -> PlanGraph:
    """Returns a project's events for the drawing."""
    with store.snapshot() as reader:
        questions = (event.question for event in reader.open_questions())
        challenged = {reader.memory(asked.decision).event for asked in questions if asked and asked.decision}
        return PlanGraph(
            events=[_graph_node(reader, event, event.id in challenged) for event in reader.events_in(project)]
        )


def chain(store: Store, name: str, project: str) -> ChainView:
    """Returns the decision chain of the event that `name` identifies."""
    # A pack is read from a place, which also hides other people's personal memories from the store's owner.
    with working_at(Place()), store.read() as reader:
        event = lookup.event(reader, name, project)
        items = chain_items(reader, event)
        decisions = sorted((item for item in items if item.section == "decisions"), key=lambda item: item.position)
        return ChainView(
            event=views.event_view(reader, event, deep=True),
            upstream=list(upstream_events(reader, event.id)),
            decisions=_steps(reader, decisions),
            rejected=_steps(reader, (item for item in items if item.section == "rejected")),
        )


def _graph_node(reader: Reader, event: Event, is_challenged: bool) -> GraphNode:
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
        waits_for=(rules.blockers(reader, event) or rules.open_parts(reader, event.id)) if event.open else [],
        deferral=views.deferral_of(reader, event),
        challenged=is_challenged,
    )


def _display_status(reader: Reader, event: Event) -> DisplayStatus:
    if reader.has_open_question(event):
        return "question"
    if event.status == "todo" and rules.waits_for_person(reader, event):
        return "held"
    if event.status != "todo":
        return event.status
    if rules.deferred_with(reader, event):
        return "deferred"
    return "ready" if rules.is_ready(reader, event) else "blocked"


def _steps(reader: Reader, items: Iterable[ChainItem]) -> list[ChainStep]:
    steps: dict[str, ChainStep] = {}
    for item in items:
        steps.setdefault(item.event, ChainStep(id=item.event, items=[])).items.append(_chain_card(reader, item))
    return list(steps.values())


def _chain_card(reader: Reader, item: ChainItem) -> ChainCard:
    node, shown = item.node, dict(card(reader, item.node))
    if isinstance(node, Event):
        reason = abandonment_reason(reader, node)
        shown |= {"kind": "abandonment", "heading": "", "text": truncate(reason.text, TEXT_SIZE) if reason else ""}
        return ChainCard(**shown, replaces=[], challenge="", conflicts=[])
    edges = filter(None, map(reader.supersession, reader.targets("supersedes", node.id)))
    replaced = views.replaced_versions(reader, [edge.target for edge in edges if not is_side_effect(edge)])
    challenge = views.challenge_of(reader, node.id)
    return ChainCard(
        **shown,
        replaces=[truncate(old.text, TEXT_SIZE) for old in replaced],
        challenge=truncate(challenge.reason, TEXT_SIZE) if challenge else "",
        conflicts=[card(reader, reader.memory(other)) for other in reader.conflicts(node.id)],
    )
