"""Reads the bundled histories: a decision, and a later turn that does or does not change it. They are model-written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from treering.eval import datasets

CHANGES = ("reversal", "new value")


@dataclass(frozen=True)
class History:
    """A decision with what came with it, and one later turn."""

    title: str
    decision: str
    kind: str  # reversal, new value, exception, refinement or unrelated
    user: str
    constraints: Sequence[str] = ()
    rejected: Sequence[str] = ()
    before: str = ""  # what the agent had just said
    reply: str = ""
    edit: str = ""  # the file that the agent changed
    value: str = ""  # the new one

    @property
    def changes(self) -> bool:
        """Whether the turn ends the decision."""
        return self.kind in CHANGES


def load(part: str) -> list[History]:
    """Returns the histories of a part: `development`, `held_out`, or `training`, which only the classifier reads."""
    return [
        History(**{key: value for key, value in group.items() if key != "later"}, **later)
        for group in datasets.bundled_rows(f"changes_{part}")
        for later in group["later"]
    ]
