import pytest
from support.transcripts import agent, say, stored, user

from treering.service.features.capture import proposals

SAID = "We keep the invoices in the ledger bucket, because finance audits it."


@pytest.fixture
def doubting(monkeypatch):
    """Nothing is sure enough to be stored."""
    for module in "proposals", "distill":
        monkeypatch.setattr(f"treering.service.features.capture.{module}.SURE", 1.1)


def proposed(api):
    return api.get("/review", project=api.project)["proposals"]


def test_what_is_doubted_is_proposed_and_never_confirmed(api, doubting):
    say(api, user(f"{SAID} Can you run the tests?"), agent("They pass."))
    (proposal,) = proposed(api)
    assert proposal["text"] == SAID
    assert stored(api, certainty="confirmed") == []


@pytest.mark.parametrize("words", ["", "Invoices live in the ledger bucket."])
def test_an_accepted_proposal_is_confirmed_once(api, doubting, words):
    say(api, user(SAID), agent("Noted it down."))
    (proposal,) = proposed(api)
    memory = api.post(f"/proposals/{proposal['id']}", text=words)
    assert (memory["text"], memory["certainty"], memory["priority"]) == (words or SAID, "confirmed", "P1")
    assert not memory["personal"]
    assert proposed(api) == []
    api.refused(409, "POST", f"/proposals/{proposal['id']}", {"accept": True})


def test_a_dropped_proposal_stays_dropped_when_its_turn_grows(api, doubting):
    say(api, user(SAID), agent("Noted it down."))
    (proposal,) = proposed(api)
    note = api.post(f"/proposals/{proposal['id']}", accept=False)
    say(api, agent("And I have moved the old invoices there."))
    assert (note["text"], proposed(api), stored(api, certainty="confirmed")) == (SAID, [], [])


def test_what_is_sure_or_worthless_is_not_proposed(api):
    say(api, user("Never push to main."), agent("Understood."), user("can you run the tests again"), agent("Passed."))
    assert proposed(api) == []
    assert not any(proposals.TAG in memory.tags for memory in stored(api))
