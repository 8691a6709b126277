"""Turns the captures in an outbox into batches of redacted turns, which a server can take without any local file.

A session's last turn is read again each time, since it may have gone on. The server skips the turns that it has.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treering.service.base import limits
from treering.service.base.home import file_name
from treering.service.base.server_url import Server
from treering.service.local.hook_files import write_hook_file
from treering.service.local.outbox import Outbox
from treering.service.local.pauses import Pauses
from treering.service.text.transcripts import formats, turns
from treering.service.text.transcripts.incremental import digest_before, records_from
from treering.service.text.transcripts.messages import Record, as_record
from treering.service.text.transcripts.model import Turn
from treering.service.text.transcripts.screen import Screen

# Proxies commonly refuse a body over 1 MB, and the server distils a batch while the request waits.
_BATCH_BYTES, _BATCH_TURNS = 900_000, 40


class _TranscriptCursor(NamedTuple):
    """How far a transcript has been read."""

    offset: int = 0
    mark: str = ""  # a digest of the bytes before the offset, which differs if the file was replaced


def queue_batches(outbox: Outbox, path: Path, server: Server) -> None:
    """Replaces the capture at `path` with its batches. The capture goes last, so a crash only repeats a turn."""
    capture = as_record(path.read_text("utf-8-sig", errors="replace"))
    if all(isinstance(capture.get(name), str) for name in ("project", "session")):
        cursor_file = outbox.home.sessions / f"{file_name(capture['project'])}+{file_name(capture['session'])}"
        screen_file = cursor_file.with_name(f"{cursor_file.name}+screen")
        screen = Pauses(outbox.data).screen(capture["project"]).load(screen_file)
        from_file, cursor = _read_new_turns(capture.get("transcript"), _load_cursor(cursor_file), screen)
        last_answer = screen.answer(capture.get("last_assistant_message") or "")
        if from_file and isinstance(size := capture.get("transcript_bytes"), int) and cursor.offset >= size:
            last_answer = ""  # it ended an earlier turn, for the last one began after the hook had run
        from_hook = _turns(capture.get("messages") or [])
        origin = {name: capture.get(name) for name in ("session", "project", "agent", "line")}
        origin["cwd"] = str(capture.get("cwd") or "")[: limits.TITLE_CHARS] or None
        known = turns.on_branch([*from_file, *from_hook], capture.get("branch"))
        for number, batch in enumerate(_batches(_messages(known, last_answer))):
            text = json.dumps(origin | {"turns": batch}, ensure_ascii=False)
            write_hook_file(outbox.batches / f"{path.stem}-{number:06}.json", server.masked(text), durable=True)
        if from_file:
            screen.save(screen_file)
            write_hook_file(cursor_file, json.dumps(cursor))
    path.unlink()


def _load_cursor(path: Path) -> _TranscriptCursor:
    with suppress(OSError, ValueError, TypeError):
        offset, mark = json.loads(path.read_bytes())
        return _TranscriptCursor(max(int(offset), 0), str(mark))
    return _TranscriptCursor()


def _read_new_turns(
    transcript: str | None, cursor: _TranscriptCursor, screen: Screen
) -> tuple[list[Turn], _TranscriptCursor]:
    """Reads the turns from the cursor on. Paths stay whole, because the server knows a turn by its exact prompt."""
    if not (transcript and os.path.isfile(transcript)):
        return [], cursor
    with suppress(OSError), open(transcript, "rb") as file:
        _, records = records_from(file, *cursor)
        if found := turns.assemble(formats.entries(records), screen=screen):
            return [turn for _, turn in found], _TranscriptCursor(found[-1][0], digest_before(file, found[-1][0]))
    return [], cursor


def _turns(messages: list[Record]) -> list[Turn]:
    return [turn for _, turn in turns.assemble(formats.entries(list(enumerate(messages))))]


def _messages(known: list[Turn], last_answer: str | None) -> list[list[Record]]:
    """Returns each turn's messages. The transcript is written late, and may lack the answer that the hook was given."""
    found = [turns.as_messages(turn) for turn in known]
    for ending in _turns([{"role": "assistant", "content": last_answer}]):
        if not known:
            found.append(turns.as_messages(ending))
        elif turns.is_open(known[-1]) or turns.digest(str(known[-1].steps[-1])) != turns.digest(str(ending.steps[0])):
            found[-1].append({"role": "assistant", "content": ending.steps[0]})
    return found


def _batches(messages: list[list[Record]]) -> Iterator[list[list[Record]]]:
    batch: list[list[Record]] = []
    total = 0
    for turn in messages:
        size = len(json.dumps(turn, ensure_ascii=False).encode(errors="replace"))
        if batch and (total + size > _BATCH_BYTES or len(batch) == _BATCH_TURNS):
            yield batch
            batch, total = [], 0
        batch.append(turn)
        total += size
    if batch:
        yield batch
