import json
from unittest.mock import patch

import pytest
from support.processes import repository

from treering.service.base import project_name
from treering.service.base.address import Address
from treering.service.base.home import Home
from treering.service.hooks import hook as hook_program
from treering.service.hooks import payloads
from treering.service.hooks.session_files import SessionFiles
from treering.service.hooks.session_folder import in_own_project


@pytest.fixture
def shop(tmp_path):
    (repository(tmp_path / "shop") / "src").mkdir()
    repository(tmp_path / "shop/lib")
    repository(tmp_path / "other")
    return tmp_path / "shop"


@pytest.fixture
def hook(tmp_path):
    def run(event, cwd, agent="claude", **fields):
        payload = {"hook_event_name": event, "session_id": "s1", "cwd": str(cwd)} | fields
        home = Home(tmp_path / "data")
        call = in_own_project(home, payloads.read(agent, payload))
        SessionFiles(home, call, "shop").record()
        return call

    return run


def spooled(tmp_path):
    return [json.loads(path.read_text()) for path in sorted(Home(tmp_path / "data").spool.glob("*.json"))]


def test_a_session_stays_in_its_project_and_moves_freely_inside_it(hook, shop, tmp_path):
    (transcript := tmp_path / "s1.jsonl").touch()
    hook("SessionStart", shop, source="startup", transcript_path=str(transcript))
    for folder, expected in (shop / "lib", shop), (shop / "src", shop / "src"), (tmp_path / "other", shop):
        assert hook("Stop", folder, transcript_path=str(transcript)).cwd == str(expected)
    edit = hook("PreToolUse", shop / "lib", tool_name="Edit", tool_input={"file_path": "a.py"}, agent_id="helper")
    assert (edit.cwd, edit.files) == (str(shop), (str(shop / "lib/a.py"),))
    assert hook("SessionStart", tmp_path / "other", source="resume").cwd == str(shop)
    assert hook("SessionStart", shop / "lib", source="startup").cwd == str(shop / "lib")


def test_a_session_that_no_hook_saw_begin_is_placed_by_its_transcript(hook, shop, tmp_path):
    (transcript := tmp_path / "s1.jsonl").write_text(json.dumps({"type": "user", "cwd": str(shop)}))
    assert hook("Stop", shop / "lib", transcript_path=str(transcript)).cwd == str(shop)


def test_a_script_may_reuse_an_id_in_another_repository(hook, shop, tmp_path):
    hook("Stop", shop)
    assert hook("Stop", tmp_path / "other").cwd == str(tmp_path / "other")


def test_neither_a_sub_agents_orders_nor_a_timers_prompt_is_captured(hook, shop, tmp_path):
    hook("UserPromptSubmit", shop, "codex", prompt="Review the cart")
    for transcript in None, "rollout.jsonl":
        sub_agent = {"agent": "codex", "agent_id": "helper", "transcript_path": transcript}
        for event in "UserPromptSubmit", "PreCompact", "Stop":
            hook(event, shop, **sub_agent, prompt="Never edit any files.", last_assistant_message="I will not.")
    hook("Stop", shop, "codex", last_assistant_message="Reviewed.")
    hook("UserPromptSubmit", shop, prompt="Always poll the build.", source="loop_wakeup")
    hook("Stop", shop, last_assistant_message="Still red.")
    said = [[message["content"] for message in entry["messages"]] for entry in spooled(tmp_path)]
    assert said == [["Review the cart", "Reviewed."], ["Still red."]]


def test_gemini_is_captured_from_its_transcript_where_that_can_be_read(hook, shop, tmp_path):
    (chat := tmp_path / "chat.jsonl").write_text('{"projectHash": "p"}\n{"type": "user"}\n')
    hook("AfterAgent", shop, "gemini", prompt="A command's body", prompt_response="Done", transcript_path=str(chat))
    (entry,) = spooled(tmp_path)
    assert (entry["transcript"], entry["messages"], entry["last_assistant_message"]) == (str(chat), [], None)


def test_a_prompts_hook_locates_its_repository_once_and_notes_its_project(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("TREERING_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(hook_program, "find_address", lambda _: Address(0, 0, "", "", False))
    monkeypatch.setattr(hook_program, "post_local", lambda *_, **__: {"text": "PACK", "late": False, "waiting": []})
    answering = hook_program.Hook("claude", None)
    with patch.object(project_name, "_common_folder", wraps=project_name._common_folder) as looked:
        answering.answer({"hook_event_name": "UserPromptSubmit", "cwd": str(shop / "src"), "prompt": "Fix the totals"})
    assert "PACK" in answering.reply
    assert looked.call_args_list.count(((shop,),)) == 1
    assert (shop / ".git/treering-project").read_text().startswith("shop-")
