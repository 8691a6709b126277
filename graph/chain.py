"""The decision chain: the decisions that an event rests on, and what was tried and rejected near it.

The pack and the web page both show what `chain_items` yields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from typing import Literal, NamedTuple

from treering.graph import rules, traverse
from treering.graph.model import Edge, Event, Memory, Role
from treering.graph.reader import Reader

# The distance that one step down from an event to one of its parts adds. A step along a dependency adds 1.
_PART_DISTANCE = 1.5
# How far upstream an abandoned event or a rejected option still counts as near the task.
_NEAR = 3
_WENT_WITH = "it went with "
# The `source` of the version that a person's answer to a challenge put in a decision's place.
FROM_REVIEW = "treering:review"


class ChainLink(NamedTuple):
    """One event of a chain."""

    distance: float  # 0 for a direct dependency
    why: str
    position: int  # in causal order: after every event of the chain that it waited for


class ChainItem(NamedTuple):
    """A decision or a lesson that an event rests on, or an option or an abandoned event that was given up near it."""

    node: Event | Memory
    section: Literal["decisions", "rejected"]
    event: str  # the one that it is listed under
    why: str
    position: int  # of that event, in causal order
    is_direct: bool = False  # it is the event's own, a parent's or a dependency's
    matched: str | None = None  # the version that led to it


def chain_items(
    reader: Reader, event: Event, relevance: Callable[[str], float] = lambda _: 0, *, as_stored: bool = False
) -> list[ChainItem]:
    """Returns all that an event's chain holds, each once, the nearest first and then by the `relevance` of its event.

    Archived memories count only while the event is open. With `as_stored`, old versions are not replaced.
    """
    found: dict[str, ChainItem] = {}
    for item in _chain_items(reader, event, relevance, as_stored):
        if event.open or not (isinstance(item.node, Memory) and item.node.archived):
            found.setdefault(item.node.id, item)
    return list(found.values())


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
    reviews = [m for m in about if (m.role == "answer" or m.source == FROM_REVIEW) and m.event != event_id]
    free = [m for m in about if m.event is None and m.kind in ("decision", "constraint") and m not in reviews]
    return produced + reviews + free


def current_answers(reader: Reader, event_id: str) -> list[Memory]:
    """Returns what a person has answered to an event, including the decisions that they replaced for it."""
    about = map(reader.memory, reader.sources("about", event_id))
    replacements = (m for m in about if m.source == FROM_REVIEW and m.event != event_id)
    answers = (m for m in reader.produced_by(event_id) if m.role == "answer")
    return _current_versions(reader, sorted((*answers, *replacements), key=lambda memory: memory.created_at))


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


def versions_of(reader: Reader, memory_ids: Iterable[str]) -> list[str]:
    """Returns the memories and all of their earlier versions, without what only ended together with one of those."""

    def replaced(newer: str) -> list[str]:
        edges = filter(None, map(reader.supersession, reader.targets("supersedes", newer)))
        return [edge.target for edge in edges if not is_side_effect(edge)]

    return traverse.reachable(memory_ids, replaced)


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


def _chain_items(
    reader: Reader, event: Event, relevance: Callable[[str], float], as_stored: bool
) -> Iterator[ChainItem]:
    chain = decision_chain(reader, event)

    def decision(memory: Memory, source: str, why: str, is_direct: bool, matched: str | None = None) -> ChainItem:
        home = memory.event if memory.event in chain else source
        position = chain[home].position if home in chain else len(chain)
        return ChainItem(memory, "decisions", home, why, position, is_direct, matched)

    def given_up(source: Event, why: str) -> Iterator[ChainItem]:
        if source.status == "abandoned":
            yield ChainItem(source, "rejected", source.id, why, 0)
            if (successor := reader.result(source)) and successor.event not in (None, source.id):
                yield decision(successor, source.id, f"it replaced {source.id}", False)
        for option in current_results(reader, source.id, "rejected"):
            yield ChainItem(option, "rejected", source.id, why, 0)

    # However many decisions compete for the room, what a person said to this task comes first.
    for answer in reversed(current_answers(reader, event.id)):
        yield decision(answer, event.id, "a person's answer for this task", True)
    for source in sorted(chain, key=lambda e: (chain[e].distance, -relevance(e), chain[e].position)):
        distance, why, _ = chain[source]
        for memory in decisions_of(reader, source):
            # What had replaced a withdrawn decision does not stand for it any longer.
            if shown := memory if as_stored else None if memory.retracted else reader.newest(memory.id):
                yield decision(shown, source, why, distance <= 1, memory.id)
        for lesson in current_results(reader, source, "lesson") if distance <= 1 else ():
            yield decision(lesson, source, why, False)
        if distance <= _NEAR:
            yield from given_up(reader.event(source), why)
    for relative in sorted(abandoned_neighbours(reader, event), key=lambda other: -relevance(other)):
        yield from given_up(reader.event(relative), "tried next to this task")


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
