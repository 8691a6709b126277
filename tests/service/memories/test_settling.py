"""A new version takes the old one's place whole by every door, and a settled conflict can be opened again."""

import pytest
from support.api import section
from support.in_process import client_of, run

RULES = "---\npaths: tests/**/*.py\n---\n## In tests only\n\n- Never use a timeout over 30 s.\n"
OLD, NEW = "The request timeout is 30 s.", "The request timeout is 60 s."


def memory(api, key):
    return api.get(f"/memories/{key}")


def in_conflict(api, new, old):
    with api.app.store.transaction("relate") as tx:
        if old not in tx.reader.conflicts(new):
            tx.link("conflicts_with", new, old)
    return new


def by_text(api, old, text):
    return api.supersede(old, text, "slower machines")


def by_memory(api, old, text):
    return api.post(f"/memories/{old}/supersede", by=api.remember(text), reason="slower machines")["id"]


def by_review(api, old, text):
    return api.post("/review", keep=in_conflict(api, api.remember(text), old))["id"]


def by_answer(api, old, text):
    asker = api.add("Test the upload")
    api.post(f"/events/{asker}/feedback", feedback={"result": "challenge", "decision": old, "reason": "Too short"})
    return api.post(f"/events/{asker}/answer", answer=text, verdict="supersede")["memory"]


@pytest.mark.parametrize("door", [by_text, by_memory, by_review, by_answer])
def test_an_imported_rule_keeps_its_heading_scope_and_rank(api, door):
    api.post("/import", project=api.project, files=[{"name": ".claude/rules/tests.md", "text": RULES}])
    (old,) = (each for each in api.get("/memories", project=api.project)["memories"] if "30 s" in each["text"])
    old = api.ok("PATCH", f"/memories/{old['id']}", {"priority": "P0", "tags": ["ci"]})
    assert (old["heading"], old["paths"]) == ("In tests only", ["tests/**/*.py"])
    new = memory(api, door(api, old["id"], "Never use a timeout over 90 s."))
    place = ("heading", "paths", "priority", "kind", "tags")
    assert [new[name] for name in place] == [old[name] for name in place]
    (line,) = (item["text"] for item in api.recall("tests/test_a.py")["items"] if item["section"] == "rules")
    assert line.startswith("In tests only: Never use a timeout over 90 s. (only in tests/**/*.py)")
    assert section(api.recall("Edit it", file="src/app.py"), "rules") == []


def test_a_pinned_outcome_stays_a_rule_when_it_is_decided_anew(api):
    event = api.add("Choose the timeout")
    api.ok("PATCH", f"/memories/{api.done(event, OLD)}", {"priority": "P0"})
    api.post(f"/events/{event}/reopen")
    assert memory(api, api.done(event, NEW))["priority"] == "P0"


def test_a_rule_that_loses_to_a_global_memory_stays_a_rule_of_its_project_only(fresh):
    old, new = fresh.remember(OLD, priority="P0"), fresh.remember(NEW, project="global")
    kept = fresh.post("/review", keep=in_conflict(fresh, new, old))
    assert (kept["text"], section(fresh.recall("Draw a logo"), "rules")) == (NEW, [kept["id"]])
    assert section(fresh.recall("Draw a logo", project="blog"), "rules") == []
    fresh.post("/review/undo", memory=old)
    assert (memory(fresh, old)["conflicts"][0]["id"], memory(fresh, kept["id"])["current"]) == (new, False)


def test_a_promoted_lesson_keeps_its_scope(fresh):
    lesson = fresh.remember("Freeze the clock.", kind="lesson", paths=["tests"])
    assert fresh.post(f"/memories/{lesson}/promote")["paths"] == ["tests"]


@pytest.mark.both_backends
@pytest.mark.parametrize("both", [False, True])
def test_undoing_a_settlement_leaves_all_as_it_was(api, both):
    event = api.add("Call the bank")
    old = api.remember(OLD, priority="P0", heading="HTTP", kind="constraint", tags=["net"], about=[event])
    new = in_conflict(api, api.remember(NEW), old)
    before = api.get("/memories", project=api.project)

    for _ in range(2):  # as a double click does
        kept = api.post("/review", keep=new, other=old, both=both)
    assert (kept["priority"], kept["conflicts"], memory(api, old)["current"]) == ("P1" if both else "P0", [], both)
    api.refused(409, "POST", "/review", {"keep": old, "other": new})
    assert api.post("/review/undo", memory=old)["conflicts"][0]["id"] == new
    assert api.get("/memories", project=api.project) == before
    api.refused(409, "POST", "/review/undo", {"memory": new})
    assert api.post("/review", keep=old)["supersedes"][0]["id"] == new


def test_the_command_and_the_client_undo_a_settlement(api):
    old = api.remember(OLD)
    new = in_conflict(api, api.remember(NEW), old)
    assert run(api, "review", "keep", new).code == 0
    assert OLD in run(api, "review", "undo", new).out
    with client_of(api) as client:
        client.settle(old)
        assert client.undo_settlement(new, old).current


def test_an_undo_keeps_what_was_changed_since_and_revives_nothing_under_a_later_version(api):
    old = api.remember(OLD, priority="P0", tags=["net"])
    new = api.post("/review", keep=in_conflict(api, api.remember(NEW), old))["id"]
    api.ok("PATCH", f"/memories/{new}", {"tags": ["mine"]})
    undone = api.post("/review/undo", memory=new)
    assert (undone["priority"], undone["tags"]) == ("P1", ["mine"])

    api.post("/review", keep=new)
    latest = api.supersede(new, "The request timeout is 5 s.", "a faster bank")
    assert latest in api.refused(409, "POST", "/review/undo", {"memory": old})["cause"]
