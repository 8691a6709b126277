"""Stops a wrong memory from being current, with its copies and the turns that say no more, and takes that back."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from pydantic import BaseModel

from treering.errors import Conflict
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.features.activity.taught import gave_way, replaced_by
from treering.service.memories import supersession, turn_quotes, upholds
from treering.service.memories.copies import copies_of
from treering.service.memories.file_sources import document_of

_ONE_TURN = timedelta(minutes=30)


class Retraction(BaseModel):
    """What a retraction changed. It holds ids only."""

    retracted: list[str] = []
    restored: list[tuple[str, str]] = []  # each memory that holds again, with the one that had replaced it


def retract(tx: Transaction, memory: Memory, done: Retraction, *, restore: bool) -> None:
    """Retracts a memory, and adds what that changed to `done`. With `restore`, all that it replaced holds again."""
    reader = tx.reader
    if newer := reader.supersession(memory.id):
        newest = reader.newest(memory.id)
        raise Conflict(
            f"{memory.id} has been replaced by {newer.source}, so it is not shown as current.",
            f"The current version is {newest.id}." if newest else "Nothing needs to be done.",
        )
    # Undoing what was learnt here and now must not take away what a file, or an earlier session, has long said.
    copies = (m for m in copies_of(reader, memory) if not (m.event or (restore and not _came_with(m, memory))))
    statements = [memory, *(m for m in copies if reader.is_current(m.id) or m.id in done.retracted)]
    for statement in statements:
        # A fragment of the same turn, such as "bump it to 5000", was closed beside the old version and must stay so.
        closed = map(reader.memory, reader.targets("supersedes", statement.id)) if restore else ()
        for fragment in [each for each in closed if turn_quotes.session_of(each.source) and gave_way(reader, each)]:
            tx.unlink("supersedes", statement.id, tx.memory(fragment.id, retracted=True).id)
        for old in replaced_by(reader, statement) if restore else ():
            supersession.reinstate(tx, old)
            done.restored.append((old.id, statement.id))
    for statement in filter(lambda each: not each.retracted, statements):
        spent = turn_quotes.update(tx, tx.memory(statement.id, retracted=True))
        spent += _turn_that_only_gave(reader, statement)
        gone = [statement, *(tx.memory(turn.id, retracted=True) for turn in spent if reader.is_current(turn.id))]
        upholding = (answer for answer in upholds.upholds_of(reader, statement) if not answer.retracted)
        gone += [tx.memory(answer.id, retracted=True) for answer in upholding]
        done.retracted += [each.id for each in gone]


def take_back(tx: Transaction, done: Retraction, reasons: Mapping[str, str]) -> None:
    """Reverses a retraction, as far as later changes allow. `reasons` says why each restored memory was replaced."""
    reader = tx.reader
    for memory in [tx.memory(key, retracted=False) for key in done.retracted if reader.node(key)]:
        turn_quotes.update(tx, memory)
    for old, new in done.restored:
        if reader.node(old) and reader.node(new):
            with suppress(Conflict):  # something else has replaced it since
                supersession.supersede(tx, reader.memory(old), reader.memory(new), reasons.get(old, ""))
    for outcome in (m for m in map(reader.find_memory, done.retracted) if m and m.role == "outcome"):
        # Its event may have been reopened, or have got another outcome.
        if reader.is_current(outcome.id) and reader.result(reader.event(str(outcome.event))) != outcome:
            upholds.retract(tx, tx.memory(outcome.id, retracted=True))


def _came_with(copy: Memory, memory: Memory) -> bool:
    return not document_of(copy) and copy.created_at >= memory.created_at - _ONE_TURN


def _turn_that_only_gave(reader: Reader, statement: Memory) -> list[Memory]:
    """Returns the short turn, such as "bump it to 5000", that a statement rewords, if no more of it holds."""
    if statement.thread or not turn_quotes.session_of(statement.source):
        return []
    session = reader.scan(("session", statement.project, turn_quotes.session_of(statement.source)))
    said = (m for m in session if (m.source, m.author) == (statement.source, statement.author))
    left = [memory for memory in said if reader.is_current(memory.id)]
    return left if all(m.thread and len(m.text) <= 2 * len(statement.text) for m in left) else []
