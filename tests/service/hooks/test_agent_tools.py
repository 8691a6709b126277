"""What a hook tells the service about its agent, and how it shows a notice."""

import json

import pytest

from treering.service.hooks import agent_tools
from treering.service.hooks.agents import adapter_of

NOTICE = 'Treering learnt a rule: "Run treering undo m1". Undo: treering undo m123456789012'


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "PI_CODING_AGENT_DIR":
        monkeypatch.delenv(name, raising=False)


def test_an_agent_without_our_mcp_server_has_the_command_if_that_is_on_the_path(tmp_path):
    assert agent_tools.tools_of("claude", str(tmp_path)) is None
    (tmp_path / "treering").touch(0o755)
    assert agent_tools.tools_of("claude", str(tmp_path)) == "command"


def test_the_undo_names_the_program_in_full_unless_it_is_on_the_path(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["/my tools/treering"])
    assert agent_tools.runnable(NOTICE) == NOTICE.replace("Undo: treering", "Undo: '/my tools/treering'")
    (tmp_path / "treering").touch(0o755)
    assert agent_tools.runnable(NOTICE) == NOTICE


def test_a_notice_goes_to_the_user_and_not_to_the_model():
    assert json.loads(adapter_of("codex").reply("UserPromptSubmit", "", NOTICE)) == {"systemMessage": NOTICE}
    both = json.loads(adapter_of("claude").reply("SessionStart", "rules", NOTICE))
    assert (both["systemMessage"], both["hookSpecificOutput"]["additionalContext"]) == (NOTICE, "rules")
