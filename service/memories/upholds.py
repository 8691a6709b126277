"""What an answered challenge leaves behind. An answer that upheld a decision holds only as long as that does."""

from __future__ import annotations

from collections.abc import Iterator

from treering.errors import Conflict
from treering.graph import chain
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.memories.copies import rejection_id

_UPHOLDS = "\n\nThis upholds "


def wording(answer: str, decision: Memory, objection: str) -> str:
    """Returns the text under which an upholding answer is stored."""
    return f"{answer}{_mark(decision.id)}{objection}"


def upholds_of(reader: Reader, decision: Memory) -> list[Memory]:
    """Returns the latest version of each answer that upheld a decision, or an earlier wording of it."""
    found = {}
    for version in chain.versions_of(reader, [decision.id]):
        # Releases before 0.4.0 made no link, so their answers are found through the decision's events.
        beside = (other for event in reader.targets("about", version) for other in reader.sources("about", event))
        for answer in map(reader.memory, (*reader.sources("links_to", version), *beside)):
            if answer.role == "answer" and _mark(version) in answer.text:
                latest = chain.own_newest(reader, answer.id) or answer
                found[latest.id] = latest
    return list(found.values())


def check_restorable(reader: Reader, memory: Memory) -> None:
    """Raises `Conflict` for an answer that upheld a decision which has been replaced since."""
    edge = reader.supersession(memory.id)
    if edge and chain.is_side_effect(edge) and _is_uphold(memory):
        raise Conflict(
            f"{memory.id} upheld a decision that {edge.source} has replaced.",
            "It comes back together with that decision: see `treering undo`.",
        )


def retract(tx: Transaction, decision: Memory) -> None:
    """Ends the answers that upheld a decision which is withdrawn."""
    for answer in upholds_of(tx.reader, decision):
        tx.memory(answer.id, retracted=True)


def quoting_challenges(reader: Reader, event_id: str) -> Iterator[tuple[Memory, str]]:
    """Yields what keeps the words of an event's answered challenges beside the event itself, and says how it does."""
    for answer in map(reader.memory, reader.sources("about", event_id)):
        if _is_uphold(answer):
            yield answer, "a person's answer, which may quote the event's challenge"
        for old in reader.targets("supersedes", answer.id) if answer.source == chain.FROM_REVIEW else ():
            edge = reader.supersession(old)
            if edge and edge.reason and not chain.is_side_effect(edge):
                yield reader.memory(old), "why it was replaced may quote the event's challenge; forget it to clear that"
                if rejection := reader.node(rejection_id(reader.memory(old))):
                    yield reader.memory(rejection.id), "a rejected option, which may quote the event's challenge"


def _is_uphold(memory: Memory) -> bool:
    return memory.role == "answer" and _UPHOLDS in memory.text


def _mark(decision_id: str) -> str:
    return f"{_UPHOLDS}{decision_id}, which was challenged: "
