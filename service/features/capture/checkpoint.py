"""Records how much of a session has been captured, as digests and offsets and without any text."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from treering.graph.side_files import SideFiles
from treering.service.base.home import file_name
from treering.service.features.capture.former_turns import count_formerly_read
from treering.service.features.capture.seen_turns import Fingerprint, SeenTurn, match
from treering.service.text.transcripts import formats, turns
from treering.service.text.transcripts.incremental import digest_before, records_from
from treering.service.text.transcripts.model import Turn
from treering.service.text.transcripts.screen import Screen

log = logging.getLogger("treering")


def checkpoint_folder(project: str) -> str:
    """Returns the folder of side files that holds a project's checkpoints."""
    return f"sessions/{file_name(project)}"


def checkpoint_path(project: str, session: str) -> str:
    """Returns the side file of a session's checkpoint."""
    return f"{checkpoint_folder(project)}/{file_name(session)}.json"


class TranscriptCursor(BaseModel):
    """The place in a transcript file at which reading resumes."""

    offset: int = 0  # where the last turn begins, since it may go on
    mark: str = ""  # a digest of the bytes before the offset, which differs if the file was replaced


class SessionCheckpoint(BaseModel):
    """A session's transcript cursor and the turns that have been captured from it."""

    cursor: TranscriptCursor = TranscriptCursor()
    seen: list[SeenTurn] = []
    imported_from: str | None = None  # the import that brought it; "" if none did, and None if 0.2.0 stored it
    undone: dict[str, list[str]] = {}  # the memories that undoing the import retracted, each with those it had replaced

    @classmethod
    def load(cls, files: SideFiles, project: str, path: str) -> SessionCheckpoint:
        """Reads a checkpoint. A missing or damaged one is empty."""
        try:
            return cls.model_validate_json(files.read(project, path) or b"{}")
        except ValueError:
            log.warning("%s cannot be read, so its session is read from the start.", path)
            return cls()

    def save(self, files: SideFiles, project: str, path: str) -> None:
        """Writes the checkpoint durably."""
        files.write(project, path, self.model_dump_json().encode())

    def read_transcript(self, transcript: Path, folder: str, screen: Screen) -> list[Turn]:
        """Returns the last turn that was read before and those after it, and advances the cursor."""
        with transcript.open("rb") as file:
            offset, records = records_from(file, self.cursor.offset, self.cursor.mark)
            found = turns.assemble(formats.entries(records), folder or formats.folder_of(records), screen)
            offset = found[-1][0] if found else offset
            self.cursor = TranscriptCursor(offset=offset, mark=digest_before(file, offset))
        return [turn for _, turn in found]

    def previous(self, key: str) -> SeenTurn | None:
        """Returns the turn before the given one, if there is one."""
        return next((earlier for later, earlier in pairwise(reversed(self.seen)) if later.key == key), None)

    def has(self, turn: Turn) -> bool:
        """Tells whether a turn of another session is a copy of one that this session had first."""
        same_prompt = [seen for seen in self.seen if seen.prompt == turn.key and not seen.copied_from]
        return bool(same_prompt) and any(map(Fingerprint.of(turn).is_copy_of, same_prompt))

    def record_new(self, read: Sequence[Turn], copies: Mapping[int, str]) -> list[Turn]:
        """Returns the turns that are new or have grown, each under its lasting key, and records them as seen.

        `copies` has the positions of the turns that other sessions have stored, with those sessions' names.
        """
        formerly_read = count_formerly_read(self.seen, read)
        same_prompt: dict[str, list[SeenTurn]] = {}
        for each in self.seen:
            same_prompt.setdefault(each.prompt, []).append(each)
        counts = {prompt: len(group) for prompt, group in same_prompt.items()}
        last = self.seen[-1] if self.seen else None
        fresh = []
        for position, turn in enumerate(read):
            new = Fingerprint.of(turn)
            seen = match(turn, new, same_prompt.get(turn.key, []), last)
            if seen is None:
                seen = SeenTurn(prompt=turn.key, number=counts.get(turn.key, 0), time="")
                seen.copied_from = copies.get(position, "")
                seen.is_stored = position in copies or position < formerly_read
                counts[turn.key] = seen.number + 1
                self.seen.append(seen)
            elif seen in same_prompt.get(turn.key, []):
                same_prompt[turn.key].remove(seen)
            if not seen.is_former and seen.prompt == turn.key:
                seen.time, seen.record = seen.time or new.time, seen.record or new.record
            # A hook's copy of a turn has fewer steps than the transcript's, and a lagging transcript lacks the end.
            still_open = turns.is_open(turn)
            grown = len(turn.steps) >= seen.steps if still_open == seen.open else seen.open
            if new.whole != seen.whole and grown and (seen is last or not seen.is_former):
                seen.signs = sorted({*seen.signs, *map(turns.digest, turn.agent_texts[:1] + turn.agent_texts[-1:])})
                seen.steps, seen.whole, seen.open = len(turn.steps), new.whole, still_open
                fresh += [] if seen.is_stored else [replace(turn, key=seen.key)]
        return fresh
