"""The speed targets, each judged from the samples of one run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from treering.eval.bench.peer_mem0 import Mem0
from treering.eval.bench.peer_mempalace import Mempalace
from treering.eval.bench.samples import (
    BESIDE,
    ENCODER,
    ON_POSTGRES,
    OURS,
    PYTHON,
    SPREAD,
    TREERING,
    Measure,
    Samples,
    Series,
)

Rule = Literal["ratio at most", "ratio at least", "difference at most", "value at most", "value at least"]

_SHARE_OF_PEER = {1_000: 1 / 3, 10_000: 1 / 5}
_GROWTH_FROM, _NODE_GROWTH_FROM = 1_000, 10_000
_DURING = [measure for measure in Measure if measure.name.startswith("HOOK_IN_")]
_RECALLS = (Measure.RECALL, Measure.RECALL_BY_ID)


@dataclass(frozen=True)
class SpeedTarget:
    """One of our measurements, its baseline, and the rule and limit that compare them."""

    name: str
    size: int
    unit: str
    ours: float | None
    against: str
    baseline: float | None
    rule: Rule
    limit: float

    @property
    def figure(self) -> float | None:
        """The ratio, difference or value that the limit applies to, or None if it was not measured."""
        if self.ours is None or self.rule.startswith("value"):
            return self.ours
        if self.baseline is None:
            return None
        return self.ours - self.baseline if self.rule == "difference at most" else self.ours / self.baseline

    @property
    def met(self) -> bool | None:
        """Whether the target is met, or None if the run lacks a side of the comparison."""
        if self.figure is None:
            return None
        return self.figure >= self.limit if self.rule.endswith("least") else self.figure <= self.limit


def evaluate(samples: Samples, sizes: Sequence[int]) -> list[SpeedTarget]:
    """Returns every target that applies at these sizes, with the measured values."""
    return [target for size in sizes for target in _at(samples, size)]


def _at(samples: Samples, size: int) -> Iterator[SpeedTarget]:
    def target(
        measure: Measure,
        against: str,
        baseline: float | None,
        limit: float,
        rule: Rule = "ratio at most",
        at: int | None = 50,
        system: str = TREERING,
    ) -> SpeedTarget:
        name = f"{measure}, {'mean' if at is None else 'highest' if at == 100 else f'p{at}'}"
        name += "" if system == TREERING else f" ({system.removeprefix(TREERING).strip(', ')})"
        series = Series(system, measure, size)
        ours = samples.mean(series) if at is None else samples.percentile(series, at)
        return SpeedTarget(name, size, measure.unit, ours, against, baseline, rule, limit)

    def p50(system: str, measure: Measure, stored: int | None = size) -> float | None:
        return samples.percentile(Series(system, measure, stored), 50)

    def growth(measure: Measure, limit: float, system: str = TREERING, at: int = 50) -> SpeedTarget:
        small = Series(TREERING, measure, _GROWTH_FROM)
        small = Series(system, measure, _NODE_GROWTH_FROM) if system == ON_POSTGRES else small
        against = f"{'highest' if at == 100 else 'p50'} at {small.size:,}"
        return target(measure, against, samples.percentile(small, at), limit, at=at, system=system)

    def fastest_peer(measure: Measure) -> tuple[str, float | None]:
        peers = {series.system for series in samples.values}.difference(OURS)
        times = [(time, peer) for peer in peers if (time := p50(peer, measure)) is not None]
        return (f"{min(times)[1]}'s {measure}", min(times)[0]) if times else (f"the fastest peer's {measure}", None)

    stores = [TREERING, BESIDE] if p50(BESIDE, Measure.RECALL) else [TREERING]
    if size in _SHARE_OF_PEER:
        yield from (target(recall, *fastest_peer(Measure.SEARCH), _SHARE_OF_PEER[size]) for recall in _RECALLS)
        yield target(Measure.WRITE, *fastest_peer(Measure.WRITE), 1 / 3)
        yield from (
            target(Measure.COLD, f"{p.name}'s cold query", p50(p.name, Measure.COLD), 1) for p in (Mem0, Mempalace)
        )
    if size <= max(_SHARE_OF_PEER):
        yield target(Measure.RECALL, "our query encoding", p50(ENCODER, Measure.ENCODING, None), 3)
    if size <= _GROWTH_FROM:
        yield target(Measure.RESIDENT, "", None, 400, "value at most", at=100)
    else:
        yield from (growth(recall, 1.5 if size in _SHARE_OF_PEER else 3) for recall in _RECALLS)
        for system in stores:
            yield from (growth(Measure.COLD, 1.3, system), growth(Measure.RESIDENT, 1.5, system, at=100))
    if BESIDE in stores:
        yield from (growth(Measure.RECALL, 3, SPREAD), growth(Measure.RECALL, 1.2, BESIDE))
    if size > _NODE_GROWTH_FROM:
        yield from (growth(Measure.COLD, 1.2, ON_POSTGRES), growth(Measure.RESIDENT, 1.2, ON_POSTGRES, at=100))
    yield target(Measure.AGREEMENT, "", None, 98, "value at least", at=None)
    for recall in (*_RECALLS, Measure.RECALL_IN_IMPORT):
        yield target(recall, "its p50", p50(TREERING, recall), 3, at=95)
    yield target(Measure.RECALL_IN_IMPORT, "p50 without an import", p50(TREERING, Measure.RECALL), 3, at=95)
    for system in stores:
        yield target(Measure.FIRST_PROMPT, "", None, 100, "value at least", at=None, system=system)
        for measure, (at, limit) in product(_DURING, ((95, 3), (100, 10))):
            yield target(measure, "the idle p50", p50(system, Measure.HOOK), limit, at=at, system=system)
    yield target(Measure.BULK, "the encoder alone", p50(ENCODER, Measure.BULK, None), 0.8, "ratio at least")
    yield target(Measure.COMMAND, "a bare Python start", p50(PYTHON, Measure.COMMAND, None), 150, "difference at most")
