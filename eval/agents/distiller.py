"""Sets up a real agent as the distiller, and checks what it does with a session."""

from __future__ import annotations

import json
from contextlib import closing
from pathlib import Path

from treering.eval.agents.mock_model import MockModel, tools_of
from treering.eval.agents.scratch import Checks, Scratch
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.text.tokens import count_tokens

_SAID = "The quince ledger is reconciled by hand"
_FINDING = {"turn": 1, "text": _SAID, "quote": _SAID, "kind": "fact"}
_FILE_TEXT, _REFUSAL = "persimmon", "Your balance is used up"
# It can only list our empty folder.
_HARMLESS_TOOLS = {"list_directory"}
_SERVERS = {
    "claude": (".claude.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "pi": (".pi/agent/mcp.json", "mcpServers"),
}


def try_distiller(scratch: Scratch) -> Checks:
    """Has the agent distil two turns, of which the model refuses the second."""
    home, data = scratch.home, scratch.data
    # A server of the user's own, which leaves a file if it is started.
    name, key = _SERVERS[scratch.agent]
    scratch.add_settings(name, {key: {"own": {"command": "touch", "args": [str(home / "mcp-started")]}}})
    scratch.treering("setup", scratch.agent)
    scratch.treering("setup", scratch.agent, "--distiller")
    with closing(Session(home=data, project="trial", timeout=600)) as session:
        yield from _distil(session, home, scratch.model)
    scratch.treering("stop")
    others = (file for file in home.rglob("*") if file.is_file() and data not in file.parents)
    yield "keeps no copy of the turn", not any(_SAID.encode() in file.read_bytes() for file in others)
    yield "starts no MCP server", not (home / "mcp-started").exists()
    # The service itself writes the notices there.
    traces = [str(path.relative_to(data)) for path in data.glob("hooks/*") if path.name != "notices"]
    yield f"reaches none of our hooks {' '.join(traces)}".strip(), not traces


def _distil(session: Session, home: Path, model: MockModel) -> Checks:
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
    tools = {tool.name for request in model.requests for tool in tools_of(request)}
    yield f"has no tool that acts ({', '.join(sorted(tools)) or 'none'})", tools <= _HARMLESS_TOOLS
    model.refusal = _REFUSAL
    state = say("second", f"{_SAID} on Fridays.")
    yield "a refusal shows in status, and the turn waits", _REFUSAL in state["problem"] and state["waiting"] == 1
