"""The answers in which a person upheld a challenged decision. They hold only as long as that decision does."""

from __future__ import annotations

from treering.graph import chain
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction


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


def retract(tx: Transaction, decision: Memory) -> None:
    """Ends the answers that upheld a decision which is withdrawn."""
    for answer in upholds_of(tx.reader, decision):
        tx.memory(answer.id, retracted=True)


def _mark(decision_id: str) -> str:
    return f"\n\nThis upholds {decision_id}, which was challenged: "
