"""A small store, written by a real service and stopped cleanly, for the scenarios that damage one."""

from __future__ import annotations

import copy
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from random import Random

from treering.eval.stress.process import Process
from treering.eval.stress.witness import Witness


@dataclass(frozen=True)
class Sample:
    data: Path
    witness: Witness
    task: str
    upstream: list[str]  # the outcomes that the task's pack must show

    def audit(self, service: Process, *, indexed: bool = True) -> list[str]:
        faults = self.witness.audit(service, indexed=indexed)
        items = service.get("/recall", task=self.task, peek=True)["items"]
        if (shown := [item["id"] for item in items if item["section"] == "decisions"]) != self.upstream:
            faults.append(f"The task's pack has the upstream decisions {shown}, and not {self.upstream}.")
        return faults


def sample(folder: Path, seed: int, name: str = "data") -> Sample:
    """A new copy under `folder`. The original lies beside `folder`, where other scenarios find it."""
    original = _written(folder.parent / "sample", seed)
    shutil.rmtree(folder / name, ignore_errors=True)
    data = shutil.copytree(original.data, folder / name)
    return replace(original, data=data, witness=copy.deepcopy(original.witness))


def contents(data: Path) -> dict[Path, bytes]:
    """Every file of the store, without those by which a process announces itself."""
    files = (path for path in sorted(data.rglob("*")) if path.is_file() and not path.name.startswith("service."))
    return {path.relative_to(data): path.read_bytes() for path in files}


@cache
def _written(folder: Path, seed: int) -> Sample:
    random, witness = Random(f"sample {seed}"), Witness()
    shutil.rmtree(folder / f"seed-{seed}", ignore_errors=True)  # a scenario's child process may have left its own
    with Process(folder / f"seed-{seed}") as service:
        service.started()
        events: list[str] = []
        upstream = []
        for _ in range(3):
            events.append(witness.add_event(service, random, *events[-1:]))
            upstream.append(witness.finish(service, random, events[-1]))
        task = witness.add_event(service, random, events[-1])
        witness.claim(service, task, "sampler")
        for write in witness.remember_many, witness.import_tasks, witness.forget, *[witness.remember] * 5:
            write(service, random)
        service.post("/notes")
        service.stop()
    return Sample(service.home.path, witness, task, upstream)
