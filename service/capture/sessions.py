"""Turns become memories and move the baton on.

The ledger is saved last and every id derives from the session and the turn, so a crash only leads to a replay, and a
replay changes nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

from treering.errors import TreeringError
from treering.graph.model import GLOBAL, Event, Memory
from treering.service.capture import agreements, notes, progress, scrubbing
from treering.service.capture.batons import Batons
from treering.service.capture.continuations import LastTurns
from treering.service.capture.distillation import distil
from treering.service.capture.keeping import Captured, Origin, keep
from treering.service.capture.ledger import Ledger
from treering.service.capture.model import Finding, Turn
from treering.service.core import Treering
from treering.service.home import file_name
from treering.service.llm.extraction import extract
from treering.service.parts import Part
from treering.service.passing import Passing
from treering.service.sweeping import Interval

__all__ = ["Origin", "Sessions"]

_TURNS_AT_ONCE = 8
_SWEEP_SECONDS = 20


class Sessions(Part):
    """Locks are taken in this order: a reader's turn, the session, its project's batons, the store."""

    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self._batons = core.part(Batons)
        self.last_turns = LastTurns(core.part(Passing).files)
        self._reading = threading.Lock()
        self._sweep = Interval(_SWEEP_SECONDS)

    def capture(self, origin: Origin, *readers: Callable[[Ledger], Sequence[Turn]]) -> Captured:
        """Each reader gives turns of the session in order. They may overlap each other, and what was read before."""
        files, path = self.core.files, f"sessions/{file_name(origin.project)}/{file_name(origin.session)}.json"
        done = Captured()
        with self._reading, files.locked(path):
            ledger = Ledger.load(path, files, origin.project)
            for reader in readers:
                read = reader(ledger)
                fresh = ledger.news(read)
                done.turns += len(fresh)
                done.unchanged += len(read) - len(fresh)
                for start in range(0, len(fresh), _TURNS_AT_ONCE):
                    self._store_all(origin, fresh[start : start + _TURNS_AT_ONCE], ledger, done)
            if ledger.seen:
                ledger.save(path, files, origin.project)
        return done

    def maintain(self) -> None:
        if self._sweep.is_due() and self.core.store.leads():
            self.last_turns.prune()
            scrubbing.prune_marks(self.core)

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        for project in {node.project for node in nodes}:
            self.last_turns.clear(None if project == GLOBAL else project)
        scrubbing.scrub(self.core, nodes)

    def _store_all(self, origin: Origin, batch: list[Turn], ledger: Ledger, done: Captured) -> None:
        if self.core.indexer.stopping.is_set():
            raise TreeringError("The service is stopping.", "Send the session again; nothing will be stored twice.")
        said = [turn for turn in batch if notes.user_note(turn) or notes.agent_note(turn)]
        extracted = (extract(self.core, origin.project, said) if said else None) or [distil(turn) for turn in said]
        findings = {turn.key: found for turn, found in zip(said, extracted, strict=True)}
        # Never held across an LLM's call, so that `forget` does not wait for one.
        with self._batons.changing(origin.project):
            baton = None
            for turn in batch:
                agreed = self._agreed(origin, turn, ledger)
                if not agreed and turn.key not in findings:
                    continue
                baton = baton or self._batons.take(origin.project, origin.session, origin.line, self.core.store.clock())
                if (kept := keep(self.core, origin, turn, [*agreed, *findings.get(turn.key, [])], done)) is not None:
                    progress.advance(baton, turn, origin.source(turn), kept)
                    baton.at = turn.at or self.core.store.clock()
            if baton and any(baton.sections.values()):
                baton.agent = origin.agent or baton.agent
                self._batons.save(baton)

    def _agreed(self, origin: Origin, turn: Turn, ledger: Ledger) -> list[Finding]:
        """The proposal is read from the turn before as it was stored, so one that was forgotten stays gone."""
        with self.core.store.lock:
            note = self.core.store.state.memories.get(origin.id(ledger.before(turn.key), "assistant"))
        return agreements.agreed(turn, notes.last_words(note.text)) if note and not note.forgotten else []
