"""Records how much of a session has been captured, as digests and offsets and without any text."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from treering.graph.side_files import SideFiles
from treering.service.base.home import file_name
from treering.service.text.transcripts import formats, turns
from treering.service.text.transcripts.incremental import digest_before, records_from
from treering.service.text.transcripts.model import Turn
from treering.service.text.transcripts.screen import Screen

log = logging.getLogger("treering")


def checkpoint_path(project: str, session: str) -> str:
    """Returns the side file of a session's checkpoint."""
    return f"sessions/{file_name(project)}/{file_name(session)}.json"


class TranscriptCursor(BaseModel):
    """The place in a transcript file at which reading resumes."""

    offset: int = 0  # where the last turn begins, since it may go on
    mark: str = ""  # a digest of the bytes before the offset, which differs if the file was replaced


class SeenTurn(BaseModel):
    """The fingerprint of a captured turn, by which it is recognised when it comes again. The field names are stored."""

    prompt: str  # a digest
    number: int  # among the session's turns with that prompt
    signs: list[str] = []  # digests of the agent's first and last words
    steps: int = -1
    whole: str = ""  # a digest of all its steps
    open: bool = True  # whether the agent had yet to finish

    @property
    def key(self) -> str:
        """The turn's lasting key, which is unique in its session."""
        return f"{self.prompt}-{self.number}" if self.number else self.prompt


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

    def previous_key(self, key: str) -> str:
        """Returns the key of the turn before the given one, or ""."""
        latest_first = (seen.key for seen in reversed(self.seen))
        return next((earlier for later, earlier in pairwise(latest_first) if later == key), "")

    def record_new(self, read: Sequence[Turn]) -> list[Turn]:
        """Returns the turns that are new or have grown, each under its lasting key, and records them as seen."""
        same_prompt: dict[str, list[SeenTurn]] = {}
        for each in self.seen:
            same_prompt.setdefault(each.prompt, []).append(each)
        counts = {prompt: len(group) for prompt, group in same_prompt.items()}
        last = self.seen[-1] if self.seen else None
        fresh = []
        for turn in read:
            words = [turns.digest(text) for text in turn.agent_texts]
            whole = turns.digest(*(s if isinstance(s, str) else s.command + s.output for s in turn.steps))
            seen = _match(turn, set(words), whole, same_prompt.get(turn.key, []), last)
            if seen is None:
                seen = SeenTurn(prompt=turn.key, number=counts.get(turn.key, 0))
                counts[turn.key] = seen.number + 1
                self.seen.append(seen)
            elif seen in same_prompt.get(turn.key, []):
                same_prompt[turn.key].remove(seen)
            # A hook's copy of a turn has fewer steps than the transcript's, and a lagging transcript lacks the end.
            still_open = turns.is_open(turn)
            grown = len(turn.steps) >= seen.steps if still_open == seen.open else seen.open
            if whole != seen.whole and grown:
                seen.signs = sorted({*seen.signs, *words[:1], *words[-1:]})
                seen.steps, seen.whole, seen.open = len(turn.steps), whole, still_open
                fresh.append(replace(turn, key=seen.key))
        return fresh


def _match(
    turn: Turn, words: set[str], whole: str, same_prompt: list[SeenTurn], last: SeenTurn | None
) -> SeenTurn | None:
    """Finds the seen turn that this one repeats.

    Their prompts are equal, and their answers agree or one is unfinished.
    """
    if not turn.prompt and last and (last.open or words.intersection(last.signs)):
        return last
    if agreeing := [seen for seen in same_prompt if whole == seen.whole or words.intersection(seen.signs)]:
        return agreeing[0]
    if last in same_prompt and last and (last.open or turns.is_open(turn)):
        return last
    return next((seen for seen in same_prompt if seen.open and not seen.signs), None)
