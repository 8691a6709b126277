"""Syncs a project with a git repository's change files. The client reads and writes the files themselves."""

from __future__ import annotations

from pydantic import ValidationError

from treering.errors import InvalidInput
from treering.graph.erasure import erase
from treering.graph.model import GLOBAL, Edge, Event, Memory, Relation
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.base import sync_folder
from treering.service.features.sharing import change_files, duplicates, edges, local_changes, outgoing, records
from treering.service.features.sharing.change_files import PROJECT, SHARED, ChangeFile, Values
from treering.service.features.sharing.merge import MergedProject, ResolvedConflict
from treering.service.features.sharing.sync_state import SyncState, SyncStates
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.erasures import Erasures
from treering.service.schemas.export_and_sync import Settled, Sync, SyncReport
from treering.service.schemas.imports import ImportProblem
from treering.service.store.indexer import Indexer
from treering.service.store.store import Store
from treering.service.text.sanitize import clean

_RELATIONS: tuple[Relation, ...] = (*local_changes.EDGE_FIELDS, "part_of", "supersedes")


def sync(
    store: Store, indexer: Indexer, linker: AutoLinker, erasures: Erasures, states: SyncStates, request: Sync
) -> SyncReport:
    """Merges a repository's change files with the store, and reports which files to write and to remove.

    A dry run does the same merge, and then undoes it.
    """
    project = request.project
    if project == GLOBAL:
        raise InvalidInput("What holds for every project is not shared.", "Run `treering sync` for a project.")
    report = SyncReport(project=project)
    with states.lock:
        state = states.load(project)
        incoming = _read(request.files, state, report)
        with store.transaction("sync") as tx:
            # What a teammate shared and then made personal must still be recognised. Nothing personal is reported.
            tx.reader = tx.whole
            incoming = [change for change in incoming if _stays_in_project(tx.reader, change, report)]
            published = {change.record for change in (*state.changes.values(), *incoming)}
            here = local_changes.shared_fields(tx.reader, project, published)
            for key, message in local_changes.publish(tx.reader, here, state, incoming, tx.at):
                _add_problem(report, key, message)
            dropped = state.prune()
            merged = _merge(tx, state, report)
            conflicts = [
                each for each in merged.resolutions if change_files.digest_of(each.message) not in state.reported
            ]
            created, erased = _apply_nodes(tx, merged, here, conflicts, project)
            _apply_edges(tx, merged, report)
            after = local_changes.shared_fields(tx.reader, project, published) if tx.ops else here
            withheld = {key for key in after if local_changes.is_withheld(tx.reader.find_node(key))}
            _plan_files(request.files, state, dropped, report)
            outgoing.describe(tx, state, report)
            if request.dry_run:
                tx.roll_back()
                tx.erased.clear()
            elif erased:
                erasures.note_pending(erased)
        if not request.dry_run:
            shared = {key for key in after if key in merged.values or "-" in key}
            earlier = {key: state.base.get(key, {}) for key in withheld}
            state.base = {key: earlier.get(key, {}) | local_changes.field_digests(after[key]) for key in shared}
            state.reported = {change_files.digest_of(each.message) for each in merged.resolutions}
            states.save(project, state)
    for key in merged.incomplete:
        _add_problem(report, key, "The file that creates it is missing, so its other changes wait.")
    updated = [key for key, values in here.items() if "-" not in key and after[key] and after[key] != values]
    report.created, report.updated, report.forgotten = len(created), len(updated), len(erased)
    report.conflicts = [Settled(kind=each.kind, ids=list(each.ids), message=each.message) for each in conflicts]
    if not request.dry_run:
        if erased:
            erasures.finish(erased)
        report.warnings += linker.index_and_link(created)
        report.warnings += indexer.index_now(key for key in updated if key != PROJECT)
    return report


def _merge(tx: Transaction, state: SyncState, report: SyncReport) -> MergedProject:
    # An id that was free when its change arrived may have been taken since.
    history = {
        key: changes for key, changes in state.by_record().items() if _stays_in_project(tx.reader, changes[0], report)
    }
    merged = MergedProject(history, report.project, tx.at)
    retractions = list(duplicates.retractions(merged, history))
    for change in retractions:
        state.add(change)
        history[change.record].append(change)
    return MergedProject(history, report.project, tx.at) if retractions else merged


def _read(files: dict[str, str], state: SyncState, report: SyncReport) -> list[ChangeFile]:
    found = []
    for name in sorted(files):
        try:
            found.append(change_files.read(name, files[name], state.changes))
        except (InvalidInput, ValidationError) as error:
            _add_problem(report, f"{sync_folder.FOLDER}/{name}", records.error_message(error))
    return found


def _stays_in_project(reader: Reader, change: ChangeFile, report: SyncReport) -> bool:
    """Tells whether a change touches only shareable nodes of the project, and reports it if not."""
    for key in change.record.split("-"):
        node = reader.find_node(key)
        if node and not local_changes.is_shareable(node, report.project):
            _add_problem(
                report, f"{sync_folder.FOLDER}/{change.name}", f"{key} is private, or in another project of this store."
            )
            return False
    return True


def _apply_nodes(
    tx: Transaction, merged: MergedProject, here: dict[str, Values], conflicts: list[ResolvedConflict], project: str
) -> tuple[list[str], list[Event | Memory]]:
    """Writes the merged nodes to the store. Returns the ids of the new ones, and the erased ones as they were."""
    created, erased = [], []
    if PROJECT in merged.values:
        tx.project(project, **merged.values[PROJECT])
    bare: list[Event | Memory] = [*merged.graph.events.values(), *merged.graph.memories.values()]
    for node in sorted(bare, key=lambda node: (node.created_at, node.id)):
        key, wanted = node.id, merged.values[node.id]
        put = tx.event if isinstance(node, Event) else tx.memory
        old = tx.reader.find_node(key)
        if local_changes.is_withheld(old):
            continue
        if old and node.forgotten:
            if not old.forgotten:
                erase(tx, old)
                erased.append(old)
            continue
        values = {
            name: value
            for name in (*SHARED[key[0]], "progress", "forgotten")
            if (value := wanted.get(name, local_changes.default(key, name)))
            != here.get(key, {}).get(name, local_changes.default(key, name))
        }
        values |= values.pop("progress", {})
        if old is None:
            values["project"] = project
            if not node.forgotten:
                created.append(key)
            elif isinstance(node, Memory):
                values["stored_at"] = None
        elif isinstance(old, Memory):
            values |= _unshared_fields(old, values)
        if values:
            put(key, **values)
    # The value that gave way is written and overwritten, so that the history here has it too.
    for each in conflicts:
        if each.lost and (held := tx.reader.node(each.ids[0])) and each.lost[0] in SHARED[held.id[0]]:
            (name, lost), put = each.lost, tx.event if isinstance(held, Event) else tx.memory
            if here.get(held.id, {}).get(name) != lost and name != "event" and not local_changes.is_withheld(held):
                put(held.id, **{name: lost})
                put(held.id, **{name: getattr(held, name)})
    return created, erased


def _unshared_fields(old: Memory, values: Values) -> Values:
    """Returns what an edit from elsewhere must keep, or bring about, in the part of a memory that is not shared."""
    own = [path for path in old.files if change_files.is_machine_path(path)]
    kept: Values = {"archived": False} if values.get("priority") == "P0" else {}
    if "files" in values:
        kept["files"] = [*values["files"], *own]
    if "file_hashes" in values:
        hashes = {path: digest for path, digest in (old.file_hashes or {}).items() if path in own}
        kept["file_hashes"] = (values["file_hashes"] or {}) | hashes or None
    return kept


def _apply_edges(tx: Transaction, merged: MergedProject, report: SyncReport) -> None:
    graph, reader, missing = merged.graph, tx.reader, []
    withheld = {key for key in graph.memories if local_changes.is_withheld(reader.find_node(key))}
    shared = graph.events.keys() | graph.memories.keys() - withheld
    for relation in _RELATIONS:
        for source, target in list(reader.pairs(relation)):
            differs = relation == "supersedes" and reader.supersession(target) != graph.supersession(target)
            if {source, target} <= shared and (differs or target not in graph.targets(relation, source)):
                tx.unlink(relation, source, target)
        for source, target in graph.pairs(relation):
            if target not in reader.targets(relation, source) and withheld.isdisjoint((source, target)):
                # The team's new version of a memory comes before one that only this store has.
                own = reader.supersession(target) if relation == "supersedes" else None
                if own and local_changes.is_withheld(reader.find_node(own.source)):
                    tx.unlink(relation, own.source, target)
                    tx.link("conflicts_with", own.source, source)
                edge = graph.supersession(target) if relation == "supersedes" else None
                missing.append(edge or Edge(relation, source, target))
    for edge, cause in edges.add_all(tx, missing, checked=True).items():
        _add_problem(report, edge.target, f"{cause} The shared edge from {edge.source} is left out here.")


def _plan_files(present: dict[str, str], state: SyncState, dropped: set[str], report: SyncReport) -> None:
    gone = state.forgotten()
    for name in sorted(present.keys() - state.changes.keys()):
        # A damaged file may hold the text as well.
        named = sync_folder.NAME.fullmatch(name)
        if named and (name in dropped or gone.intersection(named[1].split("-"))):
            report.remove.append(name)
    lacking = sorted(state.changes.keys() - present.keys())
    report.write = {name: text for name in lacking if (text := state.changes[name].text)}


def _add_problem(report: SyncReport, place: str, message: str) -> None:
    report.problems.append(ImportProblem(file=clean(place), line=None, message=message))
