"""Runs one turn of a real agent, and checks what its model was sent and what Treering stored."""

from __future__ import annotations

import json
import os
import re
import sysconfig
import time
from pathlib import Path

from treering.eval.agents.mock_model import tools_of
from treering.eval.agents.programs import FILE, PROGRAMS
from treering.eval.agents.scratch import Checks, Scratch
from treering.service.client.transport import Json

_RULE = "Never edit a migration that has been merged"
_FACT = "Refund webhooks from the payment provider are retried five times with exponential backoff"
_PROMPT, _ANSWER = "How often are the refund webhooks retried?", "The worker tries each of them a handful of times."
_TOLD = "Invoices are numbered without gaps"
_LESSON = "Rounding twice lost a cent"
_TOOLS = ("recall", "search", "remember", "supersede", "next", "plan", "report")
_TRACES = rf"{_RULE}|treering[_-]+recall"
_CAPTURE_SECONDS = 60
_REPOSITORY = Path(__file__).resolve().parents[2]


def try_setup(scratch: Scratch) -> Checks:
    """Connects the agent with `setup`, and takes Treering out again."""
    scratch.treering("setup", scratch.agent)
    yield from _try_turn(scratch)
    scratch.treering("setup", scratch.agent, "--remove")
    scratch.model.requests.clear()
    ran = scratch.run(scratch.agent, *PROGRAMS[scratch.agent].headless, _PROMPT)
    sent = json.dumps(scratch.model.requests)
    yield "after `setup --remove` it works without us", _ANSWER in ran.stdout and not re.search(_TRACES, sent)


def try_plugin(scratch: Scratch) -> Checks:
    """Installs the plugin for Claude Code from this repository, and runs it without and with the command."""
    for folder in (_REPOSITORY, _REPOSITORY / "claude-plugin"):
        ran = scratch.run("claude", "plugin", "validate", "--strict", str(folder))
        yield f"{folder.name} is valid {ran.stdout if ran.returncode else ''}".strip(), not ran.returncode
    yield "it installs", _install_plugin(scratch)
    ran = scratch.run("claude", "--output-format", "stream-json", "--verbose", "-p", _PROMPT)
    yield "without the command, it says how to get that", not ran.returncode and "uv tool install" in ran.stdout
    yield "its skill is offered", "treering:memory" in json.dumps(scratch.model.requests)
    scratch.environment["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    yield from _try_turn(scratch, "mcp__plugin_treering_treering")


def try_plugin_beside_setup(scratch: Scratch) -> Checks:
    """Connects Claude Code in both ways."""
    scratch.environment["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    yield "it installs", _install_plugin(scratch)
    scratch.treering("setup", scratch.agent)
    yield from _try_turn(scratch)
    yield "no server has failed", "Failed" not in scratch.run("claude", "mcp", "list").stdout
    yield "the tools are offered once", "mcp__plugin_" not in json.dumps(scratch.model.requests)


def _install_plugin(scratch: Scratch) -> bool:
    steps = ("marketplace", "add", str(_REPOSITORY)), ("install", "treering@treering")
    return not any(scratch.run("claude", "plugin", *step).returncode for step in steps)


def _try_turn(scratch: Scratch, claudes_prefix: str = "mcp__treering") -> Checks:
    model, agent = scratch.model, scratch.agent
    scratch.treering("remember", _RULE, "--priority", "P0")
    scratch.treering("remember", _FACT)
    scratch.treering("remember", _LESSON, "--kind", "lesson", "--file", "totals.py")
    yield try_doctor(scratch)
    model.requests.clear()
    model.answer, model.calls = _ANSWER, [("remember", {"text": _TOLD})]
    arguments, write = PROGRAMS[agent].headless, PROGRAMS[agent].write
    file = scratch.home / scratch.folder / "totals.py"
    if write:
        model.calls.append((write[0], {key: str(file) if value == FILE else value for key, value in write[1].items()}))
    if agent == "claude":  # which gives the model only the names of MCP tools, until it asks for them
        model.calls.insert(0, ("ToolSearch", {"query": f"select:{','.join(f'{claudes_prefix}__{t}' for t in _TOOLS)}"}))
        arguments = ("--allowedTools", f"{claudes_prefix},Write", *arguments)
    ran = scratch.run(agent, *arguments, _PROMPT)
    yield f"it answers {ran.stderr[-300:] if ran.returncode else ''}".strip(), _ANSWER in ran.stdout
    first = json.dumps(next((request for request in model.requests if request.get("tools")), {}))
    yield "the first request has the rule and the fact, once each", first.count(_RULE) == first.count(_FACT) == 1
    declared = {tool.name for request in model.requests for tool in tools_of(request) if "treering" in "".join(tool)}
    yield "our tools are declared", all(any(name.endswith(tool) for name in declared) for tool in _TOOLS)
    if write:
        is_told = _LESSON not in first and _LESSON in json.dumps(model.requests[-1])
        yield "writing a file brings its lesson", file.exists() and is_told
    memories = memories_once_captured(scratch)
    yield "`remember` stores in this project", any(each["text"] == _TOLD for each in memories)
    turns = [each["text"] for each in memories if each["thread"]]
    yield "the turn is captured once", [sum(said in text for text in turns) for said in (_PROMPT, _ANSWER)] == [1, 1]
    yield "what was injected is not captured", not any(_RULE in text or _FACT in text for text in turns)


def try_doctor(scratch: Scratch) -> tuple[str, bool]:
    """Checks what `doctor` says of the one agent that is set up."""
    findings = json.loads(scratch.treering("doctor", "--agents", "--json", may_fail=True))["findings"]
    (found,) = (each for each in findings if each["status"] != "note")
    # This run trusts Codex's hooks by a flag, and not in its settings.
    is_expected = "/hooks" in found["detail"] if scratch.agent == "codex" else found["status"] == "ok"
    return f"doctor: {found['detail']}", is_expected


def memories_once_captured(scratch: Scratch) -> list[Json]:
    """Waits for the queued captures, and returns the project's memories."""
    deadline = time.monotonic() + _CAPTURE_SECONDS
    while any(scratch.data.glob("spool/*.json")) and time.monotonic() < deadline:
        time.sleep(0.2)
    return list(json.loads(scratch.treering("list", "--memories", "--json"))["memories"])
