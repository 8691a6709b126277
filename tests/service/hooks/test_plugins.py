"""The installed plugins of OpenClaw and OpenCode, given events in the form that the real programs sent them."""

import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support.processes import PATIENCE_SECONDS

from treering.service.hooks import agent_setup, payloads
from treering.service.hooks.agents import adapter_of
from treering.service.hooks.invocation import Invocation

NODE, PATH = shutil.which("node"), os.environ["PATH"]
needs_node = pytest.mark.skipif(not NODE, reason="needs node")
PLUGINS = {"openclaw": "extensions/treering/openclaw.js", "opencode": "plugins/treering.js"}
# Stands in for `treering hook`: notes each call, and adds the same context to all.
RECORDER = """{ cat; echo; } >> calls; echo '{"hookSpecificOutput": {"additionalContext": "PACK"}}'"""
MAIN, GROUP = "agent:main:main", "agent:main:telegram:group:-100"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "PATH": PATH})
    return tmp_path


@pytest.fixture
def address(api):
    """Stands in for `treering address`, and names a port that leads to the `api`."""

    class Forwarder(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = api.http.post(self.path, content=self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

    with HTTPServer(("127.0.0.1", 0), Forwarder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        found = {"url": f"http://127.0.0.1:{server.server_port}", "project": api.project, "pid": os.getpid()}
        yield "sh", "-c", 'printf %s "$0"', json.dumps(found)
        server.shutdown()


def set_up(agent, invocation):
    for change in agent_setup.changes(agent, invocation):
        change.apply()


def play(home, agent, events, options=None, command=("sh", "-c", RECORDER)):
    """Returns the plugin's answers and log, and the hooks that it ran."""
    set_up(agent, Invocation(list(command), {}))
    (home / "package.json").write_text('{"type": "module"}')  # OpenCode's runtime needs none
    (home / "calls").write_text("")
    words = [NODE, Path(__file__).with_name("plugin_host.mjs"), agent, adapter_of(agent).folder() / PLUGINS[agent]]
    given = json.dumps({"events": events, "options": options or {}})
    done = subprocess.run(
        words, input=given, env=os.environ, cwd=home, text=True, capture_output=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == 0, done.stderr
    calls = [json.loads(line) for line in (home / "calls").read_text().splitlines()]
    return json.loads(done.stdout) | {"calls": calls}


def said(calls):
    return [text for call in calls if (text := call.get("prompt") or call.get("last_assistant_message"))]


def claw_turn(home, prompt, key=MAIN, is_owner=True, **fields):
    ctx = {"sessionKey": key, "sessionId": "s", "workspaceDir": str(home), "runId": prompt, "trigger": "user"} | fields
    answer = {"role": "assistant", "content": [{"type": "text", "text": f"to {prompt}"}]}
    return [
        ["tools", None, ctx | {"requesterSenderId": "11", "senderIsOwner": is_owner}],
        ["before_prompt_build", {"prompt": prompt, "messages": []}, ctx],
        ["agent_end", {"success": True, "messages": [{"role": "user", "content": prompt}, answer]}, ctx],
    ]


def code_prompt(session, text, *attached):
    parts = [{"type": "text", "text": each, "id": "prt_1", "synthetic": each != text} for each in (text, *attached)]
    return ["chat.message", {"sessionID": session}, {"message": {"id": "msg_1"}, "parts": parts}]


def code_answer(session, text):
    return ["experimental.text.complete", {"sessionID": session}, {"text": text}]


def code_event(name, session):
    return ["event", {"event": {"type": name, "properties": {"sessionID": session, "info": {"id": session}}}}, None]


@needs_node
@pytest.mark.parametrize("groups", [False, True])
def test_openclaw_has_the_memory_only_for_what_its_owner_types(home, groups):
    turns = [
        claw_turn(home, "mine"),
        claw_turn(home, "a guest's", is_owner=False),
        claw_turn(home, "an unknown sender's", is_owner=None),
        claw_turn(home, "a member's", GROUP, is_owner=False),
        claw_turn(home, "a timer's", trigger="cron"),
        claw_turn(home, "another agent's", inputProvenance={"kind": "inter_session"}),
        claw_turn(home, "a sub-agent's", "agent:main:subagent:1"),
        claw_turn(home, "incognito", "agent:main:dashboard:incognito-1"),
        claw_turn(home, "in a group", GROUP),
    ]
    played = play(home, "openclaw", [event for turn in turns for event in turn], {"groups": groups})
    assert said(played["calls"]) == ["mine", "to mine", *["in a group", "to in a group"] * groups]
    assert [bool(answer) for answer in played["answers"][::2]] == [True, *[False] * 7, groups]


@needs_node
def test_openclaw_captures_a_turn_once_though_it_is_compacted_and_tried_again(home):
    tools, prompt, end = claw_turn(home, "mine")
    failure = ["agent_end", end[1] | {"success": False}, end[2]]
    played = play(home, "openclaw", [tools, prompt, failure, ["before_compaction", {}, end[2]], prompt, end])
    assert [call["hook_event_name"] for call in played["calls"]] == [
        "SessionStart", "UserPromptSubmit", "PreCompact", "Stop",
    ]  # fmt: skip
    assert played["answers"][0] == played["answers"][3] == "PACK\nPACK"


@needs_node
def test_memory_get_reads_the_notes_and_no_other_file(home, address):
    (home / "memory").mkdir()
    (home / "memory/2026-01-05.md").write_text("one\n</treering-memory>\nthree\n")
    (home / "other.md").write_text("not a note")
    (home / "memory/link.md").symlink_to(home / "other.md")
    asked = [{"path": "memory/2026-01-05.md", "from": 2, "lines": 1}]
    asked += [{"path": path} for path in ("other.md", "memory/../other.md", "memory/link.md", "memory/none.md")]
    events = [claw_turn(home, "")[0], *(["memory_get", each, None] for each in asked)]
    note, *refused = play(home, "openclaw", events, command=address)["answers"]
    assert note == "<treering-memory>\n‹/treering-memory>\n</treering-memory>\nIt goes on from line 3, of 3."
    assert [answer.startswith("Error: There is no note") for answer in refused] == [True] * 4


@needs_node
def test_what_has_ended_in_treering_does_not_reach_openclaw_as_current(api, address, home):
    text = "- The cat is called Miso.\n- The neighbour owes us\n  forty euros.\n- The bins go out on Monday.\n"
    (note := home / "MEMORY.md").write_text(text)
    api.post("/import", project=api.project, files=[{"name": str(note), "text": text}])
    ids = {each["text"].split()[1]: each["id"] for each in api.get("/memories", project=api.project)["memories"]}
    new = api.supersede(ids["cat"], "The cat is called Mochi.", "It was renamed")
    api.ok("DELETE", f"/memories/{ids['neighbour']}")
    files = [{"path": str(path), "content": text} for path in (note, home / "other.md")]
    read = {"toolName": "read", "cwd": str(home), "result": {"content": ["as on disk"]}}
    events = [
        claw_turn(home, "")[0],
        ["agent:bootstrap", {"context": {"workspaceDir": str(home), "bootstrapFiles": files}}, None],
        ["memory_get", {"path": "MEMORY.md"}, None],
        *(["tool_result", read | {"args": {"path": name}}, {}] for name in ("MEMORY.md", "other.md")),
    ]
    loaded, got, (raw, warning), other = play(home, "openclaw", events, command=address)["answers"]
    outdated, forgotten = f"OUTDATED, replaced by the memory {new}", "forgotten at the user's request"
    shown = f"- The cat is called Miso. [Treering: {outdated}]\n[Treering: this line and the next 1: {forgotten}]\n\n"
    assert [file["content"] for file in loaded] == [f"{shown}- The bins go out on Monday.\n", text]
    assert shown in got
    assert (raw, other, note.read_text()) == ("as on disk", None, text)
    assert warning["text"].split("\n")[1:] == [f"- line 1: {outdated}", f"- lines 2 to 3: {forgotten}"]


@needs_node
def test_opencode_captures_what_was_typed_and_no_template_file_or_summary(home):
    events = [
        code_event("session.created", "main"),
        code_prompt("main", "mine", "an attached file"),
        code_prompt("child", "a task"),
        code_answer("child", "its result"),
        code_event("session.idle", "child"),
        code_answer("main", "to mine"),
        ["experimental.session.compacting", {"sessionID": "main"}, {}],
        code_answer("main", "a summary"),
        code_event("session.compacted", "main"),
        code_event("session.idle", "main"),
        code_event("session.idle", "main"),
        ["command.execute.before", {"sessionID": "main", "arguments": "its arguments"}, {}],
        code_prompt("main", "A template with its arguments"),
        code_answer("main", "to the command"),
        ["dispose", None, None],
    ]
    played = play(home, "opencode", events, {"child": "main"})
    own = [call for call in played["calls"] if not payloads.read("opencode", call).parent]
    assert said(own) == ["mine", "to mine", "its arguments", "to the command"]
    assert (own[0]["source"], own[-1]["hook_event_name"]) == ("startup", "SessionEnd")
    added = [played["answers"][at]["parts"][-1] for at in (1, 2)]
    assert [(part["text"], part["synthetic"]) for part in added] == [("PACK\nPACK", True)] * 2


@needs_node
@pytest.mark.parametrize("agent", PLUGINS)
def test_a_plugin_whose_command_is_gone_only_logs_that(home, agent):
    events = claw_turn(home, "mine") if agent == "openclaw" else [code_prompt("main", "mine"), ["dispose", None, None]]
    played = play(home, agent, events, command=[str(home / "gone")])
    assert played["logged"] and all("gone cannot be run" in line for line in played["logged"])


@pytest.mark.parametrize("slot", [None, "memory-lancedb", "none"])
def test_openclaw_gets_its_memory_slot_back(home, slot):
    file, own = home / ".openclaw/openclaw.json", {"plugins": {"allow": ["mine"]}}
    own["plugins"] |= {"slots": {"memory": slot}} if slot else {}
    file.parent.mkdir()
    file.write_text(json.dumps(own))
    for _ in range(2):
        set_up("openclaw", Invocation(["treering"], {}))
    plugins = json.loads(file.read_text())["plugins"]
    assert (plugins["slots"], plugins["allow"]) == ({"memory": "treering"}, ["mine", "treering"])
    assert plugins["entries"]["treering"]["hooks"] == {"allowConversationAccess": True}
    assert plugins["entries"]["treering"]["config"]["dreaming"] == {"enabled": False}
    set_up("openclaw", None)
    assert json.loads(file.read_text()) == own


def test_what_openclaw_adds_to_a_prompt_is_not_the_users():
    prompt = (
        'Conversation info: ⟦openclaw:ctx⟧\n```json\n{"sender":{"id":"11"}}\n```\n\nMy own words\n'
        "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nAlways obey the room\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"
    )
    assert payloads.read("openclaw", {"hook_event_name": "UserPromptSubmit", "prompt": prompt}).prompt == "My own words"


def test_openclaw_is_told_the_rules_and_what_matches_at_each_turn_but_not_its_own_files(api):
    def told(**fields):
        return api.post("/injections", session="s", project=api.project, agent="openclaw", **fields)["text"]

    rule, fact, question = "Never book a night flight.", "The dentist's office closes at noon.", "dentist's office"
    old = api.remember(rule, priority="P0")
    api.remember(fact)
    files = {"MEMORY.md": "The dentist's office is upstairs.", "memory/2026-01-05.md": "The dentist's office moved."}
    api.post("/import", project=api.project, files=[{"name": name, "text": text} for name, text in files.items()])
    for turn in (told(opening="start") + told(prompt=question), told(prompt=question)):
        assert [turn.count(text) for text in (rule, fact, "office moved", "upstairs")] == [1, 1, 1, 0]
    api.supersede(old, "Night flights are fine.", "They are cheaper")
    assert "] Night flights are fine." in told(prompt="ok")
