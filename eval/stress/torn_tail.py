"""The journal's last line is broken: by a write that never finished, or by damage to one that did."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from random import Random

from treering.eval.stress.plan import Findings, Plan
from treering.eval.stress.process import Process
from treering.eval.stress.sample import sample

# What becomes of the last line, and whether it had been acknowledged.
_CASES: dict[str, tuple[Callable[[bytes], bytes], bool]] = {
    "half of an unacknowledged record": (lambda line: line[: len(line) // 2], False),
    "zeros, as after a power cut": (lambda line: bytes(len(line)), False),
    "an acknowledged record cut short": (lambda line: line[: len(line) // 2], True),
    "an acknowledged record with a wrong byte": (lambda line: line.replace(b'"at"', b'"ax"', 1), True),
}


def run(folder: Path, plan: Plan) -> Findings:
    found, random = Findings(), Random(f"torn {plan.seed}")
    losses = []
    for case, (spoil, acknowledged) in list(_CASES.items())[: 1 if plan.quick else None]:
        store = sample(folder, plan.seed)
        journal = store.data / "journal.jsonl"
        *earlier, last = journal.read_bytes().splitlines(keepends=True)
        journal.write_bytes(b"".join([*earlier, b"" if acknowledged else last, spoil(last)]))
        if acknowledged:
            store.witness.excuse(last)
        with Process(store.data) as service:
            notices = service.started().notices()
            told = "set aside" in notices and ("an acknowledged write is lost" in notices) == acknowledged
            found.expect(told, f"After {case}, the service said: {notices or 'nothing'}")
            aside = [path.read_bytes() for path in store.data.glob("journal.torn-*")]
            found.expect(aside == [spoil(last)], f"After {case}, the line was not kept.")
            found.note(case, "set aside, and reported" + " as a loss" * acknowledged if told else "NOT REPORTED")
            store.witness.remember(service, random)
        with Process(store.data) as service:
            losses += store.audit(service.started())
    found.expect_none("other writes lost, before it or after", losses)
    return found
