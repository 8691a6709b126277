"""Says what a memory did to the store when a session brought it: added to it, replaced a part, or cast doubt on one."""

from __future__ import annotations

from typing import Literal

from treering.graph import chain
from treering.graph.model import Memory
from treering.graph.reader import Reader

Change = Literal["learnt", "replaced", "contested", "proposed"]


def change_by(reader: Reader, memory: Memory) -> tuple[Change, list[Memory]]:
    """Returns the kind of change, with the memories that it replaced or that may have changed."""
    if is_proposal(memory):
        return "proposed", []
    if replaced := replaced_by(reader, memory):
        return "replaced", replaced
    rivals = [reader.memory(other) for other in reader.conflicts(memory.id)]
    if earlier := [rival for rival in rivals if rival.created_at <= memory.created_at]:
        return "contested", earlier
    return "learnt", []


def replaced_by(reader: Reader, memory: Memory) -> list[Memory]:
    """Returns the memories that a memory superseded, without the copies and turns that went with them."""
    edges = filter(None, map(reader.supersession, reader.targets("supersedes", memory.id)))
    return [reader.memory(edge.target) for edge in edges if not chain.is_side_effect(edge) and reader.node(edge.target)]


def is_rule(memory: Memory) -> bool:
    """Tells whether a memory tells agents how to work, with the user's authority."""
    return memory.priority == "P0" or (memory.kind in ("constraint", "preference") and memory.certainty == "confirmed")


def is_proposal(memory: Memory) -> bool:
    """Tells whether a memory is a turn with words that capture doubted, which wait in `review`."""
    return bool(memory.thread) and "proposed" in memory.tags


def gave_way(reader: Reader, memory: Memory) -> bool:
    """Tells whether a finding was at once replaced by a fuller wording from its own turn, and so taught nothing."""
    edge = reader.supersession(memory.id)
    return bool(edge and reader.memory(edge.source).source == memory.source)
