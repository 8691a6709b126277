"""What a hook writes to the data folder, so that nothing is lost while the service is not running."""

from __future__ import annotations

import json
from contextlib import suppress

from treering.service.base.home import Home, create_data_folder, file_name
from treering.service.base.server_url import without_token
from treering.service.base.work_line import branch_of, work_line_of
from treering.service.hooks.edited_files import EditedFiles
from treering.service.hooks.payloads import HookCall
from treering.service.hooks.transcript_file import size_of
from treering.service.local.hook_files import (
    HELD,
    held_prompt,
    hook_folder,
    new_spool_file,
    release_held_prompt,
    write_hook_file,
)


class SessionFiles:
    """One session's files: its captures in the spool, its unanswered prompt, and a note that its opening is due."""

    def __init__(self, home: Home, call: HookCall, project: str) -> None:
        self._home, self._call = home, call
        self.project = project
        self.line = work_line_of(call.cwd)
        name = file_name(call.session)
        self._held = hook_folder(home) / f"{name}{HELD}"
        self._opening = hook_folder(home) / f"{name}.owed"
        self.edited = EditedFiles(home, call)

    def record(self) -> None:
        """Holds the call's prompt or spools its turn, and notes whether the session's opening is due."""
        call = self._call
        create_data_folder(self._home)
        if call.moment == "edit":
            return
        if call.moment == "prompt" and not call.parent:
            self._hold_prompt()
        elif call.moment != "start" and not call.parent:
            self._capture()
        if opening := self.pending_opening():
            write_hook_file(self._opening, opening)
        if opening in ("start", "compact"):
            self.edited.clear()

    def pending_opening(self) -> str | None:
        """Returns why the session is due its rules and hand-off (`start`, `resume` or `compact`), or None.

        The opening stays due until an answer has reached the agent.
        """
        call = self._call
        if call.moment == "compact" or (call.moment, call.cause) == ("start", "compact"):
            return "compact"
        if call.moment == "start" and call.cause not in ("resume", "fork"):
            return "start"
        with suppress(OSError):
            if (noted := self._opening.read_text(errors="replace")) in ("start", "resume", "compact"):
                return noted
        return "resume" if call.moment == "start" else None

    def mark_opened(self) -> None:
        """Notes that the opening has reached the agent."""
        self._opening.unlink(missing_ok=True)

    def _hold_prompt(self) -> None:
        """Keeps a prompt that has no transcript until its answer comes, so that the two are captured as one turn."""
        release_held_prompt(self._home, self._held)
        if self._call.prompt and self._call.is_typed and not self._call.transcript:
            write_hook_file(self._held, self._spool_entry(self._call.prompt, ""))

    def _capture(self) -> None:
        call = self._call
        prompt = "" if call.transcript else call.prompt or held_prompt(self._held)
        if call.moment == "compact" and not call.transcript:  # the turn goes on
            return
        if call.transcript or prompt or call.answer or call.moment == "end":
            write_hook_file(new_spool_file(self._home), self._spool_entry(prompt, call.answer))
        self._held.unlink(missing_ok=True)

    def _spool_entry(self, prompt: str, answer: str) -> str:
        call = self._call
        prompt, answer = _redacted(prompt), _redacted(answer)
        messages = () if call.transcript else (("user", prompt), ("assistant", answer))
        entry = {
            "format": 1,
            "session": call.session,
            "project": self.project,
            "agent": call.agent,
            "line": self.line,
            "branch": branch_of(call.cwd),
            "cwd": call.cwd,
            "transcript": call.transcript,
            "transcript_bytes": size_of(call.transcript),
            "messages": [{"role": role, "content": text} for role, text in messages if text],
            "last_assistant_message": answer if answer and call.transcript else None,
            "ended": call.moment == "end",
        }
        return json.dumps(entry, ensure_ascii=False)


def _redacted(text: str) -> str:
    if not text:
        return ""
    # Its patterns take a while to compile, and most calls have no text to store.
    from treering.service.text.redaction import redact

    return redact(without_token(text))
