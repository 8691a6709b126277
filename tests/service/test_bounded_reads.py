"""The everyday paths load a few records, however many the project has."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient
from support.api import Api
from support.transcripts import agent, say, user

from treering.graph import sql_state, state
from treering.graph.commits import SOURCE
from treering.graph.embedded.kuzu_graph import KuzuGraph
from treering.graph.model import new_id
from treering.service.app import Application
from treering.service.base.home import Home
from treering.service.features.context import injection
from treering.service.features.notes import folder_sync, layout, page_index
from treering.service.memories import lifecycle
from treering.service.server.http.api import create_api
from treering.service.store import project_history, search_index, word_lookup

EACH, FEW = 400, 300  # the facts, turns, commits and finished events that there are; the records that a path may load
START = datetime(2026, 3, 2, 9, tzinfo=UTC)
NOW = [START]
OLD_DECISION = "Invoices are kept in MongoDB."


@contextmanager
def opened(path):
    """A service without its threads or a model, so that nothing else loads records."""
    app = Application(Home(path), lambda: NOW[0])
    try:
        app.ready.set()
        app.maintenance.answering.set()
        yield Api(app, TestClient(create_api(app), base_url="http://127.0.0.1"))
    finally:
        app.close()


def fill(tx):
    shop = {"project": "shop"}
    tx.memory(new_id("m", "old"), **shop, text=OLD_DECISION, kind="decision", created_at=START - timedelta(days=2))
    tx.memory(new_id("m", "copy"), **shop, text=OLD_DECISION.lower(), kind="decision")
    said = {"thread": "session:first", "source": "session:first#key", "author": "user"}
    tx.memory(new_id("m", "turn"), **shop, **said, text=f"Hello there, how is it going today? {OLD_DECISION}")
    for n in range(EACH):
        at = {"created_at": START - timedelta(days=1, minutes=n)}
        tx.memory(
            new_id("m", f"fact {n}"), **shop, **at, text=f"Gauge g{n} reads k{n}", kind="fact", files=[f"g{n}.py"]
        )
        session = f"session:s{n // 4}"
        tx.memory(None, **shop, **at, text=f"Look at t{n}", thread=session, source=f"{session}#{n}", priority="P2")
        tx.memory(None, **shop, **at, text=f"Tune c{n}", source=SOURCE, ref=f"{n:07x}".ljust(40, "a"))
        tx.event(None, **shop, **at, title=f"Step w{n}", status="done")
    tx.event(None, **shop, title="Ship the refunds")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search_index, "WHOLE_PASSAGES", 100)
        patch.setattr(state, "COMPARED_WHOLE", 100)
        patch.setattr(state, "NEWEST_COMPARED", 10)
        patch.setattr(word_lookup, "HITS", 20)
        patch.setattr(project_history, "LATEST_COMMITS", 50)
        patch.setattr(lifecycle, "_SMALL_STORE", 100)
        patch.setattr(layout, "PAGE_ENTRIES", 20)
        patch.setattr(page_index, "_KEPT_PAGES", 10)
        patch.setattr(folder_sync, "_PLACED_PER_ROUND", 300)
        with opened(path := tmp_path_factory.mktemp("large")) as api:
            with api.app.store.transaction("import") as tx:
                fill(tx)
            api.app.notes.step()
        yield path


@pytest.fixture
def loaded(monkeypatch):
    """The ids of the records that have been read from the tables."""
    ids, decode = set(), sql_state.decoded
    monkeypatch.setattr(sql_state, "decoded", lambda *given: ids.add(given[1][2]) or decode(*given))
    return ids


def second_page(api, path, **query):
    first = api.get(path, project="shop", limit=5, **query)
    return api.get(path, project="shop", limit=5, cursor=first["next_cursor"], **query)


def supersede(api):
    api.supersede(new_id("m", "old"), "Invoices are kept in Postgres.", "They need joins")
    assert not api.get(f"/memories/{new_id('m', 'copy')}")["current"]
    assert "[no longer holds]" in api.get(f"/memories/{new_id('m', 'turn')}")["text"]


def import_a_revert(api):
    key, at = "f" * 40, START.isoformat()
    head = {"repository": "shop", "head": key, "depth": 1, "commits": [key], "since": at, "tree": []}
    assert api.post("/commits/head", project="shop", **head)["commits"] == EACH
    revert = {"hash": key, "time": at, "message": f'Revert "Tune"\n\nThis reverts commit {"000000b":a<40}.'}
    api.post("/commits", project="shop", commits=[revert])
    assert not api.get("/memories/000000baa", project="shop")["current"]


def capture(api):
    said = user("From now on, always use pnpm, never npm.") | {"timestamp": START.isoformat()}
    say(api, said, agent("Understood."), session="new")
    assert api.get("/activity", project="shop")["sessions"][0]["taught"]


def test_a_start_and_each_request_load_few_records(folder, loaded):
    paths = {
        "memories": lambda api: second_page(api, "/memories", stage="sprout", kind="fact")["total"] == EACH,
        "events": lambda api: second_page(api, "/events", status="done")["total"] == EACH,
        "page": lambda api: api.get("/ui/data/memories", project="shop", limit=20)["counts"]["current"] == 2 * EACH + 3,
        "status": lambda api: api.get("/status")["events"] == EACH + 1,
        "projects": lambda api: api.get("/projects")["projects"][0]["memories"] == 2 * EACH + 3,
        "hash": lambda api: api.get("/memories/000000baa", project="shop")["text"] == "Tune c11",
        "link": lambda api: api.post("/memories", project="shop", text="See [[Gauge g7 reads k7]].")["links"],
        "backlink": lambda api: api.get(f"/memories/{new_id('m', 'fact 7')}")["backlinks"],
        "add": lambda api: api.post("/events", project="shop", title="ship the refunds!")["duplicate"],
        "next": lambda api: api.get("/next", project="shop")["event"],
        "recall": lambda api: "g9 reads" in api.recall("What does g9 read?")["text"],
        "opening": lambda api: api.post("/injections", project="shop", session="a", opening="start", agent="claude"),
        "file": lambda api: api.post("/injections", project="shop", session="a", file="g5.py")["items"],
        "commits": lambda api: not import_a_revert(api),
        "review": lambda api: api.get("/review", project="shop"),
        "supersede": lambda api: not supersede(api),
        "capture": lambda api: not capture(api),
        "upkeep": lambda api: not api.app.maintenance.run_tasks(),
        "notes": lambda api: not api.app.notes.step(),
    }
    with opened(folder) as api:
        counts = {"start": len(loaded)}
        for name, answers in paths.items():
            api.app.store.state._session().clear()
            loaded.clear()
            assert answers(api), name
            counts[name] = len(loaded)
    assert {name: count for name, count in counts.items() if count > FEW} == {}
    assert counts["memories"] > 5


def test_a_start_and_an_opening_go_through_no_other_projects_records(folder, monkeypatch):
    monkeypatch.setattr(KuzuGraph, "open_edges", lambda *_: pytest.fail("It walked the whole store."))
    monkeypatch.setattr(sql_state._Table, "scan", lambda *_: pytest.fail("It went through every record."))
    with opened(folder) as api:
        assert "Ship the refunds" in api.post("/injections", project="shop", session="b", opening="start")["text"]
        monkeypatch.setattr(injection, "_MOST_EVENTS", 0)
        assert "Ship the refunds" not in api.post("/injections", project="shop", session="c", opening="start")["text"]


def test_the_notes_take_up_what_was_written_while_they_did_not_run(folder, loaded):
    with opened(folder) as api:
        api.supersede(new_id("m", "fact 3"), "Gauge g3 is gone.", "It broke")
    loaded.clear()
    with opened(folder) as api:
        api.app.notes.step()
        assert len(loaded) <= FEW and len(api.app.notes._index._pages) <= 10
    pages = "".join(path.read_text() for path in (folder / "notes").rglob("facts*.md"))
    assert "g3 is gone" in pages and "g3 reads" not in pages and pages.count(" reads k") >= EACH - 1


def test_a_large_store_withers_in_the_upkeep_and_not_in_a_request(folder, monkeypatch):
    monkeypatch.setattr(lifecycle, "_ARCHIVED_AT_ONCE", 2)
    with opened(folder) as api:
        with api.app.store.transaction("edit") as tx:
            weak = [tx.memory(new_id("m", f"fact {n}"), confidence=0.1, hit_at=None).id for n in range(100, 105)]
        assert api.get("/memories", project="shop", stage="soil")["total"] == 0
        api.app.lifecycle.maintain()
        assert {memory["id"] for memory in api.get("/memories", project="shop", stage="soil")["memories"]} == {*weak}
