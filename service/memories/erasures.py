"""Clears forgotten text from every file other than the journal, and finishes that after a crash."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

from pydantic import TypeAdapter

from treering.atomic import remove_drafts
from treering.errors import StorageError
from treering.graph.callers import as_service
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.side_files import SideFile, SideFiles
from treering.service.base.collector import without_full_collections
from treering.service.base.home import DISTILLER, FORGETTING, Home
from treering.service.base.retention import Interval
from treering.service.memories.forget_plan import ForgetPlan
from treering.service.store.news import News
from treering.service.store.store import Store

_FOLDERS_WITH_DRAFTS = (
    "notes",
    "sessions",
    "spool",
    "originals",
    "sync",
    "hooks",
    "activity",
    "marks",
    FORGETTING,
    DISTILLER,
)
T = TypeVar("T")
_SWEEP_SECONDS = 60
# The ends of a note's name, by whether its transaction has also taken the turns that quote the nodes.
_PLANNED, _UNPLANNED = ".planned.json", ".json"
_NODES = TypeAdapter(tuple[list[Event], list[Memory]])


class TextHolder(Protocol):
    """Anything that keeps a copy of users' text outside the journal. Each one is registered in `app.py`."""

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Removes the text of these nodes, which are given as they were. The store's lock is not held."""


class Erasures:
    """An erasure is noted inside its transaction and purged after it, so that a crash between the two is repaired."""

    def __init__(self, store: Store, files: SideFiles, home: Home, purge_vectors: Callable[[], None]) -> None:
        self._store, self._files, self._home, self._purge_vectors = store, files, home, purge_vectors
        self.holders: list[TextHolder] = []
        self._opened_at: float | None = time.time()
        self._sweep = Interval(_SWEEP_SECONDS)

    @without_full_collections()
    def carry_out(self, make: Callable[[ForgetPlan], T], *, also_in: Collection[str | None]) -> T:
        """Has `make` fill a plan from a snapshot, erases all in it, and returns what `make` did.

        If a project that the plan touches has changed meanwhile, or one of `also_in` where None is any, `make` runs
        again inside the transaction. So the plan is always that of the state which it changes.
        """
        with self._store.whole_snapshot() as (whole, position):
            result = make(plan := ForgetPlan(whole))
        projects = {*also_in, *(entry.node.project for entry in plan.erased.values())}

        def matters(changed: Event | Memory | str) -> bool:
            return not (isinstance(changed, str) or projects.isdisjoint((changed.project, GLOBAL, None)))

        with self._store.transaction("forget") as tx:
            if News(self._store, position).concerns(tx, matters):
                result = make(plan := ForgetPlan(tx.whole))
            if nodes := plan.apply(tx):
                self.note_pending(nodes, quotations=False)
        if nodes:
            self.finish(nodes, quotations=False)
        return result

    def note_pending(self, nodes: Sequence[Event | Memory], *, quotations: bool = True) -> None:
        """Notes the nodes that a transaction erases. With `quotations`, `finish` also cuts turns that quote them."""
        self._write_note(nodes, _UNPLANNED if quotations else _PLANNED)

    def finish(self, nodes: Sequence[Event | Memory], *, quotations: bool = True) -> None:
        """Does what `note_pending` noted with the same arguments, and deletes the note."""
        with _explained(nodes[0]):
            self.purge(nodes)
            if quotations:
                self._take_quotations(nodes)
            self._files.delete(nodes[0].project, _path(nodes[0], _UNPLANNED if quotations else _PLANNED))

    def _write_note(self, nodes: Sequence[Event | Memory], suffix: str) -> None:
        """Saves the nodes as they were. Once the transaction has erased them, nothing else knows what to look for."""
        kinds = [n for n in nodes if isinstance(n, Event)], [n for n in nodes if isinstance(n, Memory)]
        self._files.write(nodes[0].project, _path(nodes[0], suffix), _NODES.dump_json(kinds))

    def _take_quotations(self, nodes: Sequence[Event | Memory]) -> None:
        memories = [node for node in nodes if isinstance(node, Memory)]
        with as_service():
            self.carry_out(lambda plan: plan.add_quotations(memories), also_in={each.project for each in memories})

    def purge(self, nodes: Sequence[Event | Memory]) -> None:
        """Removes the nodes' text from every holder, and their vectors. Any node may have forgotten them."""
        with as_service():
            self._remove_drafts()
            for holder in self.holders:
                holder.forget(nodes)
            self._purge_vectors()

    def maintain(self) -> None:
        """Finishes the erasures that a crash or a full disk interrupted."""
        self._remove_drafts()
        if self._sweep.is_due() and self._store.is_leader():
            for file in self._files.list_files(FORGETTING):
                self._resume(file)

    def _resume(self, file: SideFile) -> None:
        # Once this transaction has begun, the one that wrote the note has either committed or failed.
        with self._store.transaction("forget") as tx:
            events, memories = _NODES.validate_json(self._files.read(file.project, file.path) or b"[[], []]")
            noted: list[Event | Memory] = [*events, *memories]
            if not (erased := [node for node in noted if tx.reader.node(node.id) is None]):
                self._files.delete(file.project, file.path)
                return
        self.purge(erased)
        if not file.path.endswith(_PLANNED):
            self._take_quotations(erased)
        self._files.delete(file.project, file.path)

    def _remove_drafts(self) -> None:
        """Deletes, once, the temporary files of writes that an earlier process did not finish."""
        if (opened_at := self._opened_at) is not None:
            for folder in _FOLDERS_WITH_DRAFTS:
                remove_drafts(self._home.path / folder, opened_at)
            self._opened_at = None


@contextmanager
def _explained(node: Event | Memory) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise type(error)(
            f"{node.id} is forgotten, but not yet removed from every file: {error.cause}",
            f"{error.fix} The rest is then removed within a minute.",
        ) from error


def _path(node: Event | Memory, suffix: str) -> str:
    return f"{FORGETTING}/{node.id}{suffix}"
