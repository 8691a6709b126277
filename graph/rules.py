"""Defines what waits for what, and refuses the edges that would make a cycle or a deadlock.

An event waits to start for its dependencies and those of its parents, and waits to finish for its parts. These rules
run inside a write and must see its edges before they are committed, so they use look-ups and not the walks.
"""

from __future__ import annotations

from collections.abc import Iterator

from treering.errors import Conflict, InvalidInput
from treering.graph import traverse
from treering.graph.model import Event, Memory, now
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction

# An event's id, and whether its finish (True) or its start (False) is meant.
Moment = tuple[str, bool]


def prerequisites(reader: Reader, event_id: str) -> list[str]:
    """Returns an event's dependencies and then its parents'. A parent's wait for its own part is not inherited."""
    found = dict.fromkeys(reader.targets("depends_on", event_id))
    for ancestor in reader.ancestors(event_id):
        found |= dict.fromkeys(_handed_down(reader, ancestor))
    return list(found)


def blockers(reader: Reader, event: Event) -> list[str]:
    """Returns the prerequisites of an open event that are still open."""
    if not event.open:
        return []
    return [other for other in prerequisites(reader, event.id) if reader.event(other).open]


def open_parts(reader: Reader, event_id: str) -> list[str]:
    """Returns the unfinished parts of an event."""
    return [part for part in reader.sources("part_of", event_id) if reader.event(part).open]


def is_ready(reader: Reader, event: Event) -> bool:
    """Tells whether an event is to do and waits for nothing: no blocker, no open part, no person, no deferral."""
    if event.status != "todo" or waits_for_person(reader, event) or deferred_with(reader, event):
        return False
    return not open_parts(reader, event.id) and not blockers(reader, event)


def deferred_with(reader: Reader, event: Event) -> Event | None:
    """Returns the event whose deferral an event that is to do waits for: itself, or the nearest that it is part of."""
    for each in (event, *map(reader.event, reader.ancestors(event.id))) if event.status == "todo" else ():
        if each.deferral and each.open and not (each.deferral.until and each.deferral.until <= now()):
            return each
    return None


def waits_for_person(reader: Reader, event: Event) -> bool:
    """Tells whether an event has an open question, or is held while a decision is reviewed."""
    return reader.has_open_question(event) or event.id in reader.held()


def add_dependency(tx: Transaction, event: Event, other: Event, *, history: bool = False) -> None:
    """Makes `event` depend on `other`. With `history` a deadlock is allowed, since finished work cannot be stuck."""
    reader = tx.reader
    _same_project(event, other)
    if other.id in reader.targets("depends_on", event.id):
        return
    refusal = f"{_name(event)} cannot depend on {_name(other)}"
    # A path back to the event must come in through a dependant or a relative.
    awaited = event.id == other.id or reader.sources("depends_on", event.id)
    if awaited and (
        circle := traverse.shortest_path(other.id, event.id, lambda node: reader.targets("depends_on", node))
    ):
        raise _cycle(reader, refusal, [event.id, *circle])
    reachable = awaited or reader.parent(event.id) or reader.sources("part_of", event.id)
    if reachable and not history and event.id not in reader.ancestors(other.id):
        deadlock = traverse.shortest_path((other.id, True), (event.id, False), lambda moment: _needs(reader, moment))
        if deadlock:
            raise _cycle(reader, refusal, _events([(event.id, False), *deadlock]))
    tx.link("depends_on", event.id, other.id)


def set_parent(tx: Transaction, event: Event, parent: Event | None, *, history: bool = False) -> None:
    """Moves an event under another, or to the top. It may raise after a change, so the caller must roll back."""
    reader = tx.reader
    old = reader.parent(event.id)
    if old == (parent and parent.id):
        return
    if old:
        tx.unlink("part_of", event.id, old)
    if parent is None:
        return
    _same_project(event, parent)
    refusal = f"{_name(event)} cannot be part of {_name(parent)}"
    circle = traverse.shortest_path(parent.id, event.id, lambda node: reader.targets("part_of", node))
    if circle:
        raise _cycle(reader, refusal, [event.id, *circle])
    tx.link("part_of", event.id, parent.id)
    if history:
        return
    for start, goal in ((event.id, True), (parent.id, True)), ((parent.id, False), (event.id, False)):
        if deadlock := traverse.shortest_path(start, goal, lambda moment: _needs(reader, moment)):
            raise _cycle(reader, refusal, _events([goal, *deadlock]))


def supersede(tx: Transaction, old: Memory, new: Memory, reason: str) -> None:
    """Makes `new` replace `old`, unless `old` is already replaced or the edge would close a cycle."""
    reader = tx.reader
    if edge := reader.supersession(old.id):
        if edge.source == new.id:
            return
        newest = reader.newest(old.id)
        fix = f"Supersede the current version, {newest.id}." if newest else "Restore it first."
        raise Conflict(f"{old.id} is already superseded by {edge.source}.", fix, superseded_by=edge.source)
    # A chain may pass through a project that the writer cannot read.
    if tx.whole.supersession(old.id):
        raise Conflict(f"{old.id} no longer holds.", "Store a new memory instead.")
    circle = traverse.shortest_path(new.id, old.id, lambda node: tx.whole.sources("supersedes", node))
    if circle:
        path = [old.id, *(step for step in circle if reader.find_memory(step))]
        raise Conflict(
            f"{new.id} cannot supersede {old.id}: that would make the cycle {' → '.join(path)}.",
            "To go back to an earlier decision, supersede the current one with new text.",
            path=path,
        )
    tx.link("supersedes", new.id, old.id, at=tx.at, reason=reason)


def _handed_down(reader: Reader, event_id: str) -> Iterator[str]:
    return (other for other in reader.targets("depends_on", event_id) if event_id not in reader.ancestors(other))


def _needs(reader: Reader, moment: Moment) -> Iterator[Moment]:
    event_id, finish = moment
    if finish:
        yield event_id, False
        yield from ((part, True) for part in reader.sources("part_of", event_id))
    else:
        yield from ((other, True) for other in _handed_down(reader, event_id))
        yield from ((parent, False) for parent in reader.targets("part_of", event_id))


def _events(moments: list[Moment]) -> list[str]:
    ids = [event_id for event_id, _ in moments]
    return [event_id for index, event_id in enumerate(ids) if index == 0 or event_id != ids[index - 1]]


def _name(event: Event) -> str:
    return f'{event.id} "{event.title[:60]}"'


def _cycle(reader: Reader, refusal: str, path: list[str]) -> Conflict:
    return Conflict(
        f"{refusal}: each would wait for the next in the cycle {' → '.join(_name(reader.event(e)) for e in path)}.",
        "Remove one of those edges first.",
        path=path,
    )


def _same_project(event: Event, other: Event) -> None:
    if event.project != other.project:
        raise InvalidInput(
            f"{_name(event)} is in the project {event.project!r} and {_name(other)} in {other.project!r}.",
            "Edges join events of one project; knowledge for several belongs in `global`.",
        )
