"""Validates the change files that one sync or pull brings, and notes where they came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from pydantic import TypeAdapter, ValidationError

from treering.errors import Conflict, InvalidInput
from treering.service.base import sync_folder
from treering.service.base.line_files import lines_of
from treering.service.features.sharing import change_files, records
from treering.service.features.sharing.change_files import ChangeFile
from treering.service.features.sharing.sync_state import SyncState
from treering.service.schemas.export_and_sync import FileHistory, FileName, FileText
from treering.service.text.sanitize import clean, safe_line

# A file's name, its text unless it is gone or an earlier sync has sent it, and what git knows of it.
File = tuple[str, str | None, FileHistory]
NO_HISTORY = FileHistory()

_PAIR: TypeAdapter[tuple[str, str | None]] = TypeAdapter(tuple[FileName, FileText | None])
_TRIPLE: TypeAdapter[File] = TypeAdapter(tuple[FileName, FileText | None, FileHistory])
_UNKNOWN_AUTHOR = "a teammate"


class UnknownFile(Conflict):
    """A file came without its text, and the store does not have that."""


@dataclass
class Arrival:
    """What a checkout holds, and what it has lost."""

    is_pull: bool  # nobody asked for it, and nothing will be written back
    present: dict[str, FileHistory] = field(default_factory=dict)
    gone: dict[str, sync_folder.Gone] = field(default_factory=dict)
    changes: list[ChangeFile] = field(default_factory=list)  # of the files that are valid
    problems: list[tuple[str, str]] = field(default_factory=list)  # each with its place

    def note_in(self, state: SyncState, accepted: list[ChangeFile]) -> None:
        """Records who wrote the changes that are new to a state, and which of its files are gone."""
        for name in (change.name for change in accepted):
            if not self.present[name].unmerged:
                state.unmerged.discard(name)
            elif name not in state.changes:
                state.unmerged.add(name)
            if name not in state.changes or state.authors.get(name) == _UNKNOWN_AUTHOR:
                state.authors[name] = safe_line(self.present[name].by or "") or _UNKNOWN_AUTHOR
        for name, how in self.gone.items():
            if how != "left" or (name in state.authors and name not in state.gone):
                state.gone[name] = how
        for name in state.gone.keys() & self.present.keys():
            # An older branch still has what was since reverted.
            if not (state.gone[name] == "removed from the trunk" and self.present[name].unmerged):
                del state.gone[name]


def read(files: Iterable[File], state: SyncState, *, is_pull: bool) -> Arrival:
    """Parses the files. A pull leaves an unmerged branch's `forget` for later, since that cannot be undone."""
    arrival = Arrival(is_pull)
    for name, text, history in files:
        if history.gone:
            arrival.gone[name] = history.gone
            continue
        arrival.present[name] = history
        if text is None and name not in state.changes:
            raise UnknownFile(f"The store does not have the file {clean(name)}.", "Send the text of every file.")
        try:
            change = state.changes[name] if text is None else change_files.read(name, text, state.changes)
        except (InvalidInput, ValidationError) as error:
            arrival.problems.append((f"{sync_folder.FOLDER}/{name}", _fault(text, error)))
        else:
            if not (is_pull and history.unmerged and change.values.get("forgotten")):
                arrival.changes.append(change)
    return arrival


def files_in(upload: IO[bytes]) -> Iterator[File]:
    """Yields the files of an upload, which has a line for each."""
    for number, line in enumerate(lines_of(upload), 1):
        try:
            if line.rstrip("] \t\r\n").endswith("}"):
                yield _TRIPLE.validate_json(line)
            elif line.strip():
                yield *_PAIR.validate_json(line), NO_HISTORY
        except ValidationError as error:
            fault = records.error_message(error)
            raise InvalidInput(f"Line {number}: {fault}.", "Send a line of [name, text] for each file.") from None


def _fault(text: str | None, error: InvalidInput | ValidationError) -> str:
    if any(line.startswith("<<<<<<< ") for line in (text or "").split("\n")):
        return "It has git's conflict markers. Keep one side as it was, or delete the file."
    return records.error_message(error)
