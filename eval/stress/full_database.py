"""The stress scenario in which the disk of a running node's PostgreSQL fills up, and is freed."""

from __future__ import annotations

from pathlib import Path
from random import Random

from treering.errors import TreeringError
from treering.eval.postgres import Cluster
from treering.eval.stress import small_disk
from treering.eval.stress.full_disk import errors_of, failed_reads
from treering.eval.stress.process import TRACEBACK, ServiceProcess
from treering.eval.stress.sample_store import copy_sample
from treering.eval.stress.scenario import Findings, StressOptions

_MEGABYTES = 128
_WRITES = 40


def run(folder: Path, options: StressOptions) -> Findings:
    """Checks that the node refuses clearly what does not fit, serves reads, and loses nothing."""
    assert options.cluster
    (folder / "disk").mkdir(parents=True)
    arguments = folder, options.seed, options.cluster.binaries
    findings = small_disk.run_module(folder / "disk", _MEGABYTES, __name__, *arguments)
    return findings or Findings({"the disk": "NOT RUN: no tmpfs could be mounted"})


def _in_the_namespace(folder: Path, seed: int, binaries: Path) -> Findings:
    cluster = Cluster(binaries, folder / "disk")
    try:
        cluster.start()
        return _run_on(cluster, folder, seed)
    finally:
        cluster.crash()


def _run_on(cluster: Cluster, folder: Path, seed: int) -> Findings:
    findings, random = Findings({"the disk": f"a real tmpfs of {_MEGABYTES} MB"}), Random(f"disk {seed}")
    store, filler = copy_sample(folder, seed, cluster), folder / "disk" / "filler"
    oracle = store.oracle
    writes = (oracle.remember, oracle.remember_many, oracle.import_tasks, oracle.add_event, oracle.forget)
    with ServiceProcess(store.data) as service:
        oracle.remember_many(service.started(), random)
        errors: list[TreeringError] = []
        for number in range(_WRITES):
            small_disk.fill(filler)
            errors += errors_of(writes[number % len(writes)], service, random)
        # A write is accepted if the tables' pages have room for it.
        findings.record(f"writes refused, of {_WRITES}", len(errors))
        findings.expect(errors, "No write was refused, so the disk was never full.")
        unclear = [f"HTTP {e.status}: {e.cause}" for e in errors if not (e.status == 507 and "space" in e.fix)]
        findings.expect_none("refusals other than a 507 with its fix", unclear)
        findings.expect_none("reads that fail or are wrong meanwhile", failed_reads(store, service))
        filler.unlink()
        faults = [error.cause for write in writes for error in errors_of(write, service, random)]
        faults += store.audit(service) + oracle.remnants(store.data)
        findings.expect_none("faults once there is room, without a restart", faults)
        findings.expect(not TRACEBACK.search(service.log), f"A traceback in the log: {service.log_tail}")
    return findings


if __name__ == "__main__":
    small_disk.report(_in_the_namespace)
