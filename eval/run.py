"""One suite's run: its options, and the observations that become figures."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from treering.eval.bench.progress import Progress
from treering.eval.corpus import Corpus
from treering.eval.metrics import interval
from treering.eval.postgres import Cluster
from treering.eval.store import Store, opened
from treering.eval.targets import Target, target_of
from treering.eval.variants import OURS, Variant

T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    suite: str
    measure: str
    variant: str
    value: float
    low: float
    high: float
    count: int

    @property
    def target(self) -> Target | None:
        return target_of(self.suite, self.measure) if self.variant == OURS.name else None

    @property
    def met(self) -> bool | None:
        return self.target.met_by(self.value) if self.target else None


@dataclass
class Run:
    suite: str
    cache: Path
    data: Path = Path()
    baselines: bool = True
    sample: int | None = None
    progress: Progress = field(default_factory=Progress)
    _seen: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    cluster: Cluster | None = None

    def home(self, folder: Path) -> Path:
        """The data folder, set to this run's back end."""
        if self.cluster:
            self.cluster.adopt(folder)
        return folder

    def open(self, corpus: Corpus) -> AbstractContextManager[Store]:
        self.progress(f"{self.suite}: starting a service for {corpus.name}")
        return opened(corpus, self.cache, self.progress, lambda over: self.note("packs over budget", over), self.home)

    def variants(self, *baselines: Variant) -> tuple[Variant, ...]:
        return (OURS, *baselines) if self.baselines else (OURS,)

    def each(self, what: str, cases: Sequence[T], at_most: int | None = None) -> Iterator[T]:
        """The cases, or a seeded sample of them, with progress shown."""
        size = min(len(cases), self.sample or len(cases), at_most or len(cases))
        for done, place in enumerate(sorted(random.Random(0).sample(range(len(cases)), size))):
            self.progress(f"{self.suite}: {what}", done, size)
            yield cases[place]

    def note(self, measure: str, value: float, variant: Variant = OURS) -> None:
        """One observation. A figure is the mean of those with its measure and variant."""
        self._seen.setdefault((measure, variant.name), []).append(float(value))

    def figures(self) -> list[Figure]:
        return [
            Figure(self.suite, measure, variant, fmean(values), *interval(values), len(values))
            for (measure, variant), values in self._seen.items()
        ]
