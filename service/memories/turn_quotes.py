"""Marks the words in stored turns that state a memory, once that memory no longer holds."""

from __future__ import annotations

import re

from treering.graph.model import Memory, new_id
from treering.graph.reach import session_of as session_of
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.memories.copies import quoting_turns
from treering.service.text import claims

_MARK = " [no longer holds]"


def update(tx: Transaction, memory: Memory) -> list[Memory]:
    """Sets or clears the mark in the turns that quote a memory, and returns those that say little else.

    The words stay, so that `forget` still finds them.
    """
    holds, newest = tx.reader.is_current(memory.id), tx.reader.newest(memory.id)
    successor = None if holds else newest
    quotes = {note.id: sentences for note, sentences in quoting_turns(tx.reader, memory)}
    origin = [] if memory.thread else notes_of(tx.reader, memory.project, memory.source or "")
    for own in (note for note in origin if note.author == memory.author and not note.forgotten):
        quotes[own.id] = [memory.text] if _find(own.text, memory.text) else quotes.get(own.id, [])
    spent = []
    for note in map(tx.reader.memory, quotes):
        if successor and successor.source == note.source:  # it names the old one only to replace it
            continue
        stale = [each for each in quotes[note.id] if not (successor and claims.quotes(each, successor.text))]
        text = note.text
        for sentence in stale:
            text = marked(text, sentence, holds=holds)
        tx.memory(note.id, text=text)
        spent += [note] if 2 * sum(map(len, stale)) > len(unmarked(text)) else []
    return spent


def marked(text: str, quote: str, *, holds: bool) -> str:
    """Returns a text with the mark after the first occurrence of `quote`, or without it if the quote `holds`."""
    found = _find(text, unmarked(f" {quote}"))
    return f"{text[: found.end(1)]}{'' if holds else _MARK}{text[found.end() :]}" if found else text


def unmarked(text: str) -> str:
    """Returns a turn's text as it was said."""
    return text.replace(_MARK, "")


def marked_sentences(text: str) -> list[str]:
    """Returns the sentences of a turn that have the mark."""
    return [sentence for before in text.split(_MARK)[:-1] for sentence in claims.sentences(before)[-1:]]


def _find(text: str, quote: str) -> re.Match[str] | None:
    # Distillation joins wrapped lines and drops emphasis.
    words = r"[\s*]+".join(map(re.escape, quote.split()))
    return re.search(f"({words})(?:{re.escape(_MARK)})?", text) if words else None


def turn_id(reader: Reader, project: str, session: str, turn_key: str, what: str) -> str:
    """Returns the id of a turn's note (`what` is a role) or finding (`what` is a digest of its text)."""
    return reader.derived_id(project, lambda seed: new_id("m", seed, session, turn_key, what))


def notes_of(reader: Reader, project: str, source: str) -> list[Memory]:
    """Returns the user's and the assistant's notes of the turn that a `source` names, if it names one."""
    session, key = session_of(source), source.rpartition("#")[2]
    ids = (turn_id(reader, project, session, key, role) for role in ("user", "assistant") if session)
    return list(filter(None, map(reader.find_memory, ids)))
