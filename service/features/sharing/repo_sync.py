"""Syncs a project with a git repository's change files. The client reads and writes the files themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from treering.errors import Conflict, InvalidInput
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reader import Reader
from treering.service.base import limits, sync_folder
from treering.service.base.collector import without_full_collections
from treering.service.features.sharing import arrivals, local_changes, outgoing
from treering.service.features.sharing.arrivals import NO_HISTORY, Arrival, File
from treering.service.features.sharing.change_files import PROJECT
from treering.service.features.sharing.namesakes import how_to_join
from treering.service.features.sharing.sync_plan import SyncPlan
from treering.service.features.sharing.sync_state import SyncState, SyncStates
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.erasures import Erasures
from treering.service.schemas.export_and_sync import Settled, Sync, SyncOptions, SyncReport
from treering.service.schemas.imports import ImportProblem
from treering.service.store.indexer import Indexer
from treering.service.store.news import News
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate
from treering.service.text.sanitize import clean

# A pull that brings more leaves them to be embedded in the background.
_INDEXED_AT_ONCE = 20
_NAMED = 10


@dataclass(frozen=True)
class Syncer:
    """Merges a repository's change files with the store, and reports which files to write and to remove.

    The merge is planned on a snapshot. A dry run does the same, and then undoes it.
    """

    store: Store
    indexer: Indexer
    linker: AutoLinker
    erasures: Erasures
    states: SyncStates

    def sync(self, request: Sync) -> SyncReport:
        """Syncs the files of a request."""
        files = ((name, text, NO_HISTORY) for name, text in sorted(request.files.items()))
        return self._sync(SyncOptions(project=request.project, dry_run=request.dry_run), files)

    def sync_lines(self, options: SyncOptions, file: IO[bytes]) -> SyncReport:
        """Syncs the files of an upload, which has a line for each."""
        return self._sync(options, arrivals.files_in(file))

    def pull(self, project: str, files: Iterable[File]) -> SyncReport:
        """Takes in a checkout's files and shares nothing. What they erase is not cut from the user's own turns."""
        return self._sync(SyncOptions(project=project), files, is_pull=True)

    @without_full_collections()
    def _sync(self, options: SyncOptions, files: Iterable[File], *, is_pull: bool = False) -> SyncReport:
        project, dry_run = options.project, options.dry_run
        if project == GLOBAL:
            raise InvalidInput("What holds for every project is not shared.", "Run `treering sync` for a project.")
        report = SyncReport(project=project)
        with self.states.lock:
            known = self.states.load(project)
            incoming = arrivals.read(files, known, is_pull=is_pull)
            plan, news = self._plan(project, known, incoming)
            self._check_project(options, known, incoming, plan)
            if ahead := [] if dry_run else self._store_ahead(plan):
                plan, news = self._plan(project, known, incoming)

            def matters(changed: Event | Memory | str) -> bool:
                if isinstance(changed, str):
                    return changed == project
                return local_changes.is_shareable(changed, project) or changed.id in plan.merged.values

            with self.store.transaction("sync") as tx:
                tx.reader = tx.whole
                if news.concerns(tx, matters):
                    plan = SyncPlan(tx.whole, project, known, incoming, tx.at)
                created, erased = plan.apply(tx)
                after = plan.fields_after(tx)
                if dry_run:
                    _report_files(tx.whole, incoming, plan, report)
                    report.warnings += _own_removals(tx.whole, incoming, plan)
                    tx.roll_back()
                    tx.erased.clear()
                elif erased:
                    self.erasures.note_pending(erased, quotations=not is_pull)
            if not dry_run:
                self.states.save(project, plan.state_after(after))
                with self.store.whole_snapshot() as (whole, _):
                    if not is_pull:
                        _report_files(whole, incoming, plan, report)
                    report.warnings += _own_removals(whole, incoming, plan)
        changed = {key for key, values in plan.here.items() if "-" not in key and after[key] and after[key] != values}
        created, updated = [*ahead, *created], sorted(changed.difference(ahead))
        report.created, report.updated, report.forgotten = len(created), len(updated), len(erased)
        report.withdrawn = len(plan.removed.intersection(updated))
        _report_merge(incoming, plan, report)
        if not dry_run:
            if erased:
                self.erasures.finish(erased, quotations=not is_pull)
            report.warnings += self._index(created, [key for key in updated if key != PROJECT], is_pull=is_pull)
        return report

    def _plan(self, project: str, known: SyncState, incoming: Arrival) -> tuple[SyncPlan, News]:
        with self.store.whole_snapshot() as (whole, position):
            return SyncPlan(whole, project, known, incoming, self.store.clock()), News(self.store, position)

    def _store_ahead(self, plan: SyncPlan) -> list[str]:
        """Commits the bulk of a large arrival in pieces, and returns its ids. If that breaks off, a sync goes on."""
        loose, stored = plan.new_loose_memories(), []
        for some in _pieces(loose) if len(loose) > limits.PIECE_RECORDS else ():
            with self.store.transaction("sync") as tx:
                for key in (key for key in some if not tx.whole.find_node(key)):
                    plan.create(tx, key)
                    stored.append(key)
        return stored

    def _check_project(self, options: SyncOptions, known: SyncState, arrival: Arrival, plan: SyncPlan) -> None:
        """Refuses to join a project for the first time with a folder that shares another."""
        if not arrival.changes or not known.changes.keys().isdisjoint(arrival.present):
            return
        with self.store.whole_snapshot() as (whole, _):
            holders = {node.project for change in arrival.changes if (node := whole.node(change.record))}
            own = options.folder_project and whole.current_name(options.folder_project)
            exists = whole.find_project(options.project) is not None
        names = (name for name in sorted(holders - {options.project}))
        other = next((n for n in names if not self.states.load(n).changes.keys().isdisjoint(arrival.present)), None)
        if not other and own != options.project and plan.state.changes.keys() - arrival.present.keys():
            other = own
        if other:
            fix = "Sync without naming a project." if other == own else how_to_join(options.project, other, exists)
            raise Conflict(f"{sync_folder.FOLDER}/ here shares the project {other}, not {options.project}.", fix)

    def _index(self, created: list[str], updated: list[str], *, is_pull: bool) -> list[str]:
        if is_pull and len(created) + len(updated) > _INDEXED_AT_ONCE:
            self.linker.link_later(created)
            return []
        warnings = [each for some in _pieces(created) for each in self.linker.index_and_link(some)]
        warnings += [each for some in _pieces(updated) for each in self.indexer.index_now(some)]
        return [] if is_pull else list(dict.fromkeys(warnings))


def _pieces(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + limits.PIECE_RECORDS] for start in range(0, len(ids), limits.PIECE_RECORDS))


def _report_files(whole: Reader, arrival: Arrival, plan: SyncPlan, report: SyncReport) -> None:
    state, gone, present = plan.state, plan.state.forgotten(), arrival.present.keys()
    for name in sorted(present - state.changes.keys()):
        # A damaged file may hold the text as well.
        named = sync_folder.NAME.fullmatch(name)
        if named and (name in plan.dropped or gone.intersection(named[1].split("-"))):
            report.remove.append(name)
    lacking = (
        state.changes[name] for name in sorted(state.changes.keys() - present - state.gone.keys() - state.unmerged)
    )
    wanted = (change for change in lacking if plan.removed.isdisjoint(change.record.split("-")))
    report.write = {change.name: text for change in wanted if (text := change.text)}
    outgoing.describe(whole, state, report)


def _own_removals(whole: Reader, arrival: Arrival, plan: SyncPlan) -> Iterator[str]:
    """Yields a warning for each of this store's own memories whose files git has just taken away."""
    state = plan.state
    lost = {state.changes[name].record for name in arrival.gone.keys() & state.gone.keys() & state.changes.keys()}
    own = (whole.node(key) for key in sorted(lost & plan.removed))
    held = [n for n in own if isinstance(n, Memory) and not n.shared_by and whole.is_current(n.id)]
    for memory in held[:_NAMED]:
        yield (
            f'A commit removed {memory.id} "{truncate(memory.text, 80)}", so it is withdrawn from the others. It is '
            f"yours and still holds here; `treering undo {memory.id}` ends that."
        )
    if len(held) > _NAMED:
        yield f"The same goes for {len(held) - _NAMED:,} more."


def _report_merge(arrival: Arrival, plan: SyncPlan, report: SyncReport) -> None:
    for place, message in (*arrival.problems, *plan.problems):
        _add_problem(report, place, message)
    removed = {named[1] for name in plan.state.gone if (named := sync_folder.NAME.fullmatch(name))}
    for key in (key for key in plan.merged.incomplete if key not in removed):
        _add_problem(report, key, "The file that creates it is missing, so its other changes wait.")
    report.conflicts = [Settled(kind=each.kind, ids=list(each.ids), message=each.message) for each in plan.conflicts]


def _add_problem(report: SyncReport, place: str, message: str) -> None:
    report.problems.append(ImportProblem(file=clean(place), line=None, message=message))
