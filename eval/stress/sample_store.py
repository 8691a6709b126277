"""A small store, written by a real service and stopped cleanly, for the scenarios that damage one."""

from __future__ import annotations

import copy
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from random import Random

from treering.eval.postgres import Cluster
from treering.eval.stress.oracle import Oracle
from treering.eval.stress.process import ServiceProcess
from treering.service.base.home import Home
from treering.service.features.admin import migration


@dataclass(frozen=True)
class SampleStore:
    """A data folder, the oracle that knows its contents, and a task with upstream decisions."""

    data: Path
    oracle: Oracle
    task: str
    upstream: list[str]  # the outcomes that the task's pack must show

    def audit(self, service: ServiceProcess, *, indexed: bool = True) -> list[str]:
        """Returns the oracle's faults, and another if the task's pack lacks its upstream decisions."""
        faults = self.oracle.audit(service, indexed=indexed)
        items = service.get("/recall", task=self.task, peek=True)["items"]
        if (shown := [item["id"] for item in items if item["section"] == "decisions"]) != self.upstream:
            faults.append(f"The task's pack has the upstream decisions {shown}, and not {self.upstream}.")
        return faults


def copy_sample(folder: Path, seed: int, cluster: Cluster | None = None, name: str = "data") -> SampleStore:
    """Makes a new copy under `folder`, and with a cluster moves its store to a new database there.

    The original lies beside `folder`, where other scenarios find it.
    """
    original = _original(folder.parent / "sample", seed)
    shutil.rmtree(folder / name, ignore_errors=True)
    data = shutil.copytree(original.data, folder / name)
    if cluster:
        migration.to_database(Home(data), cluster.new_database())
        shutil.rmtree(data / "aside")
    return replace(original, data=data, oracle=copy.deepcopy(original.oracle))


def contents(data: Path) -> dict[Path, bytes]:
    """Reads every file of a store, except the service's own lock, address and log."""
    files = (path for path in sorted(data.rglob("*")) if path.is_file() and not path.name.startswith("service."))
    return {path.relative_to(data): path.read_bytes() for path in files}


@cache
def _original(folder: Path, seed: int) -> SampleStore:
    random, oracle = Random(f"sample {seed}"), Oracle()
    shutil.rmtree(folder / f"seed-{seed}", ignore_errors=True)  # a scenario's child process may have left its own
    with ServiceProcess(folder / f"seed-{seed}") as service:
        service.started()
        events: list[str] = []
        upstream = []
        for _ in range(3):
            events.append(oracle.add_event(service, random, *events[-1:]))
            upstream.append(oracle.finish(service, random, events[-1]))
        task = oracle.add_event(service, random, events[-1])
        oracle.claim(service, task, "sampler")
        for write in oracle.remember_many, oracle.import_tasks, oracle.forget, *[oracle.remember] * 5:
            write(service, random)
        service.post("/notes")
        service.stop()
    return SampleStore(service.home.path, oracle, task, upstream)
