"""Turns stored events and memories into replies. Call these inside a `read` or a `transaction`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from treering.graph import rules, staleness
from treering.graph.chain import abandonment_reason, current_answers, current_results, decisions_of
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.service.memories import file_refs
from treering.service.memories.lifecycle import Lifecycle
from treering.service.schemas.briefs import Challenge, DeferralView, EventBrief, MemoryBrief, Replaced, StaleBasis
from treering.service.schemas.events import EventView
from treering.service.schemas.memories import MemoryView
from treering.service.store.link_index import LinkIndex
from treering.service.store.search_index import SearchIndex
from treering.service.text import failures
from treering.service.text.excerpts import truncate


def event_brief(reader: Reader, event: Event) -> EventBrief:
    """Returns an event's title and status."""
    return EventBrief(
        id=event.id,
        title=event.title,
        status=event.status,
        blocked=bool(rules.blockers(reader, event)),
        ref=event.ref,
        needs_person=rules.waits_for_person(reader, event),
        deferred=deferral_of(reader, event),
    )


def deferral_of(reader: Reader, event: Event) -> DeferralView | None:
    """Returns the deferral that an event waits for: its own, or that of an event which it is part of."""
    if (deferred := rules.deferred_with(reader, event)) and deferred.deferral:
        return DeferralView(event=deferred.id, until=deferred.deferral.until, reason=deferred.deferral.reason)
    return None


def challenge_of(reader: Reader, memory_id: str | None) -> Challenge | None:
    """Returns the open challenge to a decision, with the reasons of all who raised it."""
    askers = reader.challengers(memory_id) if memory_id else []
    if not (memory_id and askers):
        return None
    reason = "; ".join(dict.fromkeys(event.question.text for event in askers if event.question))
    return Challenge(decision=memory_id, text=reader.memory(memory_id).text, reason=reason, event=askers[0].id)


def held_for(reader: Reader, event: Event) -> Challenge | None:
    """Returns the challenge that an open event waits for, whether it raised it or rests on the decision."""
    asked = reader.event(reader.held().get(event.id, event.id)).question
    return challenge_of(reader, asked.decision) if asked and event.open else None


def question_text(reader: Reader, event: Event) -> str | None:
    """Words an event's open question. It is not stored, so that a forgotten decision leaves no copy in it."""
    if not (event.question and reader.has_open_question(event)):
        return None
    if found := challenge_of(reader, event.question.decision):
        decision = f'{found.decision} "{truncate(found.text, 300)}"'
        return f"Keep or replace the decision {decision}? It is challenged: {found.reason}"
    if event.question.kind == "attempts" and event.failure:
        return f"{event.question.text} The last one: {failures.summary(event.failure)}"
    return event.question.text


def replaced_versions(reader: Reader, old_ids: Sequence[str]) -> list[Replaced]:
    """Returns superseded memories with the reason for each, leaving out forgotten ones."""
    edges = (edge for old in old_ids if reader.node(old) and (edge := reader.supersession(old)))
    return [Replaced(id=e.target, text=reader.memory(e.target).text, reason=e.reason, at=e.at) for e in edges]


def memory_brief(memory: Memory) -> MemoryBrief:
    """Returns a memory's text and date."""
    return MemoryBrief(
        id=memory.id,
        project=memory.project,
        text=memory.text,
        created_at=memory.created_at,
        heading=memory.heading,
        priority=memory.priority,
    )


@dataclass(frozen=True)
class MemoryViews:
    """Builds a memory's reply, which also needs its age, its links and whether it is indexed."""

    lifecycle: Lifecycle
    index: SearchIndex
    links: LinkIndex

    def of(self, reader: Reader, memory: Memory, *, deep: bool = False) -> MemoryView:
        """Returns a memory's reply. With `deep`, it lists the events that were built on a superseded version."""
        today = self.lifecycle.today
        edge = reader.supersession(memory.id)
        return MemoryView(
            id=memory.id,
            project=memory.project,
            text=memory.text,
            heading=memory.heading,
            kind=memory.kind,
            certainty=memory.certainty,
            priority=memory.priority,
            confidence=self.lifecycle.decay.confidence(memory, today),
            stage=self.lifecycle.decay.stage(memory, today),
            tags=list(memory.tags),
            author=memory.author,
            source=memory.source,
            created_at=memory.created_at,
            thread=memory.thread,
            ref=memory.ref,
            files=list(memory.files),
            paths=list(memory.paths),
            branch=memory.branch,
            personal=memory.personal,
            owner=memory.owner,
            shared_by=memory.shared_by,
            about=list(reader.targets("about", memory.id)),
            stale_files=file_refs.changed_files(memory, file_refs.root_of(reader, memory.project)),
            links=self.links.outgoing(memory.id),
            unresolved_links=self.links.unresolved(memory.id),
            backlinks=self.links.incoming(memory.id),
            related=self.links.related(memory.id),
            conflicts=[memory_brief(reader.memory(other)) for other in reader.conflicts(memory.id)],
            indexed=not self.index.waiting_keys([memory.id]),
            event=memory.event,
            role=memory.role,
            current=reader.is_current(memory.id),
            superseded_by=edge.source if edge else None,
            supersedes=replaced_versions(reader, reader.targets("supersedes", memory.id)),
            built_on_it=[event_brief(reader, event) for event in staleness.events_built_on(reader, memory)]
            if deep
            else [],
            challenge=challenge_of(reader, memory.id),
            forgotten=memory.forgotten,
        )


def event_view(reader: Reader, event: Event, *, deep: bool = False) -> EventView:
    """Returns an event's reply. With `deep`, it also names related events and superseded decisions."""
    outcome = reader.result(event) if event.status == "done" else None
    reason = abandonment_reason(reader, event)
    blockers = rules.blockers(reader, event)
    view = EventView(
        id=event.id,
        project=event.project,
        title=event.title,
        description=event.description,
        acceptance=list(event.acceptance),
        priority=event.priority,
        status=event.status,
        blocked=bool(blockers),
        ready=rules.is_ready(reader, event),
        deferred=deferral_of(reader, event),
        needs_person=rules.waits_for_person(reader, event),
        question=question_text(reader, event),
        held_for=held_for(reader, event),
        challenged=[found for m in decisions_of(reader, event.id) if (found := challenge_of(reader, m.id))],
        attempts=event.attempts,
        failure=event.failure or None,
        answers=[memory.text for memory in current_answers(reader, event.id)],
        agent=event.agent,
        ref=event.ref,
        tags=list(event.tags),
        created_at=event.created_at,
        finished_at=event.finished_at,
        parent=reader.parent(event.id),
        parts=list(reader.sources("part_of", event.id)),
        depends_on=list(reader.targets("depends_on", event.id)),
        blocked_by=blockers,
        dependants=list(reader.sources("depends_on", event.id)),
        outcome_id=outcome.id if outcome else None,
        outcome=outcome.text if outcome else None,
        reason=reason.text if reason else None,
        constraints=[memory.text for memory in current_results(reader, event.id, "constraint")],
        rejected=[memory.text for memory in current_results(reader, event.id, "rejected")],
    )
    if deep:
        named = [*reader.ancestors(event.id), *view.parts, *view.depends_on, *blockers, *view.dependants]
        view.related_events = [event_brief(reader, reader.event(event_id)) for event_id in dict.fromkeys(named)]
        view.built_on_superseded = [_stale(reader, memory) for memory in staleness.superseded_basis(reader, event)]
        resting = (e for memory in decisions_of(reader, event.id) for e in staleness.events_built_on(reader, memory))
        view.built_on_it = list(
            {other.id: event_brief(reader, other) for other in resting if other.id != event.id}.values()
        )
    return view


def _stale(reader: Reader, memory: Memory) -> StaleBasis:
    edge, newest = reader.supersession(memory.id), reader.newest(memory.id)
    return StaleBasis(
        id=memory.id, text=memory.text, superseded_by=newest.id if newest else None, reason=edge.reason if edge else ""
    )
