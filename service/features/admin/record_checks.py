"""Checks the table of records against the journal. Rebuilding it loses nothing."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from treering.errors import StorageError
from treering.graph.embedded.record_tables import FILE_NAME, stored_state
from treering.graph.embedded.sqlite_connection import DamagedRecords
from treering.graph.model import Relation
from treering.graph.selection import Selection
from treering.graph.state import IndexedState, groups_of
from treering.service.features.admin.findings import problem, repaired
from treering.service.features.admin.journal_scan import JournalScan
from treering.service.schemas.doctor import RUN_DOCTOR, Diagnosis, Mode
from treering.service.store.store import Store

_FAULT = "The table of records differed from the journal."


def check_open(store: Store, scan: JournalScan, mode: Mode) -> Iterator[Diagnosis]:
    """Yields a finding if a service's table is damaged. The scan's state is brought up to date for that."""
    try:
        with store.whole_snapshot() as (state, position):
            for record in store.records_since(scan.position) or ():
                for op in record["ops"] if record["seq"] <= position.seq else ():
                    scan.state.apply(op)
            # The scan is ahead while a long write is between the journal and the table.
            if position.seq < scan.seq or _agree(state, scan.state):
                return
    except StorageError as error:
        if not (isinstance(error, DamagedRecords) or (not store.shared and store.tables.is_damaged)):
            raise
    if mode == "check":
        yield problem("graph", _FAULT, RUN_DOCTOR)
    else:
        store.rebuild_tables()
        yield repaired("graph", f"{_FAULT} It was rebuilt from the journal.")


def check_closed(folder: Path, scan: JournalScan, mode: Mode) -> Iterator[Diagnosis]:
    """Yields a finding if the table in a folder is damaged. One that is missing or behind is left to the next start."""
    try:
        with stored_state(folder, scan.position) as state:
            if state is None or _agree(state, scan.state):
                return
    except StorageError:
        pass
    if mode == "check":
        yield problem("graph", _FAULT, RUN_DOCTOR)
    else:
        for path in folder.glob(f"{FILE_NAME}*"):
            path.unlink()
        yield repaired("graph", f"{_FAULT} It was deleted, and the next start rebuilds it.")


def _agree(stored: IndexedState, truth: IndexedState) -> bool:
    return all(one == other for one, other in zip(_answers(stored, truth), _answers(truth, truth), strict=True))


def _answers(state: IndexedState, truth: IndexedState) -> Iterator[object]:
    """Yields what a state says about everything that `truth` holds, by way of each of its indexes."""
    yield from (len(state.projects), len(state.events), len(state.memories), set(state.reaches()))
    groups = set()
    for own, table in (state.projects, truth.projects), (state.events, truth.events), (state.memories, truth.memories):
        for node in table.values():
            groups |= groups_of(node)
            yield own.get(node.id)
    for group in sorted(groups):
        yield state.size(*group), [node.id for node in state.members(*group)]
    for name in truth.projects:
        yield list(state.active_days(name))
        for wanted in Selection("events", name), *(Selection("memories", name, current=c) for c in (True, False)):
            yield [node.id for node in state.select(wanted)]
    for relation in get_args(Relation):
        yield list(state.pairs(relation))
        for source, target in truth.pairs(relation):
            yield len(state.targets(relation, source)), len(state.sources(relation, target))
            yield relation == "supersedes" and state.supersession(target)
