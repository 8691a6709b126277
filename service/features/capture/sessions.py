"""Captures a session's new turns as memories, and updates its hand-off.

The checkpoint is saved last and every id derives from the session and the turn, so a crash only leads to a replay, and
a replay changes nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from treering.errors import TreeringError
from treering.graph.side_files import SideFiles
from treering.service.features.capture import approvals, handoff_update, turn_summary
from treering.service.features.capture.change_writer import ChangeWriter
from treering.service.features.capture.checkpoint import SessionCheckpoint, checkpoint_path
from treering.service.features.capture.copied_turns import CopiedTurns
from treering.service.features.capture.distill import distil
from treering.service.features.capture.handoffs import Handoffs
from treering.service.features.capture.imported_sessions import restore_turn
from treering.service.features.capture.llm_queue import TurnQueue
from treering.service.features.capture.screens import Screens
from treering.service.features.capture.turn_writer import CaptureResult, SessionRef, TurnWriter
from treering.service.store.store import Store
from treering.service.text.pastes import without_paste
from treering.service.text.transcripts.model import Turn

_TURNS_AT_ONCE = 8


@dataclass(frozen=True)
class SessionCapture:
    """Captures one session at a time.

    Locks are taken in this order: its own, the session's, the project's hand-offs', the store's.
    """

    store: Store
    files: SideFiles
    handoffs: Handoffs
    llm_queue: TurnQueue
    writer: TurnWriter
    changes: ChangeWriter
    stopping: threading.Event
    screens: Screens
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def capture(self, origin: SessionRef, *readers: Callable[[SessionCheckpoint], Sequence[Turn]]) -> CaptureResult:
        """Stores the turns that are new or have grown.

        Each reader gives turns of the session in order. They may overlap each other, and what was read before.
        """
        path = checkpoint_path(origin.project, origin.session)
        done = CaptureResult()
        with self._lock, self.files.locked(path):
            checkpoint = SessionCheckpoint.load(self.files, origin.project, path)
            if not checkpoint.seen:
                checkpoint.imported_from = origin.imported_from
            for reader in readers:
                read = reader(checkpoint)
                is_beginning = all(seen.copied_from for seen in checkpoint.seen)
                copies = CopiedTurns(self.store, self.files).find(origin, read, is_beginning=is_beginning)
                fresh = checkpoint.record_new(read, {at: other.session for at, other in copies.items()})
                done.held_by |= {other.project for other in copies.values()} - {origin.project}
                done.turns += len(fresh)
                done.unchanged += len(read) - len(fresh)
                for start in range(0, len(fresh), _TURNS_AT_ONCE):
                    self._store_batch(origin, fresh[start : start + _TURNS_AT_ONCE], checkpoint, done)
            if checkpoint.seen:
                checkpoint.save(self.files, origin.project, path)
        return done

    def _store_batch(
        self, origin: SessionRef, batch: list[Turn], checkpoint: SessionCheckpoint, done: CaptureResult
    ) -> None:
        if self.stopping.is_set():
            raise TreeringError("The service is stopping.", "Send the session again; nothing will be stored twice.")
        useful = [turn for turn in batch if turn_summary.user_note(turn) or turn_summary.agent_note(turn)]
        findings = {turn.key: distil(turn) for turn in useful}
        with self.handoffs.locked(origin.project):
            handoff = None
            for turn in batch:
                restored = restore_turn(self.store, checkpoint, origin.source(turn))
                done.created += [memory.id for memory in restored]
                before = self._answer_before(origin, turn, checkpoint)
                agreed = approvals.find_agreement(turn, before)
                if not agreed and turn.key not in findings:
                    continue
                handoff = handoff or self.handoffs.working_copy(
                    origin.project, origin.session, origin.line, self.store.clock()
                )
                own = [approvals.no_rule_if_offered(finding, before) for finding in findings.get(turn.key, [])]
                if (kept := self.writer.write(origin, turn, [*agreed, *own], done)) is not None:
                    spoken = replace(turn, prompt=without_paste(turn.prompt))
                    changed = self.changes.follow(origin, spoken, before, [each.text for each in agreed], done)
                    kept += [memory for memory in changed if all(memory.id != each.id for each in kept)]
                    kept += [memory for memory in restored if not memory.thread]
                    self.llm_queue.add(origin, turn, kept)
                    handoff_update.apply_turn(handoff, spoken, origin.source(turn), kept)
                    handoff.at = turn.at or self.store.clock()
            if handoff and any(handoff.sections.values()):
                handoff.agent = origin.agent or handoff.agent
                self.handoffs.save(handoff)

    def _answer_before(self, origin: SessionRef, turn: Turn, checkpoint: SessionCheckpoint) -> str:
        """Returns the agent's last words before a turn, as they were stored, so that what was forgotten stays gone."""
        if (before := checkpoint.previous(turn.key)) is None:
            return ""
        holder = SessionRef(origin.project, before.copied_from or origin.session)
        with self.store.read() as reader:
            note = reader.find_memory(holder.memory_id(reader, before.key, "assistant"))
        return turn_summary.last_words(note.text) if note and not note.forgotten else ""
