"""Assembles entries into turns. All captured text passes through here, and leaves redacted and free of injections."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from treering.service.text import injection_marks
from treering.service.text.ellipsis import cut_middle
from treering.service.text.redaction import redact
from treering.service.text.sanitize import clean
from treering.service.text.transcripts import formats
from treering.service.text.transcripts.messages import Entry, Record, TextEntry, ToolCall, ToolResult
from treering.service.text.transcripts.model import ToolUse, Turn
from treering.service.text.transcripts.own_words import own_words
from treering.service.text.transcripts.relative_paths import path_shortener
from treering.service.text.transcripts.screen import Screen

_READ_CHARS = 40_000
_COMMAND_CHARS = 400
_SPACES = re.compile(r"[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_ZERO_WIDTH = re.compile(r"[\u200b\u2060]")
_EDITS = re.compile(r"edit|write|patch|replace|^create$|create_file|delete_file", re.IGNORECASE)
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)


@dataclass
class _PartialTurn:
    place: int
    opening: TextEntry
    steps: list[str | ToolCall] = field(default_factory=list)
    results: dict[str, ToolResult] = field(default_factory=dict)


def digest(*texts: str) -> str:
    """Hashes texts without their white space, in which a hook's copy of a message and the transcript's may differ."""
    plain = "\0".join("".join(text.split()) for text in texts)
    return hashlib.blake2b(plain.encode(errors="replace"), digest_size=6).hexdigest()


def assemble(
    entries: Iterable[tuple[int, Entry]], folder: str = "", screen: Screen | None = None
) -> list[tuple[int, Turn]]:
    """Returns each turn with the place where it begins. What comes before the first prompt is a turn without one.

    What the user says mid-turn is a turn too. It has the place of the turn around it, without which it cannot be read.
    """
    drafts: list[_PartialTurn] = []
    callers: dict[str, _PartialTurn] = {}  # by a call's id, since the user may speak before its result comes
    for place, entry in (screen or Screen()).entries(entries, own_words):
        if isinstance(entry, ToolResult):
            drafts = drafts or [_PartialTurn(place, TextEntry("user", ""))]
            callers.pop(entry.id, drafts[-1]).results[entry.id] = entry
        elif isinstance(entry, TextEntry) and entry.role == "user":
            # Where a program's message begins the session, it gives the first turn its time.
            if (prompt := _sanitized(own_words(entry.text))) or not drafts:
                begins = drafts[-1].place if entry.is_mid_turn and drafts else place
                drafts.append(_PartialTurn(begins, replace(entry, text=prompt)))
        elif step := entry if isinstance(entry, ToolCall) else _sanitized(entry.text):
            if not drafts:
                drafts.append(
                    _PartialTurn(place, TextEntry("user", "", entry.at if isinstance(entry, TextEntry) else None))
                )
            drafts[-1].steps.append(step)
            if isinstance(step, ToolCall):
                callers[step.id] = drafts[-1]
    shorten_paths = path_shortener(folder)
    return [
        (draft.place, _turn(draft, folder, shorten_paths))
        for draft in drafts
        if draft.opening.text or draft.steps or draft.results
    ]


def on_branch(read: Iterable[Turn], branch: str | None) -> list[Turn]:
    """Returns the turns, with this branch for those whose records name none."""
    return [turn if turn.branch or not branch else replace(turn, branch=branch) for turn in read]


def is_open(turn: Turn) -> bool:
    """Tells whether the agent has yet to say its last word in a turn."""
    return not turn.steps or isinstance(turn.steps[-1], ToolUse)


def as_messages(turn: Turn) -> list[Record]:
    """Returns messages that read as this turn again. The ones that came in hold secrets, and may not be queued."""
    messages: list[Record] = [{"role": "user", "content": turn.prompt, "timestamp": turn.at and turn.at.isoformat()}]
    messages[0] |= {name: value for name, value in (("branch", turn.branch), ("uuid", turn.record_id)) if value}
    messages += [_result(use.id, use) for use in turn.late_results]
    for number, step in enumerate(turn.steps):
        if isinstance(step, str):
            messages.append({"role": "assistant", "content": step})
            continue
        patch = "\n".join(f"*** Update File: {file}" for file in step.changed_files)
        arguments = {"path" if step.changed_files else "command": step.command, "patch": patch}
        call = step.id or f"c{number}"
        messages.append({"type": "tool_use", "id": call, "name": step.name, "input": arguments})
        if step.output:
            messages.append(_result(call, step))
    return messages


def _result(call: str, use: ToolUse) -> Record:
    return {"role": "tool", "call_id": call, "content": use.output, "is_error": use.failed}


def _turn(draft: _PartialTurn, folder: str, shorten_paths: Callable[[str], str]) -> Turn:
    steps = [
        shorten_paths(s) if isinstance(s, str) else _tool_use(s, draft.results.get(s.id), folder, shorten_paths)
        for s in draft.steps
    ]
    called = {step.id for step in draft.steps if isinstance(step, ToolCall)}
    late = [
        _tool_use(ToolCall(key, "", {}), result, folder, shorten_paths)
        for key, result in draft.results.items()
        if key not in called
    ]
    prompt = draft.opening.text
    return Turn(
        digest(prompt),
        shorten_paths(prompt),
        tuple(steps),
        draft.opening.at,
        _sanitized(folder),
        () if prompt else tuple(late),
        _sanitized(draft.opening.branch, _COMMAND_CHARS),
        _sanitized(draft.opening.record_id, 100),
    )


def _sanitized(text: str, limit: int = _READ_CHARS) -> str:
    """Redacts before it cuts, because half of a secret is no longer recognised."""
    text = _ZERO_WIDTH.sub("", _SPACES.sub(" ", text.encode(errors="replace").decode()))
    return cut_middle(redact(injection_marks.strip(clean(text))), limit)


def _tool_use(call: ToolCall, result: ToolResult | None, folder: str, shorten_paths: Callable[[str], str]) -> ToolUse:
    arguments = call.arguments
    command = arguments.get("command") or arguments.get("cmd") or ""
    if isinstance(command, list):
        words = [str(word) for word in command]
        command = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words)
    path = next((str(arguments[key]) for key in ("file_path", "path", "notebook_path") if arguments.get(key)), "")
    files = _PATCHED.findall(f"{command}\n{arguments.get('input', '')}\n{arguments.get('patch', '')}")
    if files or _EDITS.search(call.name):
        files, command = files or ([path] if path and command != "view" else []), ""
    failed = bool(result and result.failed)
    inside = folder.rstrip("/") + "/" if folder else ""
    summary = (
        str(command).removeprefix(f"cd {folder} && ")
        or path
        or str(arguments.get("url") or arguments.get("query") or "")
    )
    return ToolUse(
        name=_sanitized(call.name, 100),
        command=_sanitized(shorten_paths(summary.replace(inside, "")), _COMMAND_CHARS),
        changed_files=() if failed else tuple(_sanitized(file.removeprefix(inside), _COMMAND_CHARS) for file in files),
        output=shorten_paths(_sanitized(result.output if result else "").replace(inside, ""))
        or ("(no output)" if result else ""),
        failed=failed,
        id=_sanitized(call.id, 100),
    )


def turns_of(messages: list[Record], folder: str = "", screen: Screen | None = None) -> list[Turn]:
    """Reads a list of messages as redacted turns."""
    return [turn for _, turn in assemble(formats.entries(list(enumerate(messages))), folder, screen)]
