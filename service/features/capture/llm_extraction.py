"""Distils turns with an LLM. It proposes memories, and `llm_validation` decides how far each is believed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from treering.graph.model import Memory
from treering.graph.write_scope import in_projects
from treering.service.features.capture import llm_context, llm_prompt, proposals
from treering.service.features.capture.llm_consolidation_checks import may_propose
from treering.service.features.capture.llm_queue import PendingTurn
from treering.service.features.capture.llm_validation import TurnEvidence
from treering.service.features.capture.turn_writer import CaptureResult, TurnWriter
from treering.service.features.llm import Llm
from treering.service.memories import branches
from treering.service.recall.pipeline import Retriever
from treering.service.store.store import Store
from treering.service.text.transcripts.model import Finding

_NEAREST_PER_TURN = 6
# The rest of a prompt is for the stored memories.
_TURNS_SHARE = 0.75


@dataclass(frozen=True)
class LlmExtractor:
    """Shows the LLM a batch of turns with the stored memories that are nearest to them, and stores what it finds."""

    store: Store
    retriever: Retriever
    llm: Llm
    writer: TurnWriter

    def extract(self, waiting: Sequence[PendingTurn]) -> list[list[Finding]]:
        """Makes one call about as many of the first turns as fit, and returns their findings. Raises `LlmError`."""
        project, room = waiting[0].origin.project, self.llm.prompt_tokens(llm_prompt.INSTRUCTIONS)
        for_turns = int(_TURNS_SHARE * room)
        shown = llm_context.first_that_fit([self._show(pending, for_turns) for pending in waiting], for_turns)
        batch = waiting[: len(shown)]
        nearest = llm_context.by_rank([self._nearest(pending) for pending in batch])
        memories = [llm_context.show_memory(memory) for memory in nearest]
        memories = llm_context.first_that_fit(memories, room - llm_context.size(shown), at_least=0)
        stored = {memory.id: memory for memory in nearest[: len(memories)]}
        answer = self.llm.ask(llm_prompt.INSTRUCTIONS, llm_prompt.render(shown, memories), llm_prompt.LlmAnswer)
        found = []
        for number, pending in enumerate(batch, 1):
            evidence = TurnEvidence(pending.turn, project, stored, pending.echoed)
            validated = (evidence.validate(proposal) for proposal in answer.memories if proposal.turn == number)
            found.append(list({finding.text: finding for finding in validated if finding}.values()))
        return found

    def keep(self, pending: PendingTurn, findings: Sequence[Finding], done: CaptureResult) -> None:
        """Adds findings to a stored turn. One that the built-in distiller has made already is completed instead."""
        for finding in findings:
            for memory in self.writer.write(pending.origin, pending.turn, [finding], done, findings_only=True) or ():
                self._complete(memory, finding, pending)

    def _complete(self, memory: Memory, finding: Finding, pending: PendingTurn) -> None:
        with in_projects(memory.project), self.store.transaction("distil") as tx:
            if not tx.reader.is_current(memory.id):
                return
            if memory.source == pending.origin.source(pending.turn) and finding.origin == memory.author == "user":
                # Only the very sentence that was validated as a rule may become one.
                priority = min(memory.priority, finding.priority) if memory.text == finding.text else memory.priority
                memory = tx.memory(memory.id, certainty=finding.certainty, priority=priority)
                for note in pending.notes(tx.reader):
                    proposals.close(tx, note)
            for other in filter(None, map(tx.reader.node, finding.links)):
                if other.id != memory.id and other.project == memory.project:
                    tx.link("links_to", memory.id, other.id)
            old = tx.reader.find_memory(finding.supersedes or "")
            if not (old and old.id != memory.id and tx.reader.is_current(old.id) and may_propose(old, memory)):
                return
            would_make_a_rule = old.priority == "P0" and memory.priority != "P0"  # a successor inherits the priority
            if would_make_a_rule or old.ref or old.event:
                if old.id not in tx.reader.conflicts(memory.id):
                    tx.link("conflicts_with", memory.id, old.id)
            else:
                branches.overrule(tx, old, memory, finding.reason)

    def _show(self, pending: PendingTurn, tokens: int) -> dict[str, Any]:
        with self.store.read() as reader:
            before = next((llm_context.said_before(reader, note) for note in pending.notes(reader)), "")
        return llm_prompt.show_turn(pending.turn, before, tokens)

    def _nearest(self, pending: PendingTurn) -> list[Memory]:
        turn = pending.turn
        question = f"{turn.prompt[:600]}\n{next(reversed(turn.agent_texts), '')[:600]}"
        nearest = llm_context.nearest(self.store, self.retriever, pending.origin.project, question)
        # The LLM leaves out what is stored, and so would never vouch for what the built-in distiller doubts.
        own = pending.origin.source(turn)
        return [m for m in nearest if m.source != own or m.certainty == "confirmed"][:_NEAREST_PER_TURN]
