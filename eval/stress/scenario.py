"""What a stress scenario takes and returns: its options and its findings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar

from treering.eval.postgres import Cluster

T = TypeVar("T")


@dataclass(frozen=True)
class StressOptions:
    """The seed and the size of a stress run, and the PostgreSQL that holds its stores if data folders do not."""

    seed: int = 1
    kills: int = 200
    seconds: float = 120.0
    clients: int = 32
    quick: bool = False
    cluster: Cluster | None = None

    def cases(self, by_name: dict[str, T]) -> list[tuple[str, T]]:
        """Returns a scenario's cases with their names, or in a quick run only the first."""
        return list(by_name.items())[: 1 if self.quick else None]


@dataclass
class Findings:
    """A scenario's figures for the report, and the checks that failed."""

    figures: dict[str, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def record(self, measure: str, value: object) -> None:
        """Adds a figure to the report."""
        self.figures[measure] = f"{value:,}" if isinstance(value, int) else str(value)

    def expect(self, holds: object, failure: str) -> None:
        """Adds a failure unless the condition holds."""
        if not holds:
            self.failures.append(failure)

    def expect_none(self, measure: str, faults: list[str]) -> None:
        """Reports the number of faults, and adds each as a failure."""
        self.record(measure, len(faults))
        self.failures += faults
