"""Rebuilds the state of a store as it was at an earlier time."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from treering.graph import traverse
from treering.graph.records import HistoryEntry, Op
from treering.graph.state import State

_TIMELESS = frozenset({"project", "former_names", "id_seeds", "removed"})


def state_at(records: Iterable[HistoryEntry], moment: datetime) -> State:
    """Replays a history up to a moment. What was forgotten since stays forgotten.

    A node counts from its `created_at` and a result from its `finished_at`, so that imported history has a past too.
    Other changes count from when they were written, but a project's past is found under its present name.
    """
    state = State()
    for record in records:
        written = datetime.fromisoformat(record["at"])
        created: set[str] = set()
        for op in record["ops"]:
            if op["op"] == "put":
                dated = op["set"].get("created_at") or op["set"].get("finished_at")
                known = state.find_node(op["id"]) or state.projects.get(op["id"])
                # A sync may change `created_at` alone, which does not create the node.
                creates = "created_at" in op["set"] and (op["type"] == "project" or "project" in op["set"])
                if not (known or creates):
                    continue
                if not known:
                    created.add(op["id"])
                in_time = datetime.fromisoformat(dated) <= moment if dated else op["id"] in created or written <= moment
                if in_time or op["set"].get("forgotten") or (op["type"] == "project" and not known):
                    state.apply(op)
                elif known and (moved := {name: op["set"][name] for name in _TIMELESS.intersection(op["set"])}):
                    state.apply(op | {"set": moved})
            elif _can_apply(state, op) and (written <= moment or not created.isdisjoint((op["source"], op["target"]))):
                state.apply(op)
    for event in list(state.events.values()):
        if event.result_id and event.result_id not in state.memories:
            state.apply({"op": "put", "type": "event", "id": event.id, "set": {"result_id": None}})
    for memory in list(state.memories.values()):
        if memory.event and memory.event not in state.events:
            state.apply({"op": "put", "type": "memory", "id": memory.id, "set": {"event": None, "role": None}})
    return state


def _can_apply(state: State, op: Op) -> bool:
    if op["op"] == "unlink":
        return op["target"] in state.targets(op["relation"], op["source"])
    ends = state.find_node(op["source"]) and state.find_node(op["target"])
    return (
        bool(ends)
        and op["target"] not in state.targets(op["relation"], op["source"])
        and not _closes_a_cycle(state, op)
    )


def _closes_a_cycle(state: State, op: Op) -> bool:
    """Going by dates can combine edges that never held at one time, and readers follow these two kinds unguarded."""
    guarded = op["relation"] in ("part_of", "supersedes")
    return guarded and op["source"] in traverse.reachable([op["target"]], partial(state.targets, op["relation"]))
