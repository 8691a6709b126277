"""Imports Markdown from outside the notes folders whenever it changes. These files are never written."""

from __future__ import annotations

import logging
import os
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from treering.errors import InvalidInput, NotFound, TreeringError
from treering.service.base import import_sources
from treering.service.base.home import Home
from treering.service.features.importers import mirror_markdown
from treering.service.features.notes import disk
from treering.service.features.notes.page_index import PageIndex
from treering.service.memories.auto_link import AutoLinker
from treering.service.schemas.imports import ImportFile, ImportReport
from treering.service.schemas.notes import WatchView
from treering.service.store.store import Store

log = logging.getLogger("treering")


class Watch(BaseModel):
    """A file or folder that is imported into a project whenever it changes, as the page index stores it."""

    project: str
    path: str
    files: dict[str, str] = {}  # the signatures of those that were read, by path
    problem: str = ""

    def view(self) -> WatchView:
        """Returns the watch as a reply."""
        problem = self.problem if os.path.exists(self.path) else "It is not there at present."
        return WatchView(project=self.project, path=self.path, files=len(self.files), problem=problem)


class WatchedPaths:
    """Holds the list of watches and imports their changes. The caller serialises its use."""

    def __init__(self, store: Store, linker: AutoLinker, home: Home, index: PageIndex) -> None:
        self._store, self._linker, self._home, self._index = store, linker, home, index
        self._debouncer = disk.Debouncer()
        self._texts: dict[tuple[str, str], str] = {}  # by project and path, as last read; never stored
        self.needs_scan = True

    @cached_property
    def all(self) -> list[Watch]:
        """The watches of every project. The page index must be loaded before the first use."""
        return [Watch(**saved) for saved in self._index.settings.get("watches", [])]

    @property
    def roots(self) -> set[Path]:
        """The watched files and folders."""
        return {Path(watch.path) for watch in self.all}

    def add(self, project: str, path: str) -> ImportReport:
        """Imports a path and starts to watch it, in place of any earlier watch of it for that project."""
        resolved, notes = _resolve(path), self._home.notes.resolve()
        if not os.path.exists(resolved):
            raise NotFound(f"There is no file or folder {resolved}.", "Check the path.")
        if resolved.is_relative_to(notes):
            raise InvalidInput(f"{resolved} is among the notes, which are watched already.", "Just edit it.")
        if not (resolved.is_dir() or resolved.is_file()):
            raise InvalidInput(
                f"{resolved} is neither a file nor a folder.", "Give a Markdown file, or a folder of them."
            )
        if resolved.is_file():
            import_sources.read_file(resolved)
        watch = Watch(project=project, path=str(resolved))
        found = self._signatures(watch)
        report = self._merge(watch, found, self._read(watch, list(found)))
        linked = import_sources.linked_folders(resolved)
        report.warnings += [f"{link} is a link to a folder, so it is skipped. Watch it by itself." for link in linked]
        self.all[:] = [*(other for other in self.all if (other.project, other.path) != (project, watch.path)), watch]
        self._save()
        return report

    def remove(self, project: str, path: str) -> Watch:
        """Stops watching a path. What was imported from it stays."""
        wanted = project, str(_resolve(path))
        if (watch := next((watch for watch in self.all if (watch.project, watch.path) == wanted), None)) is None:
            raise NotFound(f"{path} is not watched for {project!r}.", "`treering watch --list` shows what is.")
        self.all.remove(watch)
        self._save()
        return watch

    def move(self, old: str, new: str | None) -> None:
        """Gives a project's watches to another, or with None ends them."""
        if moved := [watch for watch in self.all if watch.project == old]:
            taken = {watch.path for watch in self.all if watch.project == new}
            self.all[:] = [watch for watch in self.all if watch.project != old]
            self.all.extend(w.model_copy(update={"project": new}) for w in moved if new and w.path not in taken)
            self._save()

    def on_change(self, paths: set[Path]) -> None:
        """Sets `needs_scan` if any of these paths is a watched one, or a document below one."""
        documents = [path for path in paths if import_sources.is_markdown(path.name) or path.suffix == ".json"]
        for root in self.roots:
            self.needs_scan |= root in paths or any(root in path.parents for path in documents)

    def read(self) -> None:
        """Imports the files that have changed and then settled. A path that fails gets a `problem`."""
        self._debouncer.next_scan()
        for watch in self.all:
            try:
                # A path that has gone may be on another branch, or on a disk that is not mounted.
                self._import_changes(watch, self._signatures(watch) or watch.files)
            except (TreeringError, OSError) as error:
                if isinstance(error, TreeringError) and error.status >= 500:  # the store's fault, not the path's
                    raise
                if watch.problem != str(error):
                    log.warning("%s cannot be indexed: %s", watch.path, error)
                watch.problem = str(error)
        self.needs_scan = self._debouncer.waiting

    def _import_changes(self, watch: Watch, found: dict[str, str]) -> None:
        for path in found:
            if (watch.project, path) not in self._texts and found[path] == watch.files.get(path):
                self._texts[watch.project, path] = self._read(watch, [path]).get(path, "")
        if found == watch.files:
            return
        scans = self._debouncer.count((watch.project, watch.path), found)
        gone = watch.files.keys() - found.keys()
        if scans < (disk.SCANS_IF_INCOMPLETE if gone else disk.SCANS_IF_COMPLETE):
            return
        texts = self._read(watch, [path for path in found if found[path] != watch.files.get(path)])
        if any(disk.signature(path) != found[path] for path in texts):
            return
        for path, text in texts.items():
            before = self._texts.get((watch.project, path), "")
            prefix = text.rstrip("\ufffd")
            if before.startswith(prefix) and (rest := before[len(prefix) :]).strip():
                # It is the old text, cut short. Between two lines, that may also be a removal.
                if scans < disk.SCANS_IF_INCOMPLETE:
                    return
                if not (prefix.strip() and (prefix.endswith("\n") or rest.startswith("\n"))):
                    texts[path] = before
        self._merge(watch, found, texts)
        self._save()

    def _signatures(self, watch: Watch) -> dict[str, str]:
        resolved, notes = Path(watch.path), f"{self._home.notes.resolve()}{os.sep}"
        paths = map(str, import_sources.markdown_files(resolved) if resolved.is_dir() else [resolved])
        return {path: seen for path in paths if not path.startswith(notes) and (seen := disk.signature(path))}

    def _read(self, watch: Watch, paths: list[str]) -> dict[str, str]:
        texts, watch.problem = {}, ""
        for path in paths:
            try:
                _, texts[path], warning = import_sources.read_file(Path(path))
                watch.problem = watch.problem or warning
            except TreeringError as error:
                watch.problem = error.cause
        return texts

    def _merge(self, watch: Watch, found: dict[str, str], texts: dict[str, str]) -> ImportReport:
        """A deleted file is imported as an empty one. One that is empty may be in the middle of a save, and waits."""
        deleted = dict.fromkeys(watch.files.keys() - found.keys(), "")
        changed = {path: text for path, text in texts.items() if text.strip()} | deleted
        resolved = Path(watch.path)
        root = resolved if resolved.is_dir() else resolved.parent
        try:
            files = [ImportFile(name=os.path.relpath(path, root), text=text) for path, text in changed.items()]
        except ValidationError:
            raise InvalidInput(f"A file in {resolved} has a name that is not valid text.", "Rename it.") from None
        report = mirror_markdown(self._store, self._linker, watch.project, files, str(root))
        report.warnings += filter(None, [watch.problem])
        problems = (f"{each.file}: {each.message}" for each in report.problems if not each.skipped)
        watch.problem = watch.problem or next(problems, "")
        watch.files = found
        self._texts |= {(watch.project, path): text for path, text in texts.items()}
        return report

    def _save(self) -> None:
        self._index.set("watches", [watch.model_dump() for watch in self.all])
        self._index.save()


def _resolve(path: str) -> Path:
    if not os.path.isabs(path) or "\0" in path:
        raise InvalidInput(f"{path!r} is not an absolute path.", "The service has no working folder; give it in full.")
    return Path(os.path.realpath(path))
