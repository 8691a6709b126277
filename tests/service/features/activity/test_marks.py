"""Ranking learns from marks, and each can be taken back."""

import itertools

import pytest
from support.api import section
from support.history import History
from support.in_process import client_of, run

FIVE = "Refund webhooks from the payment provider are retried five times with exponential backoff."
SIGNED = "Refund webhooks are signed, and the handler rejects one whose signature is older than an hour."
QUESTION = "How often are the refund webhooks retried?"
_sessions = itertools.count()


def unasked(api, prompt="", **fields):
    return api.post("/injections", session=f"s{next(_sessions)}", project=api.project, prompt=prompt, **fields)["items"]


def mark(api, item, verdict, **fields):
    return api.ok("PUT", f"/marks/{item}", {"mark": verdict, **fields})


@pytest.mark.both_backends
@pytest.mark.parametrize("verdict", ["wrong", "noisy", "useful"])
def test_a_mark_changes_the_answers_and_taking_it_back_restores_them_exactly(api, verdict):
    def answers():
        hits = api.get("/search", q=QUESTION, project=api.project, peek=True)
        return hits, api.recall(QUESTION, peek=True, explain=True), unasked(api, QUESTION)

    five, _ = api.remember_all([FIVE, SIGNED])
    before = answers()
    assert run(api, "mark", five, verdict).code == 0
    assert answers() != before
    assert five in run(api, "activity", "--marks").out
    assert run(api, "unmark", five).code == 0
    assert answers() == before


def test_a_noisy_item_stays_away_from_like_prompts_and_is_still_found_when_asked_for(api):
    five, signed = api.remember_all([FIVE, SIGNED])
    assert unasked(api, QUESTION)[0] == api.search(QUESTION)[0] == five
    assert mark(api, five, "noisy")["prompts"] == [QUESTION]
    assert five not in unasked(api, "how often are refund webhooks retried, again")
    assert api.search(QUESTION) == [signed, five]
    on_the_spot = "Does the payment provider use exponential backoff, five times?"
    assert five in unasked(api, on_the_spot)
    for prompt in "Draw a logo", "Rent a warehouse":
        mark(api, five, "noisy", prompt=prompt)
    assert five not in unasked(api, on_the_spot)


def test_a_useful_item_comes_for_a_like_prompt_that_would_not_have_brought_it(api):
    _, tunnel = api.remember_all([FIVE, "Start the tunnel before any local run."])
    assert tunnel not in unasked(api, QUESTION)
    with client_of(api) as client:
        client.mark(tunnel, "useful", prompt=QUESTION)
    assert tunnel in unasked(api, "how often are refund webhooks retried, again")
    assert tunnel not in unasked(api, "Which backoff does the payment provider use?")


def test_a_noisy_rule_or_decision_leaves_the_opening_but_not_a_recall(api):
    rule, database = api.remember("Never edit a merged migration.", priority="P0"), api.add("Choose the database")
    outcome = api.done(database, "PostgreSQL, because orders need transactions")
    mark(api, rule, "noisy")
    assert unasked(api, opening="start") == []
    task = api.add("Draw the checkout page", database)
    assert unasked(api, opening="start") == [task, outcome]
    mark(api, outcome, "noisy")
    assert unasked(api, opening="start") == [task]
    assert section(api.recall(task), "rules") == [rule]


def test_a_wrong_memory_goes_with_its_copy_and_does_not_revive_what_it_replaced(api):
    old = api.remember("Orders are kept in MySQL.")
    wrong = api.supersede(old, "Orders are kept in MongoDB.", "a guess")
    api.remember("Orders are kept in MongoDB.", ref="copy")
    assert f"treering undo {wrong}" in run(api, "mark", "wrong", wrong).err
    assert api.search("Where are orders kept?") == [] and api.recall("Where are orders kept?")["text"] == ""
    assert [item["id"] for item in api.post(f"/memories/{wrong}/undo")["restored"]] == [old]
    assert api.search("Where are orders kept?") == [old]
    mark(api, wrong, "useful")  # in place of the other mark
    assert api.get(f"/memories/{old}")["superseded_by"] == wrong


def test_undoing_a_new_outcome_restores_the_old_one_with_what_came_with_it(api):
    store = api.add("Choose the session store")
    task = api.add("Build the login", store)
    old = api.done(store, "Use SQLite", constraints=["Open SQLite in WAL mode"], rejected=["JSONL: no locking"])
    before = api.recall(task, peek=True)["text"]
    new = api.supersede(old, "Use JSONL", "simpler")
    after = api.recall(task, peek=True)["text"]
    api.post(f"/memories/{new}/undo")
    assert api.recall(task, peek=True)["text"] == before != after
    api.ok("DELETE", f"/marks/{new}")
    assert api.recall(task, peek=True)["text"] == after


def test_a_wrong_memory_takes_the_short_turn_that_it_rewords(api):
    with api.app.store.transaction("capture") as tx:
        said = {"project": api.project, "source": "session:s1#1", "author": "user"}
        turn = tx.memory(None, text="bump it to 5000", thread="session:s1", **said).id
        limit = tx.memory(None, text="The upload limit is 5000 files.", **said).id
    mark(api, limit, "wrong")
    assert not api.get(f"/memories/{turn}")["current"]
    api.ok("DELETE", f"/marks/{limit}")
    assert api.get(f"/memories/{turn}")["current"]


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("The upload limit is 2000 files.", "bump the upload limit to 5000"),
        (
            "We use SQLite for the session store.",
            "From now on, always use JSONL instead of SQLite for the session store.",
        ),
    ],
    ids=["value", "choice"],
)
def test_an_undone_change_of_mind_stays_undone_when_its_turn_grows(api, old, said):
    kept = api.remember(old, kind="decision", certainty="confirmed")
    turn = [{"role": "user", "content": said}, {"role": "assistant", "content": "I have changed it in the code."}]
    api.post("/sessions/s1/messages", project=api.project, messages=turn)
    api.post(f"/memories/{api.get(f'/memories/{kept}')['superseded_by']}/undo")
    turn.append({"role": "assistant", "content": "All of the tests pass with that change as well."})
    api.post("/sessions/s1/messages", project=api.project, messages=turn)
    assert section(api.recall(old), "related") == [kept]


def test_restoring_a_wrong_memory_ends_its_mark(api):
    five = api.remember(FIVE)
    mark(api, five, "wrong")
    api.post(f"/memories/{five}/restore")
    assert unasked(api, QUESTION) == [five] and api.get("/marks", project=api.project)["marks"] == []


def test_a_wrong_commit_is_left_out_though_it_cannot_be_retracted(api):
    history = History(api)
    history.commit("Retry refund webhooks five times", "refunds/webhooks.py")
    history.commit("Draw the logo", "logo.svg")
    history.send()
    commit = api.recall(QUESTION)["items"][0]["id"]
    api.refused(409, "POST", f"/memories/{commit}/undo")
    mark(api, commit, "wrong")
    assert commit not in [item["id"] for item in api.recall(QUESTION)["items"]]


def test_bad_marks_are_refused_with_their_cause(api):
    old = api.remember(FIVE)
    new = api.supersede(old, "Refund webhooks are retried nine times.", "five was too few")
    assert new in api.refused(409, "PUT", f"/marks/{old}", {"mark": "wrong"})["detail"]
    assert "not marked" in api.refused(409, "DELETE", f"/marks/{new}")["cause"]
    api.refused(404, "PUT", "/marks/m000000000000", {"mark": "noisy"})
    api.refused(422, "POST", f"/memories/{api.add('Draw a logo')}/undo")
    assert "wrong, noisy or useful" in run(api, "mark", new, "bad").err
