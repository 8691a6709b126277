"""Computes a memory's confidence and stage on a given day.

Both follow from what is stored and the date alone, so they are the same however often anything ran.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise

from treering.graph.commits import is_commit
from treering.graph.model import Memory, Stage
from treering.graph.reader import Reader
from treering.service.base.config import Config

_STAGES: tuple[tuple[float, Stage], ...] = ((0.8, "green"), (0.5, "yellow"), (0.3, "fading"))
WITHERED = _STAGES[-1][0]
_SPROUT_DAYS = 7
# A gap of this many days in a project's use is a weekend. A longer one is an absence.
_WEEKEND_DAYS = 3


def day_of(moment: datetime) -> int:
    """Returns the ordinal of a moment's day in UTC."""
    return moment.astimezone(UTC).toordinal()


def is_active(reader: Reader, project: str, day: int) -> bool:
    """Tells whether a project is known to have been used on a day."""
    days = reader.active_days(project)
    return bisect_left(days, day) != bisect_right(days, day)


def last_used(memory: Memory) -> int:
    """Returns the day of a memory's last use or confirmation, or else the day on which it was stored."""
    return day_of(memory.used_at or memory.stored_at or memory.created_at)


class Decay:
    """Applies the configured rates over a project's days of use. Use it inside a `read` or a `transaction`."""

    def __init__(self, reader: Reader, config: Config) -> None:
        self._reader = reader
        self._config = config
        self._decayed = lru_cache(maxsize=65_536)(self._decay)

    def rate(self, memory: Memory) -> float:
        """Returns the confidence that a memory loses each day, which depends on its priority."""
        if is_commit(memory):
            return 0.0
        return {"P0": 0.0, "P1": self._config.decay_p1, "P2": self._config.decay_p2}[memory.priority]

    def confidence(self, memory: Memory, today: int) -> float:
        """Returns the confidence to show. A memory that is kept for open work stays at the edge of withering."""
        found = self.unprotected(memory, today)
        return found if memory.archived or found >= WITHERED else WITHERED

    def unprotected(self, memory: Memory, today: int) -> float:
        """Returns the confidence by decay alone, whether or not open work rests on the memory."""
        if memory.archived:
            return memory.confidence
        since = day_of(memory.stored_at or memory.created_at)
        if memory.used_at or memory.hit_at:
            since = max(day_of(moment) for moment in (memory.used_at, memory.hit_at) if moment)
        active = len(self._reader.active_days(memory.project))
        found = self._decayed(memory.confidence, self.rate(memory), memory.project, since, today, active)
        return WITHERED if found < WITHERED and today <= self.spared_until(memory) else found

    def spared_until(self, memory: Memory) -> int:
        """Returns the last day on which a memory that was recently wanted, or confirmed, cannot be archived.

        The rates alone would archive a fact that is needed once a month, or that a person vouched for.
        """
        wanted = [
            day_of(moment) + self._config.spare_wanted_days for moment in (memory.used_at, memory.hit_at) if moment
        ]
        if memory.certainty == "confirmed":
            vouched = last_used(memory)
            wanted.append(vouched + self._config.spare_confirmed_days)
        return max(wanted, default=0)

    def stage(self, memory: Memory, today: int) -> Stage:
        """Returns the name of the range that a memory's confidence is in."""
        if memory.archived:
            return "soil"
        confidence = self.confidence(memory, today)
        stage: Stage = next((name for least, name in _STAGES if confidence >= least), "withered")
        young = today - day_of(memory.stored_at or memory.created_at) < _SPROUT_DAYS
        return "sprout" if stage == "yellow" and young else stage

    def _decay(self, confidence: float, rate: float, project: str, since: int, today: int, _version: int) -> float:
        """An absence counts for a limited time and stops short of withering, so that no project comes back empty."""
        active: Sequence[int] = self._reader.active_days(project)
        between = active[bisect_right(active, since) : bisect_right(active, today - 1)]
        for start, end in pairwise([since, *between, max(today, since)]):
            confidence -= rate * min(end - start, _WEEKEND_DAYS)
            away = max(min(end - start, self._config.absence_days) - _WEEKEND_DAYS, 0)
            confidence = max(confidence - rate * away, min(confidence, self._config.absence_floor))
        return round(max(confidence, 0.0), 4)
