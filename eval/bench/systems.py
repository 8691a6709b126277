"""The operations that the benchmark times, each called as its user would."""

from __future__ import annotations

import json
import os
import secrets
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from treering.errors import TreeringError
from treering.eval.bench.corpus import PROJECT
from treering.eval.bench.peer import Peer
from treering.eval.bench.samples import Measure, Series
from treering.service.base.home import Home
from treering.service.client.launcher import Launcher
from treering.service.client.session import Session

_EVENT_PAGES = 20


def timed(call: Callable[..., object], /, *arguments: Any, **options: Any) -> float:
    """Returns the seconds that a call takes."""
    began = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - began


def resident_mb(pid: int) -> float:
    """Returns the size of a process's resident memory."""
    statm = Path(f"/proc/{pid}/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024 / 1e6


def bare_python() -> float:
    """Times the start of a Python that does nothing."""
    return timed(subprocess.run, [sys.executable, "-c", "pass"], check=True, capture_output=True)


def command(home: Path, *words: str, folder: Path | None = None, stdin: str = "") -> str:
    """Runs a `treering` command on the benchmark's project, and returns its output."""
    script = Path(sysconfig.get_path("scripts"), "treering")
    program = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "treering"]
    done = subprocess.run(
        [*program, *words, "--project", PROJECT],
        env=os.environ | {"TREERING_HOME": str(home)},
        cwd=folder,
        input=stdin,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise TreeringError(f"`treering {words[0]}` failed: {done.stderr.strip()}")
    return done.stdout


def recall_command(home: Path, task: str) -> float:
    """Times `treering recall`, from the start of its process to the end."""
    return timed(command, home, "recall", task)


def first_prompt(home: Path, rule: str, remembered: str) -> bool:
    """Runs the two hooks of `claude -p` on a stopped service, and tells whether they gave the rule and the memory."""
    with tempfile.TemporaryDirectory() as folder:
        call = {"session_id": secrets.token_hex(8), "cwd": folder, "transcript_path": "none", "prompt": remembered}
        try:
            given = "".join(
                command(home, "hook", "claude", stdin=json.dumps(call | {"hook_event_name": event}))
                for event in ("SessionStart", "UserPromptSubmit")
            )
        finally:
            (launcher := Launcher(Home(home))).url()  # a start that is under way cannot be found and stopped
            launcher.stop()
    return rule in given and remembered in given


def cold_recall(home: Path, task: str) -> float:
    """Times `treering recall` when it has to start the service first."""
    try:
        return recall_command(home, task)
    finally:
        Launcher(Home(home)).stop()


def cold_search(peer: Peer, home: Path, query: str) -> float:
    """Times a peer from its start to its first answer."""
    began = time.perf_counter()
    with closing(peer.start(home)) as channel:
        peer.search(channel, query)
        return time.perf_counter() - began


@dataclass(frozen=True)
class TimedRecall:
    """The time that a recall took, and the size of its pack."""

    seconds: float
    tokens: int


@dataclass(frozen=True)
class RunningTreering:
    """A running Treering. Times include the client's work, up to the parsed reply."""

    size: int
    home: Path
    url: str
    pid: int
    session: Session
    system: str
    project: str = PROJECT

    def series(self, measure: Measure) -> Series:
        """Returns the key under which this service's values of a measure are kept."""
        return Series(self.system, measure, self.size)

    def event_ids(self) -> list[str]:
        """Returns the id of every event, or of the first thousands."""
        pages = islice(self.session.pages("/events", project=self.project), _EVENT_PAGES)
        return [event["id"] for page in pages for event in page["events"]]

    def hook_call(self, prompt: str) -> float:
        """Times the request that a hook makes for a prompt."""
        return timed(
            self.session.post, "/injections", session=secrets.token_hex(8), project=self.project, prompt=prompt
        )

    def recall(self, task: str) -> TimedRecall:
        """Times one recall."""
        began = time.perf_counter()
        pack = self.session.get("/recall", task=task, project=self.project)
        return TimedRecall(time.perf_counter() - began, pack["tokens"])

    def write(self, text: str) -> float:
        """Times the write of one memory."""
        return timed(self.session.post, "/memories", text=text, project=self.project)

    def write_all(self, texts: Sequence[str]) -> float:
        """Times the write of one batch."""
        memories = [{"text": text, "project": self.project} for text in texts]
        return timed(self.session.post, "/memories/batch", memories=memories)

    def check_healthy(self) -> None:
        """Raises if the service has lost its encoder or put off embedding, which would flatter its speed."""
        status = self.session.get("/status")
        if status["status"] != "ok" or status["unindexed"]:
            raise TreeringError(
                f"The service is {status['status']}; {status['unindexed']} passages lack vectors. {status['detail']}"
            )
