"""Counts the background distiller's calls in a side file, so that the daily cap holds across restarts and nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime

from pydantic import BaseModel

from treering.graph.side_files import STORE_WIDE, SideFiles
from treering.service.base.home import DISTILLER
from treering.service.base.llm_errors import LlmError, LlmUnavailable

_PATH = f"{DISTILLER}/calls.json"


class Usage(BaseModel):
    """The calls of one day, in UTC."""

    day: date
    calls: int = 0
    consolidations: int = 0  # among the calls
    problem: str = ""  # why the latest call failed, if it did


@dataclass(frozen=True)
class DailyCalls:
    """Reads and advances the count. One thread of one node makes calls at a time."""

    files: SideFiles
    clock: Callable[[], datetime]

    def today(self) -> Usage:
        """Returns what has been used today."""
        day = self.clock().date()
        with suppress(ValueError):
            usage = Usage.model_validate_json(self.files.read(STORE_WIDE, _PATH) or b"")
            return usage if usage.day == day else Usage(day=day, problem=usage.problem)
        return Usage(day=day)

    @contextmanager
    def counted(self, *, consolidation: bool = False) -> Iterator[None]:
        """Counts the block as one call. That is saved first, so that a crash cannot make the call free."""
        before = self.today()
        counts = {"calls": before.calls + 1, "consolidations": before.consolidations + consolidation}
        after = before.model_copy(update=counts)
        self._save(after)
        try:
            yield
        except LlmError as failure:
            self._save(before if isinstance(failure, LlmUnavailable) else after, f"The LLM {failure.explained}")
            raise
        if after.problem:
            self._save(after, "")

    def clear_problem(self) -> None:
        """Drops the latest failure, as when another LLM has been chosen."""
        if (usage := self.today()).problem:
            self._save(usage, "")

    def _save(self, usage: Usage, problem: str | None = None) -> None:
        saved = usage if problem is None else usage.model_copy(update={"problem": problem})
        self.files.write(STORE_WIDE, _PATH, saved.model_dump_json().encode())
