"""The stress scenario in which the disk fills up under a running service, stays full over a start, and is freed.

Where the system allows it the disk is a small tmpfs, and elsewhere a limit on the size of the service's files.
"""

from __future__ import annotations

import resource
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Protocol

from treering.errors import TreeringError
from treering.eval.stress import small_disk
from treering.eval.stress.process import ServiceProcess
from treering.eval.stress.sample_store import SampleStore, copy_sample
from treering.eval.stress.scenario import Findings, StressOptions

_WRITES = 40
# Longer than the pause between two rounds of the service's background work, which must meet the full disk too.
_LINGER_SECONDS = 2.6

_Write = Callable[[ServiceProcess, Random], object]


class _Disk(Protocol):
    name: str

    def launch(self, *, full: bool) -> ServiceProcess: ...

    def fill(self, service: ServiceProcess) -> None: ...

    def free(self, service: ServiceProcess) -> None: ...


class _Tmpfs:
    name = "a real tmpfs of 64 MB"

    def __init__(self, data: Path) -> None:
        self._data = data
        self._filler = data / "filler"

    def launch(self, *, full: bool) -> ServiceProcess:
        self.fill() if full else self.free()
        return ServiceProcess(self._data)

    def fill(self, service: ServiceProcess | None = None) -> None:
        small_disk.fill(self._filler)

    def free(self, service: ServiceProcess | None = None) -> None:
        self._filler.unlink(missing_ok=True)


class _FileLimit:
    name = "RLIMIT_FSIZE, as no tmpfs could be mounted"

    def __init__(self, data: Path) -> None:
        self._data = data

    def launch(self, *, full: bool) -> ServiceProcess:
        return ServiceProcess(self._data, file_bytes=self._room() if full else None)

    def fill(self, service: ServiceProcess) -> None:
        self._limit(service, self._room())

    def free(self, service: ServiceProcess) -> None:
        self._limit(service, resource.RLIM_INFINITY)

    def _room(self) -> int:
        return (self._data / "journal.jsonl").stat().st_size + 100  # less than any record with a text

    def _limit(self, service: ServiceProcess, size: int) -> None:
        if sys.platform == "linux":
            resource.prlimit(service.child.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def run(folder: Path, options: StressOptions) -> Findings:
    """Checks that a full disk refuses writes clearly, serves reads, and loses nothing."""
    store = copy_sample(folder, options.seed)
    (disk := folder / "disk").mkdir()
    if findings := small_disk.run_module(disk, 64, __name__, store, disk, options.seed):
        return findings
    if sys.platform != "linux":
        return Findings({"the disk": "NOT RUN: only Linux can take room from a running process and give it back"})
    return _run_on(store, _FileLimit(store.data), options.seed)


def _run_on(store: SampleStore, disk: _Disk, seed: int) -> Findings:
    findings, random = Findings({"the disk": disk.name}), Random(f"disk {seed}")
    oracle = store.oracle
    with disk.launch(full=False) as service:
        # These wait in the indexes' buffers when the disk fills.
        oracle.add_event(service.started(), random, store.task)
        oracle.remember_many(service, random)
        check_while_full(store, service, partial(disk.fill, service), partial(disk.free, service), findings, random)
        oracle.remember(service, random)
        disk.fill(service)
        service.stop()
        findings.expect(service.child.returncode == 0, f"A stop on a full disk: {service.log_tail}")

    with disk.launch(full=True) as service:
        if service.starts():
            findings.record("a start on a full disk", "starts, and answers reads")
            findings.failures += _failed_reads(store, service)
        else:
            clear = service.refuses("space")
            findings.expect(clear, f"A start on a full disk: {service.log_tail}")
            findings.record("a start on a full disk", "stops and says why" if clear else "FAILS UNCLEARLY")
    with disk.launch(full=False) as service:
        findings.expect_none("writes lost, or stored though refused", store.audit(service.started()))
    return findings


def check_while_full(
    store: SampleStore,
    service: ServiceProcess,
    fill: Callable[[], None],
    free: Callable[[], None],
    findings: Findings,
    random: Random,
) -> None:
    """Writes and reads on a full disk, then frees it and checks that the same service works and has lost nothing."""
    oracle = store.oracle
    writes = (oracle.remember, oracle.remember_many, oracle.import_tasks, oracle.add_event, oracle.forget)
    errors: list[TreeringError] = []
    for number in range(_WRITES):
        fill()
        errors += _errors_of(writes[number % len(writes)], service, random)
    # A write is accepted if the pages that the files already have can take it.
    findings.record(f"writes refused, of {_WRITES}", len(errors))
    findings.expect(errors, "No write was refused, so the disk was never full.")
    unclear = [e for e in errors if not (e.status == 507 and e.fix and "space" in e.cause + e.fix)]
    findings.expect_none("refusals other than a 507 with its fix", [f"HTTP {e.status}: {e.cause}" for e in unclear])
    fill()
    time.sleep(_LINGER_SECONDS)
    findings.expect_none("reads that fail or are wrong meanwhile", _failed_reads(store, service))
    free()
    faults = [error.cause for write in writes for error in _errors_of(write, service, random)]
    faults += store.audit(service) + oracle.remnants(store.data)
    findings.expect_none("faults once there is room, without a restart", faults)


def _errors_of(write: _Write, service: ServiceProcess, random: Random) -> list[TreeringError]:
    """Makes a write, and returns its error if it has one."""
    try:
        write(service, random)
    except TreeringError as error:
        return [error]
    return []


def _failed_reads(store: SampleStore, service: ServiceProcess) -> list[str]:
    """Returns the reads that fail or are wrong. They are sent without `peek`, so they try to record their use."""
    reads = {
        "/search": {"q": "backup"},
        "/recall": {"task": store.task},
        **{path: {} for path in ("/next", "/memories", "/export", f"/events/{store.task}", f"/history/{store.task}")},
    }
    faults = []
    for path, query in reads.items():
        try:
            service.get(path, **query)
        except TreeringError as error:
            faults.append(f"On a full disk, GET {path} got HTTP {error.status}: {error.cause}")
    return faults or store.audit(service, indexed=False)


def _in_the_namespace(store: SampleStore, disk: Path, seed: int) -> Findings:
    data = shutil.copytree(store.data, disk, dirs_exist_ok=True)
    return _run_on(replace(store, data=data), _Tmpfs(data), seed)


if __name__ == "__main__":
    small_disk.report(_in_the_namespace)
