"""Keeps a session in the project in which it began, wherever the agent goes with `cd` or is resumed."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from treering.service.base.home import Home, create_data_folder, file_name
from treering.service.base.project_name import current_project, project_root
from treering.service.hooks.payloads import HookCall
from treering.service.hooks.transcript_file import head_of
from treering.service.local.hook_files import hook_folder, write_hook_file

_FOLDER_FIELD = re.compile(rb'"cwd": ?("(?:[^"\\]|\\.)*")')


def in_own_project(home: Home, call: HookCall) -> HookCall:
    """Returns the call as if it were made in the session's first folder, if its own folder is another project's."""
    note = hook_folder(home) / f"{file_name(call.main_session)}.folder"
    first, transcript = "", ""
    with suppress(OSError, ValueError, TypeError):
        first, transcript = map(str, json.loads(note.read_bytes()))
    noted = first, transcript
    if not (os.path.isdir(first) and _is_same_session(call, first, transcript)):
        first, transcript = _enclosing_first_folder(call) or call.cwd, ""
    if (current := (first, call.transcript or transcript)) != noted:
        with suppress(OSError):  # a full disk need not keep a running service from answering
            create_data_folder(home)
            write_hook_file(note, json.dumps(current))
    if first == call.cwd or current_project(first) == current_project(call.cwd):
        return call
    return call._replace(cwd=first, files=tuple(os.path.join(call.cwd, file) for file in call.files))


def _is_same_session(call: HookCall, first: str, transcript: str) -> bool:
    """Tells a session that goes on from a new one with its id, which scripts reuse."""
    if call.moment == "start":
        return call.cause in ("resume", "compact")
    if transcript and (call.transcript in (transcript, None) or not os.path.exists(transcript)):
        return True
    return Path(call.cwd).resolve().is_relative_to(project_root(first))


def _enclosing_first_folder(call: HookCall) -> str:
    """Returns the transcript's first folder if the agent has gone below it, for a session that no hook saw begin."""
    with suppress(ValueError):
        if (field := _FOLDER_FIELD.search(head_of(call.transcript))) and len(folder := json.loads(field[1])) > 1:
            return str(folder) if call.cwd.startswith(f"{folder}/") and call.cause != "startup" else ""
    return ""
