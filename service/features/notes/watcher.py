"""The use cases of the notes, and the thread that keeps the files and the store in step."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from treering.errors import StorageError, TreeringError
from treering.graph.callers import author
from treering.graph.model import Event, Memory
from treering.service.base.home import Home
from treering.service.base.retention import Interval
from treering.service.features.capture import Handoffs
from treering.service.features.importers import find_ended_lines
from treering.service.features.notes import store_switch
from treering.service.features.notes.event_edits import EventEdits
from treering.service.features.notes.file_monitor import FileMonitor
from treering.service.features.notes.folder_sync import FolderSync
from treering.service.features.notes.layout import PageLayout, folder_of
from treering.service.features.notes.memory_edits import SOURCE
from treering.service.features.notes.page_index import PageIndex
from treering.service.features.notes.page_reader import PageReader
from treering.service.features.notes.page_renderer import PageRenderer
from treering.service.features.notes.watched_paths import WatchedPaths
from treering.service.memories.auto_link import AutoLinker
from treering.service.planning.events import Events
from treering.service.planning.transitions import Transitions
from treering.service.schemas.imports import ImportReport
from treering.service.schemas.notes import EndedLineList, NoteText, WatchList, WatchView
from treering.service.store.store import Store

log = logging.getLogger("treering")

# While a changed file settles, it is compared again this often.
_SETTLE_SECONDS = 0.7
# Pages are written after a pause in the store's writes. A stream of writes that never pauses is still shown this often.
_QUIET_SECONDS = 0.6
_LONGEST_LAG_SECONDS = 30.0
# Long work is done a slice at each of the monitor's ticks, which leaves the interpreter to requests in between.
_SLICE_SECONDS = 0.1
# When another node updates a hand-off, nothing is written to the journal, so shared stores are asked this often.
_HANDOFF_SECONDS = 5.0
# After a kill, the start reads this much of the journal again.
_POSITION_SECONDS = 60.0


class Notes:
    """Shows each project as a folder of Markdown pages, and takes in edits of those and of watched paths.

    A node of a shared store copies nothing to its disk until it is first asked for a folder or to watch a path.
    """

    def __init__(
        self,
        store: Store,
        home: Home,
        linker: AutoLinker,
        events: Events,
        transitions: Transitions,
        handoffs: Handoffs,
        ready: threading.Event,
    ) -> None:
        self._store, self._home, self._handoffs, self._ready = store, home, handoffs, ready
        store_switch.switch_to(home, store.position.store_id)
        self._index = index = PageIndex(home.notes_index)
        layout = PageLayout(index, home)
        renderer = PageRenderer(store, index, layout)
        page_reader = PageReader(
            store, home, linker, index, renderer, partial(EventEdits, store, home, events, transitions, index)
        )
        self._folders = FolderSync(store, home, index, layout, renderer, page_reader)
        self._folders.is_on = not store.shared or home.has_notes()
        self._watches = WatchedPaths(store, linker, home, index)
        self._scan, self._idle_round = Interval(_SETTLE_SECONDS), Interval(_QUIET_SECONDS)
        self._refreshed_at, self._written_at, self._unfinished = 0.0, time.monotonic(), False
        self._handoff_check, self._position_save = Interval(_HANDOFF_SECONDS), Interval(_POSITION_SECONDS)
        self._lock = threading.RLock()
        self._opened = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="treering-notes", daemon=True)

    def start(self) -> None:
        """Starts the thread that keeps the files and the store in step."""
        self._thread.start()

    def step(self) -> None:
        """Scans every file once and writes all that is out of date. Tests call it in place of the thread."""
        with self._locked():
            self._folders.read()
            self._watches.read()
            self._folders.write()
            self._refresh_handoffs()

    def folder(self, project: str) -> str:
        """Returns a project's folder, up to date in both directions. A new project gets empty pages to type into."""
        with self._store.transaction("project") as tx:
            tx.project(project)
        with self._locked():
            self._folders.read(at_once=True)
            self._folders.write()
            self._handoffs.update_pages(project)
        if not (folder := folder_of(self._home, project)).is_dir():
            raise StorageError(f"{folder} cannot be written.", "Check the disk and its rights.")
        return str(folder)

    def warnings(self, project: str) -> list[str]:
        """Returns why any of a project's pages is not being read."""
        with self._locked():
            return self._folders.warnings(project)

    def watch(self, project: str, path: str) -> ImportReport:
        """Imports a Markdown file or folder, now and whenever it changes."""
        with self._locked():
            return self._watches.add(project, path)

    def unwatch(self, project: str, path: str) -> WatchView:
        """Stops watching a path. What was read from it stays."""
        with self._locked():
            return self._watches.remove(project, path).view()

    def watched(self, project: str | None) -> WatchList:
        """Returns the watched paths of one project, or of all."""
        if not self._folders.is_on:
            return WatchList(watches=[])
        with self._locked():
            return WatchList(watches=[watch.view() for watch in self._watches.all if project in (None, watch.project)])

    def ended_lines(self, note: NoteText) -> EndedLineList:
        """Returns the lines of a file's text that no longer hold here."""
        with self._store.snapshot() as reader:
            return EndedLineList(ended=find_ended_lines(reader, note.project, note.path, note.text))

    def read_edits(self) -> None:
        """Takes in every edit of a page now."""
        with self._locked():
            self._folders.read(at_once=True)

    def move(self, old: str, new: str | None) -> None:
        """Removes the folder of a project that is gone. Its watches go to the one that it has become, if any."""
        with self._locked():
            self._watches.move(old, new)
            self._folders.drop_project(old)

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Removes the text of forgotten nodes from the pages."""
        if self._folders.is_on:
            with self._locked():
                self._folders.forget(nodes)

    def stop(self) -> None:
        """Stops the thread and waits for it."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def close(self) -> None:
        """Stops the thread, writes pages for a moment longer, and records whether they are all up to date."""
        self.stop()
        if not self._opened:
            return
        try:
            with self._locked():
                self._folders.write(5 * _SLICE_SECONDS)
                self._folders.save_position()
        except (TreeringError, OSError) as error:
            log.warning("The notes will be brought up to date at the next start: %s", error)
        finally:
            with self._lock:
                self._index.close()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Holds the notes' lock, and makes the notes the author of any write. The first use loads the page index."""
        with self._lock:
            token = author.set(SOURCE)
            try:
                if not self._opened or self._index.is_lost:
                    self._opened, self._folders.is_on = False, True
                    self._index.load()
                    self._folders.open()
                    self._opened = True
                    # Before anything is placed, so that pages which the index lacks are adopted and not doubled.
                    self._folders.read(at_once=True)
                yield
            finally:
                author.reset(token)

    def _refresh_handoffs(self) -> None:
        changed_at = self._folders.changed_at
        if changed_at != self._refreshed_at or (self._store.shared and self._handoff_check.is_due()):
            self._handoffs.update_all_pages()
            self._refreshed_at = changed_at

    def _run(self) -> None:
        """Reads edits and writes pages at each of the monitor's ticks that has work. A fault is logged once."""
        monitor, fault = FileMonitor(self._folders.roots, self._stopping), ""
        changed: set[Path] = set()
        for paths in monitor.ticks():
            changed |= paths
            busy = changed or self._unfinished or self._folders.needs_scan or self._watches.needs_scan
            if not (self._folders.is_on and self._ready.is_set() and (self._idle_round.is_due() or busy)):
                continue
            try:
                with self._locked():
                    monitor.roots = self._folders.roots | self._watches.roots
                    self._read_edits(changed)
                    changed.clear()
                    self._write_slice()
                fault = ""
            except Exception as error:
                if repr(error) != fault:
                    unforeseen = not isinstance(error, TreeringError)
                    log.warning("The notes are behind, and will be tried again: %s", error, exc_info=unforeseen)
                fault = repr(error)
                self._stopping.wait(_SETTLE_SECONDS)

    def _read_edits(self, changed: set[Path]) -> None:
        sources = self._folders, self._watches
        if changed:
            for source in sources:
                source.on_change(changed)
        if (stale := [source for source in sources if source.needs_scan]) and self._scan.is_due():
            for source in stale:
                source.read()

    def _write_slice(self) -> None:
        now = time.monotonic()
        if now - self._folders.changed_at >= _QUIET_SECONDS or now - self._written_at >= _LONGEST_LAG_SECONDS:
            self._unfinished = self._folders.write(_SLICE_SECONDS)
            self._written_at = self._written_at if self._unfinished else now
            if not self._unfinished and self._position_save.is_due():
                self._folders.save_position()
            self._refresh_handoffs()
