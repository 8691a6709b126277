"""What is personal stays with its author, on a team's server and in a sync."""

import json

import pytest
from support.api import running
from support.team_server import holder, team_server

from treering.service.features.capture.turn_reach import limit_turn
from treering.service.text.transcripts.model import Finding, Turn

TASTE = "Always reply in lowercase"
TURN = "Why does the zebra importer crash on leap years?"


def say(api, text):
    messages = [{"role": "user", "content": text}, {"role": "assistant", "content": "The zebra parser drops a day."}]
    return api.post("/sessions/s/messages", project=api.project, line="/shop@main", agent="claude", messages=messages)


def reads(api, ids):
    asked = f"{TASTE} {TURN}"
    gets = [
        *("/memories", "/export", "/review", "/garden", "/handoff", "/next", "/ui/data/memories", "/activity"),
        *(f"/search?q={asked}&superseded=true", f"/recall?task={asked}&explain=true"),
        *(f"/recall?task={asked}&as_of=2999-01-01", "/resolve?name=reply in lower"),
        *(f"{route}{key}" for key in ids for route in ("/memories/", "/history/", "/ui/data/memory?id=")),
    ]
    replies = {path: api.http.get(f"{path}{'&' if '?' in path else '?'}project=shop").text for path in gets}
    replies["hook"] = api.post("/injections", session="n", project="shop", opening="start", prompt=asked)["text"]
    context = api.post("/context", project="shop", messages=[{"role": "user", "content": "hello"}])
    return {path for path, text in (replies | {"context": str(context)}).items() if TASTE in text or "zebra" in text}


def test_a_teammate_reads_nothing_personal(tmp_path):
    with team_server(tmp_path) as owner:
        ada, bob = holder(owner, "ada", "shop"), holder(owner, "bob")
        shared = bob.remember("Reply to reviews within a day")
        taste = ada.remember(TASTE, priority="P0", links=[shared], personal=False)
        ada.ok("PATCH", f"/memories/{taste}", {"personal": True})
        ids = [shared, taste, *say(ada, TURN)["created"]]
        assert reads(bob, ids) == set()
        assert {"/memories", "/export", "/handoff", "hook", "context"} <= reads(holder(owner, "ada", "shop"), ids)
        assert not {
            path for path in reads(owner, ids) if path.startswith(("/recall", "/search", "/hand", "hook", "con"))
        }

        for method, path in ("DELETE", ""), ("POST", "/confirm"), ("PATCH", ""):
            bob.refused(404, method, f"/memories/{taste}{path}", {} if method == "PATCH" else None)
        for writer in bob, owner:
            for text in "Never reply in lowercase", TASTE:
                written = writer.post("/memories", project="shop", text=text, kind="preference")
                assert not written["duplicate"] and taste not in json.dumps(written)
        say(bob, "Where is the importer's schedule set?")
        assert "zebra importer" not in bob.get("/handoff")["text"] and "zebra importer" in ada.get("/handoff")["text"]

        ada.refused(409, "POST", f"/memories/{shared}/supersede", {"by": taste, "reason": "mine"})
        ada.refused(422, "PATCH", f"/memories/{ids[-1]}", {"personal": False})
        newer = ada.supersede(taste, "Always reply in capitals", "louder")
        bob.refused(404, "GET", f"/memories/{newer}")
        ada.ok("PATCH", f"/memories/{newer}", {"personal": False})
        assert bob.get(f"/memories/{newer}")["supersedes"] == []


@pytest.fixture
def other(tmp_path, api):
    with running(tmp_path / "other") as other:
        other.project = api.project
        yield other


def sync(api, files, **options):
    report = api.post("/sync", project=api.project, files=files, **options)
    assert report["problems"] == []
    files |= {} if options else report["write"]
    return report


def test_a_sync_sends_only_what_is_shared_and_a_dry_run_nothing(api, other):
    files = {}
    other.remember("Invoices are numbered by year")
    sync(other, files)
    api.remember(TASTE, kind="preference")
    api.remember("Skip the zebra cache", branch="spike")
    limited, plain = api.remember("Use pnpm", paths=["web"]), api.remember("Prefer small commits")
    say(api, TURN)

    def stored():
        return api.app.home.journal.read_bytes(), list(api.app.home.path.glob("sync/*")), api.get("/memories")["total"]

    api.get("/memories")
    before, planned = stored(), sync(api, files, dry_run=True)
    assert stored() == before
    assert {each["id"]: each["text"] for each in planned["outgoing"]} == {
        limited: "Use pnpm",
        plain: "Prefer small commits",
    }
    assert [planned[name] for name in ("created", "personal", "unmerged", "turns")] == [1, 1, 1, 2]
    assert sync(api, files)["outgoing"] == planned["outgoing"]
    assert TASTE not in str(files) and "zebra" not in str(files)
    versions = {body["record"]: body["treering"] for body in map(json.loads, files.values())}
    assert (versions[limited], versions[plain]) == (2, 1)
    sync(other, files)
    assert other.get(f"/memories/{limited}")["paths"] == ["web"]


def test_a_shared_memory_is_withdrawn_and_shared_again(api, other):
    files, memory = {}, api.remember(TASTE, personal=False)

    def theirs(**change):
        api.ok("PATCH", f"/memories/{memory}", change)
        sync(api, files), sync(other, files)
        assert sync(api, files)["write"] == {} and api.get(f"/memories/{memory}")["current"]
        return [other.get(f"/memories/{memory}")[name] for name in ("current", "tags")]

    assert theirs() == [True, []]
    assert theirs(personal=True, tags=["mine"]) == [False, []]
    assert theirs(personal=False) == [True, ["mine"]]


def test_an_export_keeps_a_memorys_reach_and_says_when_it_needs_the_new_version(api, other):
    def version():
        return json.loads(api.get("/export", project=api.project)["text"].partition("\n")[0])["version"]

    api.remember("Prefer small commits")
    assert version() == 1
    memory = api.remember(TASTE, personal=True, paths=["web"], branch="spike")
    assert version() == 2
    other.post(
        "/import",
        project="shop",
        files=[{"name": "all.jsonl", "text": api.get("/export", project=api.project)["text"]}],
    )
    assert [other.get(f"/memories/{memory}")[name] for name in ("personal", "paths", "branch")] == [
        True,
        ["web"],
        "spike",
    ]


@pytest.mark.parametrize(
    ("text", "personal"),
    [(TASTE, True), ("以后都用中文回复", True), ("Always respond with 404", False), ("Always respond in JSON", False)],
)
def test_how_to_talk_to_someone_is_personal(api, text, personal):
    assert api.post("/memories", project=api.project, text=text, kind="constraint")["personal"] is personal


@pytest.mark.parametrize("said", [TASTE, "Always keep your answers short.", "I prefer pytest over unittest."])
def test_a_captured_taste_is_personal_whatever_the_classifier_says(said):
    taste = Finding(said, "constraint", "confirmed", "user", personal=False)
    assert limit_turn(Turn("k", said, ()), [taste], "", imported=False).findings[0].personal


def test_replacing_a_shared_rule_outdates_a_teammates_turn_that_quotes_it(tmp_path):
    with team_server(tmp_path) as owner:
        ada, bob = holder(owner, "ada", "shop"), holder(owner, "bob", "shop")
        rule = bob.remember("Always use the Redis cache for sessions.")
        say(ada, "Always use the Redis cache for sessions.")
        bob.supersede(rule, "Keep sessions in PostgreSQL.", "one server less")
        assert not [item for item in ada.recall("Redis cache")["items"] if item["text"].endswith("for sessions.")]
