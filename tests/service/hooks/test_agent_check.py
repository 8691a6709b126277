"""What `doctor` says of an agent."""

import json

import pytest
from support.processes import command_line

from treering.service.cli.main import main
from treering.service.hooks import agent_check, agent_setup
from treering.service.hooks.agents import adapter_of
from treering.service.hooks.installed_commands import read_settings
from treering.service.hooks.invocation import Invocation


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def change(file, *keys, value):
    settings = table = read_settings(file) or {}
    for key in keys[:-1]:
        table = table.setdefault(key, {})
    table[keys[-1]] = value
    file.write_text(json.dumps(settings))


@pytest.mark.slow
def test_the_installed_hook_and_server_reach_the_service_and_store_nothing(home):
    with command_line(home) as cli:
        cli.text("setup", "claude", "--no-start")
        findings = cli.json("doctor", "--agents")["findings"]
        assert (findings[0]["status"], findings[0]["detail"]) == (
            "ok",
            "Claude Code: its hook and MCP server reached the service.",
        )
        assert cli.json("projects")["projects"] == []


def test_finding_no_agent_is_not_called_a_success(home, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(home))
    main(["doctor", "--agents"])
    assert "nothing was checked" in capsys.readouterr().out


def test_a_command_that_is_gone_is_named(home):
    for each in agent_setup.changes("opencode", Invocation([str(home / "moved/treering")], {})):
        each.apply()
    found = agent_check.check_agent("opencode", "shop", lambda: True)
    assert (found["status"], found["fix"]) == ("problem", "Run `treering setup opencode`.")
    assert "moved/treering hook opencode` failed" in found["detail"] and "treering mcp` failed" in found["detail"]


def test_an_agent_that_is_not_set_up_or_has_broken_settings_starts_no_service(home):
    assert agent_check.check_agent("cursor", "shop", pytest.fail)["detail"] == "Cursor: it is not set up."
    (home / ".cursor").mkdir()
    (home / ".cursor/mcp.json").write_text('{"mcpServers": ')
    assert "settings cannot be read" in agent_check.check_agent("cursor", "shop", pytest.fail)["detail"]


@pytest.mark.parametrize(
    ("agent", "keys", "value", "said"),
    [
        ("claude", "disableAllHooks", True, "disableAllHooks"),
        ("copilot", "disableAllHooks", True, "disableAllHooks"),
        ("gemini", "hooksConfig.enabled", False, "hooksConfig.enabled"),
        ("openclaw", "plugins.deny", ["treering"], "plugins.deny"),
        ("openclaw", "plugins.slots.memory", "memory-core", "setup openclaw"),
        ("openclaw", "plugins.entries.treering.config.dreaming.enabled", True, "setup openclaw"),
        ("openclaw", "plugins.entries.treering.hooks.allowPromptInjection", False, "allowPromptInjection"),
    ],
)
def test_a_setting_that_keeps_our_hooks_from_running_is_named(home, agent, keys, value, said):
    adapter = adapter_of(agent)
    assert main(["setup", agent, "--no-start"]) == 0
    assert adapter.obstacle(read_settings) == ""
    file = adapter.folder() / ("openclaw.json" if agent == "openclaw" else "settings.json")
    change(file, *keys.split("."), value=value)
    assert said in adapter.obstacle(read_settings)
