"""The stress scenario that sends `kill -9` under load, in the start and the shutdown, and after a database's crash."""

from __future__ import annotations

import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

from treering.errors import NoReply, TreeringError, Unreachable
from treering.eval.postgres import Cluster
from treering.eval.stress.oracle import Oracle
from treering.eval.stress.process import TRACEBACK, ServiceProcess
from treering.eval.stress.scenario import Findings, StressOptions

WRITE, BATCH, CLAIM, IMPORT, FORGET = "a single write", "a batch", "a claim", "an import", "a forget"
REWRITE, VECTORS = "the journal's rewrite", "the writing of the vector table"
START, SHUTDOWN, ANYWHERE = "the start", "the shutdown", "anywhere"
CRASH = "a crash of the database"
_PHASES = (WRITE, BATCH, CLAIM, IMPORT, FORGET, START, SHUTDOWN)
# Some phases last a millisecond, so most kills wait for a chosen one.
_FOLDER_TARGETS = (ANYWHERE, START, FORGET, SHUTDOWN, REWRITE, CLAIM, ANYWHERE, VECTORS, IMPORT, BATCH)
_DATABASE_TARGETS = (CRASH, START, FORGET, SHUTDOWN, ANYWHERE, CLAIM, CRASH, WRITE, IMPORT, BATCH)
_PHASE_WAIT_SECONDS = 3.0
_FIRST_WRITE_SECONDS = _CLEANING_SECONDS = 30
# Every audit reads the whole store, so a new one now and then keeps a cycle short.
_KILLS_PER_STORE = 25


def run(folder: Path, options: StressOptions) -> Findings:
    """Checks that every restart is clean, and that no acknowledged write is lost or forgotten text left."""
    test = _KillTest(options.seed, options.cluster)
    while test.kills < options.kills and not (test.losses or test.unclean):
        test.kill_repeatedly(folder / f"store-{test.kills}", min(options.kills, test.kills + _KILLS_PER_STORE))
    findings = Findings()
    findings.record("kills", test.kills)
    for phase in *_PHASES, *([CRASH] if options.cluster else [REWRITE, VECTORS]):
        findings.record(f"kills during {phase}", test.kills_by_phase[phase])
    findings.record("acknowledged writes", test.acknowledged.total())
    findings.record("of them forgets", test.acknowledged["forget"])
    findings.expect(test.acknowledged, "No write was acknowledged, so nothing was tested.")
    findings.expect_none("lost, partly stored, not recalled or not forgotten", test.losses)
    findings.expect_none("restarts that were not clean, and failed requests", test.unclean)
    findings.record("median start, seconds", f"{statistics.median(test.start_seconds):.1f}")
    return findings


class _KillTest:
    """Kills a service again and again, audits it after each restart, and keeps the counts."""

    def __init__(self, seed: int, cluster: Cluster | None) -> None:
        self._cluster, self._targets = cluster, _DATABASE_TARGETS if cluster else _FOLDER_TARGETS
        self._random = Random(f"kills {seed}")
        self._targets_used = 0
        self.kills = 0
        self.kills_by_phase: Counter[str] = Counter()
        self.acknowledged: Counter[str] = Counter()
        self.losses: list[str] = []
        self.unclean: list[str] = []
        self.start_seconds: list[float] = []

    def kill_repeatedly(self, data: Path, until: int) -> None:
        oracle = Oracle()
        if self._cluster:
            self._cluster.adopt(data)
        while True:
            with ServiceProcess(data) as service:
                self._check(service, oracle)
                if self.kills >= until or self.losses or self.unclean:
                    self._await_cleaning(data, oracle)
                    service.stop()
                    break
                target = self._next_target()
                self._count(self._kill_under_load(service, oracle, target))
                if TRACEBACK.search(service.log):
                    self.unclean.append(f"A traceback in the log: {service.log_tail}")
            if self.kills < until and self._targets[self._targets_used % len(self._targets)] == START:
                self._next_target()
                self._count(self._kill_during_start(data))
        self.losses += oracle.remnants(data)
        self.acknowledged.update(oracle.acknowledged)

    def _await_cleaning(self, data: Path, oracle: Oracle) -> None:
        deadline = time.monotonic() + _CLEANING_SECONDS
        while (left := oracle.remnants(data, unanswered=True)) and time.monotonic() < deadline:
            time.sleep(0.2)
        self.losses += left

    def _next_target(self) -> str:
        self._targets_used += 1
        return self._targets[(self._targets_used - 1) % len(self._targets)]

    def _count(self, phases: set[str] | None) -> None:
        if phases is not None:
            self.kills += 1
            self.kills_by_phase.update(phases)

    def _check(self, service: ServiceProcess, oracle: Oracle) -> None:
        service.started()
        self.start_seconds.append(time.monotonic() - service.launched_at)
        status = service.get("/status")
        if status["status"] != "ok" or "journal is damaged" in service.notices():
            self.unclean.append(f"After kill {self.kills}: {status['detail']} {service.notices()}")
        faults = oracle.remnants(service.home.path) + oracle.audit(service)
        self.losses += [f"After kill {self.kills}: {fault}" for fault in faults]

    def _kill_during_start(self, data: Path) -> set[str] | None:
        with ServiceProcess(data) as service:
            # The first part of a start only imports, and touches no store.
            time.sleep(self._random.uniform(0.25, 1) * self.start_seconds[-1])
            if not service.alive:
                self.unclean.append(f"The service did not start: {service.log_tail}")
                return None
            return set() if service.health() else {START}

    def _kill_under_load(self, service: ServiceProcess, oracle: Oracle, target: str) -> set[str] | None:
        """Returns the phases that the kill hit, or None if the service had ended by then."""
        load = _Load(service, oracle, self._random)
        detector = _PhaseDetector(service, load)
        try:
            load.began.wait(_FIRST_WRITE_SECONDS)
            time.sleep(self._random.uniform(0.05, 0.6))
            if target in (SHUTDOWN, VECTORS):  # a small vector table is written during a stop
                service.child.terminate()
            if target == SHUTDOWN:
                time.sleep(self._random.uniform(0, 0.6))
            elif target == CRASH and self._cluster:
                self._cluster.crash()
                self._cluster.start()
            elif target != ANYWHERE:
                deadline = time.monotonic() + _PHASE_WAIT_SECONDS
                while not detector.is_in(target) and time.monotonic() < deadline:
                    time.sleep(0.0001)
                time.sleep(self._random.uniform(0, 0.02 if target in (VECTORS, IMPORT, BATCH) else 0.0005))
            was_alive = service.alive
        finally:
            service.kill()
            self.unclean += load.end(unavailable=target in (SHUTDOWN, VECTORS, CRASH))
        if not was_alive:
            if target not in (SHUTDOWN, VECTORS):
                self.unclean.append(f"The service ended by itself: {service.log_tail}")
            return None
        if target == CRASH:
            return {CRASH}
        if target in (SHUTDOWN, VECTORS):
            return {SHUTDOWN, VECTORS} if detector.is_in(VECTORS) else {SHUTDOWN}
        return load.unanswered | {phase for phase in (REWRITE, VECTORS) if detector.is_in(phase)}


class _Load:
    """A client for each kind of write, until the service is gone."""

    def __init__(self, service: ServiceProcess, oracle: Oracle, random: Random) -> None:
        self.waiting: set[str] = set()
        self.unanswered: set[str] = set()
        self.began = threading.Event()  # a write has been acknowledged
        self._errors: list[TreeringError] = []
        self._stopped = threading.Event()

        def take_a_task(random: Random) -> None:
            event = oracle.add_event(service, random)
            with self._during(CLAIM):
                oracle.claim(service, event, f"agent-{random.randrange(100)}")
            if random.random() < 0.5:
                oracle.finish(service, random, event)

        def plain(phase: str, write: Callable[[ServiceProcess, Random], object]) -> Callable[[Random], None]:
            def step(random: Random) -> None:
                with self._during(phase):
                    write(service, random)

            return step

        steps = [
            take_a_task,
            plain(WRITE, oracle.remember),
            plain(BATCH, oracle.remember_many),
            plain(IMPORT, oracle.import_tasks),
            plain(FORGET, oracle.forget),
        ]
        self._threads = [threading.Thread(target=self._repeat, args=(step, Random(random.random()))) for step in steps]
        for thread in self._threads:
            thread.start()

    def end(self, *, unavailable: bool) -> list[str]:
        """Stops the clients, and returns the service's errors, but for 503 if it had reason to be `unavailable`."""
        self._stopped.set()
        for thread in self._threads:
            thread.join()
        return [f"HTTP {e.status}: {e.cause}" for e in self._errors if not (unavailable and e.status == 503)]

    def _repeat(self, step: Callable[[Random], None], random: Random) -> None:
        try:
            while not self._stopped.wait(random.uniform(0, 0.03)):
                step(random)
                self.began.set()
        except (NoReply, Unreachable):
            pass
        except TreeringError as error:
            self._errors.append(error)

    @contextmanager
    def _during(self, phase: str) -> Iterator[None]:
        self.waiting.add(phase)
        try:
            yield
        except NoReply:
            self.unanswered.add(phase)
            raise
        finally:
            self.waiting.discard(phase)


class _PhaseDetector:
    """Tells from the data folder what the service is doing, or was doing when it died."""

    def __init__(self, service: ServiceProcess, load: _Load) -> None:
        self._home = service.home
        self._load = load

    def is_in(self, phase: str) -> bool:
        if phase == REWRITE:
            return self._home.journal.with_suffix(".new").exists()
        if phase != VECTORS:
            return phase in self._load.waiting
        return self._home.lance.exists() and any(self._home.lance.glob("build-*"))
