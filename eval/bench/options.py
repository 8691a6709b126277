"""The options of a benchmark run."""

from __future__ import annotations

from dataclasses import dataclass

# The parts of a run, in their order. Resident memory is noted after the recalls, the writes and the imports.
STEPS = ("nearest", "starts", "prompts", "recalls", "commands", "writes", "imports", "hooks")


@dataclass(frozen=True)
class BenchOptions:
    """How much is measured. The counts from `recalls` to `commands` are for one system in one round."""

    sizes: tuple[int, ...] = (1_000, 10_000)
    steps: tuple[str, ...] = STEPS
    rounds: int = 10
    recalls: int = 30
    peer_searches: int = 8
    writes: int = 5
    commands: int = 2
    slow_rounds: int = 3  # of cold starts and of imports
    import_texts: int = 500
    embedded: int = 10_000  # a larger store gets synthetic vectors, and the largest a twin with a hundred projects
    synced: int = 10_000  # a larger project is not synced, which would write a file for each memory
