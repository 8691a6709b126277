"""All of the public data in one store, copied by export, sync, backup and migration: the share that arrives unchanged.

No model is loaded, because none of the four needs one. The migration is left out where there is no PostgreSQL.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from treering.errors import TreeringError
from treering.eval import datasets
from treering.eval.postgres import VARIABLE, find_binaries, scratch_cluster
from treering.eval.run import SuiteRun
from treering.graph.model import Event, Memory, Relation
from treering.graph.state import IndexedState
from treering.service.app import Application
from treering.service.base.home import Home
from treering.service.client import upload
from treering.service.features.admin import backups, migration
from treering.service.features.sharing import change_files
from treering.service.schemas.export_and_sync import Sync
from treering.service.schemas.imports import Import, ImportFile, ImportProblem
from treering.service.schemas.memories import NewMemory, Supersession

# Each record's fields, by its kind and its id, or for an edge by its relation and its ends.
Records = dict[tuple[str, ...], dict[str, Any]]

_SHARED_RELATIONS: tuple[Relation, ...] = ("depends_on", "part_of", "about", "supersedes", "links_to", "follows")
# The fields that a sync leaves on each machine. They are listed here again, so that the check does not follow the code.
_LOCAL_FIELDS = (
    *("project", "attempts", "failure", "imported", "shared_by"),
    *("confidence", "archived", "stored_at", "used_at", "hit_at"),
)
_GROUPS = {"project": "projects", "event": "events", "memory": "memories", "depends_on": "dependencies"}


def measure(run: SuiteRun) -> None:
    """Loads the data, copies it in each way, and compares every record."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="treering-round-trip-")))
        with closing(Application(Home(scratch / "source"))) as source:
            _load(run, source)
            run.progress("round-trip: export")
            with closing(Application(Home(scratch / "imported"))) as target:
                run.record("problems reported", len(copy_by_export(source, target)))
                _compare(run, "export", records(source.store.state), records(target.store.state))
            with closing(Application(Home(scratch / "synced"))) as target:
                for project in run.each("sync", list(source.store.state.projects)):
                    before = shared_records(source.store.state, project)
                    run.record("problems reported", len(copy_by_sync(source, target, project)))
                    _compare(run, "sync", before, shared_records(target.store.state, project))
        expected = stored_records(source.home)
        run.progress("round-trip: backup")
        _compare(run, "backup", expected, stored_records(copy_by_backup(source.home, scratch / "restored")))
        if run.cluster or _has_postgres():
            run.progress("round-trip: migration")
            cluster = run.cluster or stack.enter_context(scratch_cluster())
            migration.to_database(source.home, cluster.new_database())
            _compare(run, "migration to PostgreSQL", expected, stored_records(source.home))
            migration.to_folder(source.home)
            _compare(run, "migration back", expected, stored_records(source.home))


def copy_by_export(source: Application, target: Application, project: str | None = None) -> list[ImportProblem]:
    """Exports a project, or everything, into another store, and returns the problems reported."""
    file = ImportFile(name="export.jsonl", text=source.export(project).text)
    return target.importer.import_files(Import(project="any", files=[file], wait=False)).problems


def copy_by_sync(source: Application, target: Application, project: str) -> list[ImportProblem]:
    """Syncs a project into another store, and returns the problems that either side reported."""
    sent = source.sync(Sync(project=project))
    return sent.problems + target.sync(Sync(project=project, files=sent.write)).problems


def copy_by_backup(source: Home, folder: Path) -> Home:
    """Backs up a data folder and restores it into a new one."""
    backups.back_up(source, folder.with_suffix(".zip"))
    backups.restore(Home(folder), folder.with_suffix(".zip"))
    return Home(folder)


def records(state: IndexedState) -> Records:
    """Returns all that a store holds. A leased event counts as to do, because only its own store can end the lease."""
    found: Records = {
        ("project", name): asdict(project) | {"active_days": list(state.active_days(name))}
        for name, project in state.projects.items()
    }
    found |= {("event", key): asdict(event.unleased()) for key, event in state.events.items()}
    found |= {("memory", key): asdict(memory) for key, memory in state.memories.items()}
    return found | dict(_edges(state, get_args(Relation)))


def stored_records(home: Home) -> Records:
    """Returns what a service finds when it starts on this data folder, or on the database that it names."""
    with closing(Application(home)) as app:
        return records(app.store.state)


def shared_records(state: IndexedState, project: str) -> Records:
    """Returns the part of a project that a sync promises to bring to another store."""
    found = dict(_shared_nodes(state, project))
    ids = {node_id for _, node_id in found}
    found |= {key: values for key, values in _edges(state, _SHARED_RELATIONS) if ids.issuperset(key[1:])}
    if project in state.projects and (goal := state.projects[project].goal):
        found["project", project] = {"goal": goal}
    return found


def _edges(state: IndexedState, relations: Iterable[Relation]) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    for relation in relations:
        for source, target in state.pairs(relation):
            edge = state.supersession(target) if relation == "supersedes" else None
            yield (relation, source, target), asdict(edge) if edge else {}


def _shared_nodes(state: IndexedState, project: str) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    nodes: list[Event | Memory] = [*(event.unleased() for event in state.events_in(project))]
    nodes += [memory for memory in state.memories_in(project) if not (memory.thread or "").startswith("session:")]
    for node in nodes:
        values = {name: value for name, value in asdict(node).items() if name not in _LOCAL_FIELDS}
        values |= {name: None for name in ("source", "ref", "thread") if change_files.is_private(values.get(name))}
        if isinstance(node, Memory):
            values["files"] = [path for path in node.files if not change_files.is_machine_path(path)]
            values["file_hashes"] = {path: (node.file_hashes or {}).get(path) for path in values["files"]}
        elif node.result_id and not state.node(node.result_id):
            # A result that was forgotten before it was shared is not known elsewhere, even by its id.
            values["result_id"] = None
        yield ("event" if isinstance(node, Event) else "memory", node.id), values


def _load(run: SuiteRun, app: Application) -> None:
    """Imports each file or folder into a project of its own, and writes the other data sets."""
    patterns = ("beads/*.jsonl", "adr/*/", "rules/*.md", "rules/*.mdc", "transcripts/*.jsonl")
    for path in run.each("importing", sorted(path for pattern in patterns for path in run.data.glob(pattern))):
        sources = upload.read(path.resolve(), run.progress)
        files = [ImportFile(name=source.name, text=source.text) for source in sources]
        app.importer.import_files(Import(project=path.name, files=files, wait=False))
    for corpus in datasets.peps(run.data), datasets.cmrc(run.data), datasets.conversations(run.data):
        run.progress(f"round-trip: storing {corpus.name}")
        stored = app.memories.remember_all([NewMemory(**memory) for memory in corpus.memories]).memories
        ids = {(memory.project, memory.ref): memory.id for memory in stored}
        for link in corpus.supersessions:
            old, new = ids[link["project"], link["old"]], ids[link["project"], link["new"]]
            app.memories.supersede(old, Supersession(by=new, reason=link["reason"]))


def _compare(run: SuiteRun, way: str, expected: Records, found: Records) -> None:
    """Records whether each record is unchanged. One that is missing, changed or new counts against the copy."""
    for key in expected.keys() | found.keys():
        run.record(f"{way}: {_GROUPS.get(key[0], 'other edges')} unchanged", expected.get(key) == found.get(key))


def _has_postgres() -> bool:
    try:
        find_binaries(os.environ.get(VARIABLE))
    except TreeringError:
        return False
    return True
