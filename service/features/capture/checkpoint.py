"""Records how much of a session has been captured, as digests and offsets and without any text."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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


# Shorter last words, such as "Done.", do not tell one turn from another.
_TELLING_CHARS = 30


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


class SeenTurn(BaseModel):
    """The fingerprint of a captured turn, by which it is recognised when it comes again. The field names are stored."""

    prompt: str  # a digest
    number: int  # among the session's turns with that prompt
    signs: list[str] = []  # digests of the agent's first and last words
    steps: int = -1
    whole: str = ""  # a digest of all its steps
    open: bool = True  # whether the agent had yet to finish
    # Digests of the turn's time and of its record's id, "" where it had none. Releases up to 0.3.0 noted neither.
    time: str | None = None
    record: str = ""
    stored_in: str = ""  # the session that had the turn first, from which it is never stored again

    @property
    def key(self) -> str:
        """The turn's lasting key, which is unique in its session."""
        return f"{self.prompt}-{self.number}" if self.number else self.prompt

    @property
    def is_former(self) -> bool:
        """Whether a release up to 0.3.0 read it, which divided a session into turns in another way."""
        return self.time is None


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

    def has(self, turn: Turn) -> bool:
        """Tells whether a turn of another session is a copy of one that this session stored."""
        same_prompt = [seen for seen in self.seen if seen.prompt == turn.key and not seen.stored_in]
        return bool(same_prompt) and any(map(_Fingerprint.of(turn).is_copy_of, same_prompt))

    def count_formerly_read(self, read: Sequence[Turn]) -> int:
        """Returns how many of the first turns an earlier release has stored, under whatever prompts it saw in them."""
        former = [seen for seen in self.seen if seen.is_former]
        count, prints = 0, [_Fingerprint.of(turn) for turn in read] if former else []
        unmatched = {seen.key: seen for seen in former}
        for number, (turn, new) in enumerate(zip(read, prints, strict=False), 1):
            if seen := next((s for s in unmatched.values() if s.prompt == turn.key and new.agrees_with(s)), None):
                count = number
                del unmatched[seen.key]
        if not (former and self.seen[-1].is_former):
            return count
        # Its last turn may now have another prompt, or be several turns. Those end with the same words.
        signs = set(former[-1].signs).difference(*(new.words for new in prints[max(count - 1, 0) : count]))
        for number, (turn, new) in enumerate(zip(read[count:], prints[count:], strict=True), count + 1):
            if turn.at and signs & new.words and (count or len("".join(turn.agent_texts)) >= _TELLING_CHARS):
                return number
        return count

    def record_new(self, read: Sequence[Turn], copies: Mapping[int, str], own_name: str) -> list[Turn]:
        """Returns the turns that are new or have grown, each under its lasting key, and records them as seen.

        `copies` has the positions of the turns that other sessions have stored, with those sessions' names.
        """
        stored_in = {**dict.fromkeys(range(self.count_formerly_read(read)), own_name), **copies}
        same_prompt: dict[str, list[SeenTurn]] = {}
        for each in self.seen:
            same_prompt.setdefault(each.prompt, []).append(each)
        counts = {prompt: len(group) for prompt, group in same_prompt.items()}
        last = self.seen[-1] if self.seen else None
        fresh = []
        for position, turn in enumerate(read):
            new = _Fingerprint.of(turn)
            seen = _match(turn, new, same_prompt.get(turn.key, []), last)
            if seen is None:
                seen = SeenTurn(prompt=turn.key, number=counts.get(turn.key, 0), time="")
                seen.stored_in = stored_in.get(position, "")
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
                fresh += [] if seen.stored_in else [replace(turn, key=seen.key)]
        return fresh


@dataclass(frozen=True)
class _Fingerprint:
    """The digests of a turn that has just been read, to compare with those of a `SeenTurn`."""

    words: frozenset[str]  # each of the agent's texts, and all as one, which is how Gemini CLI's hook gives them
    whole: str
    time: str
    record: str

    @classmethod
    def of(cls, turn: Turn) -> _Fingerprint:
        texts = turn.agent_texts
        return cls(
            frozenset(map(turns.digest, [*texts, "".join(texts)] if texts else [])),
            turns.digest(*(s if isinstance(s, str) else s.command + s.output for s in turn.steps)),
            turns.digest(turn.at.isoformat()) if turn.at else "",
            turns.digest(turn.record_id) if turn.record_id else "",
        )

    def agrees_with(self, seen: SeenTurn) -> bool:
        return self.whole == seen.whole or not self.words.isdisjoint(seen.signs)

    def is_copy_of(self, seen: SeenTurn) -> bool:
        is_same_record = bool(self.record) and self.record == seen.record and self.agrees_with(seen)
        return is_same_record or (bool(self.time) and self.time == seen.time)

    def is_other_record_than(self, seen: SeenTurn) -> bool:
        return bool(self.record and seen.record) and self.record != seen.record


def _match(turn: Turn, new: _Fingerprint, same_prompt: list[SeenTurn], last: SeenTurn | None) -> SeenTurn | None:
    """Finds the seen turn that this one repeats.

    Their prompts are equal, and they are one record, or their answers agree, or one is unfinished.
    """
    if same_record := [seen for seen in same_prompt if new.record and new.record == seen.record]:
        return same_record[0]
    agreeing = [seen for seen in same_prompt if new.agrees_with(seen)]
    # Without a prompt it is the rest of the last turn, unless it is how the session began.
    is_beginning = any(new.time and seen.time == new.time for seen in same_prompt) or (turn.at and agreeing)
    if not turn.prompt and last and not is_beginning and (last.open or new.agrees_with(last)):
        return last
    if agreeing:
        return next((seen for seen in agreeing if seen.time == new.time), agreeing[0])
    unfinished = [seen for seen in same_prompt if not new.is_other_record_than(seen)]
    if last in unfinished and last and (last.open or turns.is_open(turn)):
        return last
    return next((seen for seen in unfinished if seen.open and not seen.signs and not seen.is_former), None)
