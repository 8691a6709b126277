"""Syncs a project with a git repository's change files. The client reads and writes the files themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from pydantic import TypeAdapter, ValidationError

from treering.errors import Conflict, InvalidInput
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reader import Reader
from treering.service.base import limits, sync_folder
from treering.service.base.collector import without_full_collections
from treering.service.base.line_files import lines_of
from treering.service.features.sharing import change_files, local_changes, outgoing, records
from treering.service.features.sharing.change_files import PROJECT, ChangeFile, Values
from treering.service.features.sharing.sync_plan import SyncPlan
from treering.service.features.sharing.sync_state import SyncState, SyncStates
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.erasures import Erasures
from treering.service.schemas.export_and_sync import FileName, FileText, Settled, Sync, SyncOptions, SyncReport
from treering.service.schemas.imports import ImportProblem
from treering.service.store.indexer import Indexer
from treering.service.store.news import News
from treering.service.store.store import Store
from treering.service.text.sanitize import clean

# A file's name, and its text unless an earlier sync has sent that.
_File = tuple[str, str | None]
_LINE: TypeAdapter[_File] = TypeAdapter(tuple[FileName, FileText | None])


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
        return self._sync(request.project, sorted(request.files.items()), dry_run=request.dry_run)

    def sync_lines(self, options: SyncOptions, file: IO[bytes]) -> SyncReport:
        """Syncs the files of an upload, which has a line for each."""
        return self._sync(options.project, _files_in(file), dry_run=options.dry_run)

    @without_full_collections()
    def _sync(self, project: str, files: Iterable[_File], *, dry_run: bool) -> SyncReport:
        if project == GLOBAL:
            raise InvalidInput("What holds for every project is not shared.", "Run `treering sync` for a project.")
        report = SyncReport(project=project)
        with self.states.lock:
            known = self.states.load(project)
            present, incoming = _read(files, known, report)
            plan, news = self._plan(project, known, incoming)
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
                    _report_files(tx.whole, present, plan, report)
                    tx.roll_back()
                    tx.erased.clear()
                elif erased:
                    self.erasures.note_pending(erased)
            if not dry_run:
                self._save(project, plan, after)
                with self.store.whole_snapshot() as (whole, _):
                    _report_files(whole, present, plan, report)
        changed = {key for key, values in plan.here.items() if "-" not in key and after[key] and after[key] != values}
        created, updated = [*ahead, *created], sorted(changed.difference(ahead))
        report.created, report.updated, report.forgotten = len(created), len(updated), len(erased)
        _report_merge(plan, report)
        if not dry_run:
            if erased:
                self.erasures.finish(erased)
            warnings = [each for some in _pieces(created) for each in self.linker.index_and_link(some)]
            nodes = [key for key in updated if key != PROJECT]
            warnings += [each for some in _pieces(nodes) for each in self.indexer.index_now(some)]
            report.warnings += dict.fromkeys(warnings)
        return report

    def _plan(self, project: str, known: SyncState, incoming: list[ChangeFile]) -> tuple[SyncPlan, News]:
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

    def _save(self, project: str, plan: SyncPlan, after: dict[str, Values]) -> None:
        state = plan.state
        earlier = {key: state.base.get(key, {}) for key in plan.withheld}
        shared = (key for key in after if key in plan.merged.values or "-" in key)
        state.base = {key: earlier.get(key, {}) | local_changes.field_digests(after[key]) for key in shared}
        state.reported = {change_files.digest_of(each.message) for each in plan.merged.resolutions}
        self.states.save(project, state)


def _pieces(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + limits.PIECE_RECORDS] for start in range(0, len(ids), limits.PIECE_RECORDS))


def _files_in(file: IO[bytes]) -> Iterator[_File]:
    for number, line in enumerate(lines_of(file), 1):
        try:
            yield from [_LINE.validate_json(line)] if line.strip() else []
        except ValidationError as error:
            fault = records.error_message(error)
            raise InvalidInput(f"Line {number}: {fault}.", "Send a line of [name, text] for each file.") from None


def _read(files: Iterable[_File], state: SyncState, report: SyncReport) -> tuple[set[str], list[ChangeFile]]:
    """Returns the names of all files, and the changes in those that are valid."""
    present, found = set(), []
    for name, text in files:
        present.add(name)
        if text is None and name not in state.changes:
            raise Conflict(f"The store does not have the file {clean(name)}.", "Send the text of every file.")
        try:
            found.append(state.changes[name] if text is None else change_files.read(name, text, state.changes))
        except (InvalidInput, ValidationError) as error:
            _add_problem(report, f"{sync_folder.FOLDER}/{name}", records.error_message(error))
    return present, found


def _report_files(whole: Reader, present: set[str], plan: SyncPlan, report: SyncReport) -> None:
    state, gone = plan.state, plan.state.forgotten()
    for name in sorted(present - state.changes.keys()):
        # A damaged file may hold the text as well.
        named = sync_folder.NAME.fullmatch(name)
        if named and (name in plan.dropped or gone.intersection(named[1].split("-"))):
            report.remove.append(name)
    lacking = sorted(state.changes.keys() - present)
    report.write = {name: text for name in lacking if (text := state.changes[name].text)}
    outgoing.describe(whole, state, report)


def _report_merge(plan: SyncPlan, report: SyncReport) -> None:
    for place, message in plan.problems:
        _add_problem(report, place, message)
    for key in plan.merged.incomplete:
        _add_problem(report, key, "The file that creates it is missing, so its other changes wait.")
    report.conflicts = [Settled(kind=each.kind, ids=list(each.ids), message=each.message) for each in plan.conflicts]


def _add_problem(report: SyncReport, place: str, message: str) -> None:
    report.problems.append(ImportProblem(file=clean(place), line=None, message=message))
