"""The stress scenario `crowd`, in which many clients write, claim and recall at once.

Stored data takes memory by right. So in the last third the clients go on writing, but only what the store has already:
whatever the process grows by then is a leak.
"""

from __future__ import annotations

import statistics
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random

from treering.errors import Conflict, TreeringError
from treering.eval.stress.oracle import Oracle
from treering.eval.stress.process import ServiceProcess
from treering.eval.stress.scenario import Findings, StressOptions

_CONTESTED = 4
# Threads, buffers and the engines' pools reach their size in this time, which comes on top.
_WARMING_SECONDS = 8
# The allocator's own ups and downs.
_SLACK_MB = 40
_KB_PER_RECORD = 25


def run(folder: Path, options: StressOptions) -> Findings:
    """Checks for failed requests, double claims, lost writes and leaks under load."""
    findings = Findings()
    if options.cluster:
        options.cluster.adopt(folder / "data")
    with ServiceProcess(folder / "data") as service:
        load = _Clients(service.started(), Random(f"crowd {options.seed}"))
        clients = [
            threading.Thread(target=load.work, args=(f"agent-{n}", options.seed)) for n in range(options.clients)
        ]
        for client in clients:
            client.start()
        try:
            warm = _resident_medians(service, min(_WARMING_SECONDS, 2 * options.seconds))[-1]
            records = len(load.oracle.kept)
            _resident_medians(service, options.seconds * 2 / 3)
            load.growing = False
            full, *_, last = _resident_medians(service, options.seconds / 3)
            records = len(load.oracle.kept) - records
        finally:
            load.stopped.set()
            for client in clients:
                client.join()
        findings.record("clients and seconds", f"{options.clients} for {options.seconds:g}")
        findings.record("requests", len(load.seconds))
        median, slow = (statistics.quantiles(load.seconds, n=100)[at] * 1000 for at in (49, 94))
        findings.record("milliseconds a request, p50 and p95", f"{median:.0f} and {slow:.0f}")
        findings.expect_none("5xx and other failures", load.errors)
        counts = Counter(load.claims)
        findings.record("claims won and lost", f"{counts[True]:,} and {counts[False]:,}")
        findings.expect(counts[True] and counts[False], "No claim was contested, so nothing was tested.")
        findings.expect_none("double claims", load.double_claims)
        findings.expect_none("writes lost or not recalled", load.oracle.audit(service))
    findings.record("resident MB: warm, with all data, at the end", f"{warm:.0f}, {full:.0f}, {last:.0f}")
    findings.record("records stored between the first two", records)
    findings.failures += leaks(warm, full, last, records)
    return findings


def leaks(warm_mb: float, full_mb: float, last_mb: float, records: int) -> list[str]:
    """Returns a fault for memory that grew more than the records explain, or grew while none were added."""
    faults = []
    if full_mb - warm_mb > _SLACK_MB + records * _KB_PER_RECORD / 1024:
        faults.append(f"Memory grew by {full_mb - warm_mb:.0f} MB for {records} records.")
    if last_mb - full_mb > _SLACK_MB:
        faults.append(f"Memory grew by {last_mb - full_mb:.0f} MB while no data was added.")
    return faults


def _resident_medians(service: ServiceProcess, seconds: float) -> list[float]:
    """Waits, and returns the service's median resident size in each quarter of the time."""
    quarters = []
    for _ in range(4):
        end, sizes = time.monotonic() + seconds / 4, [service.resident_mb()]
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.5))
            sizes.append(service.resident_mb())
        quarters.append(statistics.median(sizes))
    return quarters


class _Clients:
    """The work that every client thread repeats, and the results that they share."""

    def __init__(self, service: ServiceProcess, random: Random) -> None:
        self._service = service
        self.oracle = Oracle()
        self.growing = True
        self.stopped = threading.Event()
        self.seconds: list[float] = []
        self.errors: list[str] = []
        self.double_claims: list[str] = []
        self.claims: list[bool] = []
        self._holders: dict[str, str] = {}
        self._contested_events = [self.oracle.add_event(service, random) for _ in range(_CONTESTED)]
        self.oracle.remember_many(service, random)

    def work(self, agent: str, seed: int) -> None:
        random = Random(f"{agent} {seed}")
        held: tuple[int, str] | None = None
        while not self.stopped.is_set():
            began, draw = time.monotonic(), random.random()
            try:
                if draw < 0.35:
                    self._write(random)
                elif draw < 0.75:
                    self._read(random)
                elif held:
                    self._release(*held, random)
                    held = None
                else:
                    held = self._claim(agent, random.randrange(_CONTESTED))
            except TreeringError as error:
                self.errors.append(f"HTTP {error.status}: {error.cause}")
                self.stopped.wait(0.1)
            self.seconds.append(time.monotonic() - began)

    def _write(self, random: Random) -> None:
        if self.growing:
            self.oracle.remember(self._service, random)
        else:
            self._service.post("/memories", text=random.choice(self.oracle.forgettable))

    def _read(self, random: Random) -> None:
        # A question that was never asked before, which shows a cache without a bound.
        text = f"{random.choice(self.oracle.forgettable)} {random.randrange(10**9)}"
        if random.random() < 0.3:
            self._service.get("/search", q=text)
        else:
            self._service.get("/recall", task=text if random.random() < 0.7 else random.choice(self._contested_events))

    def _claim(self, agent: str, index: int) -> tuple[int, str] | None:
        event = self._contested_events[index]
        try:
            self._service.post(f"/events/{event}/claim", agent=agent)
        except Conflict:
            self.claims.append(False)
            return None
        self.claims.append(True)
        if (holder := self._holders.setdefault(event, agent)) != agent:
            self.double_claims.append(f"Both {holder} and {agent} won {event}.")
            return None
        return index, event

    def _release(self, index: int, event: str, random: Random) -> None:
        if self.growing:
            self.oracle.finish(self._service, random, event)
            self._contested_events[index] = self.oracle.add_event(self._service, random)
        else:
            del self._holders[event]
            self._service.post(f"/events/{event}/reopen")
