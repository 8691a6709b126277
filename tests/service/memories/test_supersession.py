"""A decision is replaced whole: with its constraints, its rejections, its copies and the turns that quote it."""

import pytest
from support.api import section
from support.transcripts import agent, say, stored, user

from treering.service.memories.supersession import keeps_choice
from treering.service.text.claims import restates


def holds(api, memory):
    return api.get(f"/memories/{memory}")["current"]


@pytest.fixture
def decided(api):
    event = api.add("Store")
    return event, api.done(event, "Use SQLite", constraints=["One writer only"], rejected=["JSONL: no locking"])


def by_text(api, old):
    return api.supersede(old, "Use JSONL", "simpler")


def by_memory(api, old):
    return api.post(f"/memories/{old}/supersede", by=api.remember("Use JSONL"), reason="simpler")["id"]


def by_review(api, old):
    new = api.remember("Use JSONL")
    with api.app.store.transaction("relate") as tx:
        tx.link("conflicts_with", new, old)
    return api.post("/review", keep=new, reason="simpler")["id"]


@pytest.mark.both_backends
@pytest.mark.parametrize("door", [by_text, by_memory, by_review])
def test_an_outcome_ends_with_its_constraints_and_becomes_the_rejected_option(api, decided, door):
    event, old = decided
    new = door(api, old)
    view, pack = api.event(event), api.recall(api.add("Export", event))
    assert (view["outcome"], view["constraints"], view["rejected"]) == ("Use JSONL", [], ["Use SQLite: simpler"])
    assert section(pack, "decisions") == [new]
    assert "no locking" not in pack["text"] and "One writer" not in pack["text"]
    api.supersede(new, "Use SQLite", "locking after all")
    assert api.event(event)["rejected"] == ["Use JSONL: locking after all"]


def test_a_constraint_is_carried_over_at_once_or_restored_later(api, decided):
    event, old = decided
    (constraint,), (rejection,) = stored(api, role="constraint"), stored(api, role="rejected")
    api.refused(404, "POST", f"/memories/{old}/supersede", {"text": "Use LMDB", "reason": "x", "carry": ["nothing"]})
    api.post(f"/memories/{old}/supersede", text="Use LMDB", reason="faster", carry=[constraint.id])
    assert (holds(api, constraint.id), holds(api, rejection.id)) == (True, False)
    api.post(f"/memories/{rejection.id}/restore")
    assert api.event(event)["rejected"] == ["JSONL: no locking", "Use SQLite: faster"]


def test_forgetting_the_new_version_lets_the_old_one_come_back_whole(api, decided):
    event, old = decided
    api.ok("DELETE", f"/memories/{by_text(api, old)}")
    api.post(f"/memories/{old}/restore")
    view = api.event(event)
    assert (view["constraints"], view["rejected"]) == (["One writer only"], ["JSONL: no locking"])


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("Use SQLite", "Use SQLite 3.45, in WAL mode", True),
        ("Use SQLite for the sesions", "Use SQLite for the sessions", True),
        ("done", "Use SQLite", True),
        ("Use SQLite", "Use JSONL, because SQLite has one writer", False),
        ("Use SQLite", "SQLite was too slow; use JSONL", False),
        ("Make the calls sync", "Make the calls async", False),
        ("The limit is 200", "The limit is 2000", False),
        ("会话存储用 SQLite", "会话存储用 JSONL", False),
    ],
)
def test_a_rewording_keeps_the_choice(old, new, kept):
    assert keeps_choice(old, new) == kept


@pytest.mark.parametrize(
    ("one", "other", "copy"),
    [
        ("From now on, always use pnpm.", "Use pnpm in this repo", True),
        ("Let's go with SQLite for the session store, since it is simple.", "Sessions are stored in SQLite.", True),
        ("以后会话存储都用 SQLite。", "会话存储使用 SQLite", True),
        ("Always use pnpm in CI.", "Always use pnpm.", False),
        ("Never use pnpm.", "Always use pnpm.", False),
        ("The upload limit is 20 MB.", "The upload limit is 50 MB.", False),
        ("Use SQLite for the metrics store.", "Use SQLite for the session store.", False),
        ("Run the deploy before the migrations.", "Run the migrations before the deploy.", False),
    ],
)
def test_a_copy_says_the_same_and_no_more(one, other, copy):
    assert restates(one, other) == copy


def test_superseding_covers_the_captured_copy_and_the_turns(api):
    echo = "Understood, pnpm is what I will use for installs. The lockfile was out of date, and the build passes again."
    say(api, user("From now on, always use pnpm for installs."), agent(echo))
    old = api.remember("Use pnpm for installs", priority="P0", heading="Tools", paths=[])
    new = api.get(f"/memories/{api.supersede(old, 'Use yarn for installs', 'workspaces')}")
    assert (new["priority"], new["heading"]) == ("P0", "Tools")
    current = [m.text for m in stored(api) if holds(api, m.id)]
    assert current == [echo.replace("installs.", "installs. [no longer holds]"), "Use yarn for installs"]


def test_what_was_remembered_with_a_decision_goes_only_if_it_depends_on_it(api):
    old = api.remember("Use SQLite for the session store", kind="decision")
    gone = api.remember_all(["SQLite must run in WAL mode", "Rejected JSONL for the session store: no locking"])
    kept = api.remember_all(["Sessions expire after 30 days", "The API must return JSON"], kind="constraint")
    api.supersede(old, "Use JSONL for the session store", "simpler")
    assert [holds(api, memory) for memory in (*gone, *kept)] == [False, False, True, True]


def test_terms_for_a_tool_stay_while_something_else_uses_it(api):
    old, *kept = api.remember_all(["Use Redis for the cache", "The job queue must use Redis", "Redis must have TLS"])
    api.supersede(old, "Use Memcached for the cache", "cheaper")
    assert all(holds(api, memory) for memory in kept)


def test_a_new_version_keeps_the_reach_and_leaves_a_copy_of_another_reach(api):
    old = api.remember("Always use pnpm", paths=["packages/a/**"])
    other = api.remember("Use pnpm", paths=["packages/b/**"])
    assert api.get(f"/memories/{api.supersede(old, 'Always use yarn', 'why not')}")["paths"] == ["packages/a/**"]
    assert holds(api, other)


def test_both_sides_of_a_dispute_are_in_the_pack_newest_first(api):
    old = api.remember("Run the migrations before the deploy", priority="P0")
    new = api.remember("Run the deploy before the migrations")
    items = api.recall("choose a font")["items"]
    assert [(item["id"], item["contested"]) for item in items] == [(new, True), (old, True)]
    assert all("may have changed" in item["text"] for item in items)
    assert api.post("/review", keep=new)["priority"] == "P0"
    assert [(item["id"], item["contested"]) for item in api.recall("choose a font")["items"]] == [(new, False)]
