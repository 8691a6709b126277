"""The queue of captures, which are processed in the background and deleted only when stored.

What a request queues belongs to the store, and any node takes it. What a hook leaves in a data folder is that node's.
"""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from treering.errors import TreeringError
from treering.graph.callers import OWNER, acting_as, author, caller
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.side_files import SideFile, SideFiles
from treering.service.base.home import Home
from treering.service.base.side_files import FolderFiles
from treering.service.features.capture.checkpoint import SessionCheckpoint
from treering.service.features.capture.job import CaptureJob
from treering.service.features.capture.open_turns import OpenTurns
from treering.service.features.capture.sessions import SessionCapture
from treering.service.features.capture.turn_writer import SessionRef
from treering.service.memories.auto_link import AutoLinker
from treering.service.planning.project_names import ProjectNames
from treering.service.store.store import Store
from treering.service.text import quotations
from treering.service.text.transcripts.messages import map_strings
from treering.service.text.transcripts.model import Turn
from treering.service.text.transcripts.screen import Screen
from treering.service.text.transcripts.turns import digest, on_branch, turns_of

log = logging.getLogger("treering")

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 10.0
_ATTEMPTS = 3
_FOLDER = "spool"
_TEXT_FIELDS = ("messages", "last_assistant_message")
# Held while a file is rewritten or deleted, so that `forget` cannot bring back one that is done.
_EDIT_LOCK = "spool edits"


class Spool:
    """Queues capture jobs as files, and runs the thread that stores them in order and retries those that fail."""

    def __init__(
        self,
        store: Store,
        files: SideFiles,
        home: Home,
        sessions: SessionCapture,
        open_turns: OpenTurns,
        linker: AutoLinker,
        names: ProjectNames,
        ready: threading.Event,
        stopping: threading.Event,
    ) -> None:
        self._files, self._sessions, self._open_turns, self._linker = files, sessions, open_turns, linker
        self._names, self._ready, self._stopping = names, ready, stopping
        self._queues = [files, FolderFiles(home.path)] if store.shared else [files]
        self._retries: dict[str, tuple[int, float]] = {}  # attempts, and when to try again
        self._worker = threading.Thread(target=self._work, name="treering-capture", daemon=True)

    def start(self) -> None:
        """Starts the thread that drains the queue."""
        self._worker.start()

    def put(self, job: CaptureJob) -> None:
        """Queues a job whose texts are already redacted. It will be stored as the work of the present caller."""
        signed = job.model_copy(update={"caller": who if (who := caller.get()).token else None, "author": author.get()})
        self._files.write(job.project, f"{_FOLDER}/{time.time_ns()}-{secrets.token_hex(4)}.json", _dump_job(signed))

    def drain(self) -> None:
        """Processes the waiting jobs. One node at a time drains a queue, which keeps a session's turns in order."""
        wait = threading.current_thread() is not self._worker  # which will come back anyway
        for queue in self._queues:
            if _waiting(queue):
                with queue.locked(_FOLDER, wait=wait) as alone:
                    if alone:
                        self._drain_queue(queue)

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Cuts the nodes' texts out of the jobs that are still waiting."""
        gone = [(node.project, node.text if isinstance(node, Memory) else node.title) for node in nodes]
        waiting = [(queue, file) for queue in self._queues for file in _waiting(queue)]
        for queue, file in waiting:
            with queue.locked(_EDIT_LOCK):
                if job := _parse_job(queue.read(file.project, file.path)):
                    texts = [text for project, text in gone if project in (GLOBAL, self._names.current(job.project))]
                    redact = partial(quotations.cut, quotes=list(filter(quotations.is_distinctive, texts)))
                    fields = {name: map_strings(getattr(job, name), redact) for name in _TEXT_FIELDS}
                    if (cut := job.model_copy(update=fields)) != job:
                        queue.write(file.project, file.path, _dump_job(cut))

    def close(self) -> None:
        """Waits briefly for the thread, which ends once the service is stopping."""
        if self._worker.is_alive():
            self._worker.join(5.0)

    def _work(self) -> None:
        fault = ""
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                if self._ready.is_set():
                    self.drain()
                fault = ""
            except TreeringError as error:
                if error.cause != fault:
                    log.warning("The spool cannot be drained: %s", error)
                fault = error.cause

    def _drain_queue(self, queue: SideFiles) -> None:
        blocked: set[tuple[str, str]] = set()
        for file in _waiting(queue):
            if self._stopping.is_set():
                return
            if (job := _parse_job(queue.read(file.project, file.path))) is None:
                log.warning("%s is not a capture, and is dropped.", file.path)
            elif (job.project, job.session) in blocked or not self._attempt(file.path, job):
                blocked.add((job.project, job.session))
                continue
            with queue.locked(_EDIT_LOCK):
                queue.delete(file.project, file.path)
            self._retries.pop(file.path, None)

    def _attempt(self, path: str, job: CaptureJob) -> bool:
        """Tries a job if it is due, and tells whether it is finished with: stored, or given up."""
        attempts, due = self._retries.get(path, (0, 0.0))
        if time.monotonic() < due:
            return False
        try:
            with acting_as(self._names.widen(job.caller or OWNER), job.author):
                self._take(job.model_copy(update={"project": self._names.current(job.project)}))
        except Exception as error:  # whatever is wrong with one session, the others go on
            if self._stopping.is_set():
                return False
            log.warning("The capture %s failed (%s).", path, type(error).__name__)
            # A full disk or a lost database is not the capture's fault.
            attempts += not (isinstance(error, TreeringError) and error.status >= 500)
            self._retries[path] = attempts, time.monotonic() + _RETRY_SECONDS
            return attempts >= _ATTEMPTS
        return True

    def _take(self, job: CaptureJob) -> None:
        with self._sessions.screens.resumed(job.project, job.session, job.cwd or "") as screen:
            self._capture(job, screen)

    def _capture(self, job: CaptureJob, screen: Screen) -> None:
        last = [{"role": "assistant", "content": job.last_assistant_message}] if job.last_assistant_message else []
        from_messages = on_branch(turns_of(job.messages or [], job.cwd or ""), job.branch)
        ending = turns_of(last)
        written: list[Turn] = []

        def from_transcript(checkpoint: SessionCheckpoint) -> list[Turn]:
            written.extend(on_branch(_read_transcript(job, checkpoint, screen), job.branch))
            ending[:] = turns_of(last, screen=screen) if written else ending
            # The transcript is written late, and may lack the words that the hook was given.
            is_overtaken = job.transcript_bytes is not None and checkpoint.cursor.offset >= job.transcript_bytes
            if written and not is_overtaken and (not from_messages or from_messages[-1].key == written[-1].key):
                written[-1] = _with_ending(written[-1], ending)
            return written

        def from_hook(checkpoint: SessionCheckpoint) -> list[Turn]:
            if whole := self._open_turns.join(job.project, job.session, from_messages):
                return [*whole[:-1], _with_ending(whole[-1], ending)]
            return [] if written else ending

        origin = SessionRef(job.project, job.session, job.agent or "", job.line or "")
        done = self._sessions.capture(origin, from_transcript, from_hook)
        self._linker.index_and_link(done.created + done.updated)


def _waiting(queue: SideFiles) -> list[SideFile]:
    return [file for file in queue.list_files(_FOLDER) if file.path.endswith(".json")]


def _parse_job(data: bytes | None) -> CaptureJob | None:
    try:
        return CaptureJob.model_validate_json((data or b"").decode("utf-8-sig", errors="replace"))
    except ValidationError:  # it would quote the file, which nobody has redacted
        return None


def _dump_job(job: CaptureJob) -> bytes:
    return job.model_dump_json(exclude_none=True).encode()


def _read_transcript(job: CaptureJob, checkpoint: SessionCheckpoint, screen: Screen) -> list[Turn]:
    try:
        if job.transcript and not job.caller and (path := Path(job.transcript).expanduser()).is_file():
            return checkpoint.read_transcript(path, job.cwd or "", screen)
    except (OSError, ValueError, RuntimeError) as error:
        log.warning("The transcript of %s cannot be read (%s).", job.session, type(error).__name__)
    return []


def _with_ending(turn: Turn, ending: list[Turn]) -> Turn:
    words = digest(*(step for step in turn.steps[-1:] if isinstance(step, str)))
    missing = [step for last in ending for step in last.steps if digest(str(step)) != words]
    return replace(turn, steps=(*turn.steps, *missing))
