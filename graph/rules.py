"""What waits for what, and which edges may not exist.

An event waits to start for its dependencies and those of its parents, and waits to finish for its parts. These rules
run inside a write and must see its edges before they are committed, so they read the state rather than Kùzu.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from treering.errors import Conflict, InvalidInput
from treering.graph.model import Event, Memory
from treering.graph.state import State
from treering.graph.transaction import Transaction

T = TypeVar("T", bound=Hashable)
# An event's id, and whether its finish (True) or its start (False) is meant.
Moment = tuple[str, bool]


def prerequisites(state: State, event_id: str) -> list[str]:
    """An event's dependencies, then those it inherits. A parent's wait for its own part is not passed down."""
    found = dict.fromkeys(state.targets("depends_on", event_id))
    for ancestor in state.ancestors(event_id):
        found |= dict.fromkeys(_handed_down(state, ancestor))
    return list(found)


def blockers(state: State, event: Event) -> list[str]:
    if not event.open:
        return []
    return [other for other in prerequisites(state, event.id) if state.events[other].open]


def open_parts(state: State, event_id: str) -> list[str]:
    return [part for part in state.sources("part_of", event_id) if state.events[part].open]


def is_ready(state: State, event: Event) -> bool:
    if event.status != "todo" or waits_for_person(state, event):
        return False
    return not open_parts(state, event.id) and not blockers(state, event)


def waits_for_person(state: State, event: Event) -> bool:
    return state.asks(event) or event.id in state.held()


def add_dependency(tx: Transaction, event: Event, other: Event, *, history: bool = False) -> None:
    """With `history`, only a circle of dependencies is refused: finished work can no longer deadlock."""
    state = tx.state
    _same_project(event, other)
    if other.id in state.targets("depends_on", event.id):
        return
    refusal = f"{_name(event)} cannot depend on {_name(other)}"
    # A path back to the event must come in through a dependant or a relative.
    awaited = event.id == other.id or state.sources("depends_on", event.id)
    if awaited and (circle := _path(other.id, event.id, lambda node: state.targets("depends_on", node))):
        raise _cycle(state, refusal, [event.id, *circle])
    reachable = awaited or state.parent(event.id) or state.sources("part_of", event.id)
    if reachable and not history and event.id not in state.ancestors(other.id):
        deadlock = _path((other.id, True), (event.id, False), lambda moment: _needs(state, moment))
        if deadlock:
            raise _cycle(state, refusal, _events([(event.id, False), *deadlock]))
    tx.link("depends_on", event.id, other.id)


def set_parent(tx: Transaction, event: Event, parent: Event | None, *, history: bool = False) -> None:
    """Raises after changing the state, so a caller that carries on must roll back."""
    state = tx.state
    old = state.parent(event.id)
    if old == (parent and parent.id):
        return
    if old:
        tx.unlink("part_of", event.id, old)
    if parent is None:
        return
    _same_project(event, parent)
    refusal = f"{_name(event)} cannot be part of {_name(parent)}"
    circle = _path(parent.id, event.id, lambda node: state.targets("part_of", node))
    if circle:
        raise _cycle(state, refusal, [event.id, *circle])
    tx.link("part_of", event.id, parent.id)
    if history:
        return
    for start, goal in ((event.id, True), (parent.id, True)), ((parent.id, False), (event.id, False)):
        if deadlock := _path(start, goal, lambda moment: _needs(state, moment)):
            raise _cycle(state, refusal, _events([goal, *deadlock]))


def supersede(tx: Transaction, old: Memory, new: Memory, reason: str) -> None:
    state = tx.state
    if edge := state.supersession(old.id):
        if edge.source == new.id:
            return
        newest = state.newest(old.id)
        fix = f"Supersede the current version, {newest.id}." if newest else "Restore it first."
        raise Conflict(f"{old.id} is already superseded by {edge.source}.", fix, superseded_by=edge.source)
    # A chain may pass through a project that the writer cannot read.
    if tx.whole.supersession(old.id):
        raise Conflict(f"{old.id} no longer holds.", "Store a new memory instead.")
    circle = _path(new.id, old.id, lambda node: tx.whole.sources("supersedes", node))
    if circle:
        path = [old.id, *(step for step in circle if step in state.memories)]
        raise Conflict(
            f"{new.id} cannot supersede {old.id}: that would make the cycle {' → '.join(path)}.",
            "To go back to an earlier decision, supersede the current one with new text.",
            path=path,
        )
    tx.link("supersedes", new.id, old.id, at=tx.at, reason=reason)


def _handed_down(state: State, event_id: str) -> Iterator[str]:
    return (other for other in state.targets("depends_on", event_id) if event_id not in state.ancestors(other))


def _needs(state: State, moment: Moment) -> Iterator[Moment]:
    event_id, finish = moment
    if finish:
        yield event_id, False
        yield from ((part, True) for part in state.sources("part_of", event_id))
    else:
        yield from ((other, True) for other in _handed_down(state, event_id))
        yield from ((parent, False) for parent in state.targets("part_of", event_id))


def _path(start: T, goal: T, steps: Callable[[T], Iterable[T]]) -> list[T]:
    """A shortest path with both ends, or nothing."""
    came_from = {start: start}
    queue = deque([start])
    while queue and goal not in came_from:
        node = queue.popleft()
        for following in steps(node):
            if following not in came_from:
                came_from[following] = node
                queue.append(following)
    if goal not in came_from:
        return []
    path = [goal]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]


def _events(moments: list[Moment]) -> list[str]:
    ids = [event_id for event_id, _ in moments]
    return [event_id for index, event_id in enumerate(ids) if index == 0 or event_id != ids[index - 1]]


def _name(event: Event) -> str:
    return f'{event.id} "{event.title[:60]}"'


def _cycle(state: State, refusal: str, path: list[str]) -> Conflict:
    return Conflict(
        f"{refusal}: each would wait for the next in the cycle {' → '.join(_name(state.events[e]) for e in path)}.",
        "Remove one of those edges first.",
        path=path,
    )


def _same_project(event: Event, other: Event) -> None:
    if event.project != other.project:
        raise InvalidInput(
            f"{_name(event)} is in the project {event.project!r} and {_name(other)} in {other.project!r}.",
            "Edges join events of one project; knowledge for several belongs in `global`.",
        )
