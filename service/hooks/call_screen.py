"""Takes out of a hook's call all that may not be recorded, before anything is written or sent."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from treering.service.base.home import Home, create_data_folder, file_name
from treering.service.hooks.payloads import HookCall
from treering.service.hooks.transcript_file import size_of
from treering.service.local.hook_files import hook_folder, write_hook_file
from treering.service.local.pauses import Pauses, is_excluded
from treering.service.text.off_record import request_in
from treering.service.text.private_text import without_tags
from treering.service.text.transcripts.screen import Screen, key_of

if TYPE_CHECKING:
    from treering.service.text.transcripts.messages import TextEntry

_NOTICES = {
    "this turn": "Treering: this turn is off the record.",
    "the last turn": "Treering: this turn is off the record. To erase the one before: "
    "treering forget --session last --since 10m",
    "from now on": 'Treering: off the record until you say "back on the record".',
    "no longer": "Treering: back on the record.",
}


def is_capture_off(home: Home, call: HookCall, project: str) -> bool:
    """Tells whether the call's project is paused, or its folder excluded."""
    return Pauses(home).is_paused(project) or is_excluded(home, call.cwd)


def notice_for(call: HookCall) -> str:
    """Returns the line that shows the user that a request to go off the record, or back on it, was understood."""
    request = request_in(without_tags(call.prompt)) if call.moment == "prompt" else None
    return _NOTICES[request] if request else ""


def screened(home: Home, call: HookCall, *, is_off: bool) -> HookCall:
    """Returns what may be recorded of a call. While capture is off, it notes the turns that no later hook may take."""
    session = _Session(home, call)
    if call.moment == "edit":
        return call._replace(files=()) if is_off or session.screen.is_muted else call
    before = session.dump()
    kept = session.skip() if is_off else session.record()
    if (after := session.dump()) != before:
        with suppress(OSError):  # a full disk need not keep a running service from answering
            create_data_folder(home)
            write_hook_file(session.path, after)
    return kept


class _Session:
    """What a session's hooks must know of each other. None of it is text."""

    def __init__(self, home: Home, call: HookCall) -> None:
        self._home, self._call = home, call
        self.path = hook_folder(home) / f"{file_name(call.session)}.screen"
        # How far the transcript went when the last turn ended, and whether a prompt since was "recorded" or "skipped".
        self._offset, self._turn, saved = 0, "", ""
        with suppress(OSError, ValueError, TypeError):
            self._offset, self._turn, saved = json.loads(self.path.read_bytes())
        self.screen = Screen().restore(saved)

    def dump(self) -> str:
        """Returns the text of the session's file."""
        return json.dumps([self._offset, self._turn, self.screen.dump()])

    def skip(self) -> HookCall:
        """Returns the call with nothing to capture, and notes the transcript's new prompts as skipped."""
        call = self._call
        Pauses(self._home).skip(map(key_of, prompts := self._new_prompts()))
        if call.moment == "prompt":
            if call.transcript:
                Pauses(self._home).skip_coming(call.prompt)
            self.screen.prompt(call.prompt)
            self.screen.is_muted = True
        # A transcript is written late. If it still lacks the prompt, the next hook must look again.
        if prompts or self._turn != "skipped" or not call.transcript:
            self._advance("skipped")
        return call._replace(transcript=None, prompt="", answer="")

    def record(self) -> HookCall:
        """Returns the call without private text, and without the end of a turn that began while capture was off."""
        call, prompt = self._call, ""
        if self._turn == "skipped":
            earlier = (each for each in self._new_prompts() if call.moment != "prompt" or each.text != call.prompt)
            Pauses(self._home).skip(map(key_of, earlier))
        if call.prompt and (call.moment == "prompt" or self._turn != "skipped"):
            # What is said in the middle of a withheld turn gets the same answer.
            stays_muted = self.screen.is_muted and self._turn == "recorded" and call.transcript is not None
            prompt = self.screen.prompt(call.prompt)
            self.screen.is_muted |= stays_muted
        elif call.answer and not self._turn:  # no hook has seen the prompt
            for each in self._new_prompts():
                self.screen.prompt(each.text)
        self._advance("recorded")
        return call._replace(prompt=prompt, answer=self.screen.answer(call.answer))

    def _advance(self, turn: str) -> None:
        if self._call.moment == "prompt":
            self._turn = turn
        elif self._call.moment != "compact" and (self._call.moment, self._call.cause) != ("start", "compact"):
            self._offset, self._turn = size_of(self._call.transcript), ""

    def _new_prompts(self) -> list[TextEntry]:
        """Reads the user's entries since the last turn ended."""
        if not (self._call.transcript and os.path.isfile(self._call.transcript)):
            return []
        from treering.service.text.transcripts import formats
        from treering.service.text.transcripts.incremental import digest_before, records_from
        from treering.service.text.transcripts.messages import TextEntry

        with suppress(OSError), open(self._call.transcript, "rb") as file:
            offset = self._offset if self._offset <= size_of(self._call.transcript) else 0
            entries = formats.entries(records_from(file, offset, digest_before(file, offset))[1])
            return [entry for _, entry in entries if isinstance(entry, TextEntry) and entry.role == "user"]
        return []
