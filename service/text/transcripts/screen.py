"""Decides what of a conversation may be recorded. Hooks import this module, so it stays light."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from treering.atomic import replace_file
from treering.service.text import off_record, private_text

if TYPE_CHECKING:  # most hooks read no transcript, and its dataclasses are slow to import
    from treering.service.text.transcripts.messages import Entry, TextEntry

# Stands for a withheld prompt, so that the turns around it are not taken for neighbours. Nothing is stored for it.
WITHHELD = "…"


class Screen:
    """Follows one session, and withholds the turns that are off the record or were made while capture was off.

    The agent may repeat private text in any words, so all that it says and does in such a turn is withheld too. In
    later turns, the sentences that repeat it are. A screen keeps digests, and no text.
    """

    def __init__(self, skips: Callable[[TextEntry], bool] = lambda prompt: False, *, is_paused: bool = False) -> None:
        self.skips = skips  # whether capture was off when a prompt was made
        self.is_paused = is_paused  # every prompt that comes now is withheld, also when it is sent again later
        self.is_muted = False  # the latest turn's answer is withheld
        self.is_off_record = False  # until the user says otherwise
        self.request: off_record.Request | None = None  # what the latest prompt asked for
        self.echoes: set[str] = set()
        self.skipped: set[str] = set()  # by `key_of`
        self.withheld = 0  # how many entries it has dropped or changed

    def restore(self, saved: bytes | str | None) -> Screen:
        """Takes up the session where `dump` left it, and returns itself. What is missing or damaged is ignored."""
        with suppress(ValueError, TypeError):
            self.is_muted, self.is_off_record, echoes, skipped = json.loads(saved or "null")
            self.echoes, self.skipped = set(echoes), set(skipped)
        return self

    def dump(self) -> str:
        """Returns what the screen must know of the session next time, or "" if there is nothing."""
        state = [self.is_muted, self.is_off_record, sorted(self.echoes), sorted(self.skipped)]
        return json.dumps(state) if any(state) else ""

    def load(self, path: Path) -> Screen:
        """Restores the screen from a file, if there is one, and returns itself."""
        return self.restore(path.read_bytes() if path.exists() else None)

    def save(self, path: Path) -> None:
        """Writes the screen to a file, unless there never was anything to note."""
        if (state := self.dump()) or path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, state.encode())

    def prompt(self, text: str, own_words: Callable[[str], str] = str) -> str:
        """Begins a turn, and returns what may be recorded of its prompt. `own_words` drops what the agent added."""
        public, secrets = private_text.split(text)
        self.request = request = off_record.request_in(own_words(private_text.without_tags(text)))
        if request in ("from now on", "no longer"):
            self.is_off_record = request == "from now on"
        if self.is_off_record or request in ("this turn", "the last turn"):
            public, secrets = "", [*secrets, own_words(public)]
        self.is_muted = bool(secrets) or text == WITHHELD
        for secret in secrets:
            self._note(secret)
        if self.echoes:  # a name that the user says openly is no secret
            self.echoes -= private_text.name_prints(public)
        return public

    def _note(self, secret: str) -> None:
        self.echoes |= private_text.fingerprints(secret) | private_text.name_prints(secret)

    def answer(self, text: str) -> str:
        """Returns what may be recorded of the agent's words, or a tool's, in the latest turn."""
        return "" if self.is_muted else private_text.without_echoes(private_text.without_private(text), self.echoes)

    def entries(
        self, entries: Iterable[tuple[int, Entry]], own_words: Callable[[str], str]
    ) -> Iterator[tuple[int, Entry]]:
        """Yields what may be recorded of the entries. A user's entry without `own_words` begins no turn."""
        from dataclasses import replace

        from treering.service.text.transcripts.messages import TextEntry, ToolCall, map_strings

        turn: list[tuple[int, Entry]] = []  # held back until the next prompt, which may take it off the record
        for place, entry in entries:
            kept: Entry | None = entry
            if isinstance(entry, TextEntry) and entry.role == "user":
                if own_words(entry.text):
                    kept = replace(entry, text=self._opening(entry, own_words))
                    if self.request == "the last turn" and turn and isinstance(last := turn[0][1], TextEntry):
                        self._note(own_words(last.text))
                        turn = [(turn[0][0], replace(last, role="user", text=WITHHELD))]
                    yield from turn
                    turn = []
            elif self.is_muted or self.is_paused:
                kept = None
            elif isinstance(entry, TextEntry):
                kept = replace(entry, text=self.answer(entry.text))
            elif isinstance(entry, ToolCall):
                kept = replace(entry, arguments=map_strings(entry.arguments, self.answer))
            else:
                kept = replace(entry, output=self.answer(entry.output))
            self.withheld += kept != entry
            turn += [(place, kept)] if kept else []
        yield from turn

    def _opening(self, entry: TextEntry, own_words: Callable[[str], str]) -> str:
        is_inside_withheld = entry.is_mid_turn and self.is_muted
        public = self.prompt(entry.text, own_words)
        if self.is_paused:
            self.skipped.add(key_of(entry))
        if is_inside_withheld or key_of(entry) in self.skipped or self.skips(entry):
            public, self.is_muted = "", True
        return public if not self.is_muted or own_words(public) else WITHHELD


def key_of(prompt: TextEntry) -> str:
    """Returns a digest of a prompt and its time, which a session that is resumed or forked copies with it."""
    return private_text.digest(f"{prompt.at and prompt.at.timestamp()} {''.join(prompt.text.split())}", size=8)
