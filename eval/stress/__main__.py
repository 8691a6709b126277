"""`make stress`: kills, starves and damages real services on scratch folders, and counts what survives."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from treering.errors import TreeringError
from treering.eval.bench.machine import hardware
from treering.eval.postgres import VARIABLE, scratch_cluster
from treering.eval.stress import (
    broken_model,
    concurrent_clients,
    damaged_record,
    full_database,
    full_disk,
    growth,
    kills,
    lost_files,
    torn_tail,
    waits,
)
from treering.eval.stress.scenario import Findings, StressOptions
from treering.eval.terminal import positive_int

SCENARIOS: dict[str, Callable[[Path, StressOptions], Findings]] = {
    "kills": kills.run,
    "full-disk": full_disk.run,
    "torn-tail": torn_tail.run,
    "damaged-record": damaged_record.run,
    "lost-files": lost_files.run,
    "broken-model": broken_model.run,
    "crowd": concurrent_clients.run,
}
ON_POSTGRES = {name: SCENARIOS[name] for name in ("kills", "lost-files", "broken-model", "crowd")}
ON_POSTGRES["full-disk"] = full_database.run
_GROWTH, _WAITS = "growth", "waits"
_LONG = (_WAITS, _GROWTH)  # a quick run leaves these out
_QUICK = StressOptions(kills=10, seconds=10, quick=True)
_FAILURES_SHOWN = 10


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the chosen scenarios, prints their figures, and returns 1 if any check failed."""
    parser = _parser()
    args = parser.parse_args(arguments)
    known = [*ON_POSTGRES] if args.postgres else [*SCENARIOS, *_LONG]
    if unknown := [name for name in args.scenarios if name not in known]:
        parser.error(f"there is no scenario {unknown[0]!r}; choose from {', '.join(known)}")
    usual = _QUICK if args.quick else StressOptions()
    options = replace(usual, seed=args.seed, kills=args.kills or usual.kills, seconds=args.seconds or usual.seconds)
    names = list(dict.fromkeys(args.scenarios)) or [name for name in known if not (args.quick and name in _LONG)]
    machine = hardware()
    print(f"Seed {options.seed}, on {machine['cores']} cores of {machine['processor']} ({machine['system']}).\n")
    failures = []
    with tempfile.TemporaryDirectory(prefix="treering-stress-") as scratch, ExitStack() as stack:
        if args.postgres:
            options = replace(options, cluster=stack.enter_context(scratch_cluster()))
        if chosen := [name for name in names if name != _GROWTH]:
            print("| scenario | measure | result |\n|---|---|---|", flush=True)
        for name in chosen:
            findings = _attempt(name, Path(scratch, name), options)
            for row, (measure, value) in enumerate(findings.figures.items()):
                print(f"| {'' if row else name} | {measure} | {value} |", flush=True)
            failures += [f"{name}: {failure}" for failure in findings.failures[:_FAILURES_SHOWN]]
        if _GROWTH in names:
            try:
                Path(scratch, _GROWTH).mkdir()
                print("", *growth.run(Path(scratch, _GROWTH)), sep="\n")
            except TreeringError as error:
                failures.append(f"{_GROWTH}: {error.cause}")
    print("\nFAILED:\n" if failures else "\nEvery check held.", *(f"- {failure}" for failure in failures), sep="\n")
    return 1 if failures else 0


def _attempt(name: str, folder: Path, options: StressOptions) -> Findings:
    began = time.monotonic()
    try:
        findings = (ON_POSTGRES if options.cluster else SCENARIOS | {_WAITS: waits.run})[name](folder, options)
    except TreeringError as error:
        findings = Findings({"the scenario": "BROKE OFF"}, [error.cause])
    findings.record("seconds", round(time.monotonic() - began))
    return findings


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m treering.eval.stress", description=__doc__)
    add, usual = parser.add_argument, StressOptions()
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"only these of: {', '.join([*SCENARIOS, *_LONG])}")
    add("--kills", type=positive_int, metavar="N", help=f"how often the service is killed ({usual.kills})")
    add("--seconds", type=positive_int, metavar="N", help=f"how long the scenario `crowd` runs ({usual.seconds:g})")
    add("--quick", action="store_true", help="10 kills, 10 seconds, one case of each damage, and no waits or growth")
    add("--postgres", action="store_true", help=f"use a scratch PostgreSQL, for {', '.join(ON_POSTGRES)}")
    add("--seed", type=int, default=usual.seed, metavar="N", help="for the texts, the delays and the damage (1)")
    return parser


if __name__ == "__main__":
    # No setting may lead a scenario to the user's store, database or server.
    for variable in [variable for variable in os.environ if variable.startswith("TREERING_")]:
        if variable != VARIABLE:
            del os.environ[variable]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except TreeringError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
