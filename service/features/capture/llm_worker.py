"""The background distiller: a thread that gives the LLM its work in batches, at quiet moments, within a daily cap."""

from __future__ import annotations

import logging
import math
import threading
import time
from dataclasses import dataclass, field

from treering.errors import TreeringError
from treering.graph.side_files import SideFile, SideFiles
from treering.service.base.home import DISTILLER
from treering.service.base.llm_errors import LlmError, LlmOutputError
from treering.service.base.retention import Interval
from treering.service.features.capture.llm_consolidation import Consolidator, Edits, Ledger
from treering.service.features.capture.llm_extraction import LlmExtractor
from treering.service.features.capture.llm_queue import PendingTurn, TurnQueue
from treering.service.features.capture.turn_writer import CaptureResult
from treering.service.features.llm import DailyCalls, Llm
from treering.service.memories.auto_link import AutoLinker
from treering.service.schemas.store import DistillerStatus
from treering.service.store.store import Store

log = logging.getLogger("treering")

BATCH_TURNS = 8
_ATTEMPTS = 3
_POLL_SECONDS = 1.0
_RETRY_SECONDS = 30.0
_SWEEP_SECONDS, _LEDGER_SECONDS = 60, 20
# As multiples of `llm_quiet_seconds`: ten minutes and an hour, by default. They spread the calls over a working day.
_SMALL_BATCH_WAIT, _CONSOLIDATION_WAIT = 20, 120
_CONSOLIDATION_SHARE = 0.25  # of the daily cap


@dataclass
class BackgroundDistiller:
    """Distils the queued turns, and then consolidates their projects. One node at a time does so."""

    store: Store
    files: SideFiles
    llm: Llm
    calls: DailyCalls
    queue: TurnQueue
    extractor: LlmExtractor
    consolidator: Consolidator
    linker: AutoLinker
    ready: threading.Event
    stopping: threading.Event
    _asked_at: dict[str, float] = field(default_factory=dict, init=False)  # by the sender's folder

    def __post_init__(self) -> None:
        self._settings = self.llm.settings()
        self._sweep, self._read_ledgers = Interval(_SWEEP_SECONDS), Interval(_LEDGER_SECONDS)
        self._thread = threading.Thread(target=self._work, name="treering-distiller", daemon=True)

    def start(self) -> None:
        """Starts the thread."""
        self._thread.start()

    def close(self) -> None:
        """Waits briefly for the thread. A call that is cut short is made again after the next start."""
        if self._thread.is_alive():
            self._thread.join(5.0)

    def status(self) -> DistillerStatus | None:
        """Says how much has been used and how much waits. None if there is no LLM."""
        if (settings := self.llm.settings()).llm == "off":
            return None
        usage = self.calls.today()
        return DistillerStatus(
            llm=settings.llm,
            model=settings.llm_model,
            calls_today=usage.calls,
            daily_calls=settings.llm_daily_calls,
            waiting=sum(map(len, self.queue.lanes())),
            problem=self.llm.settings_problem or (usage.problem if settings == self._settings else ""),
        )

    def run(self, *, now: bool = False) -> None:
        """Does the work that is due, or with `now` all that waits, until a call fails or the cap is reached."""
        if (settings := self.llm.settings()).llm == "off":
            # Beside a node without an LLM there may be others that have one.
            if self._settings.llm != "off" or not self.store.shared:
                self.queue.clear()
            self._settings = settings
            return
        with self.files.locked(DISTILLER, wait=now) as alone:
            while alone and not self.stopping.is_set() and self._step(now):
                pass

    def _work(self) -> None:
        wait = _POLL_SECONDS
        while not self.stopping.wait(wait):
            try:
                if self._sweep.is_due() and self.store.is_leader():
                    self.queue.drop_old()
                if self.ready.is_set():
                    self.run()
                wait = _POLL_SECONDS
            except Exception as error:  # whatever went wrong, the turns are stored and the thread must go on
                log.warning(
                    "The distiller waits (%s).", type(error).__name__, exc_info=not isinstance(error, TreeringError)
                )
                wait = _RETRY_SECONDS

    def _step(self, now: bool) -> bool:
        """Takes one piece of work, and tells whether there may be more."""
        if (settings := self.llm.settings()) != self._settings:
            self._settings = settings
            self.calls.clear_problem()
        usage, quiet = self.calls.today(), 0 if now else settings.llm_quiet_seconds
        if settings.llm == "off" or self.llm.is_paused() or usage.calls >= settings.llm_daily_calls:
            return False
        self.store.catch_up()
        lanes = self.queue.lanes()
        try:
            if lane := next((lane for lane in lanes if now or self._is_due(lane, quiet)), None):
                self._distil(lane)
                return True
            has_room = usage.consolidations < math.ceil(_CONSOLIDATION_SHARE * settings.llm_daily_calls)
            if has_room and (now or self._read_ledgers.is_due()):
                for ledger in self.consolidator.due():
                    since = (self.store.clock() - ledger.ran_at).total_seconds() if ledger.ran_at else math.inf
                    is_busy = any(_folder(lane).endswith(ledger.sender.key) for lane in lanes)
                    if not is_busy and abs(since) >= _CONSOLIDATION_WAIT * quiet:
                        self._consolidate(ledger)
                        return True
        except LlmError as failure:
            return isinstance(failure, LlmOutputError)
        return False

    def _is_due(self, lane: list[SideFile], quiet: float) -> bool:
        """Whether a sender has paused, and has either a full batch or not been served for a while."""
        now, wait = time.time(), _SMALL_BATCH_WAIT * quiet
        paused = abs(now - lane[-1].changed_at) >= quiet
        if len(lane) >= BATCH_TURNS:
            return paused or now - lane[0].changed_at >= wait
        return paused and time.monotonic() - self._asked_at.get(_folder(lane), -math.inf) >= wait

    def _distil(self, lane: list[SideFile]) -> None:
        forgets = self.queue.forgets
        batch = [(file, pending) for file in lane[:BATCH_TURNS] if (pending := self.queue.load(file))]
        if not batch:
            return
        first = batch[0][1]
        # Each failure halves the batch, so that one turn that the LLM cannot digest takes few others with it.
        batch = batch[: max(1, BATCH_TURNS >> first.attempts)]
        done = CaptureResult()
        try:
            with first.sender.acting(), self.calls.counted():
                found = self.extractor.extract([pending for _, pending in batch])
                self.store.catch_up()
                for (_, pending), findings in zip(batch, found, strict=False):
                    with self.queue.unless_forgotten(forgets) as valid:
                        if not valid:
                            return
                        if self._still_holds(pending):
                            self.extractor.keep(pending, findings, done)
        except Exception as error:
            if _is_the_turns_fault(error):
                for file, pending in batch:
                    again = pending.model_copy(update={"attempts": pending.attempts + 1})
                    self.queue.settle(file, pending, again if again.attempts < _ATTEMPTS else None)
            raise
        finally:
            self.linker.index_and_link(done.created + done.updated)
        self.consolidator.mark_due(first.sender)
        for file, pending in batch[: len(found)]:
            self.queue.settle(file, pending)
        if len(found) == len(lane):
            self._asked_at[_folder(lane)] = time.monotonic()

    def _still_holds(self, pending: PendingTurn) -> bool:
        with self.store.read() as reader:
            return pending.still_holds(reader)

    def _consolidate(self, ledger: Ledger) -> None:
        forgets = self.queue.forgets
        with ledger.sender.acting():
            if not (examination := self.consolidator.prepare(ledger)):
                return
            try:
                with self.calls.counted(consolidation=True):
                    edits = self.consolidator.ask(examination)
            except LlmOutputError:
                edits = Edits(merge=[])  # asking again about the same memories would use up the cap
            with self.queue.unless_forgotten(forgets) as valid:
                created = self.consolidator.apply(ledger, examination, edits) if valid else []
        self.linker.index_and_link(created)


def _folder(lane: list[SideFile]) -> str:
    return lane[0].path.rpartition("/")[0]


def _is_the_turns_fault(error: Exception) -> bool:
    """Tells a batch that may never succeed from an LLM that is down, a full disk or a lost database."""
    if isinstance(error, LlmError):
        return isinstance(error, LlmOutputError)
    return not (isinstance(error, TreeringError) and error.status >= 500)
