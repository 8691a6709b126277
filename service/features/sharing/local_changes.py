"""Finds what this store has changed in a project since the last sync, and turns it into change files."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from treering.errors import InvalidInput
from treering.graph import traverse
from treering.graph.commits import is_commit
from treering.graph.model import Event, Memory, Relation
from treering.graph.reach import is_turn
from treering.graph.reader import Reader
from treering.service.features.sharing import change_files, records
from treering.service.features.sharing.change_files import PROJECT, SHARED, ChangeFile, Values
from treering.service.features.sharing.sync_state import SyncState, seen_of

EDGE_FIELDS: tuple[Relation, ...] = ("depends_on", "about", "links_to", "follows")
_EVENT = records.FIELDS["event"]().model_dump(mode="json")
_DEFAULTS: dict[str, Values] = {
    "p": {"goal": ""},
    "e": _EVENT | {"progress": {name: _EVENT[name] for name in records.PROGRESS}},
    "m": records.FIELDS["memory"]().model_dump(mode="json"),
}


def default(record: str, name: str) -> Any:
    """Returns the value that a record's field has when no change sets it."""
    return False if ":" in name else _DEFAULTS[record[0]].get(name)


def is_shareable(node: Event | Memory, project: str) -> bool:
    """Tells whether a node is synced with a project. The turns of sessions and the commits never are."""
    if is_commit(node):
        return False
    return node.project == project and not (isinstance(node, Memory) and is_turn(node))


def is_withheld(node: Event | Memory | None) -> bool:
    """Tells whether a node stays here for now: it is personal, or its branch has not been merged."""
    return isinstance(node, Memory) and (node.personal or node.branch is not None)


def shared_fields(
    reader: Reader, project: str, published: Collection[str], only: Iterable[str] | None = None
) -> dict[str, Values]:
    """Returns each shareable record's fields that are not at their default. A forgotten node has none.

    A memory that was `published` before it was withheld is retracted for the others, who learn no more of it.
    With `only`, the records are the project, these nodes and the supersessions that replace them.
    """

    def shared(key: str) -> Event | Memory | None:
        node = reader.find_node(key)
        return node if node and is_shareable(node, project) and (not is_withheld(node) or key in published) else None

    stored = reader.find_project(project)
    found: dict[str, Values] = {PROJECT: {"goal": stored.goal} if stored else {}}
    for node in filter(None, map(shared, _ids_in(reader, project, published) if only is None else only)):
        key = node.id
        found[key] = {} if node.forgotten else {"retracted": True} if is_withheld(node) else _fields(reader, node)
        for relation in () if is_withheld(node) else EDGE_FIELDS:
            found[key] |= {f"{relation}:{other}": True for other in reader.targets(relation, key) if shared(other)}
        if (edge := reader.supersession(key)) and shared(edge.source):
            found[f"{edge.source}-{key}"] = {"supersedes": {"at": edge.at or node.created_at, "reason": edge.reason}}
    return {
        key: {name: value for name, value in to_jsonable_python(values).items() if value != default(key, name)}
        for key, values in found.items()
    }


def _ids_in(reader: Reader, project: str, published: Collection[str]) -> Iterable[str]:
    """Returns the ids of a project's nodes, with the forgotten ones that were published or are versions of another."""

    def versions(key: str) -> list[str]:
        return [*reader.sources("supersedes", key), *reader.targets("supersedes", key)]

    present = (node.id for node in reader.scan(("events", project), ("memories", project)))
    return traverse.reachable([*present, *published], versions)


def field_digests(values: Values) -> dict[str, str]:
    """Returns a digest of each field, which is enough to see later that it was edited."""
    return {name: change_files.digest_of(value) for name, value in values.items()}


def heads(history: list[ChangeFile], name: str) -> list[ChangeFile]:
    """Returns the changes of a field that nobody has overwritten. There are several if they were made apart."""
    setting = [change for change in history if name in change.values]
    replaced = {earlier for change in setting for earlier in change.replaces}
    return [change for change in setting if change.digest not in replaced]


def replaced_by(values: Values, history: list[ChangeFile]) -> tuple[str, ...]:
    """Returns the digests of the changes that setting these fields overwrites."""
    return tuple(sorted({change.digest for name in values for change in heads(history, name)}))


def publish(
    reader: Reader, here: dict[str, Values], state: SyncState, incoming: list[ChangeFile], now: datetime
) -> list[tuple[str, str]]:
    """Adds the incoming changes and this store's edits to the state. Returns each unshareable record and the cause."""
    seen, problems = state.by_record(), []
    for change in incoming:
        state.add(change)
    known, tombstones = state.by_record(), state.forgotten()
    for key in here.keys() | state.base.keys():
        if (node := reader.find_node(key)) and node.forgotten:
            chained = reader.targets("supersedes", key) or reader.sources("supersedes", key)
            if key in here and key not in tombstones and (key in known or chained):
                state.add_tombstone(key, node.created_at, seen_of(reader, key, seen))
            continue
        values, history = here.get(key, {}), seen.get(key, [])
        if is_withheld(node):
            history = known.get(key, [])
            retracted = [change.values["retracted"] for change in heads(history, "retracted")]
            edits = {} if key in tombstones or (retracted and all(retracted)) else values
        elif (base := state.base.get(key)) is not None:
            names = [
                name
                for name in values | base
                if base.get(name) != (name in values and change_files.digest_of(values[name]))
            ]
            edits = {name: values.get(name, default(key, name)) for name in names}
        else:
            # It may have come by another way, such as an export. A value that others have had is no news.
            published = [change.values for change in known.get(key, ())]
            edits = {name: value for name, value in values.items() if all(p.get(name) != value for p in published)}
        if edits:
            # An edit comes after what it has seen, even if the other machine's clock is ahead.
            at = max([now, *(change.at + timedelta(microseconds=1) for change in history)])
            try:
                state.add(change_files.make(key, at, replaced_by(edits, history), edits))
            except (InvalidInput, ValidationError) as error:
                problems.append((key, f"It cannot be shared: {records.error_message(error)}"))
    return problems


def _fields(reader: Reader, node: Event | Memory) -> Values:
    values = {name: getattr(node, name) for name in SHARED[node.id[0]]}
    values |= {name: None for name in ("source", "ref", "thread") if change_files.is_private(values.get(name))}
    if isinstance(node, Event):
        progress = {name: getattr(node.unleased(), name) for name in records.PROGRESS}
        return values | {"progress": progress, "parent": reader.parent(node.id)}
    files = [path for path in node.files if not change_files.is_machine_path(path)]
    hashes = {path: known for path, known in (node.file_hashes or {}).items() if path in files}
    return values | {"files": files, "file_hashes": hashes or None}
