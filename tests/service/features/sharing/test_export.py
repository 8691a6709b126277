import io
import json
from dataclasses import fields
from typing import get_args

import pytest
from support.api import running
from support.in_process import run
from support.scripted_server import scripted

from treering.errors import NoReply, StorageError
from treering.graph.model import Event, Memory, Project, Relation
from treering.service.base import limits
from treering.service.client import export_files
from treering.service.client.session import Session
from treering.service.features.sharing import records
from treering.service.features.sharing.export_pieces import StagedExport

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


def changes(api, node):
    history = api.get(f"/history/{node}")["changes"]
    return sorted((each["at"], each["action"], str(detail)) for each in history for detail in each["details"])


def fill(api):
    schema = api.add("Schema")
    checkout = api.add("Checkout", schema)
    facts = api.remember_all([f"Fact number {number} of the shop" for number in range(8)], about=[checkout])
    api.remember_all(["Hello", "Hi", "Bye"], thread="session:1")
    api.done(schema, "Postgres", constraints=["No ORM"])
    api.supersede(facts[0], "The first fact is replaced", "it was wrong")
    api.ok("PATCH", f"/memories/{facts[3]}", {"tags": ["later"]})
    api.ok("DELETE", f"/memories/{facts[5]}")
    return [schema, checkout, *facts[:5]]


@pytest.mark.both_backends
def test_a_file_past_the_limit_goes_out_and_comes_in_by_pieces(fresh, other, tmp_path, monkeypatch):
    nodes, path = fill(fresh), tmp_path / "all.jsonl"
    monkeypatch.setattr(limits, "BODY_BYTES", 2_000)
    monkeypatch.setattr(limits, "PIECE_RECORDS", 2)
    monkeypatch.setattr(export_files, "STREAMED_BYTES", 1_000)
    assert "2 events" in run(fresh, "export", str(path)).out
    assert path.read_text() == exported(fresh, project="shop") and path.stat().st_size > limits.BODY_BYTES

    # The disk fills up after each piece, and every new attempt gets one further.
    append, attempts = other.app.store.journal.append, 0

    def append_once(action, *record):
        if action == "import" and not room.pop():
            raise StorageError("The disk is full. Nothing was changed.")
        append(action, *record)

    monkeypatch.setattr(other.app.store.journal, "append", append_once)
    while (room := [False, True]) and (result := run(other, "import", str(path), "--no-wait")).code:
        assert "Only part of the export is stored" in result.err and (attempts := attempts + 1) < 20
        state, whole = other.app.store.state, fresh.app.store.state
        assert all(state.is_current(key) == whole.is_current(key) for key in state.memories)
        assert all(event.result_id in (None, *state.memories) for event in state.events.values())
    assert attempts > 3 and contents(other)[1:4] == contents(fresh)[1:4]
    for node in nodes:
        assert changes(other, node) == changes(fresh, node)


def test_an_edit_between_two_pieces_is_not_overwritten(fresh, other, monkeypatch):
    last = fresh.remember_all([f"Fact number {number}" for number in range(4)])[-1]
    load(other, exported(fresh))
    fresh.ok("PATCH", f"/memories/{last}", {"tags": ["theirs"]})
    monkeypatch.setattr(limits, "PIECE_RECORDS", 1)
    piece = StagedExport._piece

    def edited_first(staged, number):
        if number == 1:
            with other.app.store.transaction("edit") as tx:
                tx.memory(last, tags=["ours"])
        return piece(staged, number)

    monkeypatch.setattr(StagedExport, "_piece", edited_first)
    load(other, exported(fresh))
    assert other.get(f"/memories/{last}")["tags"] == ["ours"]


def test_an_upload_is_refused_whole(fresh, other, monkeypatch):
    def status(api, body, **headers):
        return api.http.post("/import/file", params={"project": "shop"}, content=body, headers=headers).status_code

    fill(fresh)
    text = exported(fresh)
    assert status(other, b"# Notes\n" * 1000) == status(other, b"") == 422
    assert status(other, text, **{"Content-Length": str(2**60)}) == 507
    monkeypatch.setattr(limits, "LINE_BYTES", 5_000)
    assert status(other, text + "x" * 6_000) == 413 and not other.app.store.state.memories


def test_an_earlier_server_gets_the_text_and_a_cut_download_is_an_error():
    missing, text = (404, {"cause": "No such route."}, {}), json.dumps(HEADER)
    cut = 200, text, {"Treering-Counts": "{}", "Content-Length": "999"}
    refused = 413, {"cause": "The body has too many values."}, {}
    with scripted(missing, (200, {"text": text, "events": 0}, {}), refused, (200, {"created": 1}, {}), cut) as server:
        session, blocks = Session(server.url), []
        assert export_files.fetch(session, None, blocks.append) == {"events": 0} and blocks == [text.encode()]
        assert export_files.send(session, "shop", "a", io.BytesIO(blocks[0]), wait=False) == {"created": 1}
        assert server.bodies[2] == blocks[0] and json.loads(server.bodies[3])["files"] == [{"name": "a", "text": text}]
        with pytest.raises(NoReply):
            export_files.fetch(session, None, blocks.append)
