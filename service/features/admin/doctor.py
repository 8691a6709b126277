"""`treering doctor`: asks the service if one runs, and otherwise opens the data folder itself."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from treering.atomic import replace_file
from treering.embeddings.encoder import Encoder
from treering.embeddings.encoder.loader import load_encoder
from treering.embeddings.vectors.lance import LanceVectors
from treering.errors import Conflict, NoReply, NotFound, TreeringError, Unreachable
from treering.graph.embedded.journal import FileJournal
from treering.graph.embedded.kuzu_graph import KuzuGraph
from treering.graph.side_files import STORE_WIDE
from treering.service.base.address import Address, find_address
from treering.service.base.config import Config
from treering.service.base.home import Home, unusable_folder_error
from treering.service.base.side_files import FolderFiles
from treering.service.features.admin import folder_checks, index_checks, record_checks, store_swap, watch_list
from treering.service.features.admin.findings import note, ok, problem, repaired
from treering.service.features.admin.index_checks import Progress
from treering.service.features.admin.journal_scan import JournalScan, last_known_position, scan_home
from treering.service.features.admin.placeholders import reset_sync_states
from treering.service.features.admin.recovery_sources import StateDump
from treering.service.features.admin.salvage import salvage
from treering.service.features.admin.store_checks import check_invariants, check_journal
from treering.service.schemas.doctor import RUN_DOCTOR, Diagnosis, Examined, Mode, Subject

_EXIT_WAIT_SECONDS = 0.5
_SUBJECTS: tuple[Subject, ...] = get_args(Subject)


class ServiceControl(NamedTuple):
    """How the doctor reaches the folder's service. The command supplies it, since use cases know no client."""

    start: Callable[[], object]  # returns once the service is ready
    stop: store_swap.StopService
    examine: Callable[[Address, Mode], dict[str, Any]]  # returns the reply to `POST /doctor`


def _refuse_running_service(address: Address, mode: Mode) -> dict[str, Any]:
    raise Conflict(f"It runs at {address.url} (pid {address.pid}).", RUN_DOCTOR)


_OFFLINE = ServiceControl(start=lambda: None, stop=lambda: None, examine=_refuse_running_service)


def doctor(
    home: Home, mode: Mode = "repair", service: ServiceControl = _OFFLINE, progress: Progress = lambda text: None
) -> list[Diagnosis]:
    """Checks a data folder, repairs as much as `mode` allows, and returns the findings in the order of their subjects.

    A subject that could not be checked, because of a problem with another, is `skipped`. Without `service`, only a
    folder that nothing serves can be checked.
    """
    if home.path.exists() and not home.path.is_dir():
        raise unusable_folder_error(home, FileExistsError())
    checkup, umask = _Checkup(home, mode, service, progress), os.umask(0o077)
    try:
        checkup.run()
    finally:
        os.umask(umask)
        progress("")
    findings = checkup.findings
    if any(finding.status == "problem" for finding in findings):
        unchecked = set(_SUBJECTS) - {finding.check for finding in findings}
        detail = "Not checked, for a problem above."
        findings += (Diagnosis(check=name, status="skipped", detail=detail) for name in unchecked)
    return sorted(findings, key=lambda finding: _SUBJECTS.index(finding.check))


class _Checkup:
    """One run of the doctor, which collects its findings."""

    def __init__(self, home: Home, mode: Mode, service: ServiceControl, progress: Progress) -> None:
        self.home, self.mode, self.service, self.progress = home, mode, service, progress
        self.findings: list[Diagnosis] = []

    def run(self) -> None:
        """Makes every check."""
        home = self.home
        with self._checking("permissions"):
            if home.path.exists():
                self.findings.append(folder_checks.check_permissions(home, self.mode))
        config, finding = folder_checks.check_config(home)
        self.findings += [finding, folder_checks.check_space(home)]
        with self._checking("service"):
            self._check_store(config)
        self.findings += folder_checks.check_aside(home)

    def _check_store(self, config: Config | None) -> None:
        home = self.home
        if config and config.database_url and not find_address(home):
            self.service.start()
        if self._ask_service(config):
            return
        # With settings that cannot be read, only a journal shows that the store is here and not in a database.
        is_here = not config.database_url if config else home.journal.exists() or last_known_position(home)
        if not home.path.exists():
            self.findings.append(ok("journal", f"Nothing is stored yet in {home.path}."))
            self._load_model(config)
        elif is_here:
            with store_swap.staging(home) as staged:
                if not (started := find_address(home)):
                    with store_swap.exclusive_access(home, self.service.stop):
                        self.findings.append(ok("service", "It is not running."))
                        self._without_service(config, staged)
            if started:
                self._check_store(config)

    def _ask_service(self, config: Config | None) -> bool:
        """Has the running service check its store, and tells whether one did.

        A service publishes its address before it reads the journal, so it may be about to give up.
        """
        if (address := find_address(self.home)) is None:
            return False
        try:
            self._with_service(address, config)
        except (Unreachable, NoReply):
            time.sleep(_EXIT_WAIT_SECONDS)
            if find_address(self.home) == address or (config and config.database_url):
                raise
            return False
        return True

    def _with_service(self, address: Address, config: Config | None) -> None:
        self.progress("The service is checking the store")
        try:
            report = Examined(**self.service.examine(address, self.mode))
        except NotFound:
            raise TreeringError("It is an older version.", "Run `treering stop`, and then this again.") from None
        damaged = not report.shared and any(f.check == "journal" and f.status == "problem" for f in report.findings)
        if self.mode != "fix" or not (damaged or watch_list.fault(self.home)):
            self.findings.append(ok("service", f"It runs at {address.url} (pid {address.pid})."))
            self.findings += report.findings
            self._check_watch_list()
            return
        self.findings += [
            f for f in report.findings if f.status == "repaired" or (report.shared and f.check != "files")
        ]
        with store_swap.staging(self.home) as staged, store_swap.exclusive_access(self.home, self.service.stop):
            again = "The next command starts it." if address.detached else "Start `treering serve` again."
            self.findings.append(note("service", f"It was stopped for this. {again}"))
            if report.shared:
                self._check_watch_list()
            else:
                self._without_service(config, staged, StateDump(**report.holdings) if report.holdings else None)

    def _without_service(self, config: Config | None, staged: Home, dump: StateDump | None = None) -> None:
        scan = None
        with self._checking("files"):
            self._check_watch_list()
            self.findings.append(folder_checks.check_side_files(self.home, FolderFiles(self.home.path), self.mode))
        with self._checking("journal"):
            scan = self._check_journal(staged, dump)
        if scan and scan.store_id:
            with self._checking("graph"):
                self._check_graph(scan)
            with self._checking("graph"), self._index_folder(self.home.sqlite) as folder:
                self.findings += record_checks.check_closed(folder, scan, self.mode)
        if (encoder := self._load_model(config)) and scan and scan.store_id:
            with self._checking("vectors"), self._index_folder(self.home.lance) as folder:
                vectors = LanceVectors(folder, encoder.signature, encoder.dimensions)
                finding = index_checks.check_vectors(vectors, encoder, scan.state, self.mode, self.progress)
                vectors.close()
                self.findings.append(finding)

    def _check_journal(self, staged: Home, dump: StateDump | None) -> JournalScan | None:
        """Checks the journal and salvages it if asked to. Returns its scan if it is sound in the end."""
        self.progress("Reading the journal")
        scan = scan_home(self.home, dump.position if dump else None)
        findings = list(check_journal(self.home, scan))
        findings += [] if scan.faults else [check_invariants(scan)]
        problems = [finding for finding in findings if finding.status == "problem"]
        if self.mode == "fix" and (problems or dump):
            self._salvage(staged, dump, " ".join(finding.detail for finding in problems))
            scan = scan_home(self.home)
            findings = [*check_journal(self.home, scan), check_invariants(scan)]
        elif scan.torn and not scan.faults:
            findings.append(self._cut_torn_end())
        self.findings += findings
        sound = not scan.faults and not any(f.check == "invariants" and f.status == "problem" for f in findings)
        return scan if sound else None

    def _salvage(self, staged: Home, dump: StateDump | None, fault: str) -> None:
        salvaged = salvage(self.home, dump)
        staged.path.mkdir()
        replace_file(staged.journal, salvaged.journal)
        # Without their signatures, the watched files are read again, which brings back what came from them.
        watch_list.write(staged, [watch | {"files": {}} for watch in watch_list.read(self.home)])
        for path, data in reset_sync_states(self.home, salvaged.state):
            FolderFiles(staged.path).write(STORE_WIDE, path, data)
        kept = store_swap.replace_store(self.home, staged, "damaged", ["sync"])
        where = f" The old journal and the notes, which may show what is lost, are in {kept}." if kept else ""
        detail = f"{fault} {salvaged.kept:,} records were saved.{where}".strip()
        self.findings.append(repaired("journal", detail, salvaged.lost))

    def _cut_torn_end(self) -> Diagnosis:
        detail = "It ends in a write that was cut short, and never acknowledged."
        if self.mode == "check":
            return problem("journal", detail, RUN_DOCTOR)
        with closing(FileJournal(self.home.journal)) as journal:
            for _ in journal.replay():
                pass
        return repaired("journal", " ".join(journal.notices))

    def _check_graph(self, scan: JournalScan) -> None:
        self.progress("Comparing the graph")
        with self._index_folder(self.home.kuzu) as folder:
            graph = KuzuGraph(folder, scan.state)
            notices = graph.open(scan.position)
            try:
                if fault := index_checks.graph_fault(graph, scan.state):
                    graph.rebuild()
            finally:
                graph.close(scan.position)
        self.findings.append(index_checks.graph_finding(" ".join(notices) or fault, scan.state, self.mode))

    def _load_model(self, config: Config | None) -> Encoder | None:
        if config:
            with self._checking("model"):
                try:
                    encoder = load_encoder(config.model, runtime=config.runtime, progress=self.progress)
                except TreeringError:
                    raise
                except Exception as error:  # each runtime raises its own kinds
                    raise TreeringError(f"Loading {config.model} failed ({error!r}).") from error
                self.findings.append(ok("model", f"{config.model} answers."))
                return encoder
        return None

    def _check_watch_list(self) -> None:
        if not (fault := watch_list.fault(self.home)):
            return
        if self.mode != "fix":
            fix = "`treering doctor --fix` sets it aside. The list of watched paths is lost with it."
            self.findings.append(problem("files", fault, fix))
            return
        kept = shutil.move(self.home.notes_index, store_swap.new_aside_folder(self.home, "damaged-files"))
        lost = ["The list of watched paths is lost; add them again with `treering watch`."]
        self.findings.append(repaired("files", f"{fault} It is now {kept}.", lost))

    @contextmanager
    def _index_folder(self, folder: Path) -> Iterator[Path]:
        """Yields the folder in which to open an index. Opening one repairs it, so a mere check gets a copy."""
        if self.mode != "check":
            yield folder
            return
        with tempfile.TemporaryDirectory() as scratch:
            with suppress(FileNotFoundError, NotADirectoryError):
                shutil.copytree(folder, Path(scratch, folder.name))
            yield Path(scratch, folder.name)

    @contextmanager
    def _checking(self, subject: Subject) -> Iterator[None]:
        """Turns an error in the block into a finding, so that the other checks go on."""
        try:
            yield
        except TreeringError as error:
            self.findings.append(problem(subject, error.cause, error.fix))
        except OSError as error:
            detail = f"{error.filename or self.home.path} cannot be used: {error.strerror or error}."
            self.findings.append(problem(subject, detail, "Check the disk."))
