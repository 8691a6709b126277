"""The `garden` report: how a project's memories are ageing."""

from __future__ import annotations

import math
from bisect import insort
from collections import deque
from typing import get_args

from treering.embeddings import chunker
from treering.graph.model import Memory, Stage
from treering.service.memories.decay import WITHERED
from treering.service.memories.lifecycle import Lifecycle, protected_memories
from treering.service.schemas.upkeep import Garden, GardenQuery, Leaf
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate

_ESSENCE_SIZE = 160
_SHORTEST_ESSENCE = 30
_LISTED = 50


def archived_summary(memory: Memory) -> str:
    """Returns what is shown of an archived memory: its heading and its first sentence."""
    start = memory.text[: chunker.PASSAGE_SIZE]
    end = next(end for _, end in chunker.sentences(start) if end >= min(_SHORTEST_ESSENCE, len(start)))
    text = truncate(start[:end], _ESSENCE_SIZE)
    return f"{memory.heading}: {text}" if memory.heading and memory.heading not in text else text


def garden(store: Store, lifecycle: Lifecycle, query: GardenQuery) -> Garden:
    """Counts a project's memories by stage, and lists those that are archived or soon will be."""
    lifecycle.run_daily_decay()
    lifecycle.flush()
    with store.snapshot() as reader:
        today, protected = lifecycle.today, protected_memories(reader)
        every = ("memories",) if query.project is None else ("memories", query.project)
        stages: dict[Stage, int] = dict.fromkeys(get_args(Stage), 0)
        falling: list[tuple[int, Memory]] = []
        soil: deque[Memory] = deque(maxlen=_LISTED)
        falling_total = 0
        for memory in (memory for memory in reader.scan(every) if reader.is_current(memory.id)):
            stages[lifecycle.decay.stage(memory, today)] += 1
            if memory.archived:
                soil.append(memory)
            elif (rate := lifecycle.decay.rate(memory)) and memory.id not in protected:
                left = math.floor(round((lifecycle.decay.confidence(memory, today) - WITHERED) / rate, 6)) + 1
                left = max(left, lifecycle.decay.spared_until(memory) - today + 1)
                if left <= query.days:
                    falling_total += 1
                    insort(falling, (left, memory), key=lambda pair: pair[0])
                    del falling[_LISTED:]

        def leaf(memory: Memory, left: int | None) -> Leaf:
            confidence = lifecycle.decay.confidence(memory, today)
            return Leaf(id=memory.id, essence=archived_summary(memory), confidence=confidence, days_left=left)

        return Garden(
            stages=stages,
            falling=[leaf(memory, left) for left, memory in falling],
            falling_total=falling_total,
            soil=[leaf(memory, None) for memory in reversed(soil)],
        )
