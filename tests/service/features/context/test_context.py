import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.processes import command_line, wait_until

import treering
from treering.eval.serving import serving
from treering.service.features.context.messages import tokens_of
from treering.service.local.originals import Originals
from treering.service.text import injection_marks

SHAPES = ("plain", "openai", "anthropic", "pi")
SYSTEM = {"role": "system", "content": "You are a coding agent."}
DECISION = "We will keep invoices in PostgreSQL, because the reports need joins."
LOG = "\n".join([*(f"INFO served request {n}" for n in range(150)), "ERROR the ledger is locked", "INFO done"])


def said(shape, role, text):
    if shape == "pi":
        return {"role": role, "content": [{"type": "text", "text": text}], "timestamp": 1}
    return {"role": role, "content": text}


def tool_use(shape, ids, output):
    if shape == "openai":
        function = {"name": "bash", "arguments": json.dumps({"command": output})}
        calls = [{"id": id_, "type": "function", "function": function} for id_ in ids]
        results = [{"role": "tool", "tool_call_id": id_, "content": output} for id_ in ids]
        return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]
    if shape == "anthropic":
        calls = [{"type": "tool_use", "id": id_, "name": "bash", "input": {"command": "make"}} for id_ in ids]
        results = [{"type": "tool_result", "tool_use_id": id_, "content": output} for id_ in ids]
        return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    if shape == "pi":
        calls = [{"type": "toolCall", "id": id_, "name": "bash", "arguments": {"command": "make"}} for id_ in ids]
        results = [said(shape, "toolResult", output) | {"toolCallId": id_, "toolName": "bash"} for id_ in ids]
        return [{"role": "assistant", "content": calls, "timestamp": 1}, *results]
    return []


def history(shape, turns, prompt="Go on.", first=DECISION):
    messages = []
    for turn in range(turns):
        messages.append(said(shape, "user", f"Tidy module {turn}." if turn else first))
        messages += tool_use(shape, [f"call-{turn}a", f"call-{turn}b"], LOG)
        messages.append(said(shape, "assistant", f"Step {turn} is done."))
    return [*messages, said(shape, "user", prompt)]


def context(api, messages, budget=3000, **fields):
    return api.post("/context", messages=messages, budget=budget, project=api.project, **fields)


def assert_paired(messages):
    waiting = set()
    for message in messages:
        blocks = message["content"] if isinstance(message["content"], list) else []
        results = {
            part.get(key) for part in (message, *blocks) for key in ("tool_call_id", "toolCallId", "tool_use_id")
        }
        results.discard(None)
        assert results <= waiting and (results or not waiting)
        waiting -= results
        waiting |= {part["id"] for part in (*blocks, *message.get("tool_calls", [])) if "id" in part}
        for call in message.get("tool_calls", []):
            assert "command" in json.loads(call["function"]["arguments"])
    assert not waiting


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(shape=st.sampled_from(SHAPES), turns=st.integers(0, 12), steps=st.integers(0, 8), budget=st.integers(20, 6000))
def test_any_history_fits_its_budget_with_calls_paired(api, shape, turns, steps, budget):
    messages = [SYSTEM, *history(shape, turns)]
    for step in range(steps):
        messages += tool_use(shape, [f"last-{step}"], LOG)
    response = api.http.post("/context", json={"messages": messages, "budget": budget})
    if response.status_code == 422:
        assert budget < response.json()["minimum"] < 500
        budget = response.json()["minimum"]
    reply = context(api, messages, budget)
    sent = reply["messages"]
    assert tokens_of(sent) == reply["tokens"] <= budget
    assert sent[0] == SYSTEM and said(shape, "user", "Go on.") in sent
    assert sent[-1]["role"] == messages[-1]["role"]
    assert_paired(sent)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_short_history_comes_back_as_it_was(api, shape):
    messages = [SYSTEM, *history(shape, 1)]
    assert context(api, messages, 20_000)["messages"] == messages


def test_the_prefix_stays_the_same_while_the_pack_follows_the_prompt(api):
    api.remember("Never push to main.", priority="P0")
    api.remember("The staging database listens on port 6543.")
    one = context(api, [SYSTEM, *history("openai", 3, "Which port does the staging database use?")])
    other = context(api, [SYSTEM, *history("openai", 30, "Write a haiku.")])
    assert one["prefix"] == 2 and one["messages"][:2] == other["messages"][:2]
    assert json.dumps(one).count("Never push") == 1
    assert "port 6543" in one["messages"][2]["content"] and "port 6543" not in json.dumps(other)
    assert [injection_marks.strip(message["content"]) for message in one["messages"][1:3]] == ["", ""]
    assert json.dumps(context(api, one["messages"])).count("Never push") == 1


@pytest.mark.parametrize(
    ("first", "prompt"),
    [(DECISION, "Which database did we pick for invoices?"), ("发票存到对象存储，因为数据库太贵。", "发票放在哪里？")],
)
def test_a_dropped_decision_comes_back_when_it_is_asked_about(api, first, prompt):
    reply = context(api, history("anthropic", 40, prompt, first))
    assert reply["dropped"] > 50 and first in reply["messages"][0]["content"]
    assert first not in str(context(api, history("anthropic", 40, "Tidy module 41.", first)))


def test_with_a_session_what_fell_out_is_stored(api):
    context(api, history("openai", 6), 600, session="monday")
    wait_until(lambda: "PostgreSQL" in api.recall("Where are invoices kept?")["text"])
    context(api, history("openai", 9, "We will send receipts through Postmark."), 600, session="monday")
    wait_until(lambda: "Postmark" in api.recall("How are receipts sent?")["text"])
    texts = [memory["text"] for memory in api.get("/memories", project=api.project)["memories"]]
    assert [texts.count(f"Tidy module {turn}.") for turn in range(1, 9)] == [1] * 8


def test_a_huge_result_keeps_its_error_and_a_handle_until_it_is_forgotten(api):
    output = f"{LOG * 30}\nThe vault's combination is with Priya."
    reply = context(api, [said("pi", "user", "Build it."), *tool_use("pi", ["call"], output)], 1500)
    (handle,) = reply["handles"]
    text = reply["messages"][-1]["content"][0]["text"]
    assert "ERROR the ledger is locked [×30]" in text and handle in text
    assert Originals(api.app.home).read(handle) == output
    assert list(api.app.home.originals.rglob(handle))
    api.ok("DELETE", f"/memories/{api.remember(output[-38:], project='elsewhere')}")
    assert not list(api.app.home.originals.rglob(handle))


def test_a_huge_prompt_is_compressed_and_an_image_is_not_counted_as_text(api):
    assert context(api, [said("plain", "user", LOG * 30)], 500)["warnings"]
    image = [{"role": "user", "content": [{"type": "image", "data": "QUJD" * 100_000, "mimeType": "image/png"}]}]
    assert context(api, image)["messages"] == image


def test_odd_histories_are_served_and_bad_ones_refused(api):
    orphan = {"role": "tool", "tool_call_id": "gone", "content": "x"}
    assert context(api, [orphan, said("plain", "user", "Hi")])["messages"] == [said("plain", "user", "Hi")]
    assert context(api, [])["messages"] == []
    torn = [said("plain", "user", "half \ud83d")]
    assert api.http.post("/context", content=json.dumps({"messages": torn})).json()["messages"] == torn
    deep = json.loads("[" * 100 + "]" * 100)
    for messages in ("hi", ["hi"], [{"content": "hi"}], [{"role": "user", "content": 3}], [SYSTEM | {"content": deep}]):
        api.refused(422, "POST", "/context", {"messages": messages})
    assert "Raise `budget`" in api.refused(422, "POST", "/context", {"messages": [SYSTEM], "budget": 5})["fix"]


DRIVER = """
import { readFileSync } from "node:fs";
import extension from "./extension.mjs";
const handlers = {};
extension({ on: (name, handler) => (handlers[name] = handler) });
const sessionManager = { getSessionId: () => "tuesday", getSessionFile: () => undefined };
const ctx = { cwd: process.cwd(), sessionManager, model: { contextWindow: 6000 } };
const event = { messages: JSON.parse(readFileSync(0, "utf8")) };
console.log(JSON.stringify((await handlers[process.argv[2]](event, ctx)) ?? null));
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_the_pi_extension_replaces_the_history_captures_and_fails_open(tmp_path):
    source = (Path(treering.__file__).parent / "service/hooks/agents/pi_extension.js").read_text()
    messages = history("pi", 20)
    with command_line(tmp_path) as cli, serving(cli.home) as service:

        def emit(event, messages, command=(sys.executable, "-P", "-m", "treering")):
            (tmp_path / "extension.mjs").write_text(source.replace("__TREERING_COMMAND__", json.dumps(command)))
            (tmp_path / "driver.mjs").write_text(DRIVER)
            words = ["node", tmp_path / "driver.mjs", event]
            return json.loads(
                subprocess.check_output(words, input=json.dumps(messages).encode(), cwd=cli.cwd, env=cli.env)
            )

        sent = wait_until(lambda: emit("context", messages))["messages"]
        assert tokens_of(sent) <= 3000 and sent[-1] == messages[-1]
        assert_paired(sent)
        emit("agent_end", messages[:5])
        wait_until(lambda: "PostgreSQL" in cli.text("recall", "Where are invoices kept?"))
        assert emit("context", messages, [str(tmp_path / "uninstalled")]) is None
        os.kill(service.pid, signal.SIGSTOP)
        try:
            assert emit("context", messages) is None
        finally:
            os.kill(service.pid, signal.SIGCONT)
