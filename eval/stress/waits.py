"""Times a prompt hook's request while the commands that take long are running, against its time when none is."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import median

from treering.errors import TreeringError
from treering.eval.bench import corpus
from treering.eval.stress.process import PROJECT, ServiceProcess
from treering.eval.stress.scenario import Findings, StressOptions
from treering.graph.model import new_id, now
from treering.service.base import sync_folder
from treering.service.features.sharing import change_files

_MEMORIES = 10_000
_IDLE_SECONDS, _PAUSE_SECONDS = 8.0, 0.05
_TARGET_P95, _TARGET_SLOWEST = 3, 10
# Ratios swing with whatever else the machine does, so only a wait that a user would notice fails the run.
_NOTICED_SECONDS = 2.0


def run(folder: Path, options: StressOptions) -> Findings:
    """Fills a store, and then runs each command once."""
    with ServiceProcess(folder / "data") as service:
        fill(service.started(), folder)
        return measure(service, folder)


def fill(service: ServiceProcess, folder: Path) -> None:
    """Imports the memories that the hook asks about, and waits for their vectors."""
    _write_export(folder / "own.jsonl", PROJECT)
    _finished(_start(service, folder, PROJECT, "import", "own.jsonl"))


def measure(service: ServiceProcess, folder: Path) -> Findings:
    """But for the Markdown, what arrives has texts that the store has, so the figures are not those of embedding."""
    findings, numbers = Findings(), count()
    prompts = [event.title for event in corpus.history(_MEMORIES)]
    _write_export(folder / "other.jsonl", "other")
    _write_change_files(folder / "arriving")
    (folder / "leaving").mkdir()
    sections = (f"## {key}\n\n{text}\n\n" for key, _, text in _memories("notes", _MEMORIES // 2))
    (folder / "notes.md").write_text("".join(sections))

    def times(busy: Callable[[], bool]) -> list[float]:
        found: list[float] = []
        while busy() or not found:
            number, began = next(numbers), time.perf_counter()
            service.post("/injections", session=f"s{number}", prompt=prompts[number % len(prompts)])
            found.append(time.perf_counter() - began)
            time.sleep(_PAUSE_SECONDS)
        return sorted(found)

    times(_for(1.0))
    idle = median(quiet := times(_for(_IDLE_SECONDS)))
    findings.record("a hook's request, idle", f"median {idle * 1000:.0f} ms; {_ratios(quiet, idle)}")
    findings.record("the target", f"p95 {_TARGET_P95}×, slowest {_TARGET_SLOWEST}×")
    for what, place, project, *words in (
        (f"an export of {_MEMORIES:,} memories", "", PROJECT, "export", "all.jsonl"),
        ("an import of as many", "", "other", "import", "other.jsonl", "--no-wait"),
        ("a sync that writes the shared ones", "leaving", PROJECT, "sync"),
        ("the next sync", "leaving", PROJECT, "sync"),
        (f"a sync that brings {_MEMORIES // 4:,}", "arriving", "shared", "sync"),
        ("forgetting one", "", PROJECT, "forget", new_id("m", PROJECT, "5"), "--yes"),
        ("forgetting a fifth", "", PROJECT, "forget", "--author", "leaver", "--yes"),
        (f"an import of {_MEMORIES // 2:,} sections of Markdown", "", "notes", "import", "notes.md", "--no-wait"),
    ):
        began, command = time.monotonic(), _start(service, folder / place, project, *words)
        found = times(lambda: command.poll() is None)  # noqa: B023
        _finished(command)
        findings.record(what, f"{time.monotonic() - began:.1f} s; {_ratios(found, idle)}")
        findings.expect(found[-1] < _NOTICED_SECONDS, f"A hook waited {found[-1]:.1f} s during {what}.")
    return findings


def _for(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def _ratios(times: list[float], idle: float) -> str:
    return f"p95 {times[int(0.95 * len(times))] / idle:.1f}×, slowest {times[-1] / idle:.1f}× of {len(times)}"


def _start(service: ServiceProcess, place: Path, project: str, *words: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", "treering", *words, "--project", project]
    environment = os.environ | {"TREERING_HOME": str(service.home.path)}
    return subprocess.Popen(command, cwd=place, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def _finished(command: subprocess.Popen[bytes]) -> None:
    if command.wait():
        raise TreeringError(f"A command ended with status {command.returncode}: {command.args!r}")


def _memories(project: str, size: int) -> Iterator[tuple[str, corpus.GeneratedEvent, str]]:
    texts = ((event, text) for event in corpus.history(size) for text in event.texts())
    return ((new_id("m", project, str(number)), *each) for number, each in enumerate(texts))


def _write_export(path: Path, project: str) -> None:
    """Two in five are turns, in sessions of forty. One in five is by the author who is forgotten."""
    with path.open("w") as file:
        print(json.dumps({"treering": "export", "version": 2}), file=file)
        for number, (key, event, text) in enumerate(_memories(project, _MEMORIES)):
            at, session = event.at.isoformat(), f"session:s{number // 100}"
            values: dict[str, object] = {"project": project, "created_at": at, "stored_at": now().isoformat()}
            values |= {"text": text, "author": "leaver" if number % 5 == 4 else "user"}
            if number % 5 in (1, 2):
                values |= {"thread": session, "source": f"{session}#{number}", "personal": True}
            op = {"op": "put", "type": "memory", "id": key, "set": values}
            print(json.dumps({"type": "memory", "id": key, **values}), file=file)
            print(json.dumps({"type": "history", "at": at, "action": "remember", "ops": [op]}), file=file)


def _write_change_files(repository: Path) -> None:
    for key, event, text in _memories("shared", _MEMORIES // 4):
        change = change_files.make(key, event.at, (), {"created_at": event.at.isoformat(), "text": text})
        path = repository / sync_folder.FOLDER / change.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(change.text))
