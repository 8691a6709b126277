"""Many clients write, claim and recall at once.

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
from treering.eval.stress.plan import Findings, Plan
from treering.eval.stress.process import Process
from treering.eval.stress.witness import Witness

_CONTESTED = 4
# Threads, buffers and the engines' pools reach their size in this time, which comes on top.
_WARMING_SECONDS = 8
# The allocator's own ups and downs.
_SLACK_MB = 40
_KB_PER_RECORD = 25


def run(folder: Path, plan: Plan) -> Findings:
    found = Findings()
    with Process(folder / "data") as service:
        crowd = _Crowd(service.started(), Random(f"crowd {plan.seed}"))
        clients = [threading.Thread(target=crowd.work, args=(f"agent-{n}", plan.seed)) for n in range(plan.clients)]
        for client in clients:
            client.start()
        try:
            warm = _watch(service, _WARMING_SECONDS)[-1]
            records = len(crowd.witness.kept)
            _watch(service, plan.seconds * 2 / 3)
            crowd.growing = False
            full, *_, last = _watch(service, plan.seconds / 3)
            records = len(crowd.witness.kept) - records
        finally:
            crowd.over.set()
            for client in clients:
                client.join()
        found.note("clients and seconds", f"{plan.clients} for {plan.seconds:g}")
        found.note("requests", len(crowd.seconds))
        median, slow = (statistics.quantiles(crowd.seconds, n=100)[at] * 1000 for at in (49, 94))
        found.note("milliseconds a request, p50 and p95", f"{median:.0f} and {slow:.0f}")
        found.expect_none("5xx and other failures", crowd.errors)
        counts = Counter(crowd.claims)
        found.note("claims won and lost", f"{counts[True]:,} and {counts[False]:,}")
        found.expect(counts[True] and counts[False], "No claim was contested, so nothing was tested.")
        found.expect_none("double claims", crowd.doubles)
        found.expect_none("writes lost or not recalled", crowd.witness.audit(service))
    found.note("resident MB: warm, with all data, at the end", f"{warm:.0f}, {full:.0f}, {last:.0f}")
    found.note("records stored between the first two", records)
    found.failures += leaks(warm, full, last, records)
    return found


def leaks(warm_mb: float, full_mb: float, last_mb: float, records: int) -> list[str]:
    faults = []
    if full_mb - warm_mb > _SLACK_MB + records * _KB_PER_RECORD / 1024:
        faults.append(f"Memory grew by {full_mb - warm_mb:.0f} MB for {records} records.")
    if last_mb - full_mb > _SLACK_MB:
        faults.append(f"Memory grew by {last_mb - full_mb:.0f} MB while no data was added.")
    return faults


def _watch(service: Process, seconds: float) -> list[float]:
    """The median resident size in each quarter of the time."""
    quarters = []
    for _ in range(4):
        end, sizes = time.monotonic() + seconds / 4, [service.resident_mb()]
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.5))
            sizes.append(service.resident_mb())
        quarters.append(statistics.median(sizes))
    return quarters


class _Crowd:
    def __init__(self, service: Process, random: Random) -> None:
        self._service = service
        self.witness = Witness()
        self.growing = True
        self.over = threading.Event()
        self.seconds: list[float] = []
        self.errors: list[str] = []
        self.doubles: list[str] = []
        self.claims: list[bool] = []
        self._holders: dict[str, str] = {}
        self._board = [self.witness.add_event(service, random) for _ in range(_CONTESTED)]
        self.witness.remember_many(service, random)

    def work(self, agent: str, seed: int) -> None:
        random = Random(f"{agent} {seed}")
        held: tuple[int, str] | None = None
        while not self.over.is_set():
            began, draw = time.monotonic(), random.random()
            try:
                if draw < 0.35:
                    self._write(random)
                elif draw < 0.75:
                    self._read(random)
                elif held:
                    self._give_up(*held, random)
                    held = None
                else:
                    held = self._claim(agent, random.randrange(_CONTESTED))
            except TreeringError as error:
                self.errors.append(f"HTTP {error.status}: {error.cause}")
                self.over.wait(0.1)
            self.seconds.append(time.monotonic() - began)

    def _write(self, random: Random) -> None:
        if self.growing:
            self.witness.remember(self._service, random)
        else:
            self._service.post("/memories", text=random.choice(self.witness.forgettable))

    def _read(self, random: Random) -> None:
        # A question that was never asked before, which shows a cache without a bound.
        text = f"{random.choice(self.witness.forgettable)} {random.randrange(10**9)}"
        if random.random() < 0.3:
            self._service.get("/search", q=text)
        else:
            self._service.get("/recall", task=text if random.random() < 0.7 else random.choice(self._board))

    def _claim(self, agent: str, place: int) -> tuple[int, str] | None:
        event = self._board[place]
        try:
            self._service.post(f"/events/{event}/claim", agent=agent)
        except Conflict:
            self.claims.append(False)
            return None
        self.claims.append(True)
        if (holder := self._holders.setdefault(event, agent)) != agent:
            self.doubles.append(f"Both {holder} and {agent} won {event}.")
            return None
        return place, event

    def _give_up(self, place: int, event: str, random: Random) -> None:
        if self.growing:
            self.witness.finish(self._service, random, event)
            self._board[place] = self.witness.add_event(self._service, random)
        else:
            del self._holders[event]
            self._service.post(f"/events/{event}/reopen")
