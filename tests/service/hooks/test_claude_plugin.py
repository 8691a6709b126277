"""The plugin for Claude Code, which this repository offers as a marketplace. `make agents` installs it for real."""

import json
import os
import re
import subprocess

import pytest
from support import ROOT
from support.processes import PATIENCE_SECONDS

from treering import __version__
from treering.service.hooks import agent_setup, payloads
from treering.service.hooks.invocation import Invocation
from treering.service.server.mcp.handshake import RECORDING

PLUGIN = ROOT / "claude-plugin"
INITIALIZE = '{"jsonrpc": "2.0", "id": 7, "method": "initialize"}\n'


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "PATH": os.defpath})
    return tmp_path


def install_command(home):
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/treering").write_text('#!/bin/sh\necho "ran $*"')
    (home / ".local/bin/treering").chmod(0o755)


def set_up():
    for change in agent_setup.changes("claude", Invocation(["/my tools/treering"], {})):
        change.apply()


def run(*words, given=""):
    command = ["sh", PLUGIN / "treering.sh", *words]
    options = {"env": os.environ, "text": True, "timeout": PATIENCE_SECONDS}
    return subprocess.check_output(command, input=given, **options).strip()


def test_it_has_our_version_the_hooks_of_setup_and_a_skill_that_names_real_tools(home):
    set_up()
    own = (PLUGIN / "hooks/hooks.json").read_text().replace(r"sh \"${CLAUDE_PLUGIN_ROOT}/treering.sh\"", "COMMAND")
    written = (home / ".claude/settings.json").read_text().replace("'/my tools/treering'", "COMMAND")
    assert json.loads(own) == json.loads(written)
    assert json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())["version"] == __version__
    (listed,) = json.loads((ROOT / ".claude-plugin/marketplace.json").read_text())["plugins"]
    assert (ROOT / listed["source"]).samefile(PLUGIN)
    named = set(re.findall(r"`([a-z]+)`", (PLUGIN / "skills/memory/SKILL.md").read_text())) - {"treering"}
    assert named and named <= set(re.findall(r'"([a-z]+)"', RECORDING.read_text()))


def test_it_runs_the_command_unless_setup_has_added_the_same(home):
    install_command(home)
    assert (run("hook", "claude"), run("mcp")) == ("ran hook claude", "ran mcp")
    set_up()
    assert run("hook", "claude", given="{}") == ""
    assert json.loads(run("mcp", given=INITIALIZE))["result"]["capabilities"] == {}


def test_without_the_command_it_says_so_once_a_session(home):
    start, prompt = (json.dumps({"hook_event_name": name}) for name in ("SessionStart", "UserPromptSubmit"))
    assert "not on the PATH" in json.loads(run("hook", "claude", given=start))["systemMessage"]
    assert run("hook", "claude", given=prompt) == ""
    assert json.loads(run("mcp", given=INITIALIZE))["id"] == 7


def test_claude_codes_hooks_ignore_the_other_agents_that_run_them(home, monkeypatch):
    monkeypatch.setenv("VSCODE_PID", "1")  # Claude Code may run in its terminal
    prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Hello"}
    calls = [prompt, prompt | {"timestamp": "2026-01-05T10:00:00.000Z"}, prompt | {"cursor_version": "3"}]
    assert [bool(payloads.read("claude", call)) for call in calls] == [True, False, False]
