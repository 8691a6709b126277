"""A record in the middle of the journal is damaged, missing or there twice."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from random import Random

from treering.eval.stress.plan import Findings, Plan
from treering.eval.stress.process import Process
from treering.eval.stress.sample import contents, sample

# What stands in a line's place, and how many lines later the fault shows.
_CASES: dict[str, tuple[Callable[[bytes, int], bytes], int]] = {
    "a flipped bit": (lambda line, at: line[:at] + bytes([line[at] ^ 1]) + line[at + 1 :], 0),
    "a run of zeros": (lambda line, at: line[:at] + bytes(len(line) - at), 0),
    "a missing line": (lambda line, at: b"", 0),
    "a repeated line": (lambda line, at: line + line, 1),
}


def run(folder: Path, plan: Plan) -> Findings:
    found, random = Findings(), Random(f"damage {plan.seed}")
    store = sample(folder, plan.seed)
    journal = store.data / "journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    for case, (spoil, later) in list(_CASES.items())[: 1 if plan.quick else None]:
        index = random.randrange(1, len(lines) - 2)
        spoilt = spoil(lines[index], random.randrange(len(lines[index]) - 1))
        journal.write_bytes(b"".join([*lines[:index], spoilt, *lines[index + 1 :]]))
        before = contents(store.data)
        with Process(store.data) as service:
            refused = service.refuses(f"line {index + 1 + later} ", "treering doctor")
        found.expect(refused, f"After {case} in line {index + 1}, the service said: {service.last_words}")
        found.expect(contents(store.data) == before, f"After {case}, the service changed the store.")
        found.note(case, "the start stops and names the line" if refused else "NOT REPORTED")
    return found
