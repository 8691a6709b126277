"""Renaming, merging and deleting projects."""

import json
from datetime import UTC, datetime
from unittest.mock import patch

import pytest
from support.api import Api, running
from support.in_process import run
from support.team_server import holder, team_server

from treering.service.features.admin.project_changes import ProjectChanges
from treering.service.local.pauses import Pauses

CHAT = [
    {"role": "user", "content": "From now on, always keep receipts as PDF files.", "timestamp": "2026-01-05T10:00:00Z"},
    {"role": "assistant", "content": "I will keep the receipts as PDF files in the archive folder."},
]
TASK = {"id": "shop-1", "title": "Import the catalogue", "status": "open"}
FILES = [
    {"name": "AGENTS.md", "text": "# Rules\n\n- NEVER round prices before tax.\n- Invoices are numbered by year.\n"},
    {"name": ".beads/issues.jsonl", "text": json.dumps(TASK)},
]
COMMIT = {"hash": "a" * 40, "message": "Cache the tariff table\n\nIt was read for every order.", "author": "A"}
TEXTS = "receipts", "round prices", "catalogue", "tariff", "Sell oolong", "warehouse"


def bring(api):
    """Imports and captures all whose ids derive from the project."""
    api.post("/import", project=api.project, files=FILES)
    api.post("/commits", project=api.project, commits=[COMMIT | {"time": "2026-01-01T00:00:00Z", "files": ["a.py"]}])
    api.post("/sessions/one/messages", project=api.project, messages=CHAT)


def fill(service, project):
    api = Api(service.app, service.http, project)
    api.post("/projects", name=project, goal="Sell oolong")
    api.fact = api.remember("The warehouse closes at noon")
    bring(api)
    api.post("/injections", project=project, session="one", prompt="when does the warehouse close")
    api.post("/notes", project=project)
    return api


def names(api):
    return {each["name"]: each for each in api.get("/projects")["projects"] if each["name"] != "global"}


def files_holding(api, text):
    api.app.maintenance.run_tasks()
    api.app.notes.step()
    return [path for path in api.app.home.path.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def assert_sound(api):
    assert [each for each in api.post("/doctor")["findings"] if each["status"] != "ok"] == []


@pytest.mark.both_backends
def test_a_renamed_project_answers_to_both_names_and_imports_nothing_twice(fresh):
    old = fill(fresh, "shop")
    old.ok("DELETE", f"/memories/{old.search('invoices numbered by year')[0]}")
    before, moment, export = names(old)["shop"], datetime.now(UTC).isoformat(), old.get("/export")["text"]
    assert old.post("/projects/rename", name="shop", to="store")["memories"] and names(old).keys() == {"shop"}
    old.post("/projects/rename", name="shop", to="store", confirm=True)
    new = Api(old.app, old.http, "store")
    for api in old, new:
        bring(api)
        assert not api.post("/import", project=api.project, files=[{"name": "x.jsonl", "text": export}])["problems"]
        assert names(api) == {"store": before | {"name": "store", "former_names": ["shop"]}}
        assert old.fact in api.search("warehouse")
        assert "closes at noon" in api.recall("when does the warehouse close", as_of=moment)["text"]
        assert "receipts" in api.get("/handoff", project=api.project)["text"]
        assert "when does the warehouse" in json.dumps(api.get("/activity", project=api.project))
        assert "tariff" in api.recall("cache the tariff table")["text"]
    (batch,) = old.remember_all(["Crates are weighed twice"])
    assert old.get(f"/memories/{batch}")["project"] == "store"
    pages = [
        path.relative_to(old.app.home.notes) for path in files_holding(old, "closes at noon") if path.suffix == ".md"
    ]
    assert [page.parts[0] for page in pages] == ["store"] and not (old.app.home.notes / "shop").exists()
    old.post("/projects/rename", name="store", to="shop", confirm=True)
    assert names(old)["shop"]["former_names"] == ["store"] and old.fact in new.search("warehouse")
    old.ok("DELETE", f"/memories/{old.fact}")
    assert "closes at noon" not in old.get("/export")["text"]
    assert_sound(old)


@pytest.mark.both_backends
def test_a_merge_keeps_one_of_what_both_have(fresh):
    fork, shop = fill(fresh, "fork"), fill(fresh, "shop")
    own = fork.remember("The fork ships to Peru")
    report = shop.post("/projects/merge", name="fork", to="shop", confirm=True)
    assert report["duplicates"] >= 4 and "treering lint" in report["warnings"][0]
    before = names(shop)
    bring(fork)
    assert names(shop) == before and before.keys() == {"shop"} and own in shop.search("Peru")
    assert shop.recall("anything")["text"].count("round prices") == 1
    assert len(shop.app.store.state.commits_in("shop")) == 1
    assert_sound(shop)


@pytest.mark.both_backends
def test_deleting_clears_the_text_and_frees_the_names(fresh):
    old = fill(fresh, "shop")
    kept = old.remember("The blog uses Hugo", project="blog")
    old.post("/projects/rename", name="shop", to="store", confirm=True)
    old.refused(409, "POST", "/projects/delete", {"name": "shop", "confirm": True})
    assert not old.post("/projects/delete", name="store")["done"] and "store" in names(old)
    old.post("/projects/delete", name="store", confirm=True)
    assert names(old).keys() == {"blog"} and old.get(f"/memories/{kept}")["current"]
    stored = json.dumps(list(old.app.store.history()), default=str) + old.get("/export")["text"]
    assert [(text, files_holding(old, text)) for text in TEXTS if text in stored or files_holding(old, text)] == []
    assert not old.get("/handoff", project="store")["text"]
    assert_sound(old)
    bring(old)
    assert "round prices" in old.recall("anything")["text"] and names(old)["shop"]["events"] == 1


def test_what_a_kill_leaves_undone_is_finished_after_the_start(tmp_path):
    with running(tmp_path) as api, patch.object(ProjectChanges, "_follow"):
        fill(api, "shop").post("/projects/rename", name="shop", to="store", confirm=True)
        assert not api.get("/handoff", project="store")["text"]
        api.app.notes.stop()
    with running(tmp_path) as api:
        api.app.project_changes.maintain()
        assert "receipts" in api.get("/handoff", project="shop")["text"]


def test_tokens_pauses_and_settings_follow_and_only_the_owner_may_do_it(tmp_path):
    (tmp_path / "config.toml").write_text('private_projects = ["client-*"]')
    lesson = "Pin the payment SDK because minor releases break webhooks"
    with team_server(tmp_path) as owner:
        ada, everything = holder(owner, "ada", "client-a"), holder(owner, "root")
        memory = ada.remember(lesson, kind="lesson")
        owner.remember("The blog uses Hugo", project="blog")
        Pauses(owner.app.home).pause("client-a")
        for api in ada, everything:
            api.refused(403, "POST", "/projects/delete", {"name": "client-a", "confirm": True})
        assert not owner.post("/projects/rename", name="client-a", to="acme", confirm=True)["warnings"]
        assert ada.search("webhooks") == ada.search("webhooks", project="acme") == [memory]
        assert ada.remember("Crates are weighed twice") and Pauses(owner.app.home).is_paused("acme")
        assert lesson not in owner.recall(lesson, project="blog", other_lessons=True)["text"]
        ada.refused(403, "GET", "/search", q="Hugo", project="blog")
        assert "'ada' gets access" in owner.post("/projects/merge", name="blog", to="acme")["warnings"][0]


def test_the_command_previews_and_refuses_what_makes_no_sense(fresh):
    fresh.remember("Prices are in cents")
    fresh.remember("The blog uses Hugo", project="blog")
    own = fresh.project
    for words, says in (
        (("rename", "blog"), "projects merge"),
        (("rename", "global"), "`global` cannot"),
        (("merge", "nowhere"), "no project 'nowhere'"),
        (("merge", own), "one project already"),
        (("merge", "blog"), "--yes"),
        (("delete", "blog"), "--yes"),
        (("delete",), "delete NAME"),
    ):
        refused = run(fresh, "projects", *words)
        assert refused.code and says in refused.err
    assert "1 memory" in run(fresh, "projects", "delete", "blog", "--dry-run", "--yes").out
    assert names(fresh).keys() == {own, "blog"}
    assert json.loads(run(fresh, "projects", "merge", "blog", "--yes", "--json").out)["done"]
    assert f"* blog  (0 events, 2 memories, formerly {own})" in run(fresh, "projects").out
