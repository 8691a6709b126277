import json
from dataclasses import fields
from typing import get_args

import pytest
from support.api import running

from treering.graph.model import Event, Memory, Project, Relation
from treering.service.features.sharing import records

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
HEADER = {"treering": "export", "version": 1}


def load(api, text):
    return api.post("/import", project=api.project, files=[{"name": "store.jsonl", "text": text}])


def exported(api, **params):
    return api.get("/export", **params)["text"]


def contents(api):
    state = api.app.store.state
    edges = {relation: set(state.pairs(relation)) for relation in get_args(Relation)}
    return state.projects, state.events, state.memories, edges, [state.supersession(key) for key in state.memories]


@pytest.fixture
def other(tmp_path):
    with running(tmp_path / "other") as service:
        yield service


def test_every_stored_field_can_be_imported():
    for name, kind in ("project", Project), ("event", Event), ("memory", Memory):
        assert {field.name for field in fields(kind)} == {"id", *records.FIELDS[name].model_fields}


@pytest.mark.slow
def test_a_store_round_trips_with_its_history(fresh, tmp_path):
    fresh.post("/projects", name="shop", goal="卖茶")
    schema = fresh.add("Schema", acceptance=["It migrates"], tags=["db"])
    checkout = fresh.add("Checkout", schema)
    fresh.post(f"/events/{checkout}/split", into=["Cart", "Payment"])
    fresh.done(schema, "Postgres\u2028for JSON", constraints=["No ORM"])
    old = fresh.remember("Deploy behind the bakery", heading="Deploys", about=[checkout], files=["a.py"])
    fresh.post(f"/memories/{fresh.supersede(old, 'Deploy on Mondays', 'weekends')}/confirm")
    fresh.remember_all(["Hello", "Hi"], thread="session:1")
    fresh.remember("Be brief", project="global", priority="P0")
    fresh.ok("DELETE", f"/memories/{fresh.remember('A mistake')}")
    text = exported(fresh)
    with running(tmp_path / "other") as other:
        assert not load(other, text)["problems"]
        assert contents(other) == contents(fresh) and exported(other) == text
        other.app.maintenance.run_tasks()
        size = other.app.home.journal.stat().st_size
        again = load(other, "\ufeff# backup\n" + text.replace("\n", "\r\n"))
        assert again["unchanged"] and other.app.home.journal.stat().st_size == size
    with running(tmp_path / "other") as other:
        for node in schema, checkout, old:
            assert other.get(f"/history/{node}") == fresh.get(f"/history/{node}")
        other.ok("DELETE", f"/memories/{old}")
        load(other, text)
        assert "bakery" not in other.app.home.journal.read_text()
    assert "Be brief" not in exported(fresh, project="shop")
    fresh.refused(404, "GET", "/export", project="nowhere")


def test_a_later_export_merges_field_by_field(fresh, other):
    first = fresh.add("Schema")
    second = fresh.add("Checkout", first)
    earlier = exported(fresh)
    fresh.done(first, "Postgres")
    fresh.ok("DELETE", f"/events/{second}/dependencies/{first}")
    own = other.remember("Prices are in cents")
    load(other, earlier)
    other.ok("PATCH", f"/events/{first}", {"title": "Tables"})
    for text in exported(fresh), earlier:
        assert not load(other, text)["problems"]
        assert (other.event(first)["title"], other.event(first)["status"]) == ("Tables", "done")
        assert other.event(second)["depends_on"] == [] and other.search("cents")[0] == own


def test_bad_lines_are_reported_and_the_rest_is_cleaned(api):
    made = {"project": api.project, "created_at": "2026-01-01"}
    a, b, m = "e000000000001", "e000000000002", "m000000000001"
    lines = [
        HEADER | {"records": 20},
        {"type": "event", "id": a, "title": "A", **made},
        {"type": "event", "id": b, "title": "B", "result_id": "m000000000009", **made},
        {"type": "memory", "id": m, "text": f"Token {SECRET}", **made},
        {"type": "memory", "id": "../x", "text": "x", **made},
        {"type": "memory", "id": "m000000000002", **made},
        {"type": "edge", "relation": "depends_on", "source": a, "target": b},
        {"type": "edge", "relation": "depends_on", "source": b, "target": a},
        {"type": "edge", "relation": "part_of", "source": m, "target": a},
        [],
        {
            "type": "history",
            "at": "2026-01-01",
            "action": "remember",
            "ops": [{"op": "put", "type": "memory", "id": m, "set": {"text": SECRET}}],
        },
    ]
    report = load(api, "\n".join(map(json.dumps, lines)))
    assert [problem["line"] for problem in report["problems"]] == [None, 3, 5, 6, 8, 9, 10]
    assert report["created"] == 3 and SECRET not in api.app.home.journal.read_text()
    newer = {"project": api.project, "files": [{"name": "x", "text": json.dumps(HEADER | {"version": 3})}]}
    assert "Upgrade" in api.refused(422, "POST", "/import", newer)["detail"]
