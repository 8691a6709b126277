"""Moves an event from to do, through doing, to done or abandoned, and back."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from treering.errors import Conflict, InvalidInput
from treering.graph import lookup, rules
from treering.graph.model import Deferral, Event, Kind, Memory, Role, now
from treering.graph.transaction import Transaction
from treering.graph.write_scope import in_project_of
from treering.service.memories import supersession, upholds
from treering.service.planning.events import Events
from treering.service.planning.leases import Leases
from treering.service.schemas.events import (
    Abandonment,
    Claim,
    Completion,
    EventView,
    Postponement,
    Rejection,
    Reopening,
)
from treering.service.store.store import Store
from treering.service.text.sanitize import clean

# The `source` of a result that follows from other events. It gives way to a real report, and is undone with its cause.
FROM_PARTS = "treering:parts"
FROM_PARENT = "treering:parent"
_KINDS: dict[Role, Kind] = {
    "outcome": "decision",
    "constraint": "constraint",
    "rejected": "decision",
    "abandonment": "decision",
    "lesson": "lesson",
    "answer": "decision",
}
UNTRIED: dict[str, Any] = {"attempts": 0, "question": None}


@dataclass(frozen=True)
class Transitions:
    """The use cases that change an event's status."""

    store: Store
    events: Events
    leases: Leases

    def claim(self, name: str, request: Claim) -> EventView:
        """Gives an event to an agent. Of several agents one wins, and claiming what one holds changes nothing."""
        self.leases.expire()
        with in_project_of(name, request.project, "event"), self.store.transaction("claim", request.agent) as tx:
            event = lookup.event(tx.reader, name, request.project)
            check_reportable(event, request.agent)
            blockers = rules.blockers(tx.reader, event)
            if blockers and event.status == "todo":
                names = ", ".join(f'{other} "{tx.reader.event(other).title[:60]}"' for other in blockers[:10])
                raise Conflict(
                    f"{event.id} is blocked by {names}.",
                    "Finish or abandon that first, or remove the dependency.",
                    blocked_by=blockers,
                )
            tx.event(event.id, status="doing", agent=request.agent, deferral=None)
        return self.events.reply_to_write(event.id)

    def complete(self, name: str, report: Completion) -> EventView:
        """Finishes an event with its outcome, its constraints and the options that were rejected."""
        with in_project_of(name, report.project, "event"), self.store.transaction("done", report.agent) as tx:
            event = lookup.event(tx.reader, name, report.project)
            if _source(tx, event) != FROM_PARTS:
                check_reportable(event, report.agent)
            record_completion(tx, event, report)
        return self.events.reply_to_write(event.id, *tx.written_ids())

    def abandon(self, name: str, report: Abandonment) -> EventView:
        """Gives an event up, with the reason."""
        with in_project_of(name, report.project, "event"), self.store.transaction("abandon", report.agent) as tx:
            event = lookup.event(tx.reader, name, report.project)
            check_reportable(event, report.agent)
            record_abandonment(tx, event, report.reason)
        return self.events.reply_to_write(event.id, *tx.written_ids())

    def defer(self, name: str, request: Postponement) -> EventView:
        """Keeps an event and its parts from being offered, and releases its claim. Reopening or claiming ends that."""
        if request.until and request.until <= now():
            raise InvalidInput(f"`until` is {request.until.isoformat()}, which has passed.", "Give a time to come.")
        with in_project_of(name, request.project, "event"), self.store.transaction("defer", request.agent) as tx:
            event = lookup.event(tx.reader, name, request.project)
            check_reportable(event, request.agent)
            tx.event(event.id, status="todo", agent=None, deferral=Deferral(request.until, request.reason))
        return self.events.reply_to_write(event.id)

    def reopen(self, name: str, request: Reopening) -> EventView:
        """Makes an event to do again. What it produced stops being current, and stays in its history."""
        with in_project_of(name, request.project, "event"), self.store.transaction("reopen", request.agent) as tx:
            reader = tx.reader
            event = lookup.event(reader, name, request.project)
            parts = [reader.event(part) for part in reader.descendants(event.id)] if event.status == "abandoned" else []
            parents = [reader.event(parent) for parent in reader.ancestors(event.id)]
            unfinish(tx, event, request.reason)
            for relatives, source in (parts, FROM_PARENT), (parents, FROM_PARTS):
                for relative in relatives:
                    if _source(tx, relative) == source:
                        unfinish(tx, relative)
        return self.events.reply_to_write(event.id)


def record_completion(tx: Transaction, event: Event, report: Completion) -> None:
    """Finishes an event inside a transaction, and any split parent whose last part it was."""
    finish(tx, event, "done", report.outcome, certainty=report.certainty)
    for text in report.constraints:
        produce(tx, event, "constraint", text, certainty=report.certainty)
    for option in report.rejected:
        produce(tx, event, "rejected", _rejection(option), certainty=report.certainty)
    _finish_split_parents(tx, event)


def record_abandonment(tx: Transaction, event: Event, reason: str) -> None:
    """Abandons an event inside a transaction, together with its open parts."""
    finish(tx, event, "abandoned", reason)
    for part in (tx.reader.event(part_id) for part_id in tx.reader.descendants(event.id)):
        if part.open:
            finish(tx, part, "abandoned", f"Abandoned with {event.id}, which it is part of.", source=FROM_PARENT)
    _finish_split_parents(tx, event)


def finish(
    tx: Transaction,
    event: Event,
    status: Literal["done", "abandoned"],
    text: str,
    at: datetime | None = None,
    memory_id: str | None = None,
    **fields: Any,
) -> Memory:
    """Records the outcome or the reason, which supersedes the one from any earlier attempt."""
    earlier = [m for m in tx.reader.produced_by(event.id) if m.role in ("outcome", "abandonment")]
    role: Role = "outcome" if status == "done" else "abandonment"
    result = produce(tx, event, role, text, memory_id, created_at=at, **fields)
    supersession.replace_results(tx, earlier, result, event.reopened_because or "the event was reported again")
    tx.event(event.id, status=status, finished_at=at or tx.at, result_id=result.id, reopened_because="")
    tx.event(event.id, failure="", question=None, deferral=None)
    return result


def unfinish(tx: Transaction, event: Event, reason: str = "") -> None:
    """Makes one event to do again, and retracts its results."""
    for memory in tx.reader.produced_by(event.id):
        # What a person said, and what was learnt, outlast the attempt.
        if memory.role not in ("answer", "lesson"):
            upholds.retract(tx, tx.memory(memory.id, retracted=True))
    because = reason or event.reopened_because
    tx.event(event.id, status="todo", agent=None, finished_at=None, result_id=None, reopened_because=because, **UNTRIED)
    tx.event(event.id, deferral=None)


def produce(
    tx: Transaction, event: Event, role: Role, text: str, memory_id: str | None = None, **fields: Any
) -> Memory:
    """Stores a memory as one of an event's results."""
    own = {"project": event.project, "text": text, "kind": _KINDS[role], "event": event.id, "role": role}
    memory = tx.memory(memory_id, **({"author": tx.author, "ref": event.ref} | fields | own))
    tx.link("about", memory.id, event.id)
    return memory


def _finish_split_parents(tx: Transaction, event: Event) -> None:
    reader = tx.reader
    for parent in (reader.event(parent_id) for parent_id in reader.ancestors(event.id)):
        if not (parent.split and parent.open) or rules.open_parts(reader, parent.id):
            return
        done = [part for part in reader.sources("part_of", parent.id) if reader.event(part).status == "done"]
        if done:
            finish(tx, parent, "done", f"Done through its parts: {', '.join(done)}.", source=FROM_PARTS)
        else:
            finish(tx, parent, "abandoned", "All of its parts were abandoned.", source=FROM_PARTS)


def _source(tx: Transaction, event: Event) -> str | None:
    result = tx.reader.result(event)
    return result.source if result else None


def check_reportable(event: Event, agent: str | None) -> None:
    """Raises `Conflict` if the event is finished, or is held by another agent."""
    if not event.open:
        raise Conflict(
            f"{event.id} is already {event.status}.", "Reopen it first, or supersede its outcome to correct that."
        )
    if event.status == "doing" and agent and event.agent not in (None, agent):
        raise Conflict(
            f"{event.id} is held by {event.agent}.",
            "Take another event, or reopen this one to release the claim.",
            holder=event.agent,
        )


def _rejection(option: str | Rejection) -> str:
    if isinstance(option, str):
        return option
    # Joining the two can bring a name and its secret together.
    return clean(f"{option.option}: {option.reason}") if option.reason else option.option
