"""Finds and repairs violations of a store's invariants. Normal writes keep them, but damage and salvage may not."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, get_args

from treering.graph.erasure import erase
from treering.graph.model import Event, Memory, Relation, now
from treering.graph.state import IndexedState
from treering.graph.transaction import Transaction

_BETWEEN_EVENTS: tuple[Relation, ...] = ("depends_on", "part_of")


class Violation(NamedTuple):
    """One broken invariant, and what its repair does."""

    fault: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.fault}, so {self.remedy}."


def find_violations(state: IndexedState) -> list[Violation]:
    """Returns what `repair` would do. It repairs the state and rolls that back, so nobody else may be reading it."""
    tx = Transaction(state, now(), None, 0)
    try:
        return repair(tx)
    finally:
        tx.roll_back()


def repair(tx: Transaction) -> list[Violation]:
    """Repairs every violation within the transaction, and returns them."""
    return [*_dangling_edges(tx), *_blank_nodes(tx), *_missing_references(tx), *_second_parents(tx), *_cycles(tx)]


def has_valid_ends(state: IndexedState, relation: Relation, source: str, target: str) -> bool:
    """Tells whether both ends of an edge exist, and are of the kinds that its relation joins."""
    sources = state.events if relation in _BETWEEN_EVENTS else state.memories
    targets = state.events if relation in (*_BETWEEN_EVENTS, "about") else state.memories
    return source in sources and target in targets


def edge_name(relation: str, source: str, target: str) -> str:
    """Returns an edge in words, for a message."""
    return f"{source} {relation.replace('_', ' ')} {target}"


def _nodes(state: IndexedState) -> list[Event | Memory]:
    return [*state.events_in(None), *state.memories_in(None)]


def _dangling_edges(tx: Transaction) -> Iterator[Violation]:
    for relation in get_args(Relation):
        for pair in [pair for pair in tx.whole.pairs(relation) if not has_valid_ends(tx.whole, relation, *pair)]:
            yield Violation(f"The edge “{edge_name(relation, *pair)}” lacks an end", _remove_edge(tx, relation, *pair))


def _blank_nodes(tx: Transaction) -> Iterator[Violation]:
    """Marks nodes without text as forgotten: `forget` blanked their earlier records, and its own was lost."""
    for node in _nodes(tx.whole):
        if not (node.title if isinstance(node, Event) else node.text):
            erase(tx, node)
            yield Violation(f"{node.id} has lost its text, as a forgotten one does", "it is marked as forgotten")


def _missing_references(tx: Transaction) -> Iterator[Violation]:
    state = tx.whole
    for node in _nodes(state):
        if node.project not in state.projects:
            tx.project(node.project, created_at=node.created_at)
            yield Violation(f"The project {node.project!r} is missing", "it is made again, without its goal")
        if isinstance(node, Memory) and node.event and node.event not in state.events:
            tx.memory(node.id, event=None, role=None)
            yield Violation(f"{node.id} came from the missing event {node.event}", "it stands by itself")
        if isinstance(node, Event) and node.result_id and node.result_id not in state.memories:
            tx.event(node.id, result_id=None)
            yield Violation(f"The outcome of {node.id} is the missing memory {node.result_id}", "it has none")


def _second_parents(tx: Transaction) -> Iterator[Violation]:
    for event_id in list(tx.whole.events):
        for parent in tx.whole.targets("part_of", event_id)[:-1]:
            tx.unlink("part_of", event_id, parent)
            yield Violation(f"{event_id} has several parents", f"it is no longer part of {parent}")


def _cycles(tx: Transaction) -> Iterator[Violation]:
    relation: Relation
    for relation in (*_BETWEEN_EVENTS, "supersedes"):
        while cycle := _find_cycle(tx.whole, relation):
            source, target = cycle[:2]
            removal = _remove_edge(tx, relation, source, target)
            remedy = f"“{edge_name(relation, source, target)}” is the edge to go: {removal}"
            yield Violation(f"There is a cycle, {' → '.join(cycle)}", remedy)


def _find_cycle(state: IndexedState, relation: Relation) -> list[str]:
    order: TopologicalSorter[str] = TopologicalSorter()
    for source, target in state.pairs(relation):
        order.add(target, source)
    try:
        order.prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _remove_edge(tx: Transaction, relation: Relation, source: str, target: str) -> str:
    tx.unlink(relation, source, target)
    revived = relation == "supersedes" and target in tx.whole.memories and tx.whole.is_current(target)
    return f"it is removed and {target} is current again" if revived else "it is removed"
