"""The decision chain: the decisions that an event rests on, and what was tried and rejected near it.

The pack and the web page both build on the functions here.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import NamedTuple

from treering.graph import rules, traverse
from treering.graph.model import Edge, Event, Memory, Role
from treering.graph.reader import Reader

# The distance that one step down from an event to one of its parts adds. A step along a dependency adds 1.
_PART_DISTANCE = 1.5
_WENT_WITH = "it went with "


class ChainLink(NamedTuple):
    """One event of a chain."""

    distance: float  # 0 for a direct dependency
    why: str
    position: int  # in causal order: after every event of the chain that it waited for


def decision_chain(reader: Reader, event: Event) -> dict[str, ChainLink]:
    """Returns, by id, the events whose decisions bear on this one. The event itself is among them."""
    upstream, ancestors = upstream_events(reader, event.id), reader.ancestors(event.id)
    found: dict[str, tuple[float, str]] = {event.id: (1, "decided for this task")}
    for others, distance, why in (
        (reader.targets("depends_on", event.id), 0, "the task depends on it"),
        (rules.prerequisites(reader, event.id), 1, "a parent of the task depends on it"),
        (ancestors, 1, "the task is part of it"),
        (reader.sources("part_of", event.id), _PART_DISTANCE, "part of the task"),
    ):
        found |= {other: (distance, why) for other in others if other not in found}
    for other, steps in upstream.items():
        found.setdefault(other, (max(steps, 2), f"{steps} steps upstream"))

    def new_parts(whole: str) -> list[str]:
        return [part for part in reader.sources("part_of", whole) if part not in found]

    # What a finished piece of work decided was mostly decided in its parts.
    for whole, part in traverse.tree_edges((other for other in upstream if other not in ancestors), new_parts):
        found[part] = found[whole][0] + _PART_DISTANCE, f"part of {whole}, which is upstream"
    order = _causal_order(reader, found)
    return {other: ChainLink(distance, why, order[other]) for other, (distance, why) in found.items()}


def upstream_events(reader: Reader, event_id: str) -> dict[str, int]:
    """Returns the events that an event or its parents depend on, directly or not, with their distance in edges."""
    walk = reader.walks.upstream(event_id)
    # The walk also passes through parents, which are upstream only if something depends on them.
    depended_on = {other for node in (event_id, *walk) for other in reader.targets("depends_on", node)}
    return {node: distance for node, distance in walk.items() if node in depended_on}


def decisions_of(reader: Reader, event_id: str) -> list[Memory]:
    """Returns every version of what an event decided or a person answered, and of the decisions about it."""
    produced = [m for m in reader.produced_by(event_id) if m.role in ("outcome", "constraint", "answer")]
    about = [reader.memory(memory_id) for memory_id in reader.sources("about", event_id)]
    reviews = [m for m in about if m.role == "answer" and m.event != event_id]
    return produced + reviews + [m for m in about if m.event is None and m.kind in ("decision", "constraint")]


def current_decisions(reader: Reader, event_id: str) -> list[Memory]:
    """Returns the current version of each of `decisions_of`, once."""
    return _current_versions(reader, decisions_of(reader, event_id))


def current_results(reader: Reader, event_id: str, role: Role) -> list[Memory]:
    """Returns the current versions of an event's constraints, rejected options, lessons or answers."""
    return _current_versions(reader, (memory for memory in reader.produced_by(event_id) if memory.role == role))


def decided_in(reader: Reader, memory: Memory) -> str | None:
    """Returns the event whose outcome a memory is, or has taken the place of."""
    while memory.role != "outcome":
        edges = filter(None, map(reader.supersession, reader.targets("supersedes", memory.id)))
        if (older := next((edge.target for edge in edges if not is_side_effect(edge)), None)) is None:
            return None
        memory = reader.memory(older)
    return memory.event


def went_with(memory: Memory) -> str:
    """Returns the reason for superseding what stands or falls with this memory: a copy, a constraint or a turn."""
    return f"{_WENT_WITH}{memory.id}"


def is_side_effect(supersession: Edge) -> bool:
    """Tells whether a memory was superseded only because another one was."""
    return supersession.reason.startswith(_WENT_WITH)


def own_newest(reader: Reader, memory_id: str) -> Memory | None:
    """Returns the current version of a memory, or None if it ended with the decision that it came with."""
    while edge := reader.supersession(memory_id):
        if is_side_effect(edge):
            return None
        memory_id = edge.source
    return reader.newest(memory_id)


def abandonment_reason(reader: Reader, event: Event) -> Memory | None:
    """Returns why an event was abandoned. If another event's outcome has superseded that, it is the original."""
    if event.status != "abandoned" or not event.result_id:
        return None
    newest = reader.result(event)
    reason = newest if newest and newest.event in (None, event.id) else reader.memory(event.result_id)
    return None if reason.forgotten else reason


def abandoned_neighbours(reader: Reader, event: Event) -> list[str]:
    """Returns the abandoned siblings of an event, and those that share a dependency or a dependant with it."""
    near = [sibling for parent in reader.ancestors(event.id)[:2] for sibling in reader.sources("part_of", parent)]
    for basis in (event.id, *reader.targets("depends_on", event.id)):
        near += reader.sources("depends_on", basis)
    for dependant in reader.sources("depends_on", event.id):
        near += reader.targets("depends_on", dependant)
    return [other for other in dict.fromkeys(near) if reader.event(other).status == "abandoned"]


def _current_versions(reader: Reader, memories: Iterable[Memory]) -> list[Memory]:
    return list({newest.id: newest for memory in memories if (newest := own_newest(reader, memory.id))}.values())


def _causal_order(reader: Reader, event_ids: Iterable[str]) -> dict[str, int]:
    """Numbers each event after all those that it waited for, and otherwise by time."""
    times = {e.id: (e.finished_at or e.created_at).timestamp() for e in map(reader.event, event_ids)}
    sorter = TopologicalSorter(
        {key: times.keys() & {*rules.prerequisites(reader, key), *reader.sources("part_of", key)} for key in times}
    )
    with suppress(CycleError):  # an imported history may hold a deadlock, whose events come last
        sorter.prepare()
    order: dict[str, int] = {}
    ready: list[tuple[float, str]] = []
    while sorter.is_active():
        for event_id in sorter.get_ready():
            heappush(ready, (times[event_id], event_id))
        order[event_id := heappop(ready)[1]] = len(order)
        sorter.done(event_id)
    for _, event_id in sorted((time, key) for key, time in times.items() if key not in order):
        order[event_id] = len(order)
    return order
