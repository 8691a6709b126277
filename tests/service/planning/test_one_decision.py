"""An event has at most one current decision, and an answer goes to the question that it names."""

from uuid import uuid4

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from support.api import Api, section
from support.in_process import client_of, run
from support.transcripts import files_with

from treering.errors import Conflict
from treering.service.memories import supersession
from treering.service.planning import transitions

CHOICES = [
    "SQLite",
    "Postgres",
    "MySQL",
    "Redis",
    "Mongo",
    "DuckDB",
    "Cassandra",
    "Oracle",
    "Neo4j",
    "LMDB",
    "RocksDB",
    "Firebird",
    "etcd",
]


def ask(api, event, **feedback):
    assert api.post(f"/events/{event}/feedback", feedback=feedback)["accepted"]
    return next(asked for asked in inbox(api) if event in (asked["event"]["id"], *(e["id"] for e in asked["held"])))


def challenge(api, event, decision, reason="Eight workers write"):
    return ask(api, event, result="challenge", decision=decision, reason=reason)


def answer(api, event, text, verdict=None, **fields):
    return api.post(f"/events/{event}/answer", answer=text, verdict=verdict, **fields)["memory"]


def inbox(api):
    return api.get("/inbox", project=api.project)["questions"]


def decisions(api, event):
    return set(section(api.recall(event, peek=True, budget=8000), "decisions"))


def current(api):
    return {memory["id"] for memory in api.get("/memories", project=api.project, superseded=False)["memories"]}


@pytest.fixture
def decided(api):
    basis = api.add("Choose a database")
    return basis, api.done(basis, "SQLite, since there is one writer"), api.add("Add workers", basis)


@pytest.mark.both_backends
def test_a_replacement_ends_the_earlier_upholding_and_outlasts_the_event_that_asked(api, decided):
    basis, old, asker = decided
    sibling = api.add("Add search", basis)
    challenge(api, asker, old)
    upheld = answer(api, asker, "Queue the writes", "uphold")
    challenge(api, asker, old, "The queue is too slow")
    new = answer(api, asker, "Postgres", "supersede")
    assert decisions(api, sibling) == decisions(api, asker) == {new} and upheld not in current(api)

    api.ok("DELETE", f"/events/{asker}")
    assert (api.event(basis)["outcome"], decisions(api, sibling)) == ("Postgres", {new})
    api.post(f"/events/{basis}/reopen")
    anew = api.done(basis, "MySQL, which the host offers")
    assert decisions(api, sibling) == current(api) == {anew}


def test_forgetting_an_asker_lists_all_that_keeps_its_challenge_and_how_to_clear_it(fresh):
    basis, aside = fresh.add("Choose a database"), fresh.add("Store images")
    old, asker = fresh.done(basis, "SQLite, since there is one writer"), fresh.add("Add workers", basis)
    for verdict, text in ("uphold", "Queue the writes"), ("supersede", "Postgres"):
        challenge(fresh, aside, old, "No blobs")
        fresh.post(f"/events/{asker}/feedback", feedback={"result": "challenge", "decision": old, "reason": "quokka"})
        answer(fresh, aside, text, verdict)
    assert fresh.get(f"/memories/{fresh.event(basis)['outcome_id']}")["supersedes"][0]["reason"] == "No blobs; quokka"

    staying = [item["id"] for item in fresh.post("/forget", id=asker)["staying"]]
    assert len(staying) == 3 and old in staying  # with the upholding answer, and the rejected option
    warnings = fresh.ok("DELETE", f"/events/{asker}")["warnings"]
    assert [warning.split()[0] for warning in warnings] == staying
    for memory in sorted(staying, key=old.__eq__):
        fresh.ok("DELETE", f"/memories/{memory}")
    assert (files_with(fresh, "quokka"), fresh.event(basis)["outcome"]) == ([], "Postgres")


def test_forgetting_a_text_lists_a_reason_or_a_question_that_repeats_it(api, decided):
    _, old, asker = decided
    said = "The quokka cluster is lent to us by the harbour office until spring"
    memory = api.remember(said)
    api.supersede(old, "Postgres", said)
    ask(api, asker, result="question", question=f"{said}. And then?")
    assert {old, asker} <= {item["id"] for item in api.post("/forget", id=memory, project=api.project)["staying"]}


def test_an_upholding_comes_back_only_with_its_decision(api, decided):
    _, old, asker = decided
    challenge(api, asker, old)
    upheld = answer(api, asker, "Queue the writes", "uphold")
    new = api.supersede(old, "Postgres", "The queue is too slow")
    assert new in api.refused(409, "POST", f"/memories/{upheld}/restore")["cause"]
    api.post(f"/memories/{new}/undo")
    assert decisions(api, asker) == {old, upheld}


def test_a_replacement_reaches_an_asker_that_does_not_depend_on_the_decision(api, decided):
    _, old, _ = decided
    aside = api.add("Draw a logo")
    challenge(api, aside, old)
    new = answer(api, aside, "Postgres", "supersede")
    assert (decisions(api, aside), api.event(aside)["answers"]) == ({new}, ["Postgres"])


def test_an_answer_against_a_rejection_is_no_rejection(api):
    basis, asker = api.add("Try Mongo"), api.add("Store blobs")
    api.post(f"/events/{basis}/abandon", reason="It has no transactions")
    challenge(api, asker, basis)
    new = answer(api, asker, "Use Mongo after all", "supersede")
    assert (decisions(api, asker), api.event(basis)["reason"]) == ({new}, "It has no transactions")


def test_a_replacement_that_an_earlier_release_stored_as_the_askers_is_treated_alike(api, decided):
    basis, old, asker = decided
    with api.app.store.transaction("answer") as tx:
        event, decision = tx.reader.event(asker), tx.reader.memory(old)
        upheld = transitions.produce(tx, event, "answer", f"Keep it\n\nThis upholds {old}, which was challenged: x")
        tx.link("about", upheld.id, basis)
        new = transitions.produce(tx, event, "answer", "Postgres")
        tx.link("about", new.id, basis)
        supersession.supersede(tx, decision, new, "Eight workers write")
    assert decisions(api, basis) == {new.id}
    api.ok("DELETE", f"/events/{asker}")
    assert api.event(basis)["outcome"] == "Postgres"
    api.post(f"/events/{basis}/reopen")
    assert {api.done(basis, "MySQL, which the host offers")} == current(api)


@pytest.mark.both_backends
def test_an_answer_to_a_question_that_is_no_longer_open_is_refused(api):
    event = api.add("Send receipts")
    first = ask(api, event, result="question", question="Which mail service?")["question_id"]
    answer(api, event, "Postmark")  # as released callers do, naming no question
    late = {"answer": "Mailgun", "question_id": first}
    assert "Postmark" in api.refused(409, "POST", f"/events/{event}/answer", late)["cause"]
    second = ask(api, event, result="question", question="May I delete the old receipts?")["question_id"]
    assert "delete the old receipts" in api.refused(409, "POST", f"/events/{event}/answer", late)["cause"]
    answer(api, event, "No", question_id=second)
    assert ask(api, event, result="question", question="Which mail service?")["question_id"] != first


def test_the_command_and_the_client_name_a_question(api):
    event = api.add("Send receipts")
    question = ask(api, event, result="question", question="Which mail service?")["question_id"]
    assert question in run(api, "inbox").out
    assert run(api, "inbox", "answer", question, "Postmark").code == 0
    ask(api, event, result="question", question="May I delete the old receipts?")
    assert "no longer open" in run(api, "inbox", "answer", question, "Mailgun").err
    with client_of(api) as client:
        with pytest.raises(Conflict, match="no longer open"):
            client.answer(event, "Mailgun", question_id=question)
        assert client.answer(event, "No", question_id=client.inbox()[0].question_id).ready


def test_a_further_reason_makes_a_challenge_another_question(api, decided):
    _, old, asker = decided
    seen, aside = challenge(api, asker, old)["question_id"], api.add("Store images")
    api.post(f"/events/{aside}/feedback", feedback={"result": "challenge", "decision": old, "reason": "No blobs"})
    refusal = api.refused(409, "POST", f"/events/{asker}/answer", {"answer": "Keep it", "question_id": seen})
    assert "No blobs" in refusal["cause"]
    answer(api, aside, "Keep it", question_id=inbox(api)[0]["question_id"])
    assert inbox(api) == []


class Decisions(RuleBasedStateMachine):
    """Changes one event's decision through every door. The model is the decision, and the answers that uphold it."""

    def __init__(self, api):
        super().__init__()
        self.api = api = Api(api.app, api.http, uuid4().hex)
        self.choices = (f"{name} {number}" for number in range(9) for name in CHOICES)
        self.basis = api.add("Choose a database")
        self.watcher, self.askers = api.add("Write the docs", self.basis), []
        self.decision, self.upholds = api.done(self.basis, next(self.choices)), {}

    def replaced(self, decision):
        self.decision, self.upholds = decision, {}

    def challenged(self, upstream):
        self.askers.append(asker := self.api.add(f"Step {uuid4().hex}", *[self.basis] * upstream, force=True))
        return asker, challenge(self.api, asker, self.decision)["question_id"]

    @precondition(lambda self: self.decision)
    @rule(upstream=st.booleans())
    def uphold(self, upstream):
        asker, question = self.challenged(upstream)
        self.upholds[asker] = answer(self.api, asker, "It stays", "uphold", question_id=question)

    @precondition(lambda self: self.decision)
    @rule(upstream=st.booleans())
    def replace_by_an_answer(self, upstream):
        asker, question = self.challenged(upstream)
        self.replaced(answer(self.api, asker, next(self.choices), "supersede", question_id=question))

    @precondition(lambda self: self.decision)
    @rule(stored_first=st.booleans())
    def supersede(self, stored_first):
        text = next(self.choices)
        how = {"by": self.api.remember(text, kind="decision")} if stored_first else {"text": text}
        self.replaced(self.api.post(f"/memories/{self.decision}/supersede", reason="faster", **how)["id"])

    @precondition(lambda self: self.askers)
    @rule()
    def forget_an_asker(self):
        self.api.ok("DELETE", f"/events/{self.askers[-1]}")
        self.upholds.pop(self.askers.pop(), None)

    @precondition(lambda self: self.decision)
    @rule(forget=st.booleans())
    def drop_the_decision(self, forget):
        if forget:
            self.api.ok("DELETE", f"/memories/{self.decision}")
        else:
            self.api.ok("PUT", f"/marks/{self.decision}", {"mark": "wrong"})
        self.replaced(None)

    @rule()
    def decide_anew(self):
        self.api.post(f"/events/{self.basis}/reopen")
        self.replaced(self.api.done(self.basis, next(self.choices)))

    @invariant()
    def only_the_last_decision_holds(self):
        expected = {self.decision, *self.upholds.values()} - {None}
        with self.api.app.store.read() as reader:
            stored = (m for m in reader.memories_in(self.api.project) if m.role != "rejected")
            assert {memory.id for memory in stored if reader.is_current(memory.id)} == expected
        assert self.api.event(self.basis)["outcome_id"] == self.decision
        assert decisions(self.api, self.watcher) == expected


def test_one_decision_is_current_whatever_the_order(fresh):
    run_state_machine_as_test(lambda: Decisions(fresh), settings=settings(max_examples=8, stateful_step_count=8))
