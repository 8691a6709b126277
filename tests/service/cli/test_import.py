"""`import` and `imports` on a repository, as a user types them."""

import json

import pytest
from support.imports import write
from support.processes import command_line, git, repository

from treering.service.base.home import Home
from treering.service.base.project_name import current_project
from treering.service.local.imported_repositories import find

pytestmark = pytest.mark.slow


@pytest.fixture
def top(tmp_path):
    top = repository(tmp_path / "shop")
    write(top / "AGENTS.md", "- NEVER deploy on Friday\n")
    write(top / "docs/mail.md", "# Mail\n\nIt goes through SES.\n")
    write(top / "test/fixtures/chat.json", json.dumps([{"role": "user", "content": "Always answer in pirate speak."}]))
    for name in "webhook", "invoice":
        git(top, "add", write(top / f"{name}.py", ""), ".")
        git(top, "commit", "--message", f"Retry the {name}, because the bank drops requests")
    return top


def test_a_dry_run_starts_no_service_and_names_what_it_skips(tmp_path, top):
    with command_line(tmp_path / "cli") as cli:
        (plan,) = cli.json("import", top, "--dry-run", "--exclude", "docs/", "--depth", "2")["paths"]
        assert (plan["files"], plan["history"]["commits"], plan["history"]["truncated"]) == (["AGENTS.md"], 2, True)
        assert plan["skipped"] == [{"path": "docs/", "why": "excluded"}, {"path": "test/fixtures/", "why": "tests"}]
        assert cli.json("import", top / "docs", "--dry-run")["paths"][0]["history"] is None
        for words in ["--history", "--no-history"], ["--depth", "0"], ["--depth", "3", "--no-history"]:
            assert cli.run("import", top, *words).code == 2
        assert not cli.home.exists()


def test_a_repository_goes_into_its_own_project_and_is_undone(anywhere, top):
    inside, home = anywhere.inside(top), Home(anywhere.home)
    report = anywhere.json("import", top, "--no-history", "--exclude", "docs")
    assert (report["project"], report["created"], report["history"]) == (current_project(top), 1, [])
    assert "depth 1; a greater" in anywhere.text("import", top, "--history", "--depth", "1")
    assert (find(home, top).documents, find(home, top).history, find(home, top).exclude) == (True, True, ["docs"])
    assert "depth 50" in anywhere.text("import", top, "--depth", "50")
    assert "Retry the webhook" in inside.text("search", "webhook")
    (found,) = inside.json("imports")["imports"]
    assert (found["files"], found["sessions"]) == (["AGENTS.md", "docs/mail.md"], []) and found["commits"] >= 2
    assert "rule: NEVER deploy on Friday" in inside.text("imports", "undo", found["id"])
    assert inside.json("search", "webhook Friday")["hits"] == []
    assert not (find(home, top).documents or find(home, top).history)
    inside.text("import", ".")
    assert inside.json("imports")["imports"] == [found]
    assert anywhere.text("imports", "undo", top) and inside.json("imports")["imports"] == []


def test_a_bare_repository_brings_its_history(anywhere, top):
    git(top.parent, "clone", "--bare", top, "bare.git")
    report = anywhere.json("import", top.parent / "bare.git", "--project", "bare")
    assert (report["format"], report["project"]) == ("history", "bare") and report["created"] >= 2
