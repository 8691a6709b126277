import json

import pytest

from treering.service.base.config import load_config
from treering.service.base.home import Home
from treering.service.cli.main import main
from treering.service.cli.output import Terminal


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Claude Code and Codex are installed, and only Codex is logged in."""
    (tmp_path / "bin").mkdir()
    for program in ("claude", "codex"):
        (tmp_path / "bin" / program).touch(0o755)
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/auth.json").write_text('{"tokens": {}}')
    environment = {"HOME": tmp_path, "PATH": tmp_path / "bin", "TREERING_HOME": tmp_path / "data"}
    monkeypatch.setattr("os.environ", {name: str(value) for name, value in environment.items()})
    return tmp_path


def setup(*words):
    return main(["setup", "--no-start", "--no-import", *words])


def test_without_a_terminal_the_agent_is_offered_and_stays_off(capsys):
    assert setup("--json") == 0
    distiller = json.loads(capsys.readouterr().out)["distiller"]
    assert (distiller["llm"], distiller["offer"]["agent"]) == ("off", "codex")
    assert "50 calls a day" in distiller["offer"]["cost"]
    assert setup("--distiller", "--dry-run") == 0
    assert load_config(Home()).llm == "off"


@pytest.mark.parametrize(("answer", "llm"), [(True, "codex"), (False, "off")])
def test_it_asks_once_and_names_the_cost(monkeypatch, answer, llm):
    asked = []
    monkeypatch.setattr(Terminal, "can_ask", lambda _: True)
    monkeypatch.setattr(Terminal, "confirm", lambda _, question: asked.append(question) or answer)
    assert setup() == setup() == 0
    assert len(asked) == 1 and "against its plan" in asked[0]
    assert load_config(Home()).llm == llm


@pytest.mark.parametrize("undo", [["--no-distiller"], ["claude", "--remove"]])
def test_a_flag_switches_it_on_and_off(home, capsys, undo):
    assert setup("--distiller", "codex", "--distiller-model", "small") == 0
    assert load_config(Home()).llm_model == "small"
    assert setup("--distiller", "claude") == 0
    assert "no sign of a login" in capsys.readouterr().err
    assert setup("codex", "--remove") == 0
    config = load_config(Home())
    assert (config.llm, config.llm_model, config.llm_program) == ("claude", "", str(home / "bin/claude"))
    assert setup(*undo) == 0
    assert load_config(Home()).llm == "off"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--distiller", "cursor"], "cannot be the distiller"),
        (["--distiller", "pi"], "not on the PATH"),
        (["claude", "--distiller"], "logged in"),
        (["--distiller-model", "small"], "needs --distiller"),
    ],
)
def test_a_wrong_choice_changes_nothing(home, capsys, words, cause):
    assert setup(*words) != 0
    assert cause in capsys.readouterr().err
    assert not (home / "data").exists() and not (home / ".claude").exists()
