"""Takes the turns that may not be recorded out of what a client sends, since a team's server must never get them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from treering.service.base.home import Home, file_name
from treering.service.local.hook_files import hook_folder
from treering.service.local.pauses import Pauses, is_excluded
from treering.service.text.transcripts import formats, turns
from treering.service.text.transcripts.messages import TextEntry
from treering.service.text.transcripts.own_words import own_words
from treering.service.text.transcripts.screen import key_of

Messages = Sequence[Mapping[str, Any]]


def screened_transcript(home: Home, project: str, text: str) -> str | None:
    """Returns what may be imported of a file's text, or None for a session that began in an excluded folder.

    Agents also copy a prompt into summaries and other records, so if anything is withheld, only the turns are sent.
    """
    if not formats.recognises(text):
        return text
    records = formats.parse(text).records
    if is_excluded(home, folder := formats.folder_of(records)):
        return None
    screen, entries = Pauses(home).screen(project), list(formats.entries(records))
    folders = {place: record["cwd"] for place, record in records if isinstance(record.get("cwd"), str)}
    excluded = {each for each in set(folders.values()) if is_excluded(home, each)}
    screen.skipped = {key_of(e) for place, e in entries if isinstance(e, TextEntry) and folders.get(place) in excluded}
    kept = list(screen.entries(entries, own_words))
    if not screen.withheld:
        return text
    read = turns.on_branch([turn for _, turn in turns.assemble(kept)], formats.first_branch(records))
    origin = {"sessionId": formats.session_of(records), "cwd": folder}
    return "".join(f"{json.dumps(message | origin)}\n" for turn in read for message in turns.as_messages(turn))


def screened_messages(home: Home, project: str, session: str, messages: Messages) -> Messages:
    """Returns what may be captured of the messages that a session is making now."""
    path = hook_folder(home) / f"{file_name(f'{project}/{session}')}.screen"
    screen = Pauses(home).screen(project, ".", live=True).load(path)
    kept = list(screen.entries(formats.entries(list(enumerate(map(dict, messages)))), own_words))
    screen.save(path)
    read = turns.assemble(kept) if screen.withheld else None
    return messages if read is None else [message for _, turn in read for message in turns.as_messages(turn)]


def unsent_context(home: Home, request: Mapping[str, Any]) -> dict[str, Any] | None:
    """Answers a request for `/context` with its own history if that may not be sent, and otherwise returns None."""
    messages = request.get("messages")
    if not (isinstance(messages, list | tuple) and all(isinstance(message, dict) for message in messages)):
        return None
    screen = Pauses(home).screen(str(request.get("project")), ".", live=True)
    list(screen.entries(formats.entries(list(enumerate(messages))), own_words))
    if not screen.withheld:
        return None
    from treering.service.text.tokens import count_tokens

    tokens = count_tokens(json.dumps(messages, ensure_ascii=False))
    warning = "The history holds turns that may not be recorded, so it was neither sent to the server nor shortened."
    sizes = {"tokens": tokens, "budget": request.get("budget") or tokens, "prefix": 0, "dropped": 0}
    return {"messages": list(messages), **sizes, "handles": [], "warnings": [warning]}
