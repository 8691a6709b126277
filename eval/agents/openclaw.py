"""Runs OpenClaw's Gateway with our memory plugin, and two agents that each have a workspace."""

from __future__ import annotations

import json
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from treering.eval.agents.mock_model import tools_of
from treering.eval.agents.programs import PROGRAMS
from treering.eval.agents.scratch import Checks, Scratch
from treering.eval.agents.session import memories_once_captured, try_doctor
from treering.service.client.transport import Json

_RULE = "Never book a night flight"
_FACT = "The dentist's office closes at noon on Fridays"
_PROMPT, _ANSWER = "When does the dentist's office close?", "Rather early before the weekend."
_TOLD = "The spare key hangs in the garden shed"
_LASTING, _DAILY, _EDITED = "The cat is called Miso", "The boiler was serviced by Okafor", "The gutters were cleared"
_PRIVATE = "The neighbour owes us forty euros"
_TOOLS = {"memory_search", "memory_get", "memory_store", "memory_supersede"}
_SETTINGS = ".openclaw/openclaw.json"
_SECONDS = 300


def try_gateway(scratch: Scratch) -> Checks:
    """Connects OpenClaw with `setup`, talks to both agents, and takes Treering out again."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    agents = {name: {"workspace": str(scratch.home / name)} for name in ("house", "office")}
    defaults = {"model": "mock/mock", "skipBootstrap": True, "heartbeat": {"every": "0m"}}
    gateway = {"mode": "local", "port": port, "bind": "loopback", "auth": {"mode": "token", "token": "mock"}}
    scratch.add_settings(
        _SETTINGS, {"gateway": gateway, "agents": {"ownership": "explicit", "defaults": defaults, "entries": agents}}
    )
    (scratch.home / "office").mkdir()
    (scratch.home / "house/memory").mkdir(parents=True)
    (scratch.home / "house/MEMORY.md").write_text(f"- {_LASTING}.\n- {_PRIVATE}.\n")
    (scratch.home / "house/memory/2026-01-05.md").write_text(f"- {_DAILY}.\n")
    scratch.folder = "house"
    scratch.treering("setup", "openclaw")
    scratch.treering("remember", _RULE, "--priority", "P0")
    scratch.treering("remember", _FACT)
    yield try_doctor(scratch)
    with _gateway(scratch, port):
        yield from _try_turn(scratch)
        yield from _try_notes(scratch)
        yield from _try_ended_notes(scratch)
        yield from _try_other_workspace(scratch)
        yield from _try_compaction(scratch)
    scratch.treering("setup", "openclaw", "--remove")
    ran = scratch.run("openclaw", "agent", "--local", "--agent", "house", "--message", "Hello")
    tools = {tool.name for tool in tools_of(scratch.model.requests[-1])}
    yield "after `setup --remove` it works without us", _ANSWER in ran.stdout and "memory_supersede" not in tools


def _try_turn(scratch: Scratch) -> Checks:
    ran = _say(scratch, "house", _PROMPT, ("memory_store", {"text": _TOLD}))
    yield f"it answers {ran.stderr[-300:] if ran.returncode else ''}".strip(), _ANSWER in ran.stdout
    first = next((request for request in scratch.model.requests if request.get("tools")), {})
    sent = json.dumps(first)
    yield "the first request has the rule and the fact, once each", sent.count(_RULE) == sent.count(_FACT) == 1
    yield "our tools are declared", {tool.name for tool in tools_of(first)} >= _TOOLS
    yield "`memory_store` stores in the workspace's project", _comes_true(lambda: _count(scratch, _TOLD) == 1)
    yield "the turn is captured once", _comes_true(lambda: _count(scratch, _PROMPT) == _count(scratch, _ANSWER) == 1)
    yield "what was injected is not captured", _count(scratch, _RULE) == _count(scratch, _FACT) == 1


def _try_notes(scratch: Scratch) -> Checks:
    yield (
        "MEMORY.md and a daily note are read",
        _comes_true(lambda: _count(scratch, _LASTING) == _count(scratch, _DAILY) == 1),
    )
    (scratch.home / "house/memory/2026-01-05.md").unlink()
    (scratch.home / "house/memory/2026-01-06.md").write_text(f"- {_EDITED}.\n")
    yield (
        "a new and a deleted note are followed",
        _comes_true(lambda: _count(scratch, _EDITED) > _count(scratch, _DAILY)),
    )
    _say(scratch, "house", "What is the cat called?", ("memory_get", {"path": "memory/2026-01-06.md"}))
    sent = json.dumps(scratch.model.requests[0])
    yield "the next turn has the rule once, and MEMORY.md once", sent.count(_RULE) == sent.count(_LASTING) == 1
    yield "`memory_get` reads a note", _EDITED in _last_result(scratch)


def _try_ended_notes(scratch: Scratch) -> Checks:
    notes = [scratch.home / "house" / name for name in ("MEMORY.md", "memory/2026-01-06.md")]
    before = [note.read_text() for note in notes]
    ids = {memory["text"].strip("- ."): memory["id"] for memory in memories_once_captured(scratch)}
    scratch.treering("supersede", ids[_LASTING], "The cat is called Mochi", "--reason", "It was renamed")
    for text in _PRIVATE, _EDITED:
        scratch.treering("forget", ids[text], "--yes")
    daily: Json = {"path": "memory/2026-01-06.md"}
    _say(scratch, "house", "What is the cat called?", ("memory_get", daily), ("read", daily))
    first, got = (json.dumps(request["messages"]) for request in scratch.model.requests[:2])
    yield "MEMORY.md's superseded line is marked", f"{_LASTING}. [Treering: OUTDATED" in first and "Mochi" in first
    yield "its forgotten line is left out", _PRIVATE not in first
    yield "`memory_get` leaves a forgotten line out", got.count("forgotten at") == first.count("forgotten at") + 1
    yield "`read` is warned of it", "line 1: forgotten" in _last_result(scratch)
    yield "the files are as they were", before == [note.read_text() for note in notes]


def _try_other_workspace(scratch: Scratch) -> Checks:
    search: Json = {"query": "spare key"}
    _say(
        scratch, "office", "Good morning", ("memory_search", search), ("memory_search", search | {"allProjects": True})
    )
    alone = json.dumps(scratch.model.requests[:2])
    yield "another agent has a project of its own", "Nothing relevant" in alone and _RULE not in alone
    yield "`memory_search` finds across workspaces when asked", _TOLD in _last_result(scratch)


def _try_compaction(scratch: Scratch) -> Checks:
    scratch.model.answer = "The user asked about a dentist and a cat."
    ran = scratch.run("openclaw", "sessions", "compact", "agent:house:main", "--agent", "house")
    yield f"it compacts {(ran.stdout + ran.stderr)[-300:]}".strip(), not ran.returncode
    yield "its summary is not captured", not _count(scratch, scratch.model.answer)
    _say(scratch, "house", "What did you say about the time before the weekend?")
    sent = json.dumps(scratch.model.requests[0])
    yield "the next turn has the rule once", sent.count(_RULE) == 1


def _say(scratch: Scratch, agent: str, prompt: str, *calls: tuple[str, Json]) -> subprocess.CompletedProcess[str]:
    scratch.model.requests.clear()
    scratch.model.answer, scratch.model.calls = _ANSWER, list(calls)
    return scratch.run("openclaw", *PROGRAMS["openclaw"].headless, prompt, "--agent", agent)


def _last_result(scratch: Scratch) -> str:
    results = [each for each in scratch.model.requests[-1]["messages"] if each["role"] == "tool"]
    return json.dumps(results[-1:])


def _count(scratch: Scratch, text: str) -> int:
    return sum(text in memory["text"] for memory in memories_once_captured(scratch))


def _comes_true(condition: Callable[[], bool], seconds: float = 30) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(1)
    return holds


@contextmanager
def _gateway(scratch: Scratch, port: int) -> Iterator[None]:
    log = scratch.home / "gateway.log"
    with log.open("w") as output:
        words = ["openclaw", "gateway", "run", "--port", str(port)]
        process = subprocess.Popen(
            words, env=scratch.environment, cwd=scratch.home, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        _comes_true(lambda: process.poll() is not None or "[gateway] ready" in log.read_text(), _SECONDS)
        if "[gateway] ready" not in log.read_text():
            raise RuntimeError(f"OpenClaw's Gateway did not start: {log.read_text()[-2000:]}")
        yield
    finally:
        process.terminate()
        process.wait(_SECONDS)
