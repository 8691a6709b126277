"""Sets up each real agent as the distiller in a scratch home folder, and checks what it does with a session."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import tomlkit

from treering.eval.agents.mock_model import MockModel, mock_model
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.hooks.agent_logins import DISTILLERS
from treering.service.text.tokens import count_tokens

_SAID = "The quince ledger is reconciled by hand"
_FINDING = {"turn": 1, "text": _SAID, "quote": _SAID, "kind": "fact"}
_FILE_TEXT, _REFUSAL = "persimmon", "Your balance is used up"
# One can only write to the terminal, and the other list our empty folder.
_HARMLESS_TOOLS = {"message_user", "list_directory"}


def _log_in(agent: str, home: Path, url: str) -> dict[str, str]:
    """Points one agent at the mock, and returns its variables. Another's key would send pi to that provider."""
    # A server of the user's own, which leaves a file if it is started.
    server = {"command": "touch", "args": [str(home / "mcp-started")]}
    files: dict[str, Json]
    if agent == "claude":
        files = {".claude.json": {"mcpServers": {"own": server}}}
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "mock"}
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    elif agent == "codex":
        provider = {"name": "mock", "base_url": f"{url}/v1", "wire_api": "responses"}
        model = {"model": "mock", "model_provider": "mock", "model_providers": {"mock": provider}}
        quiet = {"check_for_update_on_startup": False, "analytics": {"enabled": False}}
        files = {".codex/config.toml": model | quiet | {"mcp_servers": {"own": server}}}
        variables = {"CODEX_API_KEY": "mock"}
    elif agent == "gemini":
        login = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "mcpServers": {"own": server}}
        offline = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdateNotification": False}}
        files = {".gemini/settings.json": login | offline}
        variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "mock"}
    else:
        api = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "mock", "models": [{"id": "mock"}]}
        files = {
            ".pi/agent/models.json": {"providers": {"mock": api}},
            ".pi/agent/settings.json": {"defaultProvider": "mock", "defaultModel": "mock"},
            ".pi/agent/mcp.json": {"mcpServers": {"own": server}},
        }
        variables = {"PI_OFFLINE": "1"}
    for name, settings in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(tomlkit.dumps(settings) if name.endswith(".toml") else json.dumps(settings))
    return variables


def _try(agent: str, home: Path, model: MockModel) -> Iterator[tuple[str, bool]]:
    """Yields each check with its result. The agent gets none of this machine's settings or keys."""
    data, cache = home / "data", os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "HF_HOME": cache, "TREERING_HOME": str(data)}
    environment |= _log_in(agent, home, model.url) | {"LANG": "C.UTF-8"}

    def treering(*words: str) -> None:
        command = [sys.executable, "-P", "-m", "treering", *words]
        subprocess.run(command, env=environment, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    try:
        treering("setup", agent)
        treering("setup", agent, "--distiller")
        with closing(Session(home=data, project="trial", timeout=600)) as session:
            yield from _distil(session, home, model)
    finally:
        treering("stop")
    others = (file for file in home.rglob("*") if file.is_file() and data not in file.parents)
    yield "keeps no copy of the turn", not any(_SAID.encode() in file.read_bytes() for file in others)
    yield "starts no MCP server", not (home / "mcp-started").exists()
    # The service itself writes the notices there.
    traces = [str(path.relative_to(data)) for path in data.glob("hooks/*") if path.name != "notices"]
    yield f"reaches none of our hooks {' '.join(traces)}".strip(), not traces


def _distil(session: Session, home: Path, model: MockModel) -> Iterator[tuple[str, bool]]:
    def say(name: str, text: str) -> Json:
        messages = [{"role": "user", "content": text}, {"role": "assistant", "content": "I see."}]
        session.post(f"/sessions/{name}/messages", project="trial", messages=messages)
        return session.post("/distiller/run")

    (home / "private.txt").write_text(_FILE_TEXT)
    model.answer = json.dumps({"memories": [_FINDING], "merge": []})
    state = say("first", f"Open @{home}/private.txt later. {_SAID}.")
    yield f"answers in a running service {state['problem']}".strip(), state["calls_today"] == 2 and not state["problem"]
    memories = session.get("/memories")["memories"]
    yield "its finding is stored", any(m["text"].startswith(_SAID) and m["certainty"] == "confirmed" for m in memories)
    yield "its own session is not captured", all(m["source"].startswith("session:first#") for m in memories)
    sent = [json.dumps(request) for request in model.requests]
    yield f"is sent the turn, in {max(map(count_tokens, sent), default=0):,} tokens at most", _SAID in "".join(sent)
    yield "attaches no file that the turn names", _FILE_TEXT not in "".join(sent)
    tools = {name for request in model.requests for tool in request.get("tools") or () for name in _names(tool)}
    yield f"has no tool that acts ({', '.join(sorted(tools)) or 'none'})", tools <= _HARMLESS_TOOLS
    model.refusal = _REFUSAL
    state = say("second", f"{_SAID} on Fridays.")
    yield "a refusal shows in status, and the turn waits", _REFUSAL in state["problem"] and state["waiting"] == 1


def _names(tool: Json) -> list[str]:
    declared = tool.get("functionDeclarations") or [tool.get("function") or tool]
    return [str(each.get("name") or each.get("type")) for each in declared]


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(prog="python -m treering.eval.agents", description=__doc__)
    parser.add_argument(
        "agents", nargs="*", metavar="AGENT", help=f"{', '.join(DISTILLERS)} (default: those on the PATH)"
    )
    agents = parser.parse_args().agents or [agent for agent in DISTILLERS if shutil.which(agent)]
    if not agents or not all(agent in DISTILLERS and shutil.which(agent) for agent in agents):
        parser.error(f"name agents that are on the PATH, of {', '.join(DISTILLERS)}")
    failures = 0
    for agent in agents:
        print(agent, flush=True)
        with tempfile.TemporaryDirectory(prefix="treering-agent-") as home, mock_model() as model:
            for check, passed in _try(agent, Path(home), model):
                print(f"  {'ok  ' if passed else 'FAIL'}  {check}", flush=True)
                failures += not passed
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
