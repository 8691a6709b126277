"""The part of a store's history that an earlier state of some projects is built from."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.records import HistoryEntry, op_subject
from treering.graph.sql_state import SqlState
from treering.service.store.store import Store


def history_of(
    store: Store, state: SqlState, position: JournalPosition, projects: Collection[str]
) -> Iterable[HistoryEntry]:
    """Returns the history of the projects' nodes, and of those elsewhere that they ever led to. `state` is a snapshot.

    It reads only the records that mention these nodes. The result may be read after the snapshot's end.
    """
    if set(projects).issuperset(state.project_names()):
        return store.history(until=position)
    groups = [(kind, project) for project in projects for kind in ("events", "memories", "commits")]
    own = {node_id for group in groups for node_id in state.member_ids(*group)}
    known, new, numbers = set(own), set(own), state.mentions(state.projects)
    while new:
        numbers |= (mentioning := state.mentions(new))
        reached: set[str] = set()
        for op in (op for entry in store.entries(mentioning) for op in entry["ops"]):
            if op["op"] == "put":
                if op["id"] in new:
                    reached.update(filter(None, map(op["set"].get, ("event", "result_id"))))
            elif not new.isdisjoint(ends := (op["source"], op["target"])):
                # Versions are followed through other projects. Of any other edge, only the far end is needed.
                reached.update(ends if op["relation"] == "supersedes" or not own.isdisjoint(ends) else ())
        known |= (new := reached - known)
    return (_limited_to(known, entry) for entry in store.entries(numbers))


def _limited_to(ids: set[str], entry: HistoryEntry) -> HistoryEntry:
    ops = [op for op in entry["ops"] if op.get("type") == "project" or ids.issuperset(op_subject(op)[1:])]
    return {**entry, "ops": ops}
