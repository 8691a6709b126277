"""The queue of captures: files that hooks leave, worked off in the background and deleted only when stored."""

from __future__ import annotations

import logging
import secrets
import threading
import time
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from treering.errors import StorageError
from treering.service.capture import transcripts, turns
from treering.service.capture.files import write_whole
from treering.service.capture.ledger import Ledger
from treering.service.capture.messages import Record
from treering.service.capture.model import Turn
from treering.service.capture.requests import Spooled
from treering.service.capture.sessions import Origin, Sessions
from treering.service.core import Treering
from treering.service.knowledge import weaving
from treering.service.parts import Part

log = logging.getLogger("treering")

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 10.0
_ATTEMPTS = 3


def turns_of(messages: list[Record], folder: str = "") -> list[Turn]:
    return [turn for _, turn in turns.assemble(transcripts.entries(list(enumerate(messages))), folder)]


class Spool(Part):
    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self._sessions = core.part(Sessions)
        self._draining = threading.Lock()
        self._setbacks: dict[Path, tuple[int, float]] = {}  # attempts, and when to try again
        self._worker = threading.Thread(target=self._work, name="treering-capture", daemon=True)
        self._worker.start()

    def put(self, job: Spooled) -> None:
        """Its texts are already redacted."""
        write_whole(self.core.home.spool / f"{time.time_ns()}-{secrets.token_hex(4)}.json", job.model_dump_json())

    def drain(self) -> None:
        with self._draining:
            for path in sorted(self.core.home.spool.glob("[!.]*.json")):
                attempts, due = self._setbacks.get(path, (0, 0.0))
                if self.core.indexer.stopping.is_set() or time.monotonic() < due:
                    continue
                try:
                    self._take(path)
                    path.unlink(missing_ok=True)
                    self._setbacks.pop(path, None)
                except Exception as error:  # whatever is wrong with one capture, the others go on
                    if self.core.indexer.stopping.is_set():
                        return
                    log.warning("The capture %s failed (%s).", path.name, type(error).__name__)
                    attempts += not isinstance(error, StorageError)
                    self._setbacks[path] = attempts, time.monotonic() + _RETRY_SECONDS
                    if attempts >= _ATTEMPTS and path.is_file():
                        path.unlink()

    def close(self) -> None:
        self._worker.join(5.0)

    def _work(self) -> None:
        while not self.core.indexer.stopping.wait(_POLL_SECONDS):
            try:
                if self.core.ready.is_set():
                    self.drain()
            except OSError as error:
                log.warning("The spool cannot be worked off: %s", error.strerror)

    def _take(self, path: Path) -> None:
        try:
            job = Spooled.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
        except ValidationError:
            # The error would quote the file, which nobody has redacted.
            log.warning("%s is not a capture, and is dropped.", path.name)
            return
        last = [{"role": "assistant", "content": job.last_assistant_message}] if job.last_assistant_message else []
        told = turns_of(job.messages or [], job.cwd or "")
        ending = turns_of(last)
        written: list[Turn] = []

        def from_transcript(ledger: Ledger) -> list[Turn]:
            written.extend(_read(job, ledger))
            # The transcript is written late, and may lack the words that the hook was given.
            if written and (not told or told[-1].key == written[-1].key):
                written[-1] = _ended(written[-1], ending)
            return written

        def from_hook(ledger: Ledger) -> list[Turn]:
            if whole := self._sessions.last_turns.join(job.project, job.session, told):
                return [*whole[:-1], _ended(whole[-1], ending)]
            return [] if written else ending

        origin = Origin(job.project, job.session, job.agent or "", job.line or "")
        done = self._sessions.capture(origin, from_transcript, from_hook)
        weaving.settle(self.core, done.created + done.updated)


def _read(job: Spooled, ledger: Ledger) -> list[Turn]:
    try:
        if job.transcript and (path := Path(job.transcript).expanduser()).is_file():
            return ledger.read_on(path, job.cwd or "")
    except (OSError, ValueError, RuntimeError) as error:
        log.warning("The transcript of %s cannot be read (%s).", job.session, type(error).__name__)
    return []


def _ended(turn: Turn, ending: list[Turn]) -> Turn:
    words = turns.digest(*(step for step in turn.steps[-1:] if isinstance(step, str)))
    missing = [step for last in ending for step in last.steps if turns.digest(str(step)) != words]
    return replace(turn, steps=(*turn.steps, *missing))
