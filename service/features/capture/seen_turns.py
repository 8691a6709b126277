"""Recognises a turn that comes again, by digests of its prompt, its record and the agent's words."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import BaseModel

from treering.service.text.transcripts import turns
from treering.service.text.transcripts.model import Turn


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
    is_stored: bool = False  # by another session, or by such a release as part of another turn; so it is left alone
    copied_from: str = ""  # that other session

    @property
    def key(self) -> str:
        """The turn's lasting key, which is unique in its session."""
        return f"{self.prompt}-{self.number}" if self.number else self.prompt

    @property
    def is_former(self) -> bool:
        """Whether a release up to 0.3.0 read it, which divided a session into turns in another way."""
        return self.time is None


@dataclass(frozen=True)
class Fingerprint:
    """The digests of a turn that has just been read, to compare with those of a `SeenTurn`."""

    words: frozenset[str]  # each of the agent's texts, and all as one, which is how Gemini CLI's hook gives them
    whole: str
    time: str
    record: str

    @classmethod
    def of(cls, turn: Turn) -> Fingerprint:
        """Returns a turn's fingerprint."""
        texts = turn.agent_texts
        return cls(
            frozenset(map(turns.digest, [*texts, "".join(texts)] if texts else [])),
            turns.digest(*(s if isinstance(s, str) else s.command + s.output for s in turn.steps)),
            turns.digest(turn.at.isoformat()) if turn.at else "",
            turns.digest(turn.record_id) if turn.record_id else "",
        )

    def agrees_with(self, seen: SeenTurn) -> bool:
        """Tells whether the agent did the same in both turns, or said the same first or last."""
        return self.whole == seen.whole or not self.words.isdisjoint(seen.signs)

    def is_copy_of(self, seen: SeenTurn) -> bool:
        """Tells whether both have one time, or one record and answer, since some forks give their copies new times."""
        is_same_record = bool(self.record) and self.record == seen.record and self.agrees_with(seen)
        return is_same_record or (bool(self.time) and self.time == seen.time)

    def is_other_record_than(self, seen: SeenTurn) -> bool:
        """Tells whether both have a record, and not the same."""
        return bool(self.record and seen.record) and self.record != seen.record


def match(turn: Turn, new: Fingerprint, same_prompt: list[SeenTurn], last: SeenTurn | None) -> SeenTurn | None:
    """Finds the seen turn that this one repeats.

    Their prompts are equal, and they are one record, or their answers agree, or one is unfinished.
    """
    if same_record := [seen for seen in same_prompt if new.record and new.record == seen.record]:
        return same_record[0]
    agreeing = [seen for seen in same_prompt if new.agrees_with(seen)]
    # Without a prompt it is the rest of the last turn, unless it is how the session began.
    is_beginning = new.record or (turn.at and agreeing)
    if not turn.prompt and last and (new.agrees_with(last) or (last.open and not is_beginning)):
        return last
    if agreeing:
        return next((seen for seen in agreeing if seen.time == new.time), agreeing[0])
    unfinished = [seen for seen in same_prompt if not new.is_other_record_than(seen)]
    if last in unfinished and last and (last.open or turns.is_open(turn)):
        return last
    return next((seen for seen in unfinished if seen.open and not seen.signs and not seen.is_former), None)
