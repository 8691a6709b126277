"""Finds in the journal how a conflict was settled, and reverses that."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, NamedTuple

from treering.errors import Conflict
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.records import HistoryEntry, Op
from treering.graph.transaction import Transaction
from treering.service.memories import supersession

ACTION = "review"
History = Callable[[str], Iterable[HistoryEntry]]
_DEFAULTS = {field.name: field.default for field in fields(Memory)}


class Settlement(NamedTuple):
    """One write that settled conflicts."""

    entry: HistoryEntry
    pairs: list[tuple[str, str]]  # the `conflicts_with` edges that it removed

    @property
    def sides(self) -> list[str]:
        """The memories that were in conflict."""
        return list(dict.fromkeys(side for pair in self.pairs for side in pair))

    def successor_of(self, memory_id: str) -> str | None:
        """Returns what it put in a memory's place."""
        return next(
            (op["source"] for op in _edges(self.entry, "link", "supersedes") if op["target"] == memory_id), None
        )


def latest(history: History, memory_id: str, other_id: str | None = None) -> Settlement | None:
    """Returns the last settlement of a memory's conflict, with one other or with any, that has not been reversed."""
    found: list[Settlement] = []
    for entry in history(memory_id):
        opened = {frozenset((op["source"], op["target"])) for op in _edges(entry, "link", "conflicts_with")}
        found = [each for each in found if opened.isdisjoint(map(frozenset, each.pairs))]
        pairs = [(op["source"], op["target"]) for op in _edges(entry, "unlink", "conflicts_with")]
        if entry["action"] == ACTION and any({memory_id, other_id or memory_id} <= {*pair} for pair in pairs):
            found.append(Settlement(entry, pairs))
    return found[-1] if found else None


def obstacle(reader: Reader, settlement: Settlement) -> str:
    """Says why a settlement can no longer be reversed, or returns "" if it can."""
    for side in settlement.sides:
        kept = settlement.successor_of(side) or side
        if not (reader.node(side) and reader.node(kept)):
            return "one side of it has been forgotten"
        if not reader.is_current(kept):
            newest = reader.newest(kept)
            return f"{kept} has been replaced by {newest.id}" if newest else f"{kept} no longer holds"
    return ""


def reverse(tx: Transaction, history: History, settlement: Settlement) -> None:
    """Opens the conflicts again. The winner gives back what it took over, except for labels that were changed since."""
    if cause := obstacle(tx.reader, settlement):
        raise Conflict(f"The settlement cannot be undone: {cause}.", "Supersede the current version instead.")
    winners = set()
    for side in settlement.sides:
        if winner := settlement.successor_of(side):
            supersession.reinstate(tx, tx.reader.memory(side))
            winners.add(winner)
    for winner in winners.difference(settlement.sides):  # a version that the settlement itself wrote
        tx.memory(winner, retracted=True)
    for side in settlement.sides:
        tx.memory(side, **_earlier_values(history(side), settlement.entry, side))
    for op in (*_edges(settlement.entry, "link", "about"), *_edges(settlement.entry, "link", "links_to")):
        if op["source"] in winners:
            tx.unlink(op["relation"], op["source"], op["target"])
    for pair in settlement.pairs:
        tx.link("conflicts_with", *pair)


def _earlier_values(entries: Iterable[HistoryEntry], settled: HistoryEntry, memory_id: str) -> dict[str, Any]:
    """Returns the values from before a write, of those fields that it set and no later write did."""
    before, changed, is_past = dict(_DEFAULTS), set[str](), False
    for entry in entries:
        values = {k: v for op in entry["ops"] if op.get("id") == memory_id for k, v in op["set"].items()}
        if entry == settled:
            changed, is_past = set(values), True
        elif is_past:
            changed -= values.keys()
        else:
            before |= values
    return {name: before[name] for name in changed}


def _edges(entry: HistoryEntry, verb: str, relation: str) -> list[Op]:
    return [op for op in entry["ops"] if (op["op"], op.get("relation")) == (verb, relation)]
