"""Stores a turn: its notes, and its findings as new memories, repetitions or reversals of those that are there."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from treering.graph.callers import caller
from treering.graph.model import GLOBAL, Memory
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.features.capture import approvals, proposals, reversals, turn_summary
from treering.service.features.capture.duplicates import find_duplicate
from treering.service.features.capture.turn_reach import TurnReach, holds_for, limit_turn
from treering.service.memories import branches, turn_quotes
from treering.service.memories.copies import overlap
from treering.service.memories.file_refs import root_of
from treering.service.memories.lifecycle import Lifecycle
from treering.service.memories.turn_quotes import turn_id
from treering.service.memories.write import add_memory
from treering.service.schemas.memories import NewMemory
from treering.service.store.indexer import Indexer
from treering.service.store.store import Store
from treering.service.text.transcripts import turns
from treering.service.text.transcripts.model import Finding, Turn

_SESSION_CHARS = 400
_MAX_CONFLICTS = 3
_REVERSED = "the user later said otherwise"
_DIRECTIVES = ("constraint", "preference", "decision")


@dataclass(frozen=True)
class SessionRef:
    """Names the session that turns come from, and derives the stable keys of what is stored from it."""

    project: str
    session: str
    agent: str = ""
    line: str = ""
    imported_from: str = ""

    @property
    def thread(self) -> str:
        """The thread that orders the session's notes."""
        return f"session:{self.session[:_SESSION_CHARS]}"

    def source(self, turn: Turn) -> str:
        """Returns the `source` of the memories that come from a turn."""
        return f"{self.thread}#{turn.key}"

    def memory_id(self, reader: Reader, turn_key: str, what: str) -> str:
        """Returns the id of a turn's note (`what` is a role) or finding (`what` is a digest of its text)."""
        return turn_id(reader, self.project, self.session, turn_key, what)


@dataclass
class CaptureResult:
    """How many turns a capture stored, and the ids of the memories that it wrote."""

    turns: int = 0
    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: int = 0  # turns
    held_by: set[str] = field(default_factory=set)  # other projects that have some of those turns


@dataclass(frozen=True)
class TurnWriter:
    """Stores one turn in one transaction."""

    store: Store
    indexer: Indexer
    lifecycle: Lifecycle

    def write(
        self,
        origin: SessionRef,
        turn: Turn,
        findings: list[Finding],
        done: CaptureResult,
        *,
        findings_only: bool = False,
    ) -> list[Memory] | None:
        """Stores a turn, and returns the memories that stand for its findings; None if it has been forgotten.

        With `findings_only`, a second distiller adds to a turn whose notes are stored already.
        """
        with self.store.read() as reader:
            prompt, answer = (
                reader.find_memory(origin.memory_id(reader, turn.key, role)) for role in ("user", "assistant")
            )
            statements = "statements", origin.project
            every = list({m.id: m for finding in findings for m in reader.near(statements, finding.text)}.values())
            every = [m for m in every if m.kind != "note" or m.priority == "P0"]
            every = [m for m in every if not m.personal or (m.owner or "") == caller.get().person]
            known = [memory for memory in every if not memory.event and reader.is_current(memory.id)]
            # A resumed session copies earlier turns with their times, which must not revive what was replaced since.
            outdated = {m.text for m in every if m.created_at == turn.at and not reader.is_current(m.id)}
        if (prompt and prompt.forgotten) or (answer and answer.forgotten):
            return None
        # The user's words were distilled when they were first stored, and only the agent's can have grown.
        findings = [
            f for f in findings if findings_only or not (prompt and f.origin == "user" and f.text[:40] in turn.prompt)
        ]
        findings = [finding for finding in findings if finding.text not in outdated]
        reach = limit_turn(turn, findings, origin.line, imported=bool(origin.imported_from))
        findings = reach.findings
        duplicates = [find_duplicate(self.indexer.encoder, f.text, _duplicate_candidates(f, known)) for f in findings]
        contradicted = [_contradicted(finding, known) for finding in findings]
        doubted = not (prompt or findings_only) and proposals.doubted(turn.prompt)
        self.lifecycle.run_daily_decay()
        with self.store.transaction("capture", origin.agent or None) as tx:
            for role, text in (("user", turn_summary.user_note(turn)), ("assistant", turn_summary.agent_note(turn))):
                _store_note(tx, origin, turn, role, "" if findings_only else text, reach, done)
            if doubted and (note := tx.reader.node(origin.memory_id(tx.reader, turn.key, "user"))):
                tx.memory(note.id, tags=(proposals.TAG,))
            found = []
            for finding, duplicate, others in zip(findings, duplicates, contradicted, strict=True):
                memory = (
                    tx.reader.memory(duplicate.id) if duplicate else _store_finding(tx, origin, turn, finding, done)
                )
                repeated = duplicate and not (
                    prompt or answer or duplicate.source == origin.source(turn) or duplicate.created_at == turn.at
                )
                if not memory.forgotten:
                    memory = self._reinforce(tx, memory, finding, done) if repeated else memory
                    found.append(_overrule(tx, memory, others, turn))
        return found

    def _reinforce(self, tx: Transaction, duplicate: Memory, finding: Finding, done: CaptureResult) -> Memory:
        if finding.origin == "user":
            instruction = finding.kind in ("constraint", "preference")
            priority = min(
                duplicate.priority, finding.priority, "P0" if instruction and duplicate.priority == "P1" else "P1"
            )
            duplicate = tx.memory(duplicate.id, priority=priority, certainty="confirmed")
        done.updated.append(duplicate.id)
        return self.lifecycle.use(tx, duplicate)


def _duplicate_candidates(finding: Finding, known: list[Memory]) -> list[Memory]:
    """Returns the memories that a finding may repeat.

    The user's statement merges into the agent's only by agreeing to it, and an instruction never into a lesson.
    """
    proposal = approvals.proposal_in(finding.text)
    return [
        memory
        for memory in known
        if holds_for(memory, finding)
        and memory.id != finding.supersedes
        and (memory.kind == "lesson") == (finding.kind == "lesson")
        and (finding.origin == "agent" or memory.author != "assistant" or memory.text == proposal)
    ]


def _contradicted(finding: Finding, known: list[Memory]) -> list[tuple[Memory, bool]]:
    """Returns the memories that a user's finding contradicts, and for each whether it plainly reverses it."""
    if finding.origin != "user" or finding.kind not in _DIRECTIVES or finding.certainty != "confirmed":
        return []
    directives = (memory for memory in known if memory.kind in _DIRECTIVES or memory.priority == "P0")
    verdicts = ((memory, reversals.compare_instructions(memory.text, finding.text)) for memory in directives)
    found = [(memory, verdict == "reverses") for memory, verdict in verdicts if verdict]
    return sorted(found, key=lambda pair: pair[1])[-_MAX_CONFLICTS:]


def _overrule(tx: Transaction, memory: Memory, contradicted: list[tuple[Memory, bool]], turn: Turn) -> Memory:
    for old, reverses in contradicted:
        if old.id == memory.id or not (tx.reader.is_current(old.id) and tx.reader.is_current(memory.id)):
            continue
        # Old history may be imported after the newer word.
        if reverses and not (turn.at and turn.at < old.created_at):
            memory = branches.overrule(tx, old, memory, _REVERSED)
        elif overlap(old, memory) and memory.id not in tx.reader.targets("conflicts_with", old.id):
            tx.link("conflicts_with", memory.id, old.id)
    return memory


def _store_note(
    tx: Transaction, origin: SessionRef, turn: Turn, role: str, text: str, reach: TurnReach, done: CaptureResult
) -> None:
    if not text:
        return
    new = NewMemory(text=text, project=origin.project, priority="P2", author=role, created_at=turn.at)
    old = tx.reader.find_memory(origin.memory_id(tx.reader, turn.key, role))
    if old is None:
        placed = new.model_copy(update={"thread": origin.thread, "source": origin.source(turn)})
        placed.paths, placed.branch = reach.paths, reach.branch
        done.created.append(add_memory(tx, placed, origin.memory_id(tx.reader, turn.key, role)).id)
    elif turn_quotes.unmarked(old.text) != new.text and not old.forgotten:
        done.updated.append(tx.memory(old.id, text=new.text).id)


def _store_finding(tx: Transaction, origin: SessionRef, turn: Turn, finding: Finding, done: CaptureResult) -> Memory:
    memory_id = origin.memory_id(tx.reader, turn.key, turns.digest(finding.text))
    if old := tx.reader.find_memory(memory_id):
        return old
    new = NewMemory(
        text=finding.text,
        project=origin.project,
        kind=finding.kind,
        certainty=finding.certainty,
        priority=finding.priority if finding.origin == "user" else max(finding.priority, "P1"),
        author="user" if finding.origin == "user" else "assistant",
        created_at=turn.at,
        files=[file for file in finding.files if file],
        paths=list(finding.paths),
        branch=finding.branch,
        personal=finding.personal,
    )
    location = _file_location(new.files, turn.folder, root_of(tx.reader, origin.project))
    memory = add_memory(tx, new.model_copy(update={"source": origin.source(turn), **location}), memory_id)
    done.created.append(memory.id)
    for other in map(tx.reader.node, finding.links):
        if isinstance(other, Memory) and other.project in (origin.project, GLOBAL):
            tx.link("links_to", memory.id, other.id)
    return memory


def _file_location(files: list[str], folder: str, root: str) -> dict[str, object]:
    """Returns the fields that locate a new memory's files.

    A session in a subfolder, or on another machine, does not move the project's root.
    """
    if caller.get().token:
        return {"root": folder} if os.path.isabs(folder) else {}
    if not (os.path.isabs(folder) and os.path.isdir(folder)):
        return {}
    if root and folder.startswith(f"{root.rstrip('/')}/"):
        return {"files": [os.path.join(folder, file) for file in files]}
    return {"root": folder}
