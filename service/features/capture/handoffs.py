"""Stores the hand-offs, one for each session and line of work, and mirrors them as Markdown pages.

Each node writes its own pages into a project's notes folder: one for each hand-off in `batons/`, and the latest with
links to the others in `essence.md`.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from treering.graph.callers import caller
from treering.graph.side_files import SideFile, SideFiles
from treering.service.base.home import Home, file_name
from treering.service.base.side_files import FolderFiles
from treering.service.features.capture.handoff_note import (
    HandoffItem,
    HandoffNote,
    current_version,
    outdated_quotes,
    render,
)
from treering.service.memories.turn_quotes import session_of
from treering.service.schemas.sessions import HANDOFF_BUDGET, Handoff, HandoffQuery
from treering.service.store.store import Store
from treering.service.text.tokens import count_tokens

log = logging.getLogger("treering")

_PAGE_BUDGET = 1_500
_KEPT_PER_PROJECT = 50


class _CachedNote(NamedTuple):
    file: SideFile | None  # as it was listed before it was read
    note: HandoffNote | None  # None if it is damaged


class Handoffs:
    """Reads, saves and caches every project's hand-offs, and keeps their pages current."""

    def __init__(self, store: Store, files: SideFiles, home: Home) -> None:
        self._store, self._files, self._home = store, files, home
        self._lock = threading.RLock()
        self._cache: dict[str, dict[str, _CachedNote]] = {}  # by path
        # What each of this node's pages was made from: the hand-off, the versions of its memories, and its marks.
        self._page_inputs: dict[str, dict[str, tuple[HandoffNote, list[str | None]]]] = {}

    @contextmanager
    def locked(self, project: str) -> Iterator[None]:
        """Locks a project's hand-offs across nodes, and catches up with what the last holder wrote.

        Hold it from `working_copy` to `save`, and around `drop` and `remove_sessions`.
        """
        with self._files.locked(_folder(project)):
            self._store.catch_up()
            yield

    def _notes_of(self, project: str) -> list[HandoffNote]:
        """Returns a project's hand-offs, the latest first."""
        with self._lock:
            cached = self._cache.get(project, {})
            if self._store.shared or not cached:
                files = (file for file in self._files.list_files(_folder(project)) if file.path.endswith(".json"))
                cached = {file.path: self._load(project, file, cached.get(file.path)) for file in files}
                self._cache.pop(project, None)
                self._cache |= {project: cached} if cached else {}
            return sorted((each.note for each in cached.values() if each.note), key=lambda note: note.at, reverse=True)

    def _own_notes(self, project: str) -> list[HandoffNote]:
        """Returns the caller's hand-offs. They quote turns, so nobody else is shown them."""
        return [note for note in self._notes_of(project) if note.owner == caller.get().person]

    def _best(self, projects: Iterable[str], line: str | None, session: str | None) -> HandoffNote | None:
        """Picks that session's own hand-off, else the latest on that line, else the latest of all."""
        found = (note for project in projects for note in self._own_notes(project))
        return max(found, key=lambda note: (note.session == session, note.line == line, note.at), default=None)

    def working_copy(self, project: str, session: str, line: str, at: datetime) -> HandoffNote:
        """Returns a copy of a session's hand-off. A session that is new to a line carries on from the one before it."""
        on_line = [note for note in self._own_notes(project) if note.line == line]
        if own := next((note for note in on_line if note.session == session), None):
            return own.model_copy(deep=True)
        last = next((note.model_copy(deep=True) for note in on_line if line and note.at <= at), None)
        sections = last.sections | {"intent": last.sections.get("intent", [])[:1], "state": []} if last else {}
        owner = caller.get().person
        return HandoffNote(project=project, session=session, line=line, owner=owner, at=at, sections=sections)

    def save(self, note: HandoffNote) -> None:
        """Stores a hand-off and writes its page. A project's oldest are deleted beyond a fixed number."""
        with self._lock:
            others = [other for other in self._notes_of(note.project) if other.name != note.name]
            notes = sorted([note, *others], key=lambda each: each.at, reverse=True)
            self._write(note)
            for old in notes[_KEPT_PER_PROJECT:]:
                self._files.delete(old.project, _path(old))
                del self._cache[old.project][_path(old)]
            self._write_pages(note.project, notes[:_KEPT_PER_PROJECT], [note])

    def drop(self, project: str, unwanted: Callable[[HandoffItem], bool]) -> None:
        """Removes the unwanted items from all of a project's hand-offs."""
        with self._lock:
            for note in self._notes_of(project):
                kept = {name: [item for item in items if not unwanted(item)] for name, items in note.sections.items()}
                if kept != note.sections:
                    self._write(note.model_copy(update={"sections": kept}))
            self.update_pages(project)

    def remove_sessions(self, project: str, sessions: Collection[str]) -> None:
        """Deletes the hand-offs of these sessions, and what later sessions carried on from them."""
        with self._lock:
            for note in self._notes_of(project):
                if note.session in sessions:
                    self._files.delete(project, _path(note))
                    del self._cache[project][_path(note)]
            self.drop(project, lambda item: session_of(item.source) in sessions)

    def move(self, old: str, new: str | None) -> None:
        """Gives a project's hand-offs to the one that it has become, or with None deletes them."""
        with self.locked(old), self.locked(new) if new else nullcontext(), self._lock:
            newer = {note.name for note in self._notes_of(new)} if new else ()
            for note in self._notes_of(old) if new else ():
                if note.name not in newer:
                    self._write(note.model_copy(update={"project": new}))
            for file in self._files.list_files(_folder(old)):
                self._files.delete(file.project, file.path)
            self._cache.pop(old, None)
            self._write_pages(old, [], [])
            if new:
                self.update_pages(new)

    def update_all_pages(self) -> None:
        """Brings the pages of every project up to date."""
        with self._store.read() as reader:
            projects = reader.project_names()
        for project in projects:
            self.update_pages(project)

    def update_pages(self, project: str) -> None:
        """Rewrites the pages whose hand-offs have changed, or whose memories were replaced, removed or restored."""
        with self._lock:
            notes, page_inputs = self._notes_of(project), self._page_inputs.get(project, {})
            stale = [note for note in notes if page_inputs.get(note.name) != (note, self._versions(note))]
            if stale or project not in self._page_inputs or len(page_inputs) != len(notes):
                self._write_pages(project, notes, stale)

    def _load(self, project: str, file: SideFile, cached: _CachedNote | None) -> _CachedNote:
        if cached and cached.file == file:
            return cached
        try:
            data = self._files.read(project, file.path)
            return _CachedNote(file, None if data is None else HandoffNote.model_validate_json(data))
        except ValueError:
            log.warning("The hand-off %s cannot be read, and is skipped.", file.path)
            return _CachedNote(file, None)

    def _write(self, note: HandoffNote) -> None:
        self._files.write(note.project, _path(note), note.model_dump_json(exclude_defaults=True).encode())
        self._cache.setdefault(note.project, {})[_path(note)] = _CachedNote(None, note)

    def _versions(self, note: HandoffNote) -> list[str | None]:
        ids = [item.memory for items in note.sections.values() for item in items if item.memory]
        with self._store.read() as reader:
            versions = [memory.id if (memory := current_version(reader, key)) else None for key in ids]
            return [*versions, *outdated_quotes(reader, note)]

    def _write_pages(self, project: str, notes: list[HandoffNote], stale: list[HandoffNote]) -> None:
        if self._store.shared and not self._home.has_notes():
            return
        folder, names = self._home.notes / file_name(project), {note.name for note in notes}
        page_inputs = self._page_inputs.get(project, {})
        for note in stale:
            versions = self._versions(note)
            self._write_page(project, folder / "batons" / f"{note.name}.md", render(self._store, note, _PAGE_BUDGET))
            page_inputs[note.name] = note, versions
        for page in folder.glob("batons/*.md"):
            if page.stem not in names:
                page.unlink(missing_ok=True)
        if notes:
            self._write_page(project, folder / "essence.md", self._overview(*notes))
        elif (folder / "batons").is_dir():
            (folder / "essence.md").unlink(missing_ok=True)
        self._page_inputs[project] = {name: made_from for name, made_from in page_inputs.items() if name in names}

    def _write_page(self, project: str, page: Path, text: str) -> None:
        with suppress(OSError):
            if page.read_text("utf-8", "replace") == f"{text}\n":
                return
        path = page.relative_to(self._home.path).as_posix()
        FolderFiles(self._home.path).write(project, path, f"{text}\n".encode(errors="replace"))

    def _overview(self, latest: HandoffNote, *others: HandoffNote) -> str:
        lines = [render(self._store, latest, _PAGE_BUDGET), *(["", "## Other sessions"] if others else [])]
        for note in others:
            label = " ".join(filter(None, (f"{note.at:%Y-%m-%d %H:%M}", note.agent, note.line or note.session)))
            lines.append(f"- [{label}](batons/{quote(note.name)}.md)")
        return "\n".join(lines)

    def latest(self, query: HandoffQuery) -> Handoff:
        """Answers a request for the hand-off that best fits a session and line, from one project or from all."""
        with self._store.read() as reader:
            projects = [query.project] if query.project else reader.project_names()
        if not (note := self._best(projects, query.line, query.session)):
            return Handoff(project=query.project)
        text = render(self._store, note, query.budget)
        return Handoff(
            text=text, tokens=count_tokens(text), project=note.project, session=note.session, line=note.line or None
        )

    def text(
        self, project: str, *, line: str | None = None, session: str | None = None, budget: int = HANDOFF_BUDGET
    ) -> str:
        """Returns the project's hand-off that best fits a session and line as Markdown, or "" if there is none."""
        note = self._best([project], line, session)
        return render(self._store, note, budget) if note else ""


def _folder(project: str) -> str:
    return f"sessions/{file_name(project)}/batons"


def _path(note: HandoffNote) -> str:
    return f"{_folder(note.project)}/{note.name}.json"
