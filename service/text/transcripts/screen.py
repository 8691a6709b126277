"""Decides what of a conversation may be recorded. Hooks import this module, so it stays light."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from treering.atomic import replace_file
from treering.service.text import off_record, private_text
from treering.service.text.transcripts.messages import Entry, TextEntry, ToolCall, map_strings

# Stands for a withheld prompt, so that the turns around it are not taken for neighbours. Nothing is stored for it.
WITHHELD = "…"


@dataclass
class Screen:
    """Follows one session, and withholds the turns that are off the record or were made while capture was off.

    The agent may repeat private text in any words, so all that it says and does in such a turn is withheld too. In
    later turns, the sentences that repeat it are. A screen keeps digests, and no text.
    """

    skips: Callable[[TextEntry], bool] = lambda prompt: False  # whether capture was off when a prompt was made
    is_paused: bool = False  # every prompt that comes now is withheld, also when it is sent again later
    is_muted: bool = False  # the latest turn's answer is withheld
    is_off_record: bool = False  # until the user says otherwise
    echoes: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)  # by `key_of`
    withheld: int = 0  # how many entries it has dropped or changed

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
        request = off_record.request_in(own_words(private_text.without_tags(text)))
        if request in ("from now on", "no longer"):
            self.is_off_record = request == "from now on"
        if self.is_off_record or request == "this turn":
            public, secrets = "", [*secrets, own_words(public)]
        self.is_muted = bool(secrets) or text == WITHHELD
        for secret in secrets:
            self.echoes |= private_text.fingerprints(secret)
        return public

    def answer(self, text: str) -> str:
        """Returns what may be recorded of the agent's words, or a tool's, in the latest turn."""
        return "" if self.is_muted else private_text.without_echoes(private_text.without_private(text), self.echoes)

    def entries(
        self, entries: Iterable[tuple[int, Entry]], own_words: Callable[[str], str]
    ) -> Iterator[tuple[int, Entry]]:
        """Yields what may be recorded of the entries. A user's entry without `own_words` begins no turn."""
        kept: Entry | None
        for place, entry in entries:
            if isinstance(entry, TextEntry) and entry.role == "user":
                kept = self._opening(entry, own_words) if own_words(entry.text) else entry
            else:
                kept = self._step(entry)
            self.withheld += kept != entry
            if kept:
                yield place, kept

    def _opening(self, entry: TextEntry, own_words: Callable[[str], str]) -> Entry:
        is_inside_withheld = entry.is_mid_turn and self.is_muted
        public = self.prompt(entry.text, own_words)
        if self.is_paused:
            self.skipped.add(key_of(entry))
        if is_inside_withheld or key_of(entry) in self.skipped or self.skips(entry):
            public, self.is_muted = "", True
        return replace(entry, text=public if not self.is_muted or own_words(public) else WITHHELD)

    def _step(self, entry: Entry) -> Entry | None:
        if self.is_muted or self.is_paused:
            return None
        if isinstance(entry, TextEntry):
            return replace(entry, text=self.answer(entry.text))
        if isinstance(entry, ToolCall):
            return replace(entry, arguments=map_strings(entry.arguments, self.answer))
        return replace(entry, output=self.answer(entry.output))


def key_of(prompt: TextEntry) -> str:
    """Returns a digest of a prompt and its time, which a session that is resumed or forked copies with it."""
    plain = f"{prompt.at and prompt.at.timestamp()} {''.join(prompt.text.split())}"
    return hashlib.blake2b(plain.encode(errors="replace"), digest_size=8).hexdigest()
