"""The quality suites. To add one, write a module with `measure(run)` and a docstring, and give it a line here."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from treering.eval.run import SuiteRun
from treering.eval.suites import (
    bundled,
    chains,
    changes,
    chinese,
    compression,
    context,
    conversations,
    distillation,
    history,
    languages,
    marks,
    off_topic,
    projects,
    round_trip,
    staleness,
    year,
)


class Suite(NamedTuple):
    """The function that runs a suite, and the data that it needs."""

    measure: Callable[[SuiteRun], None]
    needs: tuple[str, ...] = ()  # patterns of files in the data folder

    def missing(self, data: Path | None) -> list[str]:
        """Returns the patterns that match no file in the data folder."""
        return [pattern for pattern in self.needs if data is None or not any(data.glob(pattern))]


_LOCOMO = ("locomo/*.json",)
_BEADS = ("beads/*.jsonl",)
_PEPS = ("peps/peps.jsonl",)
_CMRC = ("zh/cmrc2018-dev/corpus.jsonl", "zh/cmrc2018-dev/queries.jsonl")

SUITES = {
    "bundled": Suite(bundled.measure),
    "conversations": Suite(conversations.measure, _LOCOMO),
    "chains": Suite(chains.measure, _BEADS),
    "staleness": Suite(staleness.measure, (*_PEPS, "adr/*/*.md")),
    "chinese": Suite(chinese.measure, _CMRC),
    "languages": Suite(languages.measure, _PEPS),
    "projects": Suite(projects.measure, _LOCOMO),
    "off-topic": Suite(off_topic.measure, _LOCOMO + _BEADS + _PEPS + _CMRC),
    "marks": Suite(marks.measure, _LOCOMO + _CMRC),
    "history": Suite(history.measure, ("history/*",)),
    "context": Suite(context.measure),
    "year": Suite(year.measure),
    "distillation": Suite(distillation.measure, ("turns/dev.jsonl",)),
    "changes": Suite(changes.measure),
    "compression": Suite(compression.measure, ("transcripts/*.jsonl",)),
    "round-trip": Suite(round_trip.measure, _LOCOMO + _BEADS + _PEPS + _CMRC),
}
