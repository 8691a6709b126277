"""Sends labelled turns through a running service, and scores the confirmed memories that each one leaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from treering.service.client.session import Session
from treering.service.client.transport import Json

# What a turn of these kinds states is worth keeping, but it is no standing order.
_NOT_RULES = ("decision", "fact")


@dataclass(frozen=True)
class TurnResult:
    """A labelled row, and the confirmed memories that were distilled from its turn."""

    row: Json
    confirmed: list[Json]

    @property
    def false_rules(self) -> list[Json]:
        """The P0 memories of a turn that gives no standing order."""
        allowed = self.row["keep"] and self.row.get("kind") not in _NOT_RULES
        return [] if allowed else [memory for memory in self.confirmed if memory["priority"] == "P0"]


@dataclass(frozen=True)
class Score:
    """Counts of turns, and the shares that follow from them. A share of nothing is None."""

    turns: int
    deserving: int  # labelled `keep`
    kept: int  # gave a confirmed memory
    right: int  # both
    false_p0: int

    @property
    def precision(self) -> float | None:
        """Of the turns that gave a confirmed memory, the share that deserve one."""
        return self.right / self.kept if self.kept else None

    @property
    def recall(self) -> float | None:
        """Of the turns that deserve a confirmed memory, the share that gave one."""
        return self.right / self.deserving if self.deserving else None


def capture_rows(
    session: Session,
    rows: Sequence[Json],
    *,
    prefix: str = "turns",
    per_project: int = 1,
    settle: Callable[[int], object] = lambda sent: None,
) -> list[TurnResult]:
    """Captures each row as a session of its own, in new projects whose names begin with `prefix`.

    A row has `text` and `keep`, and may have `kind`, `before` (what the agent had just said) and `answer` (what it
    said next). Once a project has its rows, `settle` is called with the number sent so far, and then it is read.
    """
    results = []
    for start in range(0, len(rows), per_project):
        project, group = f"{prefix}-{start}", rows[start : start + per_project]
        for number, row in enumerate(group):
            session.post(f"/sessions/{project}-{number}/messages", project=project, messages=_messages(row))
        settle(start + len(group))
        pages = session.pages("/memories", project=project, certainty="confirmed")
        found = [memory for page in pages for memory in page["memories"] if not memory["thread"]]
        for number, row in enumerate(group):
            source = f"session:{project}-{number}#"
            results.append(TurnResult(row, [m for m in found if (m["source"] or "").startswith(source)]))
    return results


def score(results: Sequence[TurnResult]) -> Score:
    """Counts the results of `capture_rows`, or any part of them."""
    return Score(
        turns=len(results),
        deserving=sum(result.row["keep"] for result in results),
        kept=sum(bool(result.confirmed) for result in results),
        right=sum(result.row["keep"] and bool(result.confirmed) for result in results),
        false_p0=sum(bool(result.false_rules) for result in results),
    )


def _messages(row: Json) -> list[Json]:
    said = ("assistant", row.get("before")), ("user", row["text"]), ("assistant", row.get("answer") or "OK.")
    return [{"role": role, "content": text} for role, text in said if text]
