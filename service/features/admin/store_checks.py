"""The checks of an open store, made by its service while it goes on answering."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.side_files import SideFiles
from treering.service.base.config import Config
from treering.service.base.home import Home
from treering.service.features.admin import folder_checks, index_checks, invariants, record_checks
from treering.service.features.admin.findings import note, ok, problem, repaired
from treering.service.features.admin.journal_scan import JournalScan, is_whole, scan_home, torn_fragments
from treering.service.features.admin.recovery_sources import StateDump
from treering.service.features.admin.salvage import AUTHOR
from treering.service.schemas.doctor import Diagnosis, Examination, Examined, Mode
from treering.service.store.index_writer import IndexWriter
from treering.service.store.indexer import Indexer
from treering.service.store.store import Store

_SALVAGE = "`treering doctor --fix` keeps the damaged journal aside, saves every other record and says what is lost."
_RECOVER = "Run `treering doctor --fix` before you stop the service: it still holds everything."
_RESTORE = "Restore a backup into an empty database."


@dataclass(frozen=True)
class StoreChecks:
    """The part of `treering doctor` that runs inside the service."""

    store: Store
    files: SideFiles
    home: Home
    config: Config
    index_writer: IndexWriter
    indexer: Indexer

    def examine(self, request: Examination) -> Examined:
        """Checks the journal, the indexes and the side files, and repairs what the request's mode allows.

        A folder's journal can only be replaced while no service runs, so for that the caller gets a dump of the state.
        """
        store, mode = self.store, request.mode
        with self.files.locked("doctor"):
            store.drop_caches()
            scan = self._scan()
            findings = list(check_journal(self.home, scan, _RESTORE if store.shared else _RECOVER))
            damaged = any(finding.status == "problem" for finding in findings)
            if not scan.faults:
                findings.append(self._check_invariants(scan, mode))
                if findings[-1].status != "problem":
                    findings += record_checks.check_open(store, scan, mode)
                    findings += index_checks.check_search_tables(self.index_writer, mode)
                    findings += [self._check_graph(mode), *self._check_vectors(scan, mode)]
            findings.append(folder_checks.check_side_files(self.home, self.files, mode))
        recoverable = damaged and scan.faults and mode == "fix" and not store.shared
        dump = StateDump.of(store).model_dump(mode="json") if recoverable else None
        return Examined(findings=findings, shared=store.shared, holdings=dump)

    def _scan(self) -> JournalScan:
        with self.store.read():
            reached = self.store.position
        scan = _scan_database(self.config.database_url, reached) if self.store.shared else scan_home(self.home, reached)
        if scan.store_id != reached.store_id and not scan.faults:
            scan.faults.append("it is not the one that the service opened")
        return scan

    def _check_invariants(self, scan: JournalScan, mode: Mode) -> Diagnosis:
        finding = check_invariants(scan)
        if finding.status == "ok" or mode != "fix":
            return finding
        with self.store.transaction("salvage", AUTHOR) as tx:
            lost = [str(violation) for violation in invariants.repair(tx)]
        return repaired("invariants", finding.detail, lost)

    def _check_graph(self, mode: Mode) -> Diagnosis:
        store = self.store
        with store.read():
            fault = index_checks.graph_fault(store.graph, store.state)
            if not (fault or store.shared or any(self.home.kuzu.glob("*"))):
                fault = "The graph's files were deleted."
            if fault and mode != "check":
                store.graph.rebuild()
            return index_checks.graph_finding(fault, store.state, mode)

    def _check_vectors(self, scan: JournalScan, mode: Mode) -> Iterator[Diagnosis]:
        indexer = self.indexer
        indexer.encode_query("Does the model still answer?")
        if indexer.fault or not (indexer.encoder and indexer.vectors):
            yield problem("model", indexer.fault, "The service tries again each minute.")
            return
        yield ok("model", f"{self.config.model} answers.")
        serving = self.store.read, self.index_writer.index
        yield index_checks.check_vectors(indexer.vectors, indexer.encoder, scan.state, mode, serving=serving)


def check_journal(home: Home, scan: JournalScan, fix: str = "") -> Iterator[Diagnosis]:
    """Yields a finding for the journal, and one for each torn fragment beside it."""
    if scan.faults:
        fix = fix or f"If you have a backup, `treering restore FILE --force` brings it back. Otherwise {_SALVAGE}"
        yield problem("journal", f"It is damaged: {scan.damage}.", fix)
    else:
        detail = f"Every record is whole and in order ({scan.seq:,})." if scan.store_id else "Nothing is stored yet."
        yield ok("journal", detail)
    for path in torn_fragments(home):
        if is_whole(path.read_bytes()):
            detail = f"A start found the last record damaged, and set it aside in {path.name}. That write is lost."
            fix = "`treering doctor --fix` says what it held, and sees that no memory that it replaced is current."
            yield problem("journal", detail, fix)
        else:
            detail = f"{path.name} is the start of a write that was cut short. It may be deleted."
            yield note("journal", detail)


def check_invariants(scan: JournalScan) -> Diagnosis:
    """Returns the finding for the invariants of a scanned journal, and repairs nothing."""
    if violations := invariants.find_violations(scan.state):
        detail = " ".join(f"{violation.fault}." for violation in violations[:20])
        fix = f"After `treering doctor --fix`: {'; '.join(violation.remedy for violation in violations[:20])}."
        return problem("invariants", detail, fix)
    return ok("invariants", "No edge lacks an end, and there is no cycle.")


def _scan_database(url: str, reached: JournalPosition) -> JournalScan:
    """Scans a copy of the database's journal. A lost connection or a full disk is no fault of it, and is raised."""
    from treering.graph.postgres.journal import DamagedJournal
    from treering.service.features.admin import store_copy

    try:
        with store_copy.temporary_folder(url) as copy:
            return scan_home(copy, reached)
    except DamagedJournal as error:
        return JournalScan(faults=[error.cause.rstrip(".")])
