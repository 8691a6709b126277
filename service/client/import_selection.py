"""Chooses the files that importing a path reads, and notes why each of the others is skipped."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from treering.errors import TreeringError
from treering.service.base.home import Home
from treering.service.base.import_sources import CONFIDENCE_FILE, TASK_GRAPHS, is_markdown, read_file
from treering.service.base.project_name import locate_repository
from treering.service.client import import_places as places
from treering.service.client.ignored_files import IgnoredFiles, Patterns
from treering.service.local.pauses import is_excluded

IGNORED = "ignored by git"
_NOT_DOCUMENTATION = "not in a place for documentation"
_ONLY_IF_NAMED = "data, which is read as a transcript or an export only when named"
_INCLUDE = re.compile(r"(?<!\S)@([\w./-]{1,300}\.md)\b")
_MENTION = re.compile(r"(?<![\w./-])[\w./-]{1,300}\.md\b")
_GENERATED = re.compile(
    rb"^\W*(?:<!--|\{/\*|\[//\]).{0,200}?(?:@generated|generated\b.{0,200}?do not (?:edit|modify)"
    rb"|do not (?:edit|modify).{0,200}?generated|(?:auto-?|automatically )generated (?:file|by|from))",
    re.IGNORECASE | re.DOTALL,
)
_SNIFFED_BYTES = 4_096
# A folder is one of notes, and all its Markdown is read, if it has this many documents for each file of source code.
_NOTES_PER_PROGRAM = 10


@dataclass
class Selection:
    """What importing one path reads, and what it leaves out."""

    root: Path
    """The file as it was named, or the folder's real path."""
    top: Path | None = None
    """The top folder of the repository that the folder lies in."""
    files: list[Path] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    """The reason for each skipped folder, and for each skipped file of a kind that could be imported."""


def select(path: str | os.PathLike[str], exclude: Sequence[str] = ()) -> Selection:
    """Chooses a named file and what it includes, or a folder's documentation. `exclude` is written as in .gitignore."""
    named = Path(os.path.expanduser(path))
    if not os.path.isdir(named):
        return Selection(named, files=[named, *_companions(named)] if is_markdown(named.name) else [named])
    root = named.resolve()
    found, common = locate_repository(root)
    top, excluded = found if common else None, Patterns(root, exclude)
    selection = _FolderScan(root, top, excluded, IgnoredFiles(root, top)).run()
    if not selection.files and root != top and IGNORED in selection.skipped.values():
        return _FolderScan(root, top, excluded, None).run()  # whoever names a folder of ignored files means them
    return selection


class _FolderScan:
    """One walk through a folder. Only what lies below it is judged, so it may itself be among fixtures or ignored."""

    def __init__(self, root: Path, top: Path | None, excluded: Patterns, ignored: IgnoredFiles | None) -> None:
        self._root, self._top, self._excluded, self._ignored = root, top, excluded, ignored
        self._skipped: dict[Path, str] = {}
        self._documents: list[Path] = []
        self._data: list[Path] = []
        self._programs = 0

    def run(self) -> Selection:
        """Walks the folder, and then judges its files by what kind of folder it has turned out to be."""
        self._walk()
        is_code = self._programs * _NOTES_PER_PROGRAM > len(self._documents) + len(self._data)
        is_code |= self._root == self._top and any(os.path.isfile(self._root / name) for name in places.MANIFESTS)
        strict = is_code or self._top is not None
        reasons = {file: self._why_skip_document(file, strict, is_code) for file in self._documents}
        for rules in [file for file, why in reasons.items() if not why and places.is_rules_file(file)]:
            reasons |= {file: "" for file in _mentioned(rules) if reasons.get(file) == _NOT_DOCUMENTATION}
        reasons = self._judge_data(sum(not why for file, why in reasons.items() if _is_topic(file))) | reasons
        self._skipped |= {file: why for file, why in reasons.items() if why}
        files = [file for file, why in reasons.items() if not why]
        return Selection(self._root, self._top, files, dict(sorted(self._skipped.items())))

    def _walk(self) -> None:
        def unreadable(error: OSError) -> None:
            self._skipped[Path(error.filename)] = f"unreadable: {error.strerror}"

        for folder, inner, names in os.walk(self._root, onerror=unreadable):
            inner[:] = [name for name in inner if name != ".git" and self._enters(Path(folder, name))]
            for name in names:
                self._programs += places.is_source_code(name)
                if is_markdown(name) or name == CONFIDENCE_FILE:
                    self._note(Path(folder, name), self._documents)
                elif name.lower().endswith((".json", ".jsonl")) and may_hold_records(Path(folder, name)):
                    self._note(Path(folder, name), self._data)
                elif places.is_other_markup(name) and not self._why_unwanted(Path(folder, name), is_folder=False):
                    self._skipped[Path(folder, name)] = "a document that is not Markdown"
        self._documents.sort()
        self._data.sort()

    def _enters(self, folder: Path) -> bool:
        why = self._why_unwanted(folder, is_folder=True)
        if not why and is_excluded(Home(), folder) and not is_excluded(Home(), self._root):
            why = "never captured, by `treering exclude`"
        if not why and folder != self._root / ".beads":
            why = self._why_skip_folder(folder)
        if not why and self._top and os.path.isfile(folder / "SKILL.md"):
            why = "a skill, which is a prompt for one job"
        if not why and os.path.islink(folder):
            why = "a link to a folder, which is read only when named"
        if not why and os.path.lexists(folder / ".git"):
            why = "a submodule or another repository"
        if why:
            self._skipped[folder] = why
        return not why

    def _why_skip_folder(self, folder: Path) -> str:
        """Outside a repository, only the whole walk tells notes from code. Tests are entered for their README."""
        place, strict = self._place(folder), self._top is not None
        if folder.parent != self._root and places.why_skip_folder(place.parent, strict=strict) == places.TESTS:
            return places.TESTS
        return "" if (why := places.why_skip_folder(place, strict=strict)) == places.TESTS else why

    def _note(self, file: Path, among: list[Path]) -> None:
        why = self._why_unwanted(file, is_folder=False)
        if not why and file.name.startswith(".") and not places.is_rules_file(file):
            why = "hidden"
        if not why and self._top and os.path.islink(file):
            target = Path(os.path.realpath(file))
            if not (target.is_relative_to(self._top) and is_markdown(target.name)):
                why = "a link to what is no document of the repository, which is read only when named"
        if not why and not os.path.isfile(file):
            why = "a link to nothing" if os.path.islink(file) else "not a regular file"
        if why:
            self._skipped[file] = why
        else:
            among.append(file)

    def _why_unwanted(self, path: Path, is_folder: bool) -> str:
        if self._excluded.verdict(path, is_folder):
            return "excluded"
        return IGNORED if self._ignored and self._ignored.has(path, is_folder) else ""

    def _place(self, path: Path) -> PurePath:
        """Returns a path from the imported folder's name on. A repository's name says nothing of what it holds."""
        return PurePath("_" if self._root == self._top else self._root.name, path.relative_to(self._root))

    def _why_skip_place(self, file: Path) -> str:
        """Judges the folders above a file as in a repository. A folder of tests may have its own README or rules."""
        place = self._place(file)
        for folder in reversed(place.parents[:-2]):
            why = places.why_skip_folder(folder, strict=True)
            if why and not (why == places.TESTS and folder == place.parent and _is_guide(file)):
                return why
        return ""

    def _why_skip_document(self, file: Path, strict: bool, is_code: bool) -> str:
        if file.parent == self._root / ".beads":
            return "the tracker's own file"
        is_rules = places.is_rules_file(file)
        if (strict or is_rules) and (why := self._why_skip_place(file)):
            return why
        if why := places.why_skip_document(file, strict=strict):
            return why
        in_docs = places.in_docs(self._place(file)) or (self._top and places.in_docs(file.relative_to(self._top)))
        if is_code and not (file.parent == self._root or in_docs or places.describes_its_folder(file)):
            return _NOT_DOCUMENTATION
        return "generated" if strict and not is_rules and _GENERATED.match(_start_of(file)) else ""

    def _judge_data(self, topics: int) -> dict[Path, str]:
        """Takes a task graph, or else the JSON files if they are what the folder is for."""
        own = [self._root / name for name in TASK_GRAPHS]
        own += [self._root / PurePath(name).name for name in TASK_GRAPHS if self._root.name == ".beads"]
        if graph := next((file for file in own if file in self._data), None):
            return dict.fromkeys(self._data, _ONLY_IF_NAMED) | {graph: ""}
        reasons = {file: self._why_skip_place(file) for file in self._data}
        records = [file for file, why in reasons.items() if not why]
        if self._top:
            is_docs = self._documents and places.in_docs(PurePath(self._root.name, "_"))
            wanted = self._root != self._top and not is_docs and len(records) > self._programs + topics
        else:
            wanted = len(records) > self._programs
        if not wanted:
            return reasons | dict.fromkeys(records, _ONLY_IF_NAMED)
        if (graph := self._root / "issues.jsonl") in records:
            return reasons | dict.fromkeys(records, _ONLY_IF_NAMED) | {graph: ""}
        return reasons


def _is_guide(file: Path) -> bool:
    return places.is_rules_file(file) or file.name.lower().startswith("readme.")


def _is_topic(file: Path) -> bool:
    """Tells whether a document is other than what lies beside transcripts: a README, or Claude Code's `memory`."""
    return not _is_guide(file) and file.parent.name != "memory"


def may_hold_records(file: Path) -> bool:
    """Accepts JSON Lines, and JSON that looks like messages, because most JSON files are settings."""
    return file.suffix.lower() == ".jsonl" or any(key in _start_of(file) for key in (b'"role"', b'"projectHash"'))


def _start_of(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(_SNIFFED_BYTES).replace(b"\0", b"")
    return b""


def _mentioned(rules: Path) -> list[Path]:
    """Lists the documents that a rules file sends an agent to."""
    with suppress(TreeringError):  # it is reported when it is read to be sent
        return [Path(os.path.normpath(rules.parent / name)) for name in _MENTION.findall(read_file(rules).text)]
    return []


def _companions(file: Path) -> list[Path]:
    """Lists the confidence file beside a file, and what it includes by `@path` from its own folder or below."""
    found, folder = [Path(os.path.realpath(file))], Path(os.path.realpath(file.parent))
    for each in found:
        with suppress(TreeringError):  # it is reported when it is read to be sent
            for name in _INCLUDE.findall(read_file(each).text):
                other = Path(os.path.realpath(each.parent / name))
                if other not in found and other.is_relative_to(folder) and os.path.isfile(other):
                    found.append(other)
    return found[1:] + ([folder / CONFIDENCE_FILE] if os.path.isfile(folder / CONFIDENCE_FILE) else [])
