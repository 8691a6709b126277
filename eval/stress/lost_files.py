"""The stress scenario in which each file of a store is deleted, emptied, cut in half or garbled, in turn."""

from __future__ import annotations

import copy
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random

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
_GARBLED_PLACES, _GARBLED_BYTES = 8, 32


def run(folder: Path, options: StressOptions) -> Findings:
    """Checks that the service rebuilds any other file, and refuses to start on a shortened journal."""
    findings, random = Findings(), Random(f"files {options.seed}")
    names = [name for name in contents(copy_sample(folder, options.seed, options.cluster).data) if _is_derived(name)]
    # One page of the notes stands for all in its folder.
    names = list({name.parent if name.suffix == ".md" else name: name for name in names}.values())
    killed = None if options.cluster or options.quick else _killed_sample(folder, options.seed, random)
    logs = [name for name in contents(killed.data) if name.name.endswith(("wal", "shm"))] if killed else []
    damages = _DAMAGES | {"garbled": lambda path: _garble(path, random)}
    # A page with other words in it is an edit.
    cases = [(name, kind) for name in names + logs for kind in (_DAMAGES if name.suffix == ".md" else damages)]
    if options.quick:
        cases = [
            (name, "cut in half") for name in names if name.name == ("notes.db" if options.cluster else "records.db")
        ]
    losses, reported = [], 0
    for name, damage in cases:
        store = _copy(killed, folder) if killed and name in logs else copy_sample(folder, options.seed, options.cluster)
        damages[damage](store.data / name)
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
    findings.record("starts with one of them deleted, cut, emptied or garbled", len(cases))
    findings.record("of them with a notice of what was rebuilt", reported)
    findings.expect_none("writes lost or not recalled", losses)
    if options.cluster:
        return findings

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


def _is_derived(name: Path) -> bool:
    return name not in (_JOURNAL, Path("config.toml"))


def _killed_sample(folder: Path, seed: int, random: Random) -> SampleStore:
    """Returns a store whose last writes are still in the engines' logs."""
    store = copy_sample(folder, seed, name="killed")
    with ServiceProcess(store.data) as service:
        store.oracle.remember_many(service.started(), random)
        store.oracle.add_event(service, random, store.task)
        service.get("/recall", task=store.task, peek=True)
    return store


def _copy(store: SampleStore, folder: Path) -> SampleStore:
    shutil.rmtree(folder / "data")
    return replace(store, data=shutil.copytree(store.data, folder / "data"), oracle=copy.deepcopy(store.oracle))


def _garble(path: Path, random: Random) -> None:
    """Overwrites some runs of bytes at random, and keeps the length."""
    content = bytearray(path.read_bytes())
    for start in random.choices(range(len(content)), k=_GARBLED_PLACES) if content else ():
        run = slice(start, start + _GARBLED_BYTES)
        content[run] = random.randbytes(len(content[run]))
    path.write_bytes(content)


def _expect_refusal(findings: Findings, store: SampleStore, case: str) -> None:
    before = contents(store.data)
    with ServiceProcess(store.data) as service:
        refused = service.refuses("records were written", "treering doctor")
    findings.expect(refused, f"With {case}, the service said: {service.log_tail}")
    findings.expect(contents(store.data) == before, f"With {case}, the service changed the store.")
    findings.record(case, "the start stops and says so" if refused else "NOT REPORTED")


def _drop_lines(path: Path) -> None:
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-3]))
