import json
import shlex
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treering.service.base.config import load_config
from treering.service.base.home import Home
from treering.service.cli.main import main
from treering.service.cli.output import Terminal
from treering.service.hooks.jsonc import Document

ALL = ("claude", "codex", "cursor", "gemini", "pi")
OWN_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "notify-send 完成"}]}
GEMINI = """// Mine
{
\t"theme": "dark", // at night
\t"mcpServers": {
\t\t/* work */ "docs": {"httpUrl": "http://localhost:1/mcp"} // slow
\t},
}
"""
CODEX = '# Mine\nmodel = "small"  # cheap\n\n[mcp_servers.docs]\ncommand = "docs"\n\n[tui]\nnotifications = true\n'


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("TREERING_HOME", str(tmp_path / "my data"))
    return tmp_path


def setup(*words):
    return main(["setup", "--no-start", *words])


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def files(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and "backup" not in path.name}


def test_setup_merges_repeats_and_removes_without_a_trace(home, capsys):
    claude = save(home / ".claude/settings.json", json.dumps({"z": 1, "hooks": {"Stop": [OWN_HOOK]}}, indent=4))
    gemini, codex = save(home / ".gemini/settings.json", GEMINI), save(home / ".codex/config.toml", CODEX)
    before = files(home)
    assert setup(*ALL) == 0
    assert "/hooks and trust" in capsys.readouterr().out
    after = files(home)
    assert json.loads(claude.read_text())["hooks"]["Stop"][0] == OWN_HOOK
    assert all(comment in gemini.read_text() for comment in ("// Mine", "// at night", "/* work */", "// slow"))
    assert Document(gemini.read_text()).value["hooks"]["BeforeAgent"][0]["hooks"][0]["timeout"] == 10_000
    server = tomllib.loads(codex.read_text())["mcp_servers"]["treering"]
    assert (server["args"][-1], server["env"]) == ("mcp", {"TREERING_HOME": str(home / "my data")})
    assert json.loads((home / ".cursor/hooks.json").read_text())["version"] == 1
    assert "__TREERING_COMMAND__" not in (home / ".pi/agent/extensions/treering.js").read_text()
    assert (home / ".codex/config.toml.treering-backup").read_text() == CODEX

    assert setup(*ALL) == 0
    assert files(home) == after
    assert setup("--remove") == 0
    assert files(home) == before


def test_the_installed_commands_work_in_an_empty_environment(home):
    setup("claude")
    command = json.loads((home / ".claude/settings.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    words = shlex.split(command)
    assert words[-2:] == ["hook", "claude"]
    status = subprocess.run([*words[:-2], "status", "--json"], env={}, cwd=home, capture_output=True, check=True)
    assert json.loads(status.stdout)["home"] == str(home / "my data")
    server = json.loads((home / ".claude.json").read_text())["mcpServers"]["treering"]
    subprocess.run([server["command"], *server["args"][:-1], "--version"], env={}, capture_output=True, check=True)


def test_an_older_entry_is_updated_in_place(home, monkeypatch):
    old = {"type": "command", "command": "'/old venv/treering' hook claude", "timeout": 7}
    path = save(home / ".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [old, *OWN_HOOK["hooks"]]}]}}))
    monkeypatch.delenv("TREERING_HOME")
    setup("claude")
    ((ours, theirs),) = (group["hooks"] for group in json.loads(path.read_text())["hooks"]["Stop"])
    assert "old venv" not in ours["command"] and "TREERING_HOME" not in ours["command"] and ours["timeout"] == 7
    setup("claude", "--remove")
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


def test_a_released_setup_gains_the_edit_hook_beside_the_users_own(home):
    setup("claude", "cursor")
    path = home / ".claude/settings.json"
    settings = json.loads(path.read_text())
    (added,) = settings["hooks"]["PreToolUse"]
    assert "Edit|Write" in added["matcher"] and added["hooks"] == settings["hooks"]["Stop"][0]["hooks"]
    assert json.loads((home / ".cursor/hooks.json").read_text())["hooks"]["postToolUse"][0]["matcher"] == "Write"
    save(path, json.dumps({"hooks": settings["hooks"] | {"PreToolUse": [OWN_HOOK]}}))
    setup("claude")
    assert json.loads(path.read_text())["hooks"]["PreToolUse"] == [OWN_HOOK, added]
    setup("claude", "--remove")
    assert json.loads(path.read_text()) == {"hooks": {"PreToolUse": [OWN_HOOK]}}


def test_importing_is_off_unless_a_flag_says_so_and_the_choice_is_a_setting(home):
    config = save(home / "my data/config.toml", "port = 0  # mine\n")
    setup("claude")
    setup("claude", "--import", "--dry-run")
    assert config.read_text() == "port = 0  # mine\n"
    setup("claude", "--import")
    setup("claude")
    assert load_config(Home()).import_repositories and "# mine" in config.read_text()
    setup("claude", "--no-import")
    assert not load_config(Home()).import_repositories


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked_once(home, monkeypatch, answer):
    asked = []
    monkeypatch.setattr(Terminal, "can_ask", lambda _: True)
    monkeypatch.setattr(Terminal, "confirm", lambda _, question: asked.append(question) or answer == "y")
    setup("claude")
    setup("claude")
    assert (len(asked), load_config(Home()).import_repositories) == (1, answer == "y")


@pytest.mark.parametrize(
    "text",
    [
        "a = 1\r\n[t]\r\nb = 2\r\n",
        "# only a comment\n",
        'mcp_servers = {docs = {command = "d"}}\n',
        'mcp_servers.docs.command = "d"\nz = 1\n',
        "[mcp_servers]\n",
        '[mcp_servers.docs]\ncommand = "d"\n\n# About t\n[t]\nb = 1\n',
    ],
)
def test_toml_in_any_layout_comes_back_as_it_was(home, monkeypatch, text):
    path = save(home / ".codex/config.toml", text)
    assert setup("codex") == 0
    monkeypatch.setenv("TREERING_HOME", str(home / "moved"))
    assert setup("codex") == 0
    assert tomllib.loads(path.read_text())["mcp_servers"]["treering"]["env"] == {"TREERING_HOME": str(home / "moved")}
    assert setup("codex", "--remove") == 0
    assert path.read_bytes() == text.encode()


def test_only_installed_agents_are_set_up_in_the_folders_that_they_use(home, monkeypatch):
    assert (setup(), setup("emacs"), files(home)) == (1, 2, {})
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "c"))
    monkeypatch.setenv("CODEX_HOME", str(home / "x"))
    (home / "c").mkdir()
    save(home / "bin/codex", "").chmod(0o755)
    assert setup() == 0
    made = {str(path.relative_to(home)) for path in files(home)}
    assert made == {"bin/codex", "c/settings.json", "c/.claude.json", "x/hooks.json", "x/config.toml"}
    assert setup("--remove") == 0 and (home / "x").is_dir()


def test_a_plugins_files_take_one_line_and_its_settings_are_shown_in_full(home, capsys):
    assert setup("openclaw", "--dry-run") == 0
    said = capsys.readouterr().out
    assert f"files of our plugin in {home}/.openclaw/extensions/treering\n" in said
    assert '"memory": "treering"' in said and ".js\n" not in said


def test_a_dry_run_shows_a_diff_and_writes_nothing(home, capsys):
    assert main(["setup", "codex", "--dry-run"]) == 0
    assert "+[mcp_servers.treering]" in capsys.readouterr().out
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("hooks.json", '{"hooks": '),
        ("hooks.json", "[]"),
        ("hooks.json", '{"hooks": {"Stop": 3}}'),
        ("hooks.json", "[" * 5000),
        ("config.toml", "model = "),
        ("config.toml", "mcp_servers = 3"),
    ],
)
def test_a_broken_file_stops_its_agent_and_no_other(home, capsys, name, content):
    path = save(home / ".codex" / name, content)
    assert setup("codex", "cursor", "--json") == 1
    assert str(path) in json.loads(capsys.readouterr().out)["cause"]
    assert files(home / ".codex") == {path: content.encode()}
    assert (home / ".cursor/mcp.json").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_links_modes_encodings_and_line_ends_are_kept(home, encoding):
    content = '{\r\n  "名字": "誠"\r\n}\r\n'.encode(encoding)
    real = save(home / "dotfiles/gemini.json", content)
    real.chmod(0o640)
    (home / ".gemini").mkdir()
    (link := home / ".gemini/settings.json").symlink_to(real)
    setup("gemini")
    text = real.read_bytes().decode(encoding)
    assert list(json.loads(text)) == ["名字", "mcpServers", "hooks"] and text.count("\n") == text.count("\r\n")
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    setup("gemini", "--remove")
    assert real.read_bytes() == content


KEYS = st.sampled_from(["a", "b", "//", "名"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text("a/*,}", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(VALUES, VALUES, st.sampled_from(["\n", " // note\n", " /* note */\n"]))
def test_any_json_value_can_be_rewritten_as_any_other(old, new, line_end):
    document = Document(json.dumps(old, indent=1).replace("\n", line_end))
    assert document.value == old
    assert Document(document.with_value(new)).value == new


def test_a_teams_variables_are_passed_on_by_name_only(home, monkeypatch):
    monkeypatch.setenv("TREERING_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("TREERING_TOKEN", "a-token-of-some-length")
    assert setup(*ALL) == 0
    after = files(home)
    assert not [content for content in after.values() if b"a-token" in content or b"127.0.0.1" in content]
    codex = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["treering"]
    assert {"TREERING_URL", "TREERING_TOKEN"} <= set(codex["env_vars"])
    for file, form in (".cursor/mcp.json", "${env:%s}"), (".gemini/settings.json", "${%s}"):
        passed = json.loads((home / file).read_text())["mcpServers"]["treering"]["env"]
        assert all(passed[name] == form % name for name in ("TREERING_URL", "TREERING_TOKEN"))
    assert setup(*ALL) == 0
    monkeypatch.delenv("TREERING_URL")
    assert setup(*ALL) == 0
    assert files(home) == after
    assert setup("--remove") == 0
    assert not files(home)


def test_an_entry_with_a_server_of_its_own_is_not_given_the_token(home, monkeypatch):
    monkeypatch.setenv("TREERING_URL", "http://127.0.0.1:1")
    entry = {"mcpServers": {"treering": {"env": {"TREERING_URL": "http://127.0.0.1:2"}}}}
    cursor = save(home / ".cursor/mcp.json", json.dumps(entry))
    codex = save(home / ".codex/config.toml", '[mcp_servers.treering.env]\nTREERING_URL = "http://127.0.0.1:2"\n')
    assert setup("cursor", "codex") == 0
    assert "TREERING_TOKEN" not in cursor.read_text() + codex.read_text()


def test_an_earlier_codex_entry_gains_the_variables(home):
    earlier = '[mcp_servers.treering]\ncommand = "x"\n\n[mcp_servers.treering.env]\nA = "1"\n\n[tui]\nb = 2\n'
    codex = save(home / ".codex/config.toml", earlier)
    assert setup("codex") == 0
    assert "TREERING_TOKEN" in tomllib.loads(codex.read_text())["mcp_servers"]["treering"]["env_vars"]
