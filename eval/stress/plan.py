"""What a run is asked to do, and what it finds."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    kills: int = 200
    seconds: float = 120.0
    clients: int = 32
    # A scenario with many cases tries only its first few.
    quick: bool = False


@dataclass
class Findings:
    figures: dict[str, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def note(self, measure: str, value: object) -> None:
        self.figures[measure] = f"{value:,}" if isinstance(value, int) else str(value)

    def expect(self, holds: object, failure: str) -> bool:
        if not holds:
            self.failures.append(failure)
        return bool(holds)

    def expect_none(self, measure: str, faults: list[str]) -> None:
        self.note(measure, len(faults))
        self.failures += faults
