"""Brings a repository's imported documents and history up to date. Hooks start it as a process of its own."""

from __future__ import annotations

import hashlib
import re
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from treering.errors import TreeringError
from treering.service.base.home import Home, create_data_folder
from treering.service.base.project_name import derive_project_name
from treering.service.client import upload
from treering.service.client.branch_reports import BranchWatch
from treering.service.client.git_repository import GitRepository
from treering.service.client.history import HistoryReport, import_history
from treering.service.client.import_places import is_rules_file
from treering.service.client.import_selection import select
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.hooks.repository_check import LastCheck, import_setting, stamps_of
from treering.service.local.imported_repositories import ImportedRepository, RepositoryFiles, common_folder, register

# When the next catch-up is due although no watched file has changed: after one that finished, and one that did not.
_RECHECK_SECONDS, _RETRY_SECONDS = 3600, 120
# Every hook looks at each of these, so in a large repository only the rules, the decisions and a few more are watched.
_WATCHED_DOCUMENTS = 200
_LARGE_BYTES = 2**20
_RULES_OR_DECISIONS = re.compile(r"rules|instructions|adr|decision", re.IGNORECASE)
# A repository's first rules file or decision record is likely to appear in one of these.
_USUAL_FOLDERS = (".", ".claude", ".claude/rules", ".cursor/rules", ".github", "doc/adr", "docs/adr", "docs/decisions")


class CatchUp(NamedTuple):
    """What a catch-up sent. A part is None if it had nothing to send, or failed."""

    documents: Json | None = None
    history: HistoryReport | None = None
    problem: str = ""


def main() -> None:
    """Catches up the checkout and project that the arguments name, and imports a new one if the settings say so."""
    home, checkout, project = Home(), Path(sys.argv[1]), sys.argv[2]
    with closing(Session()) as session, suppress(Timeout):
        catch_up(session, home, checkout, project, import_new=bool(import_setting(home)))


def settle_branches() -> None:
    """Reports the merged and deleted branches of the folder and project that the arguments name."""
    with closing(Session()) as session, suppress(TreeringError, OSError):
        if watch := BranchWatch.of(session.home, sys.argv[1]):
            watch.report(lambda body: session.post("/branches", **body), sys.argv[2], recheck=True)


def catch_up(
    session: Session,
    home: Home,
    checkout: Path,
    project: str,
    *,
    import_new: bool,
    progress: Callable[[str], object] = str,
) -> CatchUp:
    """Sends what has changed in a checkout's repository. Raises `Timeout` if another process is doing that.

    A repository that has never been imported goes into `project`, if `import_new` is set.
    """
    if (common := common_folder(checkout)) is None:
        return CatchUp()
    files = RepositoryFiles.of(home, common)
    create_data_folder(home)
    files.lock.parent.mkdir(exist_ok=True)
    with FileLock(files.lock).acquire(blocking=False):
        record = files.read()
        if record and record.project != project and record.origin != derive_project_name(common):
            files.record.unlink()
        if not files.read() and import_new:
            register(home, checkout, project, documents=True, history=True)
        if (record := files.read()) is None:
            return CatchUp()
        # Saved first, so that hooks start no more processes meanwhile, nor at once after a failure.
        check = LastCheck.read(files)._replace(checkout=str(checkout), stamps={}, due=time.time() + _RETRY_SECONDS)
        check.save(files)
        try:
            return _send_changes(session, files, record, check, progress)
        except (TreeringError, OSError) as error:
            LastCheck.read(files)._replace(problem=str(error)).save(files)
            return CatchUp(problem=str(error))


def _send_changes(
    session: Session,
    files: RepositoryFiles,
    record: ImportedRepository,
    check: LastCheck,
    progress: Callable[[str], object],
) -> CatchUp:
    git, root = GitRepository(Path(check.checkout)), Path(record.root)
    # The worktree that the documents came from may have been removed.
    selection = select(root, record.exclude) if record.documents and root.is_dir() else None
    documents = selection.files if selection else []
    # Stamped before they are read, so that a change during the import is noticed by the next hook.
    stamps = stamps_of([*git.head_files(), *(_watched(root, documents) if selection else ())])
    digest = hashlib.sha256(ascii(stamps_of(documents)).encode()).hexdigest()
    (check := check._replace(stamps=stamps)).save(files)
    if git.is_mid_operation():
        return CatchUp()

    def send_history() -> HistoryReport | None:
        checkout = Path(check.checkout)
        return import_history(session, record.project, checkout, progress=progress) if record.history else None

    # The documents hold the rules, so they go first, unless storing them would take long.
    is_large = sum(file.stat().st_size for file in documents) > _LARGE_BYTES
    history, sent, problem = send_history() if is_large else None, None, ""
    if selection and digest != check.documents:
        try:
            sent = upload.import_selected(session, record.project, [selection], wait=False, progress=progress)
            check = check._replace(documents=digest)
        except TreeringError as error:  # the history is still worth having
            problem = str(error)
        check.save(files)
    history = history or send_history()
    check._replace(due=time.time() + (_RETRY_SECONDS if problem else _RECHECK_SECONDS), problem=problem).save(files)
    return CatchUp(sent, history, problem)


def _watched(root: Path, documents: list[Path]) -> list[Path]:
    """Chooses the documents that hooks look at, with their folders, whose stamps tell of a file that is new."""

    def importance(file: Path) -> list[bool]:
        return [not is_rules_file(file), not _RULES_OR_DECISIONS.search(str(file).removeprefix(str(root)))]

    chosen = sorted(documents, key=importance)[:_WATCHED_DOCUMENTS]
    return [*chosen, *(file.parent for file in chosen), *(root / name for name in _USUAL_FOLDERS)]
