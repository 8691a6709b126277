"""The targets that the quality figures should reach."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class QualityTarget:
    """A lower bound on a figure, or with `at_most` an upper bound."""

    bound: float
    at_most: bool = False

    def met_by(self, value: float) -> bool:
        """Tells whether a value is within the bound."""
        return value <= self.bound if self.at_most else value >= self.bound

    def __str__(self) -> str:
        return f"{'≤' if self.at_most else '≥'} {self.bound:g}"


# Shell patterns for the suite and the measure.
_TARGETS = {
    ("conversations", "recall@10"): QualityTarget(0.82),
    ("conversations", "recall in 1000 tokens"): QualityTarget(0.87),
    ("chains", "direct outcomes, by id"): QualityTarget(0.98),
    ("chains", "direct outcomes, by title"): QualityTarget(0.98),
    ("chains", "right event, by free text"): QualityTarget(0.9),
    ("chains", "hidden outcomes in the first 10 items"): QualityTarget(0.5),
    ("staleness", "current in the top 3"): QualityTarget(0.95),
    ("history", "cited commit in the top 10"): QualityTarget(0.86),
    ("history", "cited commit in 1000 tokens"): QualityTarget(0.85),
    ("history", "touched files in the first 5"): QualityTarget(0.77),
    ("history", "empty packs for * questions"): QualityTarget(0.9),
    ("chinese", "recall@1"): QualityTarget(0.985),
    ("projects", "searches that leave their scope"): QualityTarget(0, at_most=True),
    ("context", "*below the full history at the end"): QualityTarget(0.9),
    ("context", "*growth from the second quarter to the last"): QualityTarget(0.1, at_most=True),
    ("context", "contexts over budget"): QualityTarget(0, at_most=True),
    ("compression", "tokens saved"): QualityTarget(0.8),
    ("compression", "distinct errors kept"): QualityTarget(1),
    ("distillation", "precision"): QualityTarget(0.8),
    ("distillation", "recall"): QualityTarget(0.55),
    ("distillation", "false P0"): QualityTarget(0, at_most=True),
    ("changes", "changes superseded or marked"): QualityTarget(0.85),
    ("changes", "others superseded"): QualityTarget(0.03, at_most=True),
    ("round-trip", "* unchanged"): QualityTarget(1),
    ("round-trip", "problems reported"): QualityTarget(0, at_most=True),
    ("*", "old shown as current"): QualityTarget(0, at_most=True),
    ("*", "no Related section"): QualityTarget(0.9),
    ("bundled", "recall lost to the gate"): QualityTarget(0.05, at_most=True),
    ("languages", "recall lost to the gate"): QualityTarget(0.05, at_most=True),
    ("*", "recall lost to the gate"): QualityTarget(0.01, at_most=True),
    ("*", "items that repeat another"): QualityTarget(0.05, at_most=True),
    ("*", "overhead"): QualityTarget(0.2, at_most=True),
    ("*", "packs over budget"): QualityTarget(0, at_most=True),
}


def target_of(suite: str, measure: str) -> QualityTarget | None:
    """Returns the first target that matches a suite's measure, or None."""
    found = (target for (s, m), target in _TARGETS.items() if fnmatchcase(suite, s) and fnmatchcase(measure, m))
    return next(found, None)
