"""Follows a change of mind: a clear one replaces the old decision whole, and a likely one marks both for review."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from treering.embeddings.terms import is_cjk
from treering.graph import chain, globs
from treering.graph.callers import caller
from treering.graph.model import GLOBAL, Memory
from treering.graph.reach import session_of
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.graph.write_scope import in_projects
from treering.service.features.capture import change_wording
from treering.service.features.capture.change_detector import Change, exchange_of, find_changes
from treering.service.features.capture.change_features import Exchange, join
from treering.service.features.capture.turn_reach import folder_below_root, limit_turn
from treering.service.features.capture.turn_writer import CaptureResult, SessionRef
from treering.service.memories import branches, supersession
from treering.service.memories.copies import overlap
from treering.service.memories.write import add_memory
from treering.service.schemas.memories import NewMemory
from treering.service.store.indexer import Indexer
from treering.service.store.store import Store
from treering.service.text import quantities, stance
from treering.service.text.empty_outcomes import is_empty_outcome
from treering.service.text.transcripts.model import Finding, Turn

_REASON, _REASON_ZH = "the user later said otherwise", "用户后来改了主意"


@dataclass(frozen=True)
class ChangeWriter:
    """Runs after a turn is stored, and again whenever it grows. Running it twice changes nothing."""

    store: Store
    indexer: Indexer

    def follow(
        self, origin: SessionRef, turn: Turn, before: str, agreed: Sequence[str], done: CaptureResult
    ) -> list[Memory]:
        """Applies what a turn changes, and returns the memory that says what holds now, if there is a change.

        `before` is the agent's previous answer, and `agreed` has the proposal in it that the user accepts.
        """
        exchange = exchange_of(turn, before, agreed)
        if not exchange.said:
            return []
        with self.store.read() as reader:
            taught = reader.members("taught", origin.project, session_of(origin.source(turn)))
            stated = [m for m in taught if m.source == origin.source(turn) and not m.thread]
            known = _changeable(reader, origin, turn, exchange)
            # The turn has had its effect, whatever became of that since.
            if any(memory.retracted or reader.targets("supersedes", memory.id) for memory in stated):
                known = []
        if not (changes := find_changes(exchange, known, self.indexer.encoder)):
            return []
        projects = origin.project, *(change.old.project for change in changes)
        with in_projects(*projects), self.store.transaction("capture", origin.agent or None) as tx:
            changes = _without_companions(tx.reader, changes)
            new = _successor(tx, origin, turn, exchange, changes[0], stated, done)
            for change in changes if new else ():
                _apply(tx, change, tx.reader.memory(str(new)), clear=change.clear and changes[0].clear)
            return [tx.reader.memory(new)] if new else []


def _changeable(reader: Reader, origin: SessionRef, turn: Turn, exchange: Exchange) -> list[Memory]:
    """Returns the earlier statements that hold for this person and in this place. An outcome has its event's title."""
    source, person = origin.source(turn), caller.get().person
    places = [*filter(None, [folder_below_root(turn, origin.line)])] or exchange.files

    def holds_here(memory: Memory) -> bool:
        own = not memory.personal or (memory.owner or "") == person
        inside = not memory.paths or any(globs.holds(glob, place) for glob in memory.paths for place in places)
        return own and inside and memory.branch in (None, turn.branch)

    texts = " ".join(exchange.said), " ".join((*exchange.reply, *exchange.before))
    groups = [("statements", project) for project in {origin.project, GLOBAL}]
    every = {m.id: m for group in groups for text in texts for m in reader.near(group, text)}.values()
    statements = (m for m in every if not (m.thread or m.archived) and m.kind != "lesson" and m.source != source)
    decided = (m for m in statements if m.role in (None, "outcome", "constraint", "answer") and reader.is_current(m.id))
    earlier = [m for m in decided if holds_here(m) and not (turn.at and m.created_at > turn.at)]
    return [
        replace(m, heading=reader.event(m.event).title) if m.event and m.role == "outcome" else m
        for m in earlier
        if not (m.event and is_empty_outcome(m.text))
    ]


def _without_companions(reader: Reader, changes: list[Change]) -> list[Change]:
    """Leaves out what stands or falls with another of the memories, and so is no change of its own."""
    kept = changes
    for change in changes:
        if change in kept:
            brought = {m.id for m in supersession.companions(reader, change.old, join(change.evidence.said))}
            kept = [other for other in kept if other is change or other.old.id not in brought]
    return kept


def _successor(
    tx: Transaction,
    origin: SessionRef,
    turn: Turn,
    exchange: Exchange,
    change: Change,
    stated: list[Memory],
    done: CaptureResult,
) -> str | None:
    """Returns the id of the memory that says what holds now: one of the turn's findings, or else a new one."""
    old, memory_id = change.old, origin.memory_id(tx.reader, turn.key, "change")
    if earlier := tx.reader.find_memory(memory_id):  # a mark may become clear, unless someone has settled it
        return earlier.id if old.id in tx.reader.conflicts(earlier.id) else None
    said = stance.words(join(change.evidence.said))
    own = [m for m in stated if m.author == "user" and m.certainty == "confirmed" and tx.reader.is_current(m.id)]
    own = [m for m in own if 2 * len(said & stance.words(m.text)) >= min(len(said), len(stance.words(m.text)))]
    if found := next((m for m in own if _stands_alone(m, change) and overlap(old, m)), None):
        return found.id
    if own and not change.clear:  # a guess must not reword or replace what the user laid down
        return next((m.id for m in own if overlap(old, m)), None)
    text = change_wording.new_text(change, exchange)
    finding = Finding(join(change.evidence.said), "decision", "confirmed", "user")
    (limits,) = limit_turn(turn, [finding], origin.line, imported=bool(origin.imported_from)).findings
    if (limits.paths and limits.paths != old.paths) or not tx.reader.is_current(old.id):
        return None  # it is an exception for other paths
    new = NewMemory(
        text=text,
        project=origin.project,
        heading=old.heading if old.event and old.heading and change.evidence.value else None,
        kind="decision" if old.kind == "note" else old.kind,
        certainty="confirmed" if change.clear else "inferred",
        author="user",
        source=origin.source(turn),
        created_at=turn.at,
        tags=list(old.tags),
        paths=list(old.paths),
        branch=old.branch or limits.branch,
        personal=old.personal,
    )
    done.created.append((memory := add_memory(tx, new, memory_id)).id)
    # "Bump it to 5000" says nothing beside the statement that has its subject.
    repeated = [m for m in own if change.evidence.value or stance.words(m.text) <= stance.words(text)]
    supersession.close_with(tx, old, memory, repeated)
    return memory.id


def _stands_alone(finding: Memory, change: Change) -> bool:
    """Tells whether a finding says what it is about. One with a new value must name the subject as well."""
    old, said = stance.of(change.statement), stance.words(finding.text)
    subject = old.wanted - old.choice
    on_subject = 2 * len(subject & said) >= len(subject)
    if value := change.evidence.value:
        return on_subject and value.number in {each.number for each in quantities.find(finding.text)}
    whole = stance.of(join(change.evidence.said))
    offered = (whole.target or whole.choice) - old.wanted
    named = bool(subject & said) if subject else bool((old.choice | old.unwanted) & said)
    return named and (not offered or bool(offered & said))


def _apply(tx: Transaction, change: Change, new: Memory, *, clear: bool) -> None:
    reader = tx.reader
    if not (reader.is_current(change.old.id) and reader.is_current(new.id)):
        return
    old = reader.memory(change.old.id)
    # What holds for every project is not one project's to replace.
    if clear and old.project == new.project:
        doubted = [] if change.evidence.value else _said_in_one_breath(reader, old)
        carried = _untouched_by_value(reader, change, new) if change.evidence.value else ()
        reason = _REASON_ZH if is_cjk(join(change.evidence.said)) else _REASON
        new = branches.overrule(tx, old, tx.memory(new.id, certainty="confirmed"), reason, carried)
        rivals = [] if reader.is_current(old.id) else [memory for memory in doubted if reader.is_current(memory.id)]
    else:
        rivals = [old]
    for rival in rivals:
        if overlap(rival, new) and new.id not in reader.targets("conflicts_with", rival.id):
            tx.link("conflicts_with", new.id, rival.id)


def _said_in_one_breath(reader: Reader, old: Memory) -> list[Memory]:
    """Returns the constraints from a decision's own turn. Their words may not show that they depend on it."""
    together = (memory for memory in supersession.said_with(reader, old) if supersession.is_same_turn(old, memory))
    return [m for m in together if m.kind == "constraint" and m.author == "user" and not stance.is_aside(m.text)]


def _untouched_by_value(reader: Reader, change: Change, new: Memory) -> set[str]:
    """Returns the constraints and rejections of an outcome that name neither its old value nor the new one."""
    numbers = {each.number for text in (change.statement, new.text) for each in quantities.find(text)}
    brought = supersession.companions(reader, change.old, new.text) if chain.decided_in(reader, change.old) else []
    return {m.id for m in brought if numbers.isdisjoint(each.number for each in quantities.find(m.text))}
