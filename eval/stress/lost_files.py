"""The stress scenario in which each file of a stopped store is deleted, emptied or cut in half, in turn."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from treering.eval.stress.process import TRACEBACK, ServiceProcess
from treering.eval.stress.sample_store import SampleStore, contents, copy_sample
from treering.eval.stress.scenario import Findings, StressOptions
from treering.graph.embedded.high_water_mark import mark_path

_JOURNAL = Path("journal.jsonl")
_DAMAGES: dict[str, Callable[[Path], None]] = {
    "deleted": Path.unlink,
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
}


def run(folder: Path, options: StressOptions) -> Findings:
    """Checks that the service rebuilds any other file, and refuses to start on a shortened journal."""
    findings = Findings()
    names = [name for name in contents(copy_sample(folder, options.seed).data) if name != _JOURNAL]
    # One event's page stands for them all.
    others = list({"events" if name.parent.name == "events" else name: name for name in names}.values())
    cases = [(name, damage) for name in others for damage in _DAMAGES]
    if options.quick:
        cases = [(Path(name), "cut in half") for name in ("kuzu/graph.kuzu", "sqlite/records.db")]
    losses, reported = [], 0
    for name, damage in cases:
        store = copy_sample(folder, options.seed)
        _DAMAGES[damage](store.data / name)
        with ServiceProcess(store.data) as service:
            faults = store.audit(service) if service.starts() else [f"No start: {service.log_tail}"]
            if service.alive:
                reported += bool(service.notices())
                # The pages are read in the background too, where a loss would show only after the audit.
                service.post("/notes")
                faults += store.audit(service)
            if TRACEBACK.search(service.log):
                faults.append(f"A traceback in the log: {service.log_tail}")
        losses += [f"With {name} {damage}: {fault}" for fault in dict.fromkeys(faults)]
    findings.record("files other than the journal", len({name for name, _ in cases}))
    findings.record("starts with one of them deleted, cut or emptied", len(cases))
    findings.record("of them with a notice of what was rebuilt", reported)
    findings.expect_none("writes lost or not recalled", losses)

    for damage, do in options.cases(_DAMAGES | {"without its last lines": _drop_lines}):
        store = copy_sample(folder, options.seed)
        do(store.data / _JOURNAL)
        _expect_refusal(findings, store, f"the journal {damage}")
    if not options.quick:
        mark_path(store.data / _JOURNAL).unlink()
        with ServiceProcess(store.data) as service:
            goes_on = service.starts() and service.list_all("events")
        findings.expect(goes_on, f"An older journal was not accepted: {service.log_tail}")
        findings.record("an older journal, once the mark is deleted", "starts" if goes_on else "DOES NOT START")
    return findings


def _expect_refusal(findings: Findings, store: SampleStore, case: str) -> None:
    before = contents(store.data)
    with ServiceProcess(store.data) as service:
        refused = service.refuses("records were written", "treering doctor")
    findings.expect(refused, f"With {case}, the service said: {service.log_tail}")
    findings.expect(contents(store.data) == before, f"With {case}, the service changed the store.")
    findings.record(case, "the start stops and says so" if refused else "NOT REPORTED")


def _drop_lines(path: Path) -> None:
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-3]))
