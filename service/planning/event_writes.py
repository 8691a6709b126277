"""Adds events to the plan inside a transaction."""

from __future__ import annotations

from treering.errors import Conflict, LimitExceeded
from treering.graph import lookup, rules
from treering.graph.model import Event
from treering.graph.transaction import Transaction
from treering.service.base import limits
from treering.service.planning.duplicates import DuplicateEvents
from treering.service.schemas.events import Part
from treering.service.text import redaction_retries


def add_event(tx: Transaction, part: Part, project: str, parent: Event | None) -> Event:
    """Creates an event with its dependencies and its parent."""
    dependencies = [lookup.event(tx.reader, name, project) for name in part.depends_on]
    event = tx.event(None, project=project, **part.model_dump(include=set(Part.model_fields) - {"depends_on"}))
    for other in dependencies:
        rules.add_dependency(tx, event, other)
    place_under(tx, event, parent)
    return event


def find_or_add(
    duplicates: DuplicateEvents, tx: Transaction, part: Part, project: str, parent: Event | None, *, force: bool = False
) -> tuple[Event, bool]:
    """Returns the event, and whether it existed already. An open one takes on what its duplicate adds."""
    dependencies = [lookup.event(tx.reader, name, project) for name in part.depends_on]
    known = None if force else duplicates.find_original(tx.reader, part, project, parent, dependencies)
    if known:
        before = len(tx.ops)
        try:
            for other in dependencies if known.open else ():
                rules.add_dependency(tx, known, other)
        except Conflict:  # it comes after the known event, so it is other work
            tx.roll_back(before)
        else:
            return enrich(tx, known, part), True
    event = add_event(tx, part, project, parent)
    duplicates.add(event)
    redaction_retries.note_stored(event.id)
    return event, False


def enrich(tx: Transaction, event: Event, part: Part) -> Event:
    """Adds to an open event the description, criteria and tags that it lacks. Nothing is taken away."""
    if not event.open:
        return event
    description = event.description
    if part.description not in description:
        extends = description in part.description
        description = part.description if extends else f"{description}\n\n{part.description}"
    return tx.event(
        event.id,
        description=description,
        acceptance=[*event.acceptance, *(line for line in part.acceptance if line not in event.acceptance)],
        tags=[*event.tags, *(tag for tag in part.tags if tag not in event.tags)],
        priority=min(event.priority, part.priority) if "priority" in part.model_fields_set else event.priority,
    )


def place_under(tx: Transaction, event: Event, parent: Event | None) -> None:
    """Sets an event's parent, unless that would nest parts past the limit."""
    if parent and parent.id != tx.reader.parent(event.id):
        levels, parts = len(tx.reader.ancestors(parent.id)) + 1, [event.id]
        while parts:
            levels, parts = levels + 1, [part for whole in parts for part in tx.reader.sources("part_of", whole)]
        if levels > limits.EVENT_DEPTH:
            raise LimitExceeded(
                f"Parts may be nested {limits.EVENT_DEPTH} levels deep.",
                "Put it under an event higher up, or use `depends_on` for a sequence.",
            )
    rules.set_parent(tx, event, parent)


def hold_dependants(tx: Transaction, whole: Event, part: Event) -> None:
    """Makes the open events that wait for a split event wait for this part of it too."""
    for dependant in [tx.reader.event(other) for other in tx.reader.sources("depends_on", whole.id)]:
        if dependant.open:
            rules.add_dependency(tx, dependant, part)
