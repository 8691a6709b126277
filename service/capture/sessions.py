"""Turns become memories and move the baton on.

The ledger is saved last and every id derives from the session and the turn, so a crash only leads to a replay, and a
replay changes nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from treering.errors import TreeringError
from treering.graph import rules
from treering.graph.model import GLOBAL, Event, Memory, new_id
from treering.graph.transaction import Transaction
from treering.service.capture import notes, progress, scrubbing, turns
from treering.service.capture.batons import Baton, Batons
from treering.service.capture.distillation import distil
from treering.service.capture.ledger import Ledger
from treering.service.capture.model import Finding, Turn
from treering.service.capture.repeats import repeated
from treering.service.core import Treering
from treering.service.home import file_name
from treering.service.knowledge import memories
from treering.service.llm.extraction import extract
from treering.service.parts import Part
from treering.service.requests import NewMemory

_SESSION_CHARS = 400
_TURNS_AT_ONCE = 8


@dataclass(frozen=True)
class Origin:
    project: str
    session: str
    agent: str = ""
    line: str = ""

    @property
    def thread(self) -> str:
        return f"session:{self.session[:_SESSION_CHARS]}"

    def source(self, turn: Turn) -> str:
        return f"{self.thread}#{turn.key}"

    def id(self, turn: Turn, what: str) -> str:
        return new_id("m", self.project, self.session, turn.key, what)


@dataclass
class Captured:
    turns: int = 0
    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: int = 0  # turns


class Sessions(Part):
    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self._batons = core.part(Batons)
        self._reading = threading.Lock()
        # Never held across an LLM's call, so that `forget` does not wait for one.
        self._writing = threading.Lock()

    def capture(self, origin: Origin, *readers: Callable[[Ledger], Sequence[Turn]]) -> Captured:
        """Each reader gives turns of the session in order. They may overlap each other, and what was read before."""
        path = self.core.home.sessions / file_name(origin.project) / f"{file_name(origin.session)}.json"
        done = Captured()
        with self._reading:
            ledger = Ledger.load(path)
            for reader in readers:
                read = reader(ledger)
                fresh = ledger.news(read)
                done.turns += len(fresh)
                done.unchanged += len(read) - len(fresh)
                for start in range(0, len(fresh), _TURNS_AT_ONCE):
                    self._store_all(origin, fresh[start : start + _TURNS_AT_ONCE], done)
            if ledger.seen:
                ledger.save(path)
        return done

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        with self._writing:
            scrubbing.scrub(self.core, nodes)

    def _store_all(self, origin: Origin, batch: list[Turn], done: Captured) -> None:
        if self.core.indexer.stopping.is_set():
            raise TreeringError("The service is stopping.", "Send the session again; nothing will be stored twice.")
        batch = [turn for turn in batch if notes.user_note(turn) or notes.agent_note(turn)]
        if not batch:
            return
        extracted = extract(self.core, origin.project, batch) or [distil(turn) for turn in batch]
        with self._writing:
            baton = self._batons.take(origin.project, origin.session, origin.line, self.core.store.clock())
            for turn, findings in zip(batch, extracted, strict=True):
                self._store(origin, turn, findings, baton, done)
            baton.agent = origin.agent or baton.agent
            if any(baton.sections.values()):
                self._batons.save(baton)

    def _store(self, origin: Origin, turn: Turn, findings: list[Finding], baton: Baton, done: Captured) -> None:
        store = self.core.store
        with store.lock:
            prompt, answer = (store.state.memories.get(origin.id(turn, role)) for role in ("user", "assistant"))
            known = [m for m in store.state.memories_in(origin.project) if m.kind != "note" and not m.event]
            known = [memory for memory in known if store.state.is_current(memory.id)]
        if (prompt and prompt.forgotten) or (answer and answer.forgotten):
            return
        # The user's words were weighed when they were first stored, and only the agent's can have grown.
        findings = [f for f in findings if not (prompt and f.origin == "user" and f.text[:40] in turn.prompt)]
        twins = [None if f.supersedes else repeated(self.core, f.text, _peers(f, known)) for f in findings]
        with store.transaction("capture", origin.agent or None) as tx:
            for role, text in (("user", notes.user_note(turn)), ("assistant", notes.agent_note(turn))):
                _keep_note(tx, origin, turn, role, text, done)
            found = [
                _repeat(tx, twin, finding, turn, done, counts=prompt is None)
                if twin
                else _keep_finding(tx, origin, turn, finding, done)
                for finding, twin in zip(findings, twins, strict=True)
            ]
        progress.advance(baton, turn, origin.source(turn), [memory for memory in found if not memory.forgotten])
        baton.at = turn.at or store.clock()


def _peers(finding: Finding, known: list[Memory]) -> list[Memory]:
    """The user's word is never folded into the agent's, nor an instruction into a lesson."""
    return [
        memory
        for memory in known
        if (memory.kind == "lesson") == (finding.kind == "lesson")
        and (finding.origin == "agent" or memory.author != "assistant")
    ]


def _keep_note(tx: Transaction, origin: Origin, turn: Turn, role: str, text: str, done: Captured) -> None:
    if not text:
        return
    new = NewMemory(text=text, project=origin.project, priority="P2", author=role, created_at=turn.at)
    old = tx.state.memories.get(origin.id(turn, role))
    if old is None:
        placed = new.model_copy(update={"thread": origin.thread, "source": origin.source(turn)})
        done.created.append(memories.add(tx, placed, origin.id(turn, role)).id)
    elif old.text != new.text and not old.forgotten:
        done.updated.append(tx.memory(old.id, text=new.text).id)


def _keep_finding(tx: Transaction, origin: Origin, turn: Turn, finding: Finding, done: Captured) -> Memory:
    memory_id = origin.id(turn, turns.digest(finding.text))
    if old := tx.state.memories.get(memory_id):
        return old
    if finding.origin != "user" and finding.priority == "P0":
        finding = replace(finding, priority="P1")
    new = NewMemory(
        text=finding.text,
        project=origin.project,
        kind=finding.kind,
        certainty=finding.certainty,
        priority=finding.priority,
        author="user" if finding.origin == "user" else "assistant",
        created_at=turn.at,
        files=[file for file in finding.files if file],
    )
    memory = memories.add(tx, new.model_copy(update={"source": origin.source(turn)}), memory_id)
    done.created.append(memory.id)
    for other in map(tx.state.node, finding.links):
        if isinstance(other, Memory) and other.project in (origin.project, GLOBAL):
            tx.link("links_to", memory.id, other.id)
    if isinstance(old_one := tx.state.node(finding.supersedes or ""), Memory) and old_one.project == origin.project:
        with suppress(TreeringError):  # it was superseded meanwhile
            rules.supersede(tx, old_one, memory, finding.reason or "A later turn replaced it.")
    return memory


def _repeat(tx: Transaction, twin: Memory, finding: Finding, turn: Turn, done: Captured, *, counts: bool) -> Memory:
    """A resumed session copies earlier turns with their times, and those are no repetition."""
    twin = tx.state.memories[twin.id]
    if twin.forgotten or finding.origin != "user" or not counts or twin.created_at == turn.at:
        return twin
    instruction = finding.kind in ("constraint", "preference")
    priority = min(twin.priority, finding.priority, "P0" if instruction and twin.priority == "P1" else "P1")
    raised = tx.memory(twin.id, priority=priority, certainty="confirmed")
    if raised != twin:
        done.updated.append(twin.id)
    return raised
