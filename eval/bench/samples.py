"""The values that a benchmark run measures, by system, measure and size of store."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

TREERING = "treering"
ON_POSTGRES = "treering on PostgreSQL"
# A store whose memories are spread over a hundred projects: an ordinary one of them, and the small one.
SPREAD, BESIDE = "treering, 100 projects", "treering, a small project among 100"
OURS = (TREERING, ON_POSTGRES, SPREAD, BESIDE)
ENCODER = "encoder"
PYTHON = "python"


class Measure(StrEnum):
    """A quantity that is measured, with its name in the report."""

    RECALL = "recall by free text"
    RECALL_BY_ID = "recall by event id"
    RECALL_IN_IMPORT = "recall during an import"
    HOOK = "hook call"
    HOOK_IN_IMPORT = "hook call during an import"
    HOOK_IN_SYNC = "hook call during a sync"
    HOOK_IN_EXPORT = "hook call during an export"
    HOOK_IN_AS_OF = "hook call during a recall as of a date"
    HOOK_IN_FORGET = "hook call during a forget"
    SEARCH = "search"
    ENCODING = "query encoding"
    WRITE = "write"
    BULK = "bulk rate"
    COMMAND = "command"
    COLD = "cold start to first answer"
    FIRST_PROMPT = "first prompts that got rules and hits from a stopped service"
    AGREEMENT = "ten nearest vectors that an exact search finds too"
    RESIDENT = "resident memory"
    PACK = "pack for free text"
    PACK_BY_ID = "pack for an event id"

    @property
    def unit(self) -> str:
        """The unit of the measure's values."""
        others = {"BULK": "texts/s", "RESIDENT": "MB", "PACK": "tokens", "PACK_BY_ID": "tokens"}
        others |= {"FIRST_PROMPT": "%", "AGREEMENT": "%"}
        return others.get(self.name, "ms")


class Series(NamedTuple):
    """The key of a list of values: one measure of one system, at one size."""

    system: str
    measure: Measure
    size: int | None = None  # None where no store is involved


class Samples:
    """The values of every series, in their measure's unit."""

    def __init__(self) -> None:
        self.values: dict[Series, list[float]] = {}

    def add(self, series: Series, values: Iterable[float]) -> None:
        """Adds values to a series."""
        if new := list(values):
            self.values.setdefault(series, []).extend(new)

    def add_seconds(self, series: Series, seconds: Iterable[float]) -> None:
        """Adds times to a series, as milliseconds."""
        self.add(series, (1000 * value for value in seconds))

    def mean(self, series: Series) -> float | None:
        """Returns the mean of a series, or None if it was not measured."""
        return float(np.mean(self.values[series])) if series in self.values else None

    def percentile(self, series: Series, percent: float) -> float | None:
        """Returns a percentile of a series, or None if it was not measured."""
        return float(np.percentile(self.values[series], percent)) if series in self.values else None
