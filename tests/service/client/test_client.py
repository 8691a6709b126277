"""The typed client against a real service process."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from support import ROOT
from support.processes import command_line, git, repository

from treering import Client
from treering.errors import Conflict, InvalidInput, LimitExceeded, NoReply, NotFound, Unreachable
from treering.service.base import limits
from treering.service.base.project_name import current_project, keep_project


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with command_line(tmp_path_factory.mktemp("client")) as cli:
        yield cli.with_service().home


@pytest.fixture
def client(home, request):
    with Client(home=home, project=request.node.name, author="梅") as client:
        yield client


@pytest.mark.slow
def test_planning_and_recall(client):
    assert client.set_project(goal="Sell tea").goal == "Sell tea"
    database = client.add_event("Choose a database", acceptance=["Has backups"])
    login = client.add_event("Login page", ref="WEB-1")
    assert client.add_dependency("WEB-1", on="database").blocked
    parts = client.split("Login", ["Form", {"title": "Cookie", "depends_on": ["Form"]}]).parts
    assert client.next().event.id == database.id
    assert client.claim("database", "mei").status == "doing"
    done = client.done(
        "database", "MySQL", constraints=["Use utf8mb4"], rejected=[{"option": "Mongo", "reason": "no joins"}]
    )
    newer = client.supersede(done.outcome_id, "Postgres", reason="row-level security")

    pack = client.recall("Form", budget=600)
    assert pack.event == parts[0] and pack.tokens <= 600
    assert newer.id in [item.id for item in pack.items if item.section == "decisions"]
    assert "MySQL: row-level security" in pack.text and "no joins" not in pack.text
    assert client.event(login.id).built_on_superseded[0].text == "MySQL"
    assert [version.text for version in client.history(newer.id).versions] == ["MySQL", "Postgres"]

    assert client.abandon("Cookie", "Tokens will do").reason == "Tokens will do"
    assert client.reopen("Cookie").status == "todo"
    assert client.remove_dependency("Cookie", on="Form").ready
    assert client.edit_event("Cookie", parent=None, priority=0).parent is None
    assert {event.title for event in client.iter_events(status="ready")} == {"Form", "Cookie"}
    client.forget_event(parts[1])
    assert client.events().total == 3


@pytest.mark.slow
def test_memories(client):
    written = datetime(2026, 3, 2, 14, 30, tzinfo=UTC)
    memory = client.remember("令牌的有效期是十五分钟", kind="fact", tags=("auth",), created_at=written)
    assert (memory.created_at, memory.author, memory.project) == (written, "梅", client.project)
    client.remember("The office plants are watered on Fridays")
    assert client.search("how long does a token last").hits[0].id == memory.id
    assert [found.id for found in client.memories(tag="auth", since=written).memories] == [memory.id]
    assert client.edit_memory("令牌", priority="P2").priority == "P2"
    assert client.use(memory.id).confidence >= memory.confidence
    assert client.confirm(memory.id).certainty == "confirmed"
    assert client.restore(memory.id).current
    with pytest.raises(NotFound):
        client.forget("令牌")
    assert client.forget(memory.id).forgotten
    with pytest.raises(NotFound):
        client.memory(memory.id)


@pytest.mark.slow
def test_a_batch_is_all_or_nothing_and_pages_are_walked_in_order(client, monkeypatch):
    with pytest.raises(InvalidInput, match="kind"):
        client.remember_many(["Fine", {"text": "Odd", "kind": "rumour"}])
    texts = [f"Shelf {number} holds tea" for number in range(7)]
    client.remember_many(texts)
    monkeypatch.setattr(limits, "PAGE_ITEMS", 3)
    assert [memory.text for memory in client.iter_memories()] == texts


@pytest.mark.slow
def test_threads_share_a_client_and_one_wins_the_claim(client):
    event = client.add_event("Wanted").id

    def claim(agent):
        try:
            return "won", client.claim(event, agent).agent
        except Conflict as refusal:
            return "lost", refusal.extra["holder"]

    with ThreadPoolExecutor(8) as pool:
        results = sorted(pool.map(claim, "abcdefgh"))
    holder = client.event(event).agent
    assert results == [("lost", holder)] * 7 + [("won", holder)]


@pytest.mark.slow
def test_errors_keep_their_class_cause_and_fix(client):
    with pytest.raises(NotFound) as missing:
        client.event("nobody")
    assert "'nobody'" in missing.value.cause and "treering list" in missing.value.fix
    with pytest.raises(LimitExceeded):
        client.remember("x" * (limits.TEXT_CHARS + 1))
    with pytest.raises(InvalidInput, match="not valid Unicode"):
        client.remember("\ud800")


@pytest.mark.slow
def test_import_and_a_client_by_url(client, home, tmp_path, monkeypatch):
    (tmp_path / "issues.jsonl").write_text('{"id": "x-1", "title": "Imported"}\n')
    assert client.import_path(tmp_path).created == 1
    monkeypatch.setenv("http_proxy", "not a proxy")
    with Client(json.loads((home / "service.json").read_text())["url"], project=client.project) as remote:
        assert remote.event("x-1").title == "Imported"
        assert remote.health().status == "ok"
        assert remote.status().home == str(home)
        assert {project.name: project.events for project in remote.projects()}[client.project] == 1


def test_a_silent_or_absent_service_is_told_apart():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(NoReply, match="whether it is stored"):
            Client(url, project="p", timeout=0.1).remember("Unheard")
    with pytest.raises(Unreachable, match="Nothing answers"):
        Client(url).health()


def test_clones_of_one_remote_are_one_project_and_a_move_keeps_it(tmp_path):
    remotes = ("git@example.invalid:team/app.git", "https://me@example.invalid/team/app", "git@example.invalid:b/app")
    for number, remote in enumerate(remotes):
        git(repository(tmp_path / str(number)), "remote", "add", "origin", remote)
    ssh, https, fork = (current_project(tmp_path / name) for name in "012")
    assert ssh == https != fork
    local = current_project(repository(tmp_path / "local"))
    keep_project(tmp_path / "local")
    assert current_project((tmp_path / "local").rename(tmp_path / "moved")) == local


@pytest.mark.slow
def test_the_examples_in_the_manual_run(home, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TREERING_HOME", str(home))
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert "Choose a database → Postgres" in printed
    assert "Held by mei" in printed
