"""Takes in a repository's shared memory before a read, so that nobody has to run `sync` to receive it."""

from __future__ import annotations

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from treering.errors import Conflict, TreeringError
from treering.graph.model import GLOBAL
from treering.graph.selection import Selection
from treering.service.base import sync_folder
from treering.service.base.config import load_config
from treering.service.base.home import Home
from treering.service.base.project_name import name_in_marker
from treering.service.features.sharing.arrivals import UnknownFile
from treering.service.features.sharing.repo_sync import Syncer
from treering.service.local.imported_repositories import common_folder
from treering.service.local.shared_folder import Bookmark, SharedFolder
from treering.service.schemas.export_and_sync import FileHistory, SyncReport
from treering.service.store.store import Store

log = logging.getLogger("treering")

_CONFLICTS_TOLD = 3
# A first pull of a large folder takes longer. The read then goes on without it.
_LONGEST_WAIT_SECONDS = 20.0


class Puller:
    """Pulls run in a thread of their own, so one that outlasts its hook goes on and is there at the next prompt."""

    def __init__(self, store: Store, home: Home, syncer: Syncer) -> None:
        self._store, self._home, self._syncer = store, home, syncer
        self._pool = ThreadPoolExecutor(1, "treering-pull")
        self._lock = threading.Lock()
        self._running: dict[Path, Future[None]] = {}
        self._notices: dict[Path, list[str]] = {}

    def pull(self, project: str, checkout: Path, seconds: float) -> None:
        """Pulls if the checkout's folder has changed, and waits for that no longer than `seconds`."""
        with self._store.read() as reader:
            # Another store, or a project that was deleted and begun again, has not read the folder.
            reader_name = f"{self._store.position.store_id} {project} {reader.id_seeds(project)[0]}"
        with self._lock:
            if (running := self._running.get(checkout)) is None or running.done():
                folder = SharedFolder(self._home, checkout, reader=reader_name)
                if not (folder.has_changed and project != GLOBAL and common_folder(checkout) and self._is_on()):
                    return
                running = self._running[checkout] = self._pool.submit(self._pull, project, checkout, folder)
        wait([running], min(max(seconds, 0), _LONGEST_WAIT_SECONDS))

    def take_notices(self, checkout: Path) -> list[str]:
        """Returns what the user should hear of a checkout's last pull, once."""
        return self._notices.pop(checkout, [])

    def forget(self, nodes: object) -> None:
        """Drops the notices that wait, since a conflict quotes its records. The next `sync` reports it again."""
        self._notices.clear()

    def close(self) -> None:
        """Waits for the pull in progress."""
        self._pool.shutdown(cancel_futures=True)

    def _is_on(self) -> bool:
        """The setting is read anew, so that turning it off needs no restart."""
        try:
            return load_config(self._home).pull_shared
        except TreeringError:
            return False

    def _pull(self, project: str, checkout: Path, folder: SharedFolder) -> None:
        try:
            self._check_name(project, checkout, folder)
            try:
                report = self._take(project, folder, folder.bookmark)
            except UnknownFile:
                report = self._take(project, folder, folder.bookmark._replace(time=0))
        except Conflict as refusal:
            folder.pass_over()
            self._notices[checkout] = [f"Shared memory was not read. {refusal}"]
        except (TreeringError, OSError) as error:  # the next prompt tries again
            log.warning("The shared memory of %s was not read: %s", checkout, error)
        except Exception:
            folder.pass_over()
            log.exception("The shared memory of %s was not read.", checkout)
        else:
            unread = len(report.problems) + len(folder.problems)
            folder.save_bookmark(reread=bool(unread))
            notices = [f"Conflict in shared memory: {each.message}" for each in report.conflicts[:_CONFLICTS_TOLD]]
            if unread or len(report.conflicts) > _CONFLICTS_TOLD:
                left = f"{sync_folder.FOLDER}/ has {'files that were left out' if unread else 'more conflicts'}"
                notices.append(f"{left}; `treering sync --dry-run` lists them.")
            counts = {"forgotten": report.forgotten, "withdrawn": report.withdrawn}
            if ended := ", ".join(f"{count:,} {how}" for how, count in counts.items() if count):
                notices.append(f"Shared records that no longer hold here: {ended}.")
            if notices := notices + report.warnings:
                self._notices[checkout] = notices

    def _take(self, project: str, folder: SharedFolder, since: Bookmark) -> SyncReport:
        files = ((name, text, FileHistory.model_validate(history)) for name, text, history in folder.entries(since))
        return self._syncer.pull(project, files)

    def _check_name(self, project: str, checkout: Path, folder: SharedFolder) -> None:
        """A file in a repository can name its project, and so a stranger's repository can name one of the user's."""
        with self._store.whole_snapshot() as (whole, _):
            is_claimed = whole.current_name(name_in_marker(checkout)) == project and not folder.was_read_before
            if is_claimed and (
                whole.count(Selection("memories", project)) or whole.count(Selection("events", project))
            ):
                raise Conflict(
                    f"A file in this repository names the project {project}, which you already have.",
                    "If it belongs to that project, run `treering sync` here once.",
                )
