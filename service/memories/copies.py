"""Finds the other places where a memory's statement is stored: its copies, and the turns that quote it."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta

from treering.graph.model import Memory, new_id
from treering.graph.reach import SESSION, reach_of
from treering.graph.reader import Reader
from treering.graph.state import text_key
from treering.service.text import claims
from treering.service.text.redaction import is_redacted

# A longer text is a passage or a report, which no other wording repeats.
_STATEMENT_CHARS = 600
_ONE_TURN = timedelta(hours=1)


def copies_of(reader: Reader, memory: Memory) -> list[Memory]:
    """Returns the project's other memories that say the same and no more, whether or not they are current.

    A hook captures what the user says while the agent remembers it in its own words, so a statement often has one.
    Turns and the results of events are not copies, except for the rejection that repeats a replaced outcome.
    """
    if memory.thread:
        return []
    return copies_among(reader, memory, reader.near(("statements", memory.project), full_statement(reader, memory)))


def copies_among(reader: Reader, memory: Memory, candidates: Iterable[Memory]) -> list[Memory]:
    """Returns a statement's copies among these memories of its project, and the rejection that repeats it."""
    said = full_statement(reader, memory)
    key, short = text_key(memory.text), len(memory.text) <= _STATEMENT_CHARS and memory.role != "rejected"
    others = (m for m in candidates if m.id != memory.id and not (m.thread or m.event))
    alike = (m for m in others if _is_covered(m, memory) and _same_context(m, memory) and not is_redacted(m.text))
    found = [m for m in alike if text_key(m.text) == key or (short and _restates(m, memory, said))]
    rejection = reader.node(rejection_id(memory))
    return [*found, rejection] if isinstance(rejection, Memory) else found


def quoting_turns(reader: Reader, memory: Memory) -> list[tuple[Memory, list[str]]]:
    """Returns the captured turns that state what a memory does, in any words, each with the sentences that do."""
    if memory.thread or len(memory.text) > _STATEMENT_CHARS:
        return []
    # A stem is the start of its word but for the last letter, so most turns are ruled out without being parsed.
    stems = [term[:-1] if len(term) > 3 else term for term in claims.gist_terms(memory.text)]
    found = []
    for note in reader.near(("memories", memory.project), memory.text):
        if note.thread and (note.source or "").startswith(SESSION):
            text = note.text.casefold()
            if 2 * sum(stem in text for stem in stems) > len(stems):
                sentences = [each for each in claims.sentences(note.text) if claims.quotes(each, memory.text)]
                found += [(note, sentences)] if sentences else []
    return found


def rejection_id(outcome: Memory) -> str:
    """Returns the id of the rejected option that an outcome becomes when another choice replaces it."""
    return new_id("m", outcome.id, "rejected")


def same_reach(one: Memory, other: Memory) -> bool:
    """Tells whether two memories hold in the same paths, on the same branch, and for the same people."""
    return reach_of(one) == reach_of(other)


def overlap(one: Memory, other: Memory) -> bool:
    """Tells whether two memories can conflict. One for certain paths is an exception to one for others, or for all."""
    strangers = one.personal and other.personal and one.owner != other.owner
    apart = one.branch and other.branch and one.branch != other.branch
    return not (strangers or apart) and (one.paths == other.paths or bool(set(one.paths) & set(other.paths)))


def _is_covered(copy: Memory, memory: Memory) -> bool:
    """A hook may have kept its copy for the speaker alone, or for the branch that they were on."""
    return set(copy.paths) == set(memory.paths) and reach_of(memory).covers(reach_of(copy))


def _restates(copy: Memory, memory: Memory, said: str) -> bool:
    """Fewer words may make a wider rule, so they are a copy only if a hook heard one of the two at about that time."""
    if not claims.restates(copy.text, said):
        return False
    heard = any((each.source or "").startswith(SESSION) for each in (copy, memory))
    return claims.restates(memory.text, copy.text) or (heard and abs(copy.created_at - memory.created_at) <= _ONE_TURN)


def _same_context(one: Memory, other: Memory) -> bool:
    """The same words under two headings are about two things."""
    return not (one.heading and other.heading) or one.heading == other.heading


def full_statement(reader: Reader, memory: Memory) -> str:
    """Returns what a copy has to spell out. An outcome leaves its subject to the event's title."""
    return f"{reader.event(memory.event).title}: {memory.text}" if memory.event else memory.text
