"""Keeps the projects' notes folders and the store in step, in both directions."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from treering.errors import StorageError
from treering.graph import commits
from treering.graph.model import Event, Memory
from treering.graph.records import Op
from treering.service.base.home import Home
from treering.service.features.notes import disk, markup
from treering.service.features.notes.layout import DEFAULT_PAGES, PageLayout, folder_of
from treering.service.features.notes.page_index import INDEX_PAGE, NotePage, PageIndex
from treering.service.features.notes.page_reader import REFUSED_SUFFIX, PageReader
from treering.service.features.notes.page_renderer import PageRenderer, heading_and_text
from treering.service.store.store import Store
from treering.service.text.sanitize import clean

log = logging.getLogger("treering")

_HIDDEN_FIELDS = {"confidence", "hit_at", "used_at", "active_on", "file_hashes", "imported", "root"}
_SHOWN_RELATIONS = {"depends_on", "part_of", "supersedes", "conflicts_with"}
_PLACED_AT_ONCE = 50
# After this many records their pages are written, so that those need not stay in memory.
_PLACED_PER_ROUND = 5_000


class FolderSync:
    """Reads edited pages into the store, and rewrites the pages whose records have changed.

    The caller serialises its use. Only `_on_write` runs on other threads, under the store's lock.
    """

    def __init__(
        self,
        store: Store,
        home: Home,
        index: PageIndex,
        layout: PageLayout,
        renderer: PageRenderer,
        page_reader: PageReader,
    ) -> None:
        self._store, self._home, self._index = store, home, index
        self._layout, self._renderer, self._page_reader = layout, renderer, page_reader
        self._debouncer = disk.Debouncer()
        self._changed: dict[str, None] = {}
        # When every record has to be compared: those that were on a page, and then all that belong on one.
        self._on_pages: Iterator[str] | None = None
        self._in_store: Iterator[str] | None = None
        self._projects: set[str] = set()
        self._dirty: dict[NotePage, None] = {}
        self._failing: set[NotePage] = set()
        self._placed = 0  # records, since their pages were last written
        self.is_on = True  # until it is, no write is queued, since `open` will compare every record
        self.changed_at = 0.0
        self.needs_scan = True
        self.roots = {home.notes.resolve()}
        self._project_at: dict[Path, str] = {}  # by folder, as of the last scan
        with self._store.read():
            self._opened_at = self._store.position
            self._store.subscribe(self._on_write)

    @property
    def _position(self) -> list[object]:
        return list(self._store.position)

    def open(self) -> None:
        """Queues what has changed since the folders were last in step, or every record if that is not known."""
        self._dirty, self._failing = {}, set()
        with self._store.read() as reader:
            projects = reader.project_names()
        if not self._queue_journal_tail():
            self._compare_all()
            with self._store.read():
                self._projects |= set(projects)
                self.changed_at = time.monotonic()
            self._index.set("position", [self._opened_at.store_id, None])
            self._index.save()
        if self.changed_at:
            self._drop_refused(projects, self._names_forgotten)

    def _queue_journal_tail(self) -> bool:
        store_id, seq = self._index.settings.get("position", (None, None))
        if store_id != self._opened_at.store_id or seq is None or seq > self._opened_at.seq:
            return False
        with suppress(StorageError):
            for record in self._store.records_since((store_id, seq)) or ():
                with self._store.read():
                    self._on_write(record["ops"])
            return True
        return False

    def _compare_all(self) -> None:
        def stored_ids() -> Iterator[str]:
            state = self._store.state
            statements = (("statements", project) for project in state.project_names())
            for group in ("events",), *statements:
                yield from (node.id for node in state.scan(group))

        self._on_pages, self._in_store = self._index.saved_ids(), stored_ids()

    @property
    def _has_queue(self) -> bool:
        return bool(self._changed or self._on_pages or self._in_store)

    def _on_write(self, ops: list[Op]) -> None:
        """Queues the records whose pages a write to the store may have changed."""
        for op in ops if self.is_on else ():
            if op["op"] != "put":
                if op["relation"] not in _SHOWN_RELATIONS:
                    continue
                self._changed |= {op["target"]: None, op["source"]: None}
            elif (
                _HIDDEN_FIELDS.issuperset(op["set"])
                or op["set"].get("thread")
                or op["set"].get("source") == commits.SOURCE
            ):
                continue
            elif op["type"] == "project":
                self._projects.add(op["id"])
            else:
                self._changed[op["id"]] = None
            self.changed_at = time.monotonic()

    def on_change(self, paths: set[Path]) -> None:
        """Sets `needs_scan` if any of these paths is one of the `roots`, or a page that someone else has changed."""
        self.needs_scan |= not paths.isdisjoint(self.roots)
        for path in paths:
            if path.suffix == ".md" and not self.roots.isdisjoint(path.parents) and not self._is_own_write(path):
                self.needs_scan = True

    def _is_own_write(self, path: Path) -> bool:
        for folder in self._project_at.keys() & path.parents:
            name = path.relative_to(folder)
            page = self._index.find(self._project_at[folder], name.as_posix())
            return name.parts[0] in disk.NOT_PAGES or bool(page and page.signature == disk.signature(path))
        return False

    def read(self, at_once: bool = False) -> None:
        """Takes in the pages that have changed and then settled, or `at_once` all changed ones."""
        self._debouncer.next_scan()
        with self._store.read() as reader:
            projects = reader.project_names()
        notes = self._home.notes.resolve()
        self._project_at = {Path(os.path.realpath(folder_of(self._home, project))): project for project in projects}
        # A project's folder may be a link, into a vault for instance.
        self.roots = {notes, *(folder for folder in self._project_at if folder.parent != notes)}
        changed = []
        for project in projects:
            found, pages = disk.scan(str(folder_of(self._home, project))), self._index.signatures(project)
            found |= dict.fromkeys(pages.keys() - found.keys(), "")
            changed += [
                (self._index.page(project, name), signature)
                for name, signature in found.items()
                if pages.get(name) != signature
            ]
        for page, signature in changed:
            scans = disk.SCANS_IF_INCOMPLETE if at_once else self._debouncer.count((page.project, page.name), signature)
            if scans >= (disk.SCANS_IF_COMPLETE if signature else disk.SCANS_IF_INCOMPLETE):
                try:
                    self._mark_dirty(self._page_reader.read(page, signature, scans < disk.SCANS_IF_INCOMPLETE))
                except OSError as error:
                    self._warn_once(page, error)
        self.needs_scan = self._debouncer.waiting

    def write(self, seconds: float = float("inf")) -> bool:
        """Writes the pages that are out of date, for about that long. Returns True if the time ran out."""
        deadline = time.monotonic() + seconds
        while True:
            self._write_round(deadline)
            if time.monotonic() >= deadline or not self._has_queue:
                return time.monotonic() >= deadline

    def _write_round(self, deadline: float) -> None:
        while self._has_queue and self._placed < _PLACED_PER_ROUND and time.monotonic() < deadline:
            self._place()
        with self._store.read():
            projects, self._projects = self._projects, set()
        for project in projects:
            self._mark_dirty([self._index.page(project, INDEX_PAGE)])
        for page in sorted(self._dirty, key=lambda page: page.name == INDEX_PAGE):
            if time.monotonic() >= deadline:
                break
            self._write(page)
        else:
            self._placed = 0
        self._index.save()
        if not self._dirty:
            self._index.release()

    def save_position(self) -> None:
        """Records the journal's position if every page is up to date, from which the next start goes on."""
        with self._store.read():
            behind = self._has_queue or self._projects or self._dirty
            if not behind and self._index.settings.get("position") != self._position:
                self._index.set("position", self._position)
        self._index.save()

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Removes forgotten text from the files. Pages that were never written cannot hold it, and are skipped."""
        self.read(at_once=True)
        while self._changed or self._on_pages:
            self._place()
        projects = {node.project for node in nodes}
        for page in [page for page in self._dirty if page.signature and page.project in projects]:
            self._write(page)
        self._index.save()
        if any(isinstance(node, Event) for node in nodes):
            self._index.scrub()
        marks = [
            markup.one_line(text)
            for node in nodes
            for text in (node.id, node.title if isinstance(node, Event) else node.text)
        ]
        self._drop_refused(projects, lambda text: any(mark in text for mark in marks))
        for project, name in list(self._page_reader.conflicted):
            if project in projects:
                self._blank_out(folder_of(self._home, project) / name, nodes)

    def warnings(self, project: str) -> list[str]:
        """Returns a message for each of a project's pages that is left alone for its conflict markers."""
        return [message for (own, _), message in self._page_reader.conflicted.items() if own == project]

    def _blank_out(self, path: Path, nodes: Sequence[Event | Memory]) -> None:
        """Takes forgotten texts out of a page that cannot be written anew."""
        with suppress(FileNotFoundError):
            signature, text = disk.signature(path), path.read_text("utf-8", "replace")
            for node in nodes:
                shown = (node.title, node.description) if isinstance(node, Event) else heading_and_text(node)
                for words in sorted(filter(None, shown), key=len, reverse=True):
                    text = text.replace(markup.escape(words), "[forgotten]")
            disk.replace(path, text, signature)

    def drop_project(self, project: str) -> None:
        """Deletes the pages of a project that is gone, and queues their records. Files with unread edits stay."""
        folder = folder_of(self._home, project)
        for page in [self._index.page(project, name) for name in self._index.signatures(project)]:
            for node_id in filter(None, (page.event, *page.entries)):
                self._index.remove(node_id)
                with self._store.read():
                    self._changed[node_id] = None
            if disk.signature(folder / page.name) == page.signature:
                (folder / page.name).unlink(missing_ok=True)
            self._index.drop_page(page)
        self._dirty = {page: None for page in self._dirty if page.project != project}
        self._index.save()
        for inner, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                os.rmdir(inner)

    def _drop_refused(self, projects: Iterable[str], unwanted: Callable[[str], bool]) -> None:
        for project in list(projects):
            for refused in folder_of(self._home, project).rglob(f"*{REFUSED_SUFFIX}"):
                if unwanted(markup.one_line(refused.read_text("utf-8", "replace"))):
                    refused.unlink()

    def _names_forgotten(self, text: str) -> bool:
        """Tells whether a text has a forgotten node's id, the only trace of one that another node forgot."""
        with self._store.read() as reader:
            nodes = (reader.find_node(key) for key in re.findall(r"[em][0-9]{12}", text))
            return any(node and node.forgotten for node in nodes)

    def _place(self) -> None:
        """Assigns a batch of the queued records to pages, and marks those pages dirty."""
        with self._store.read() as reader:
            if not self._changed:
                self._take_next()
            for node_id in list(islice(self._changed, _PLACED_AT_ONCE)):
                del self._changed[node_id]
                try:
                    # A new version takes the place of the old one, so that one goes first.
                    for key in (*reader.targets("supersedes", node_id), node_id):
                        self._mark_dirty(self._layout.place(reader, key))
                except StorageError:
                    self._changed[node_id] = None
                    raise
                self._placed += 1
        time.sleep(0)  # the lock is not fair, and a request may be waiting for it

    def _take_next(self) -> None:
        """Queues the next batch of a comparison of all records."""
        try:
            batch = dict.fromkeys(islice(self._on_pages or self._in_store or (), _PLACED_AT_ONCE))
        except BaseException:
            self._compare_all()  # the error has ended the iterator
            raise
        self._changed |= batch
        if not batch:
            self._on_pages, self._in_store = None, self._in_store if self._on_pages else None

    def _mark_dirty(self, pages: Iterable[NotePage]) -> None:
        for page in pages:
            self._dirty[page] = self._dirty[self._index.page(page.project, INDEX_PAGE)] = None

    def _write(self, page: NotePage) -> None:
        """Writes one page. It stays dirty if it has an edit that has not been read, or cannot be written."""
        with self._store.read() as reader:
            is_gone = reader.find_project(page.project) is None
        try:
            if is_gone:
                self.drop_project(page.project)
            elif self._replace(page):
                self._dirty.pop(page, None)
                self._failing.discard(page)
        except OSError as error:
            self._warn_once(page, error)

    def _replace(self, page: NotePage) -> bool:
        """Rewrites or deletes a page's file. Returns False if the file has an edit that has not been read."""
        folder = folder_of(self._home, page.project)
        path = folder / page.name
        if page.name == INDEX_PAGE:
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            for inner in folder, folder / "decisions", folder / "events":
                inner.mkdir(mode=0o700, exist_ok=True)
            for default in (self._index.page(page.project, name) for name in DEFAULT_PAGES):
                if not default.signature:
                    self._write(default)
        if disk.signature(path) != page.signature:
            return False
        old = path.read_bytes().decode("utf-8-sig", "replace") if page.signature else ""
        with self._store.read() as reader:
            shows_event = reader.node(page.event) is not None
        if not (page.entries or page.name in (INDEX_PAGE, *DEFAULT_PAGES) or shows_event):
            # A file that never held an entry is someone's new note, and is left to them.
            if page.signature and not (page.revision or page.event or markup.parse(old).stamp):
                self._index.mark_unsaved(page)
                return True
            path.unlink(missing_ok=True)
            self._index.remove(page.event)
            self._index.drop_page(page)
            return True
        rendering = self._renderer.render(page, clean(markup.front_matter(old.replace("\r\n", "\n"))))
        signature = page.signature if rendering.text == old else disk.replace(path, rendering.text, page.signature)
        if signature is None:
            return False
        page.signature, page.revision = signature, rendering.revision
        page.entries |= rendering.entries
        self._index.mark_unsaved(page)
        return True

    def _warn_once(self, page: NotePage, error: OSError) -> None:
        if page not in self._failing:
            log.warning("In the notes, %s cannot be used: %s.", str(page), error.strerror)
        self._failing.add(page)
