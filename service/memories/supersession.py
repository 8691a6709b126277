"""Replaces a memory whole: with its copies, the turns that quote it, and the constraints and rejections it brought."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from contextlib import nullcontext, suppress
from datetime import timedelta
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from treering.embeddings.terms import terms
from treering.errors import Conflict
from treering.graph import chain, reach, rules
from treering.graph.model import GLOBAL, Memory
from treering.graph.reader import Reader
from treering.graph.selection import Selection
from treering.graph.transaction import Transaction
from treering.service.memories import turn_quotes, upholds
from treering.service.memories.copies import copies_of, rejection_id, same_reach
from treering.service.memories.file_sources import document_of
from treering.service.text import claims, stance
from treering.service.text.empty_outcomes import is_empty_outcome
from treering.service.text.excerpts import truncate
from treering.service.text.sanitize import clean
from treering.service.text.statements import statement_features

_PLACE = ("project", "heading", "kind", "priority", "tags", "files", "event", "role")
_ONE_SITTING = timedelta(minutes=30)
_SITTING = 200  # statements of one that are compared in a large project
_STATEMENT_CHARS = 500
_TYPO = 0.8
_GENERIC = frozenset(terms("file files format library option approach plain"))
_REFERS_BACK = re.compile(r"(?:and |but )?(?:it|its|it's)\b|[它其]", re.IGNORECASE)


def place_of(old: Memory) -> dict[str, Any]:
    """Returns the fields that a new version takes over from the old one."""
    return {name: getattr(old, name) for name in (*_PLACE, *reach.FIELDS)}


def supersede(tx: Transaction, old: Memory, new: Memory, reason: str, carried: Container[str] = ()) -> None:
    """Makes `new` replace `old` and all that stands or falls with it, except for the memories that are `carried` over.

    A version that only corrects or adds to the old one's words carries everything over.
    """
    reader = tx.reader
    copies = [copy for copy in copies_of(reader, old) if copy.id != new.id and reader.is_current(copy.id)]
    changed = not keeps_choice(old.text, new.text)
    brought = [m for each in (old, *copies) for m in companions(reader, each, new.text)] if changed else []
    rules.supersede(tx, old, new, reason)
    closed = close_with(tx, old, new, (m for m in (*copies, *brought) if m.id not in carried))
    close_with(tx, old, new, upholds.upholds_of(reader, old) if changed else ())
    for memory in old, *closed:
        if memory.text not in new.text or changed:
            # Teammates' turns may quote what is shared, although the writer cannot read them.
            with nullcontext() if memory.personal or new.personal else tx.unrestricted():
                close_with(tx, old, new, turn_quotes.update(tx, memory))
    if changed and (event := chain.decided_in(reader, old)):
        _reject(tx, old, event, reason)


def take_place(tx: Transaction, old: Memory, new: Memory, reason: str, carried: Container[str] = ()) -> Memory:
    """Supersedes a memory with a stored one, which takes over its labels and paths, and returns the successor.

    A global memory must not become a rule of every project, so a project's rule gets a version with its words.
    """
    if new.project == GLOBAL != old.project and old.priority == "P0" != new.priority:
        new = tx.memory(None, **place_of(old), text=new.text, certainty=new.certainty, author=tx.author)
    supersede(tx, old, new, reason, carried)
    if new.project == old.project and not new.thread:
        tx.memory(new.id, **_taken_over(old, tx.reader.memory(new.id)))
        hand_on_edges(tx, old, new)
    return tx.reader.memory(new.id)


def hand_on_edges(tx: Transaction, old: Memory, new: Memory) -> None:
    """Makes a new version concern the events, and link to the memories, that the old one does."""
    for relation in ("about", "links_to"):
        for target in [target for target in tx.reader.targets(relation, old.id) if target != new.id]:
            tx.link(relation, new.id, target)


def replace_results(tx: Transaction, earlier: Iterable[Memory], result: Memory, reason: str) -> None:
    """Makes an event's new result replace the earlier ones, or whatever a person has put in their place."""
    reader = tx.reader
    for old in earlier:
        if reader.supersession(old.id):
            successor = reader.newest(old.id)
            if not (successor and _stands_in(successor, old)):
                continue
            old = successor
        rules.supersede(tx, old, result, reason)
        upholds.retract(tx, old)
        if result.role == "outcome":
            tx.memory(result.id, priority=min(old.priority, reader.memory(result.id).priority))


def close_with(tx: Transaction, old: Memory, new: Memory, others: Iterable[Memory]) -> list[Memory]:
    """Makes `new` replace memories that go with `old`, and returns those that were current until now."""
    closed = []
    for memory in others:
        if memory.id != new.id and tx.reader.is_current(memory.id):
            with suppress(Conflict):  # it is a later version of the new one
                rules.supersede(tx, memory, new, chain.went_with(old))
                closed.append(memory)
    return closed


def reinstate(tx: Transaction, memory: Memory) -> None:
    """Undoes a memory's supersession, and that of all that went with it."""
    reader = tx.reader
    if edge := reader.supersession(memory.id):
        whole = not chain.is_side_effect(edge)
        for other in list(reader.targets("supersedes", edge.source)):
            beside = reader.supersession(other)
            # Forgetting the successor blanks the reasons, and leaves the time.
            if other == memory.id or (whole and beside and beside.at == edge.at and reader.node(other)):
                tx.unlink("supersedes", edge.source, other)
                turn_quotes.update(tx, reader.memory(other))
        if reader.node(rejection_id(memory)):
            tx.memory(rejection_id(memory), retracted=True)


def companions(reader: Reader, old: Memory, new_text: str) -> list[Memory]:
    """Returns the current constraints and rejections that came with a decision, and do not outlive a change to this."""
    if chain.decided_in(reader, old):
        return event_companions(reader, old)
    if old.thread or old.event or old.kind == "lesson" or len(old.text) > _STATEMENT_CHARS:
        return []
    before, after = stance.of(old.text), stance.of(new_text)
    dropped = before.choice - (after.choice or after.wanted) - stance.put_to_use(new_text)
    subject = before.wanted - before.choice
    taken_up, others = after.wanted - before.wanted, said_with(reader, old)

    def on_subject(other: Memory) -> bool:
        return 2 * len(subject & stance.words(other.text)) > len(subject)

    # Terms for a tool still hold while something else is built on it.
    tool = {term for term in dropped if not term[0].isdigit()}
    tool -= {term for other in others if not on_subject(other) for term in stance.put_to_use(other.text)}

    def depends(other: Memory) -> bool:
        said, same_turn = stance.of(other.text), is_same_turn(old, other)
        if dropped & said.wanted and on_subject(other):
            return True
        if tool & said.wanted and (same_turn or other.kind == "constraint" or stance.is_obligation(other.text)):
            return True
        if stance.is_rejection(other.text) and (same_turn or subject & stance.words(other.text)):
            return True
        if any(thing & taken_up - subject for thing in said.ruled_out if thing <= taken_up | subject | _GENERIC):
            return (
                same_turn or on_subject(other) or said.wanted <= before.wanted or not stance.is_obligation(other.text)
            )
        return bool(tool) and same_turn and bool(_REFERS_BACK.match(other.text))

    return list(filter(depends, others))


def event_companions(reader: Reader, decision: Memory) -> list[Memory]:
    """Returns the current constraints and rejections of the event whose outcome a decision is, if it is one."""
    event = chain.decided_in(reader, decision)
    return (
        [m for role in ("constraint", "rejected") for m in chain.current_results(reader, event, role)] if event else []
    )


def is_same_turn(one: Memory, other: Memory) -> bool:
    """Tells whether two memories were captured from one turn."""
    return one.source == other.source and bool(turn_quotes.session_of(one.source))


def said_with(reader: Reader, memory: Memory) -> list[Memory]:
    """Returns the current statements from the same session or section of a file, or remembered in the same sitting."""
    session, document = turn_quotes.session_of(memory.source), document_of(memory)

    def together(other: Memory) -> bool:
        if document or document_of(other):
            return (document, memory.heading) == (document_of(other), other.heading)
        if session and (other_session := turn_quotes.session_of(other.source)):
            return session == other_session
        return abs(other.created_at - memory.created_at) <= _ONE_SITTING

    project, since, until = memory.project, memory.created_at - _ONE_SITTING, memory.created_at + _ONE_SITTING
    sitting = islice(reader.select(Selection("memories", project, (("statements", project),), since, until)), _SITTING)
    close = (*reader.near(("statements", project), memory.text), *reader.members("taught", project, session), *sitting)
    others = (m for m in {m.id: m for m in close}.values() if not (m.thread or m.event) and m.id != memory.id)
    statements = (m for m in others if m.kind != "lesson" and len(m.text) <= _STATEMENT_CHARS)
    return [m for m in statements if together(m) and same_reach(m, memory) and reader.is_current(m.id)]


def keeps_choice(old: str, new: str) -> bool:
    """Tells whether a new version only rewords the old one, mends a typo in it, or goes on where it ends."""
    before, after = statement_features(claims.claim_of(old)), statement_features(claims.claim_of(new))
    if is_empty_outcome(old):
        return True
    if after.words[: len(before.words)] == before.words:
        return not any(ruled_out and ruled_out <= stance.of(old).choice for ruled_out in stance.of(new).ruled_out)
    if claims.restates(old, new) and claims.restates(new, old):
        return True
    if len(before.words) != len(after.words) or before.numbers != after.numbers or not old.isascii():
        return False
    mended = [(a, b) for a, b in zip(before.words, after.words, strict=True) if a != b]
    # A word that gains a prefix, as "sync" does in "async", is another word.
    return all(a[0] == b[0] and SequenceMatcher(None, a, b).ratio() > _TYPO for a, b in mended)


def _taken_over(old: Memory, new: Memory) -> dict[str, Any]:
    """Returns a stored memory's labels in an older one's place. An event or a file decides some of them for its own."""
    labels: dict[str, Any] = {"priority": min(old.priority, new.priority)}
    if not (new.event or document_of(new)):
        # The title of a decision record, or of a document's passage, may state what no longer holds.
        titled = document_of(old) and old.kind in ("decision", "note") and old.priority != "P0"
        labels |= {
            "heading": new.heading or ("" if titled else old.heading),
            "kind": old.kind if new.kind == "note" else new.kind,
            "tags": list(dict.fromkeys([*new.tags, *old.tags])),
            "files": list(dict.fromkeys([*new.files, *old.files])),
            "paths": new.paths or old.paths,
        }
    return labels


def _stands_in(successor: Memory, result: Memory) -> bool:
    """Tells whether a result's successor is the event's decision, and not another event's, a file's or a global one."""
    is_free = successor.role in (None, "answer") and not (document_of(successor) or successor.thread)
    return is_free and successor.project == result.project


def _reject(tx: Transaction, old: Memory, event_id: str, reason: str) -> None:
    """Lists a replaced outcome among its event's rejected options."""
    earlier = tx.reader.find_memory(rejection_id(old))
    if tx.reader.event(event_id).status != "done" or (earlier and earlier.forgotten):
        return
    choice = claims.claim_of(old.text).strip(" ,.，。") or old.text
    text = clean(f"{choice}: {truncate(reason, _STATEMENT_CHARS)}")
    fields = {name: getattr(old, name) for name in ("project", "certainty", "ref", *reach.FIELDS)}
    own = {"kind": "decision", "event": event_id, "role": "rejected", "author": tx.author, "retracted": False}
    tx.link("about", tx.memory(rejection_id(old), text=text, **fields, **own).id, event_id)
