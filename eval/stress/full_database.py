"""The stress scenario in which the disk of a running node's PostgreSQL fills up, and is freed."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from random import Random

from treering.eval.postgres import Cluster
from treering.eval.stress import small_disk
from treering.eval.stress.full_disk import check_while_full
from treering.eval.stress.process import TRACEBACK, ServiceProcess
from treering.eval.stress.sample_store import copy_sample
from treering.eval.stress.scenario import Findings, StressOptions

_MEGABYTES = 128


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
    with ServiceProcess(store.data) as service:
        store.oracle.remember_many(service.started(), random)
        check_while_full(store, service, partial(small_disk.fill, filler), filler.unlink, findings, random)
        findings.expect(not TRACEBACK.search(service.log), f"A traceback in the log: {service.log_tail}")
    return findings


if __name__ == "__main__":
    small_disk.report(_in_the_namespace)
