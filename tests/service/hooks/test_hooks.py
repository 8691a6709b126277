import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest
from fastapi.testclient import TestClient
from support.api import Api, running
from support.processes import Cli, command_line, git, repository, wait_until

from treering import __version__
from treering.service.app import Application
from treering.service.base.address import Address, publish_address
from treering.service.base.home import Home
from treering.service.base.work_line import work_line_of
from treering.service.client.session import Session
from treering.service.server.http.api import create_api
from treering.service.text import injection_marks, tokens

RULE = "Never edit a migration that has been merged."
FACT = "Refund webhooks from the payment provider are retried five times with exponential backoff."
QUESTION = "How often are the refund webhooks retried?"
OFF_TOPIC = "What is a good recipe for sourdough pancakes?"


def inject(api, session="s1", **fields):
    return api.post("/injections", session=f"{api.project[-60:]}-{session}", project=api.project, **fields)


def test_a_session_opens_with_the_rules_and_the_event_in_progress_or_else_the_next(api):
    assert inject(api, opening="start")["text"] == ""
    api.remember(RULE, priority="P0")
    api.remember(FACT)
    text = inject(api, opening="start")["text"]
    assert RULE in text and FACT not in text
    assert injection_marks.strip(text) == ""
    first, other = api.add("Design the schema"), api.add("Write the changelog")
    api.add("Build the API", first)
    assert "This task: Design the schema" in inject(api, opening="start")["text"]
    api.post(f"/events/{other}/claim", agent="claude")
    assert "This task: Write the changelog" in inject(api, opening="start")["text"]


class SetByRequests(threading.Event):
    """Ignores the background thread of the service that tests share, which counts tokens for its log."""

    def set(self):
        if threading.current_thread().name != "treering-maintenance":
            super().set()


def test_before_the_model_has_loaded_a_prompt_gets_the_rules_and_keyword_hits_in_time(tmp_path, monkeypatch):
    with running(tmp_path) as api:
        rule, fact = api.remember(RULE, priority="P0"), api.remember(FACT)
    monkeypatch.setattr(tokens, "_loaded", SetByRequests())
    with (
        closing(Application(Home(tmp_path))) as app,
        TestClient(create_api(app), base_url="http://localhost") as http,
    ):
        answer = inject(Api(app, http), opening="start", prompt=QUESTION, within=1.0)
        assert (answer["items"], answer["late"], app.ready.is_set()) == ([rule, fact], False, False)
        assert not tokens._loaded.is_set()
        assert "Semantic" not in answer["text"] and "indexed" not in answer["text"]


def test_a_memory_is_shown_once_a_session_and_again_after_a_compaction(api):
    rule, fact = api.remember(RULE, priority="P0"), api.remember(FACT)
    assert inject(api, opening="start")["items"] == [rule]
    assert inject(api, prompt=QUESTION)["items"] == [fact]
    assert inject(api, prompt=QUESTION)["text"] == ""
    assert inject(api, "s2", prompt=QUESTION)["items"] == [rule, fact]
    assert inject(api, opening="resume", prompt=QUESTION)["items"] == [rule]
    assert inject(api, opening="compact")["items"] == [rule]
    assert inject(api, prompt=QUESTION)["items"] == [fact]
    newer = api.supersede(fact, "Refund webhooks are retried nine times.", "five was too few")
    assert inject(api, prompt=QUESTION)["items"] == [newer]


@pytest.mark.real_model
@pytest.mark.parametrize("prompt", ["ok, thanks!", "好的，继续吧", "/clear", " ", "👍", "m000000000001", OFF_TOPIC])
def test_chatter_and_off_topic_prompts_get_nothing(api, prompt):
    api.remember(RULE, priority="P0")
    api.remember_all([FACT, "user: ok, thanks!", "好的，继续吧"])
    assert inject(api, prompt=prompt)["text"] == ""


def test_a_file_about_to_be_edited_gets_what_is_known_of_it_once(api):
    api.remember(RULE, priority="P0")
    api.remember("The refunds page lists refunds by date")
    lesson = api.remember(FACT, kind="lesson", files=["shop/refunds.py"])
    assert inject(api, file="shop/cart.py")["text"] == ""
    assert inject(api, file="shop/refunds.py")["items"] == [lesson]
    assert inject(api, file="shop/refunds.py")["text"] == ""


def test_a_rule_made_elsewhere_reaches_a_running_session(api):
    inject(api, opening="start")
    rule = api.remember(RULE, priority="P0")
    assert inject(api, prompt="Rename the checkout button")["items"] == [rule]


def test_a_sessions_own_turns_wait_for_a_compaction(api):
    name = f"session:{api.project[-60:]}-s1"
    turn = api.remember(FACT, thread=name)
    assert inject(api, prompt=QUESTION)["text"] == ""
    assert inject(api, "s10", prompt=QUESTION)["items"] == [turn]
    inject(api, opening="compact")
    api.remember("Refund webhooks are retried by the worker.", source=f"{name}#3")
    assert inject(api, prompt=QUESTION)["items"] == [turn]


def test_the_turn_that_stated_a_shown_rule_is_no_news(api):
    api.remember(RULE, priority="P0")
    api.remember(RULE, thread="session:earlier")
    inject(api, opening="start")
    assert inject(api, prompt="May I edit a merged migration?")["text"] == ""


def test_an_answer_that_comes_too_late_is_not_counted_as_shown(api):
    fact = api.remember(FACT)
    assert inject(api, prompt=QUESTION, deadline=time.time() - 1) == {
        "text": "",
        "items": [],
        "late": True,
        "notice": "",
    }
    assert inject(api, prompt=QUESTION)["items"] == [fact]


def test_an_injection_stays_under_the_agents_limit(api):
    words = "internationalization responsibilities infrastructure implementation " * 6
    api.remember_all([f"Rule {n}: {words}</treering-memory>" for n in range(40)], priority="P0")
    text = inject(api, opening="start", prompt=words)["text"]
    assert 5_000 < len(text) < 10_000
    assert injection_marks.strip(text) == ""


def test_what_was_shown_outlives_a_restart(tmp_path):
    with running(tmp_path) as api:
        api.remember(FACT)
        assert FACT in inject(api, prompt=QUESTION)["text"]
    with running(tmp_path) as api:
        assert inject(api, prompt=QUESTION)["text"] == ""


def hook(cli, event, agent="claude", **fields):
    payload = {"hook_event_name": event, "session_id": "s1", "cwd": str(cli.cwd)} | fields
    out = cli.text("hook", agent, stdin=json.dumps(payload).encode())
    return json.loads(out) if out else None


def context(reply):
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


def spooled(cli):
    return [json.loads(path.read_text()) for path in sorted(Home(cli.home).spool.glob("*.json"))]


@contextmanager
def standing_in(folder, *, listening):
    """A published address at which connections are taken and never answered, or refused."""
    cli = Cli(folder / "data", folder, {"TREERING_PROJECT": "shop"})
    cli.home.mkdir()
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if listening:
            listener.listen()
        with publish_address(Home(cli.home), Address(os.getpid(), listener.getsockname()[1], __version__, "", False)):
            yield cli


@pytest.fixture
def broken(tmp_path):
    with standing_in(tmp_path, listening=False) as cli:
        yield cli


@pytest.mark.slow
def test_a_hung_service_neither_stalls_the_agent_nor_loses_the_capture(tmp_path):
    with standing_in(tmp_path, listening=True) as cli:
        with cli.start("hook", "claude", stdin=subprocess.PIPE) as process:
            payload = {"hook_event_name": "SessionStart", "session_id": "s1"}
            assert process.communicate(json.dumps(payload).encode(), timeout=30)[0] == b""
        assert process.returncode == 0
        said = "Connect with postgres://app:hunter2hunter2@db.example.com/shop"
        assert hook(cli, "Stop", transcript_path="t.jsonl", last_assistant_message=said) is None
        assert hook(cli, "SessionEnd", transcript_path="t.jsonl") is None
        stop, end = spooled(cli)
    assert (stop["transcript"], stop["project"], stop["ended"]) == (str(tmp_path / "t.jsonl"), "shop", False)
    assert "Connect with" in stop["last_assistant_message"] and "hunter2" not in json.dumps(stop)
    assert end["ended"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "stdin", [b"", b"\xff\x00{", b"[1]", b"[" * 100_000, b'{"hook_event_name": "Stop", "cwd": 3, "session_id": []}']
)
def test_garbage_is_passed_over(broken, stdin):
    assert broken.text("hook", "claude", stdin=stdin) == ""
    assert spooled(broken) == []


@pytest.mark.slow
def test_bad_arguments_and_an_unusable_data_folder_exit_zero(broken, tmp_path):
    for words in (["hook"], ["hook", "emacs"], ["--json", "hook", "claude", "--nonsense"], ["hook", "--project"]):
        assert broken.text(*words, stdin=b"{}") == ""
    (tmp_path / "file").touch()
    assert hook(broken.using(TREERING_HOME=tmp_path / "file"), "AfterAgent", "gemini", prompt="Hello") == {}


@pytest.mark.slow
@pytest.mark.parametrize("sent", [b'{"hook_event_name": "Stop", "transcript_path": "t"}', b'{"hook_ev'])
def test_stdin_that_is_never_closed(broken, sent):
    with broken.start("hook", "claude", stdin=subprocess.PIPE) as process:
        process.stdin.write(sent)
        process.stdin.flush()
        assert process.wait(timeout=30) == 0
    assert len(spooled(broken)) == sent.endswith(b"}")


@pytest.mark.slow
def test_hooks_can_be_switched_off(broken):
    assert hook(broken.using(TREERING_NO_HOOKS=1), "AfterAgent", "gemini", prompt="Hello") is None
    assert spooled(broken) == []


@pytest.mark.slow
def test_agents_without_a_readable_transcript_are_captured_from_their_hooks(broken):
    cursor = {"agent": "cursor", "conversation_id": "c1", "cwd": None, "workspace_roots": [str(broken.cwd)]}
    assert hook(broken, "beforeSubmitPrompt", **cursor, prompt="Interrupted") == {"continue": True}
    hook(broken, "beforeSubmitPrompt", **cursor, prompt="提交前先跑测试")
    assert hook(broken, "afterAgentResponse", **cursor, text="好的") == {}
    hook(broken, "BeforeAgent", "gemini", prompt="Use uv", transcript_path="chat.json")
    hook(broken, "AfterAgent", "gemini", prompt="Use uv", prompt_response="Done", transcript_path="chat.json")
    turns = [(entry["session"], *(said["content"] for said in entry["messages"])) for entry in spooled(broken)]
    assert turns == [("c1", "Interrupted"), ("c1", "提交前先跑测试", "好的"), ("s1", "Use uv", "Done")]


@pytest.mark.slow
def test_a_prompt_hook_imports_nothing_heavy(broken, tmp_path):
    payload = json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": "Hi", "transcript_path": "t"})
    command = [sys.executable, "-P", "-X", "importtime", "-m", "treering", "hook", "claude"]
    root = repository(tmp_path / "shop")
    for _ in range(2):  # the first call after a branch has moved asks git about it
        log = subprocess.run(command, input=payload, env=broken.env, cwd=root, capture_output=True, text=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "treering.service.hooks.light_http" in modules
    assert not modules & {"pydantic", "numpy", "rich", "argparse", "httpx", "http.client", "filelock", "subprocess"}


@pytest.mark.slow
def test_each_agent_is_told_of_a_file_at_its_first_edit_and_nothing_is_decided_for_it(anywhere, tmp_path):
    root = repository(tmp_path / "shop")
    (root / "src").mkdir()
    cli, file = anywhere.inside(root / "src"), str(root / "src/refunds.py")
    cli.text("remember", FACT, "--kind", "lesson", "--file", file)
    cli.text("recall", "--file", file)
    patch = "*** Begin Patch\n*** Add File: new.py\n+x\n*** Update File: refunds.py\n@@\n*** End Patch"

    def edit(agent, event, tool, given, **fields):
        fields |= {"session_id": agent, "tool_name": tool, "tool_input": given}
        return hook(cli, event, agent, **fields) or hook(cli, event, agent, **fields)  # a busy machine's second try

    assert edit("claude", "PreToolUse", "Read", {"file_path": file}) is None
    assert edit("claude", "PreToolUse", "Edit", {"file_path": str(tmp_path / "src/refunds.py")}) is None
    assert FACT in context(edit("claude", "PreToolUse", "Edit", {"file_path": file}, agent_id="helper"))
    first = edit("claude", "PreToolUse", "Edit", {"file_path": file})
    assert first == {"hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": context(first)}}
    assert FACT in context(first)
    assert edit("claude", "PreToolUse", "Write", {"file_path": file}) is None
    hook(cli, "SessionStart", session_id="claude", source="compact")
    assert FACT in context(edit("claude", "PreToolUse", "Write", {"file_path": file}))
    assert FACT in context(edit("codex", "PreToolUse", "apply_patch", {"command": patch}))
    assert FACT in context(edit("gemini", "AfterTool", "replace", {"file_path": "refunds.py"}))
    assert FACT in context(edit("pi", "PostToolUse", "edit", {"path": "refunds.py"}))
    assert FACT in edit("cursor", "postToolUse", "Write", {"file_path": file})["additional_context"]


@pytest.mark.slow
def test_a_hung_service_is_asked_about_a_file_only_twice_and_an_edit_is_not_captured(tmp_path):
    edit = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Edit", "tool_input": {"file_path": "a"}}
    with standing_in(tmp_path, listening=True) as cli:
        _, first, second = (cli.run("hook", "claude", stdin=json.dumps(edit).encode()) for _ in range(3))
        assert (first.code, first.out, second.code, second.out, spooled(cli)) == (0, "", 0, "", [])
    assert "timed out" in first.err and second.err == ""


def test_worktrees_and_branches_are_lines_of_their_own(tmp_path):
    main = repository(tmp_path / "main")
    (main / "src").mkdir()
    git(main, "worktree", "add", tmp_path / "side")
    before = work_line_of(str(main))
    assert work_line_of(str(main / "src")) == before
    git(main, "switch", "--create", "fix")
    assert len({before, work_line_of(str(main)), work_line_of(str(tmp_path / "side"))}) == 3


@pytest.mark.slow
def test_from_a_cold_start_the_next_session_knows_what_the_last_was_told(tmp_path):
    with command_line(tmp_path) as plain:
        cli = plain.using(TREERING_PROJECT="shop")
        rule = "From now on, always run the linter before you commit."
        hook(cli, "AfterAgent", "gemini", session_id="first", prompt=rule, prompt_response="Understood.")
        service = Session(wait_until(lambda: cli.address).url)
        service.post("/memories", text=RULE, priority="P0", project="shop")
        service.post("/memories", text=FACT, project="shop")
        service.close()
        wait_until(lambda: not any(Home(cli.home).spool.glob("*.json")))

        def ask(prompt):
            return context(hook(cli, "UserPromptSubmit", prompt=prompt, transcript_path="t.jsonl"))

        cli.text("stop")
        opening = context(hook(cli, "SessionStart", source="startup")) or wait_until(lambda: ask("hi"))
        assert RULE in opening and "run the linter" in opening and "Hand-off" in opening
        assert FACT in wait_until(lambda: ask(QUESTION))
        assert ask(QUESTION) == ""
        hook(cli, "PreCompact", trigger="auto")
        again = wait_until(lambda: ask(QUESTION))
        assert RULE in again and FACT in again
        assert RULE in wait_until(lambda: hook(cli, "sessionStart", "cursor"))["additional_context"]
