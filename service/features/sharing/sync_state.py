"""Stores the changes that a project's syncs have seen, so that a checkout which lacks some takes nothing away."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import datetime

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.graph.side_files import SideFiles
from treering.service.base import sync_folder
from treering.service.base.home import file_name
from treering.service.features.sharing import change_files
from treering.service.features.sharing.change_files import ChangeFile
from treering.service.store.store import Store

_FOLDER = "sync"
_COLLECTIONS = ("changes", "base", "reported", "announced", "authors", "gone", "unmerged", "unseen")


@dataclass
class SyncState:
    """Every change of one project that this store knows, and what the last sync left."""

    store: str  # the journal that it goes with
    changes: dict[str, ChangeFile] = field(default_factory=dict)  # by file name
    # A digest of each field as the last sync left it. What differs from that is this store's own edit.
    base: dict[str, dict[str, str]] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)  # digests of the conflicts that a sync has shown
    announced: set[str] = field(default_factory=set)  # and of those that a sync or a pull has
    authors: dict[str, str] = field(default_factory=dict)  # by file name, of the changes that were made elsewhere
    gone: dict[str, sync_folder.Gone] = field(default_factory=dict)  # the files that git has taken away
    unmerged: set[str] = field(default_factory=set)  # the files of others that were seen only on branches
    # Each record and field that was changed without the knowledge of whoever forgot it. The values are not kept.
    unseen: set[tuple[str, str]] = field(default_factory=set)

    def copy(self) -> SyncState:
        """Returns a state that can be changed apart from this one."""
        return replace(self, **{name: getattr(self, name).copy() for name in _COLLECTIONS})

    def drop(self, records: Container[str]) -> None:
        """Removes all that is known of some records, as if they had never been shared."""
        self.changes = {name: change for name, change in self.changes.items() if change.record not in records}
        self.base = {key: digests for key, digests in self.base.items() if key not in records}

    def add(self, change: ChangeFile) -> None:
        """Adds a change. Adding it again makes no difference."""
        self.changes[change.name] = change

    def by_record(self) -> dict[str, list[ChangeFile]]:
        """Returns each record's changes, oldest first."""
        found = defaultdict(list)
        for change in sorted(self.changes.values(), key=lambda change: (change.at, change.digest)):
            found[change.record].append(change)
        return dict(found)

    def forgotten(self) -> set[str]:
        """Returns the ids of the nodes that have a tombstone."""
        return {change.record for change in self.changes.values() if change.values.get("forgotten")}

    def add_tombstone(self, node_id: str, created_at: datetime, seen: tuple[str, ...] = ()) -> None:
        """Adds the change that marks a node as forgotten. `seen` is what `seen_of` gave whoever forgot it."""
        values = {"forgotten": True, "created_at": to_jsonable_python(created_at)}
        self.add(change_files.make(node_id, created_at, seen, values))

    def prune(self) -> set[str]:
        """Drops all that was said of forgotten nodes, and returns the names of those files."""
        gone = self.forgotten()
        for change in list(self.changes.values()):
            if change.values.get("event") in gone and change.record not in gone:
                created_at = change.values.get("created_at")
                self.add_tombstone(change.record, datetime.fromisoformat(created_at) if created_at else change.at)
        gone, dropped = self.forgotten(), set()
        self.unseen.update(self._unseen_edits())
        for name, change in list(self.changes.items()):
            edge = change.values.get("supersedes")
            if change.record in gone and not change.values.get("forgotten"):
                dropped.add(name)
            elif edge and edge["reason"] and gone.intersection(change.record.split("-")):
                dropped.add(name)
                without_reason = {"supersedes": {"at": edge["at"]}}
                self.add(change_files.make(change.record, change.at, change.replaces, without_reason))
        for name in dropped:
            del self.changes[name]
            self.authors.pop(name, None)
            self.gone.pop(name, None)
        self.base = {key: digests for key, digests in self.base.items() if key not in gone}
        return dropped

    def _unseen_edits(self) -> Iterator[tuple[str, str]]:
        """Yields the record and field of each edit that its tombstones do not list. Older releases listed nothing."""
        seen: defaultdict[str, set[str]] = defaultdict(set)
        for change in self.changes.values():
            if change.values.get("forgotten") and change.replaces:
                seen[change.record].update(change.replaces)
        for change in self.changes.values():
            new, _, key = change.record.rpartition("-")
            if key in seen and "created_at" not in change.values and _mark(new or change.at) not in seen[key]:
                # Whoever retracted it wanted it gone as well.
                edits = (
                    edit for edit in change.values.items() if edit not in (("retracted", True), ("supersedes", None))
                )
                yield from ((change.record, name.partition(":")[0]) for name, _ in edits)


def seen_of(reader: Reader, node_id: str, history: dict[str, list[ChangeFile]]) -> tuple[str, ...]:
    """Lists what a store knows of a node, so that its tombstone can show which edits were made apart from it.

    A change is named by its time, because the forgotten text could be guessed from its own digest.
    """
    times = (change.at for change in history.get(node_id, ()))
    return tuple(sorted({*map(_mark, times), *map(_mark, reader.sources("supersedes", node_id))}))


def _mark(known: datetime | str) -> str:
    return change_files.digest_of(known if isinstance(known, str) else known.timestamp())


_STATE_JSON = TypeAdapter(SyncState)


class SyncStates:
    """Loads and saves the state of each project's sync."""

    def __init__(self, store: Store, files: SideFiles) -> None:
        self._store, self._files = store, files

    @property
    def lock(self) -> AbstractContextManager[bool]:
        """The lock to hold from `load` to `save`. Take it before the store's."""
        return self._files.locked("sync")

    def load(self, project: str) -> SyncState:
        """Returns a project's state. A lost or damaged one starts empty, and the repository's files refill it."""
        store = self._store.position.store_id
        try:
            state = _STATE_JSON.validate_json(self._files.read(project, _path(project)) or b"")
        except ValidationError:
            return SyncState(store)
        return state if state.store == store else SyncState(store)

    def save(self, project: str, state: SyncState) -> None:
        """Stores a project's state."""
        self._files.write(project, _path(project), _STATE_JSON.dump_json(state))

    def move(self, old: str, new: str | None) -> None:
        """Adds a project's state to that of the project which it has become, or with None deletes it."""
        with self.lock:
            if self._files.read(old, _path(old)) is None:
                return
            if new:
                moved, state = self.load(old), self.load(new)
                self.save(new, replace(state, **{n: getattr(moved, n) | getattr(state, n) for n in _COLLECTIONS}))
            self._files.delete(old, _path(old))

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Replaces the changes of forgotten nodes with tombstones."""
        with self.lock:
            self._store.catch_up()
            synced = {file.path for file in self._files.list_files(_FOLDER)}
            for project in {node.project for node in nodes if _path(node.project) in synced}:
                state = self.load(project)
                shared = {key for record in state.by_record() for key in record.split("-")} - state.forgotten()
                # Forgetting a turn also erases what was distilled from it, which `nodes` does not list.
                with self._store.snapshot() as reader:
                    held = [reader.find_node(key) for key in shared]
                    history = state.by_record()
                    for node in held:
                        if node and node.forgotten and node.project == project:
                            state.add_tombstone(node.id, node.created_at, seen_of(reader, node.id, history))
                state.prune()
                self.save(project, state)


def _path(project: str) -> str:
    return f"{_FOLDER}/{file_name(project)}.json"
