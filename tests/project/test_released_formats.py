"""What a released version stored, every later one opens. The stores in `released/` are never changed.

`folder-format-1.tar.xz` has a data folder that 0.1.0 wrote and closed, and what 0.1.0 answered from it at `ASKED_AT`.
`database-format-1.sql.xz` is a dump of the same store, which 0.2.0 migrated to PostgreSQL.
`journal-format-1-with-tokens.jsonl` has the turns that 0.3.0 captured on a server from `ada`, `bob` and the owner.
The files of format 2 hold one store of 0.4.0, with a memory for each kind of reach.
`database-format-3.sql.xz` is that database after its upgrade.
"""

import json
import os
import shutil
import tarfile
import threading
from datetime import UTC, datetime
from typing import get_args

import pytest
from support import RELEASED
from support.api import running
from support.sql import load_dump
from support.team_server import holder, issue, team_server

from treering.graph.embedded import record_tables
from treering.graph.embedded.kuzu_graph import KuzuGraph
from treering.graph.model import Relation
from treering.service.app import Application
from treering.service.base.home import Home
from treering.service.features.admin.doctor import doctor
from treering.service.store.sqlite_passages import SqlitePassages

ASKED_AT = datetime(2026, 3, 3, 9, tzinfo=UTC)


def unpack(folder):
    with tarfile.open(RELEASED / "folder-format-1.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return Home(folder / "data"), json.loads((folder / "answers.json").read_bytes())


def as_then(now, then):
    """Today's reply, without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_then(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    home, answers = unpack(tmp_path_factory.mktemp("released"))
    journal = home.journal.read_bytes()
    with running(home.path, clock=lambda: ASKED_AT) as api:
        yield api, answers, journal


def test_a_folder_of_format_1_gives_the_answers_that_it_gave(opened):
    api, answers, _ = opened
    for path, then in answers["replies"].items():
        assert as_then(api.http.get(path).json(), then) == then, path
    assert api.app.config.new_confidence == 0.65


@pytest.mark.slow
def test_a_kill_at_any_step_of_the_upgrade_loses_nothing(tmp_path, monkeypatch):
    home, answers = unpack(tmp_path)
    copies, own_thread = [], threading.current_thread()

    def copying(step):
        def copy_first(*arguments, **options):
            """A kill leaves the files as they are. Other threads belong to the services that tests share."""
            if threading.current_thread() is own_thread:
                copies.append(shutil.copytree(home.path, tmp_path / f"killed-{len(copies)}"))
            return step(*arguments, **options)

        return copy_first

    with monkeypatch.context() as patch:
        for owner, name in (
            (record_tables, "_create_tables"),
            (record_tables, "_note"),
            (KuzuGraph, "_connect"),
            (SqlitePassages, "commit"),
            (os, "replace"),
            (os, "fsync"),
        ):
            patch.setattr(owner, name, copying(getattr(owner, name)))
        app = Application(home, lambda: ASKED_AT)
    app.close()
    assert len(copies) >= 6
    for copy in copies:
        with running(copy, clock=lambda: ASKED_AT) as api:
            for path, then in answers["replies"].items():
                assert as_then(api.http.get(path).json(), then) == then, (copy.name, path)
            assert api.search("Stripe", without="vector", peek=True)


def test_a_database_of_format_1_gives_the_same_answers(tmp_path, database_url):
    home, answers = unpack(tmp_path)
    load_dump(database_url, 1)
    (node := tmp_path / "node").mkdir()
    shutil.copy(home.config, node)
    with running(node, database_url, clock=lambda: ASKED_AT) as api:
        for path, then in answers["replies"].items():
            # A watch belongs to the node that has the files.
            assert path == "/watches" or as_then(api.http.get(path).json(), then) == then, path
        with api.app.store.read():
            for relation, pairs in answers["edges"].items():
                assert sorted(map(list, api.app.store.graph.pairs(relation))) == pairs
        assert api.app.store.database.run("SELECT version FROM treering.store") == [(3,)]


def test_the_folders_graph_is_built_again_and_has_every_kind_of_edge(opened):
    api, answers, _ = opened
    assert api.app.store.notices == [
        "The graph was written by another version, and was rebuilt from the journal.",
        "The table of records was missing, and was rebuilt from the journal.",
    ]
    with api.app.store.read():
        edges = {relation: sorted(map(list, api.app.store.graph.pairs(relation))) for relation in get_args(Relation)}
    assert {relation: pairs for relation, pairs in edges.items() if pairs} == answers["edges"]


@pytest.mark.real_model
def test_it_is_recalled_in_english_and_chinese(opened):
    api, *_ = opened
    text = api.recall("hooks", peek=True)["text"]
    for words in "Never push to main", "Stripe, for its test mode", "the sandbox was down", "Nobody asked for it":
        assert words in text
    assert "用 PostgreSQL，因为需要行级安全" in api.recall("login", project="茶店", peek=True)["text"]
    hits = api.search("how hot should water for green tea be", project="茶店", peek=True)
    assert hits[0] == api.get("/memories/water")["id"]
    assert api.get("/status")["unindexed"] == 0


def test_its_notes_and_sessions_are_not_taken_for_news(opened):
    api, _, journal = opened
    before = api.get("/memories")["total"], api.get("/events")["total"]
    for project in "shop", "茶店":
        api.post("/notes", project=project)
    said = "We decided to use exponential backoff for the mail sender, because the relay throttles bursts."
    messages = [{"role": "user", "content": "Add a retry to the mail sender."}, {"role": "assistant", "content": said}]
    api.post("/sessions/s1/messages", project="shop", agent="claude", messages=messages)
    assert (api.get("/memories")["total"], api.get("/events")["total"]) == before
    # Its turns have been marked as personal, which only the header's format and a further record tell.
    assert api.app.home.journal.read_bytes().partition(b"\n")[2].startswith(journal.partition(b"\n")[2])
    with api.app.store.read():
        assert "edit notes" not in {entry["action"] for entry in api.app.store.journal.history()}


def test_the_doctor_finds_it_sound(tmp_path):
    home, _ = unpack(tmp_path)
    home.path.chmod(0o700)
    home.journal.chmod(0o600)
    found = {finding.check: finding.status for finding in doctor(home, "check")}
    # Another model, or another export of it, makes the vectors again.
    assert [check for check, status in found.items() if status == "problem" and check != "vectors"] == []
    assert found["journal"] == found["invariants"] == "ok" and found["graph"] == "note"


def test_a_journal_of_format_1_opens_whole(tmp_path):
    shutil.copy(RELEASED / "journal-format-1.jsonl", tmp_path / "journal.jsonl")
    with running(tmp_path) as api:
        assert {event["ref"]: event["status"] for event in api.get("/events")["events"]} == {
            "epic": "todo",
            "pick": "done",
            "hooks": "todo",
            "coin": "abandoned",
            "tax": "todo",
        }
        assert api.get("/memories")["total"] == 12
        text = api.recall("hooks")["text"]
        for words in (
            "Never push to main",
            "Goal: Sell tea online",
            "A replay changes nothing",
            'Stripe, for its test mode (replaces "PayPal, for its reach" because the sandbox was down for a week)',
            "Never store card numbers",
            "Cash: no courier takes it",
            "Nobody asked for it",
        ):
            assert words in text
        numbers = api.get("/memories/numbers")
        assert (numbers["tags"], numbers["links"]) == (["billing"], [api.get("/memories/invoices")["id"]])
        assert [asked["question"] for asked in api.get("/inbox")["questions"]] == ["Which countries?"]
        assert api.get("/review")["conflicts_total"] == 1


def test_turns_of_format_1_become_personal_to_the_token_that_wrote_them(tmp_path):
    with team_server(tmp_path) as owner:
        issue(owner, "ada"), issue(owner, "bob")
    shutil.copy(RELEASED / "journal-format-1-with-tokens.jsonl", tmp_path / "journal.jsonl")
    with team_server(tmp_path) as owner:

        def seen(name):
            memories = holder(owner, name, "shop").get("/memories")["memories"]
            return sorted((memory["source"][8], memory["kind"]) for memory in memories)

        assert seen("eve") == [("b", "constraint")]
        assert seen("ada") == [("a", "note"), ("a", "note"), ("a", "preference"), ("b", "constraint")]
        assert seen("bob") == [("b", "constraint"), ("b", "note"), ("b", "note")]
        assert "nightly invoice job" in owner.recall("Why does the nightly invoice job time out?")["text"]
    assert b'"format":2' in (tmp_path / "journal.jsonl").read_bytes().partition(b"\n")[0]


def test_a_journal_keeps_format_1_until_it_needs_the_next(tmp_path):
    journal = shutil.copy(RELEASED / "journal-format-1.jsonl", tmp_path / "journal.jsonl")
    with running(tmp_path) as api:
        for fields, header in ({}, b'"format":1'), ({"paths": ["web"]}, b'"format":2'):
            api.remember("Install with pnpm", **fields)
            assert header in journal.read_bytes().partition(b"\n")[0]
    with running(tmp_path) as api:
        assert api.get("/memories")["total"] == 14


REACHES = {
    "paths": (["packages/web", "*.{ts,tsx}"], None, False, True),
    "branch": ([], "spike", False, True),
    "personal": ([], None, True, True),
    "plain": ([], None, False, True),
    "lapsed": ([], "gone", False, False),
}


def reaches(api):
    memories = api.get("/memories", project="shop")["memories"]
    return {m["ref"]: (m["paths"], m["branch"], m["personal"], m["current"]) for m in memories}


def test_a_journal_an_export_and_change_files_of_format_2_open_whole(tmp_path):
    shutil.copy(RELEASED / "journal-format-2.jsonl", tmp_path / "journal.jsonl")
    with running(tmp_path) as api:
        assert reaches(api) == REACHES and api.get("/memories/personal")["owner"] == "ada"
    with running(tmp_path / "other") as api:
        api.post("/sync", project="shop", files=json.loads((RELEASED / "change-files-version-2.json").read_bytes()))
        assert reaches(api) == {name: REACHES[name] for name in ("paths", "plain")}
        export = (RELEASED / "export-version-2.jsonl").read_text("utf-8")
        api.post("/import", project="shop", files=[{"name": "shop.jsonl", "text": export}])
        assert reaches(api) == REACHES


@pytest.mark.parametrize("number", [2, 3])
def test_a_database_of_a_later_format_opens_whole(tmp_path, database_url, number):
    load_dump(database_url, number)
    with running(tmp_path, database_url) as api:
        assert reaches(api) == REACHES
