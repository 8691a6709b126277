"""What holds for every agent. `agents/NAME.json` has a user's own settings, and one session as the agent reports it."""

import json
import re
import subprocess
from pathlib import Path
from string import Template

import pytest
from support.api import running
from support.processes import Cli

from treering.service.base.address import Address
from treering.service.cli.main import main
from treering.service.hooks import agent_tools, hook, hook_check
from treering.service.hooks.agents import AGENTS, adapter_of
from treering.service.hooks.agents.adapter import Server
from treering.service.hooks.installed_commands import installed_commands
from treering.service.hooks.invocation import Invocation

RULE = "Never edit a migration that has been merged."
FACT = "Refund webhooks from the payment provider are retried five times with exponential backoff."
LESSON = "Rounding twice lost a cent in the totals."
PROMPT, ANSWER = "How often are the refund webhooks retried?", "The worker tries each of them five times."

pytestmark = pytest.mark.parametrize("agent", AGENTS)


def fixture_of(agent, folder):
    text = (Path(__file__).parent / "agents" / f"{agent}.json").read_text()
    values = {"CWD": folder, "TRANSCRIPT": folder / "session.jsonl", "FILE": folder / "totals.py", "SESSION": agent}
    return json.loads(Template(text).safe_substitute(values, PROMPT=PROMPT, ANSWER=ANSWER))


def files(home):
    return {path: path.read_text() for path in home.rglob("*") if path.is_file() and "backup" not in path.name}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder, in an environment that moves no agent's settings out of it."""
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")})
    return tmp_path


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("data")) as api:
        yield api


@pytest.fixture
def send(agent, service, home, monkeypatch):
    """Answers a hook in this process, from a project of the agent's own."""
    service.project = agent
    monkeypatch.setenv("TREERING_HOME", str(service.app.home.path))
    monkeypatch.setattr(hook, "find_address", lambda _: Address(0, 0, "", "", False))
    monkeypatch.setattr(
        hook, "post_local", lambda _, path, fields, deadline: service.post(path, **fields | {"deadline": None})
    )

    def send(payload):
        answering = hook.Hook(agent, agent)
        answering.answer(payload)
        return json.dumps(json.loads(answering.reply or "{}"))

    return send


@pytest.mark.parametrize("has_settings", [True, False])
def test_setup_keeps_the_users_settings_and_can_be_repeated_and_undone(agent, home, has_settings):
    for name, own in fixture_of(agent, home)["settings"].items() if has_settings else ():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(own if isinstance(own, str) else json.dumps(own, indent=2))
    before = files(home)
    assert main(["setup", agent, "--no-start"]) == 0
    after, entries = files(home), adapter_of(agent).entries()
    assert all("treering" in after[entry.path] for entry in entries)
    assert all(after[path].count("mine") == text.count("mine") > 0 for path, text in before.items())
    if any(isinstance(entry, Server) for entry in entries):
        assert agent_tools.tools_of(agent, str(home)) == "mcp"
    found = installed_commands(agent)  # which `doctor` runs
    assert found.hooks == [Invocation.current().hook(agent)]
    servers = [[*Invocation.current().argv, "mcp"] for entry in entries if isinstance(entry, Server)]
    assert [words for words, _ in found.servers] == servers
    assert main(["setup", agent, "--no-start"]) == 0
    assert files(home) == after
    assert main(["setup", agent, "--remove"]) == 0
    assert files(home) == before
    assert not [path for path in adapter_of(agent).folder().rglob("treering*") if path.is_dir()]
    assert adapter_of(agent).folder().exists() == any(
        path.is_relative_to(adapter_of(agent).folder()) for path in before
    )


def test_a_session_is_told_each_memory_once_and_its_turn_is_captured_once(agent, service, home, send):
    fixture = fixture_of(agent, home)
    service.remember(RULE, priority="P0")
    service.remember(FACT)
    service.remember(LESSON, kind="lesson", files=["totals.py"])
    told = {}
    for moment, payload in fixture["calls"].items():
        if moment == "stop" and "transcript" in fixture:
            (home / "session.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in fixture["transcript"]))
        told[moment] = send(payload)
        service.app.spool.drain()
    for moment, memory in {"start": RULE, "prompt": FACT, "edit": LESSON}.items():
        expected = [moment] if moment in fixture["injects"] else []
        assert [each for each, reply in told.items() if memory in reply] == expected
    captured = [memory["text"] for memory in service.get("/memories", project=agent)["memories"] if memory["thread"]]
    assert [sum(said in text for text in captured) for said in (PROMPT, ANSWER)] == [1, 1]
    assert not any(FACT in text or RULE in text for text in captured)


def test_doctors_check_comes_back_in_the_agents_format(agent, service, home, send, monkeypatch):
    asked = []
    monkeypatch.setattr(hook_check, "find_address", hook.find_address)
    monkeypatch.setattr(
        hook_check, "post_local", lambda _, path, fields, __: asked.append(service.post(path, **fields))
    )
    assert hook_check.proof(service.app.home) in send(json.loads(hook_check.payload(str(home))))
    assert [answer["late"] for answer in asked] == [True]  # so nothing is recorded as shown


@pytest.mark.slow
def test_a_hook_that_can_do_nothing_still_gives_its_host_a_valid_reply(agent, tmp_path):
    (tmp_path / "file").touch()
    payload = fixture_of(agent, tmp_path)["calls"]["prompt"]
    with Cli(tmp_path / "file", tmp_path).start("hook", agent, stdin=subprocess.PIPE) as process:
        out, err = process.communicate(json.dumps(payload).encode())
    assert (process.returncode, out.decode().strip()) == (
        0,
        adapter_of(agent).reply(payload["hook_event_name"], "", ""),
    )
    assert b"cannot be written" in err


def test_a_rule_in_a_file_that_the_agent_loads_is_not_repeated(agent, service):
    project = f"{agent}-rules"
    own = adapter_of(agent).context.repository_files
    name = next(name for name in ("CLAUDE.md", "GEMINI.md", "AGENTS.md") if re.fullmatch(own, name))
    service.post("/import", project=project, files=[{"name": name, "text": f"- NEVER: {RULE}"}])
    told = [
        service.post("/injections", session=each, project=project, agent=each, opening="start")["text"]
        for each in (agent, "unknown")
    ]
    assert [RULE in text for text in told] == [False, True]
