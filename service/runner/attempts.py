"""One attempt at one event: prompt, executor, check, merge and report."""

from __future__ import annotations

import json
import os
import shlex
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from treering.errors import Conflict, InvalidInput, LimitExceeded, NotFound
from treering.service.base.home import Home
from treering.service.base.work_line import branch_of
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.local.attempt_logs import AttemptLog
from treering.service.runner import executor_output, executors
from treering.service.runner.crash_recovery import LeaseRecord, RunnerFolder
from treering.service.runner.leases import HeldLease, with_retries
from treering.service.runner.processes import ProcessResult, supervise
from treering.service.runner.prompts import prompt_for
from treering.service.runner.settings import RunSettings
from treering.service.runner.worktrees import GitFailed, Repository, Unmergeable, Worktree

_ACTIVITY_SECONDS = 0.25


@dataclass
class RunStep:
    """What became of one attempt. `result` is that of the feedback, or else `interrupted` or `lost`."""

    event: str
    title: str
    attempt: int
    result: str = "interrupted"
    text: str = ""
    answered: bool = False
    """Whether the executor gave any feedback."""
    needs_person: bool = False
    created: list[str] = field(default_factory=list)
    seconds: float = 0.0
    log: str = ""
    branch: str | None = None


@dataclass
class RunState:
    """What the attempts of a run share."""

    settings: RunSettings
    session: Session
    home: Home
    runner_folder: RunnerFolder
    repository: Repository | None
    stopping: Callable[[], bool]
    events_left: int
    """How many more events the run may create."""
    report_lock: threading.Lock = field(default_factory=threading.Lock)


class _Stopped(Exception):
    """The run is ending, or the lease is lost."""


class Attempt:
    """One executor's try at one leased event."""

    def __init__(self, run: RunState, lease: HeldLease) -> None:
        self.run = run
        self.lease = lease
        self.event = lease.event
        self.step = RunStep(self.event["id"], self.event["title"], self.event["attempts"] + 1)
        self.began = time.monotonic()
        self._folder = run.settings.folder
        self._worktree: Worktree | None = None
        self._activity_shown_at = 0.0

    def perform(self) -> RunStep:
        """Runs the attempt to its end, in a worker thread, and releases the lease unless feedback has ended it."""
        run, step = self.run, self.step
        with ExitStack() as stack:
            stack.enter_context(self.lease)
            self._worktree = Worktree(run.repository, step.event) if run.repository else None
            place = str(self._worktree.path) if self._worktree else None
            stack.enter_context(run.runner_folder.recording(LeaseRecord(step.event, self.lease.token, place)))
            try:
                self._report(self._work())
            except _Stopped:
                pass
            except (Conflict, NotFound):
                self.lease.lost = True
        if self.lease.lost and not self.lease.reported:
            step.result, step.text = "lost", "The lease was lost: the event was changed or taken over meanwhile."
        step.seconds = round(time.monotonic() - self.began, 2)
        return step

    def _work(self) -> Json:
        """Returns the feedback to report. The worktree is merged or saved by then, so a next attempt finds its work."""
        try:
            if self._worktree:
                self._worktree.open()
                self._folder = self._worktree.folder
            return self._execute(self._prompt())
        finally:
            if self._worktree:
                self.step.branch = self._worktree.close(lost=self.lease.lost)

    def _prompt(self) -> str:
        settings = self.run.settings
        branch = branch_of(str(settings.folder)) or None
        asked = {"task": self.step.event, "budget": settings.budget, "branch": branch}
        pack = with_retries(lambda: self.run.session.get("/recall", **asked))
        prompt = prompt_for(self.event, pack["text"], check=settings.check, isolated=bool(self._worktree))
        self._log = AttemptLog(self.run.home, self.step.event, (item["id"] for item in pack["items"]))
        self._log.add("prompt", prompt)
        self.step.log = str(self._log.path)
        return prompt

    def _execute(self, prompt: str) -> Json:
        try:
            process = self._call_executor(prompt)
            if self._worktree:
                self._worktree.commit(f"{' '.join(self.step.title.split())[:200]}\n\nTreering-Event: {self.step.event}")
        except GitFailed as error:
            return _failed(f"The work could not be committed: {executors.condense(error.cause)}")
        if process.ending == "stopped" or not self.lease.renew():
            raise _Stopped
        answer = executor_output.parse_reply(process.stdout.replace(prompt.strip(), ""))
        crash = executors.failure_cause(process, answer, self.run.settings.attempt_seconds)
        try:
            feedback = executor_output.extract_feedback(answer.text)
        except executor_output.NoFeedback as missing:
            return _failed(crash or str(missing))
        self.step.answered = True
        if problem := self._refusal(feedback):
            return _failed(crash or problem)
        if _result(feedback) != "done":
            return feedback
        return _failed(crash) if crash else self._check() or self._merge() or feedback

    def _refusal(self, feedback: Json) -> str:
        """Asks why the service would refuse the feedback. This comes first, so that no refused work is merged."""
        request = {"feedback": feedback, "event": self.step.event, "max_new_events": self.run.events_left}
        try:
            return str(with_retries(lambda: self.run.session.post("/feedback-check", **request))["problem"])
        except (InvalidInput, LimitExceeded) as error:
            return f"The feedback was refused: {error.cause}"

    def _call_executor(self, prompt: str) -> ProcessResult:
        path = self.run.runner_folder.path / f"{Path(self.step.log).stem}.md"
        try:
            with path.open("w+b") as file:
                words, variables = executors.invocation(self.run.settings.executor.working, prompt, file)
                return self._supervise("executor", [self._resolve_untracked(word) for word in words], variables, file)
        finally:
            path.unlink(missing_ok=True)

    def _resolve_untracked(self, word: str) -> str:
        """Makes a word absolute if it names a file that the worktree lacks, like an executor's untracked script."""
        original = self.run.settings.folder / word
        return str(original) if os.path.isfile(original) and not os.path.exists(self._folder / word) else word

    def _check(self) -> Json | None:
        """Runs the user's check, and returns the feedback of a failure if it does not pass."""
        settings = self.run.settings
        if not settings.check:
            return None
        self.lease.show(f"checking: {settings.check}")
        process = self._supervise("check", ["/bin/sh", "-c", f"exec 2>&1\n{settings.check}"], {}, None)
        if process.ending == "stopped":
            raise _Stopped
        if self._worktree:
            self._worktree.discard_uncommitted()
        if process.ending == "exited" and not process.status:
            return None
        timeout = f"did not end within {settings.attempt_seconds:g} s"
        how = timeout if process.ending == "timeout" else f"failed (status {process.status})"
        return _failed(f"The check `{settings.check[:200]}` {how}:\n{executors.condense(process.stdout)}".strip())

    def _merge(self) -> Json | None:
        """Merges the work into the user's branch. If it cannot, returns a failure or a question as feedback."""
        if not (self._worktree and self.run.repository):
            return None
        self.lease.show("merging")
        with self.run.repository.lock("merge"):
            try:
                # Two changes that pass alone may fail together.
                while self._worktree.catch_up():
                    if failure := self._check():
                        return failure
                if not self.lease.renew():
                    raise _Stopped
                self._worktree.fast_forward()
            except Unmergeable as cause:
                question = (
                    f"The work is finished but cannot be merged: {str(cause).rstrip('.')}. It is kept on the branch "
                    f"{self._worktree.branch}. Merge it or clear the way, then answer; or answer to have it redone."
                )
                return {"result": "question", "question": question}
        return None

    def _supervise(
        self, name: str, words: list[str], variables: dict[str, str], stdin: IO[bytes] | None
    ) -> ProcessResult:
        run = self.run
        own = {
            "TREERING_EVENT_ID": self.step.event,
            "TREERING_EVENT_TITLE": self.step.title.replace("\0", ""),
            "TREERING_ATTEMPT": str(self.step.attempt),
            "TREERING_PROJECT": self.event["project"],
            "TREERING_HOME": str(run.home.path),
        }
        process = supervise(
            words,
            cwd=self._folder,
            variables=variables | own,
            stdin=stdin,
            seconds=run.settings.attempt_seconds,
            stopped=lambda: self.lease.lost or run.stopping(),
            on_output=self._show_activity,
            keep_open=[run.runner_folder.executors_lock],
        )
        self._log.add(f"{name}: {process.ending}, status {process.status}", shlex.join(words))
        self._log.add("stdout", process.stdout)
        self._log.add("stderr", process.stderr)
        return process

    def _show_activity(self, output: bytes) -> None:
        if time.monotonic() - self._activity_shown_at > _ACTIVITY_SECONDS and (
            activity := executor_output.current_activity(output)
        ):
            self._activity_shown_at = time.monotonic()
            self.lease.show(activity)

    def _report(self, feedback: Json) -> None:
        run, step = self.run, self.step
        report = {"lease": self.lease.token, "feedback": feedback, "max_attempts": run.settings.max_attempts}
        path = f"/events/{step.event}/feedback"
        with run.report_lock:
            reply = with_retries(lambda: run.session.post(path, **report, max_new_events=run.events_left))
            run.events_left -= len(reply["created"])
        self.lease.reported = True
        event = reply["event"]
        step.result = _result(feedback) if reply["accepted"] else "failed"
        step.created, step.needs_person = reply["created"], bool(event["question"])
        step.text = reply["reason"] or event["outcome"] or event["reason"] or event["question"] or ""
        self._log.add(f"reported: {step.result}", f"{json.dumps(feedback, ensure_ascii=False)}\n{reply['reason']}")


def _result(feedback: Json) -> str:
    """Returns the feedback's result as the service reads it, so that no other spelling of `done` skips the check."""
    from treering.service.schemas import executor_feedback  # loads pydantic, which --dry-run can do without

    return executor_feedback.parse_feedback(feedback).result


def _failed(reason: str) -> Json:
    return {"result": "failed", "reason": reason.encode(errors="replace").decode()}
