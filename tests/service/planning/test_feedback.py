import jsonschema
import pytest
from support.api import running, section

pytestmark = pytest.mark.both_backends


def report(api, event, result, *, limits=None, **fields):
    token = api.post(f"/events/{event}/lease", agent="runner")["lease"]
    return api.post(f"/events/{event}/feedback", lease=token, feedback={"result": result, **fields}, **limits or {})


def inbox(api):
    return api.get("/inbox", project=api.project)["questions"]


def ready(api):
    return {event["id"] for event in api.get("/events", project=api.project, status="ready")["events"]}


def test_done_stores_what_was_decided_and_never_as_a_persons_word(api):
    first = api.add("Choose a database")
    second = api.add("Write migrations", first)
    verdict = report(
        api,
        first,
        "done",
        outcome="Postgres, for row-level security",
        constraints="Every table has a tenant column",
        rejected=[{"option": "MySQL", "why": "no RLS"}, "Mongo"],
        lessons=["The image needs a locale"],
        events=["Set up backups"],
        certainty="confirmed",
        priority="P0",
    )
    assert verdict["accepted"]
    assert (verdict["event"]["rejected"], verdict["event"]["agent"]) == (["MySQL: no RLS", "Mongo"], "runner")
    memories = api.get("/memories", project=api.project)["memories"]
    assert [(m["certainty"], m["priority"], m["author"]) for m in memories] == [("inferred", "P1", "runner")] * 5
    assert all(word in api.recall(second)["text"] for word in ("Postgres", "tenant column", "MySQL", "locale"))
    assert api.event(verdict["created"][0])["depends_on"] == [first]
    assert api.get("/runs", project=api.project)["recent"][0]["result"] == "done"


@pytest.mark.parametrize(
    "feedback",
    [
        *({"result": "done", "outcome": text} for text in ("done", "完成", "", "choose a database.", 7)),
        *(None, "done", [], {}, {"result": ["done"]}, {"result": "perhaps"}, {"result": "split", "into": [3]}),
        *({"result": result} for result in ("split", "blocked", "abandon", "challenge", "question")),
        {"result": "blocked", "depends_on": ["No such event"]},
        {"result": "challenge", "decision": "Choose a database", "reason": "It has none yet"},
    ],
)
def test_bad_feedback_is_an_attempt_with_its_reason_in_the_next_pack(api, feedback):
    event = api.add("Choose a database")
    problem = api.post("/feedback-check", feedback=feedback, event=event)["problem"]
    assert api.event(event)["attempts"] == 0
    verdict = api.post(f"/events/{event}/feedback", feedback=feedback)
    assert (verdict["accepted"], verdict["event"]["ready"], verdict["event"]["attempts"]) == (False, True, 1)
    assert problem
    assert problem == verdict["reason"]
    assert problem in api.recall(event)["text"]


@pytest.mark.parametrize("outcome", ["Wrote a.txt", "改用 Redis", "Choose a database: Postgres"])
def test_a_short_outcome_with_content_is_accepted_in_other_spellings_too(api, outcome):
    feedback = {"Status": "Completed", "summary": outcome, "rejectedOptions": None}
    assert api.post("/feedback-check", feedback=feedback) == {"problem": ""}
    assert api.post(f"/events/{api.add('Choose a database')}/feedback", feedback=feedback)["accepted"]


def test_the_schema_is_published(api):
    validator = jsonschema.Draft202012Validator(api.get("/feedback-schema"))
    assert validator.is_valid({"result": "split", "into": ["One", {"title": "Two", "depends_on": ["One"]}]})
    assert not validator.is_valid({"result": "done"})


def test_a_split_finishes_with_its_parts(api):
    goal = api.add("Launch")
    whole = api.add("Build the shop", parent=goal)
    later = api.add("Announce it", whole)
    pay, cart = report(api, whole, "split", into=[{"title": "Payment", "depends_on": "Cart"}, "Cart"])["created"]
    assert ready(api) == {cart}
    report(api, cart, "done", outcome="The cart lives in a cookie")
    report(api, pay, "abandon", reason="Customers pay by invoice")
    assert api.event(whole)["status"] == "done"
    assert ready(api) == {goal, later}


def test_blocked_waits_and_a_cycle_or_too_much_growth_changes_nothing(api):
    event = api.add("Send receipts")
    later = api.add("Announce it", event)
    cycle = report(api, event, "blocked", events=["Buy a domain"], depends_on=[later], lessons=["DNS is slow"])
    growth = report(api, event, "split", into=["Layout", "Delivery"], limits={"max_new_events": 1})
    assert ("cycle" in cycle["reason"], "limit" in growth["reason"]) == (True, True)
    assert [api.get(path, project=api.project)["total"] for path in ("/events", "/memories")] == [2, 0]
    (domain,) = report(api, event, "blocked", events=["Buy a domain"])["created"]
    assert ready(api) == {domain}
    api.done(domain, "Bought shop.example")
    assert "nothing to wait for" in report(api, event, "blocked", depends_on=[domain])["reason"]


def test_after_the_limit_a_person_is_asked_while_other_work_goes_on(api):
    event, other = api.add("Send receipts"), api.add("Write the docs")
    log = "The check failed.\n" + "collecting\n" * 2000 + "AssertionError: no SMTP host"
    report(api, event, "failed", reason=log, limits={"max_attempts": 2})
    assert all(part in api.recall(event)["text"] for part in ("The check failed.", "AssertionError: no SMTP host"))
    report(api, event, "failed", reason="Still no host", limits={"max_attempts": 2})
    (asked,) = inbox(api)
    assert (asked["kind"], "Still no host" in asked["question"], ready(api)) == ("attempts", True, {other})
    api.refused(409, "POST", f"/events/{event}/lease", {"agent": "runner"})
    assert "treering inbox" in api.get("/next", project=api.project)["note"]
    view = api.post(f"/events/{event}/answer", answer="The host is mail.internal")
    assert (view["ready"], view["attempts"], inbox(api)) == (True, 0, [])


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (
            "==== ERRORS ====\n____ test_error_page ____\n    raise KeyError(x)\nE   KeyError: 'slug'",
            "KeyError: 'slug'",
        ),
        ("--- FAIL: TestCart (0.00s)\nFAIL\nexit status 1", "--- FAIL: TestCart (0.00s)"),
        ("--- FAIL: TestAdd\n    add_test.go:9: got 3, want 2\nFAIL", "--- FAIL: TestAdd add_test.go:9: got 3, want 2"),
        ("> jest\n\nFAIL cart.js\n\n  Expected: 2\n  Received: 3\nTime: 1 s", "FAIL cart.js Expected: 2 Received: 3"),
        ("coverage is 71%\nthat is under 80%\n=========", "that is under 80%"),
    ],
)
def test_a_failed_check_is_summed_up_by_its_error(api, log, error):
    event = api.add("Publish the post")
    noise = "=" * 30 + " test session starts " + "=" * 30 + "\n" + "collecting ...\n" * 60
    failure = f"The check `make` failed (status 1):\n{noise}{log}"
    api.post(f"/events/{event}/feedback", feedback={"result": "failed", "reason": failure}, max_attempts=1)
    summary, (asked,) = f"The check `make` failed (status 1): {error}", inbox(api)
    assert api.get("/runs", project=api.project)["recent"][0]["text"] == summary
    assert asked["question"].endswith(summary) and asked["failure"] == failure
    assert summary in api.recall(event, budget=150)["text"]


def test_an_answer_is_confirmed_and_reaches_the_event_and_its_dependants(api):
    event = api.add("发送收据")
    later = api.add("Announce it", event)
    report(api, event, "question", question="用哪家邮件服务？")
    api.refused(422, "POST", f"/events/{event}/answer", {"answer": " "})
    memory = api.get(f"/memories/{api.post(f'/events/{event}/answer', answer='用 Postmark')['memory']}")
    assert (memory["certainty"], "Postmark" in memory["text"], "哪家" in memory["text"]) == ("confirmed", True, True)
    api.refused(409, "POST", f"/events/{event}/answer", {"answer": "Again"})
    report(api, event, "done", outcome="Receipts go out as plain text")
    assert memory["id"] in section(api.recall(later), "decisions")
    api.post(f"/events/{event}/reopen")
    assert memory["id"] in section(api.recall(event), "decisions")


@pytest.fixture
def challenged(api):
    basis = api.add("Choose a database")
    decision = api.done(basis, "SQLite, since there is one writer")
    schema = api.add("Write the schema", basis)
    api.done(schema, "Three tables")
    asker, sibling, free = api.add("Add workers", basis), api.add("Add search", schema), api.add("Draw a logo")
    assert report(api, asker, "challenge", decision="Choose a database", reason="Eight workers write")["accepted"]
    return basis, decision, asker, sibling, free


@pytest.mark.parametrize(
    ("answer", "verdict", "replaced"),
    [
        ("Keep it, and queue the writes instead", None, False),
        ("Queue the writes", None, False),
        ("改用 Postgres", None, True),
        ("Postgres, for its many writers", "supersede", True),
    ],
)
def test_one_answer_settles_a_challenge_and_releases_all(api, challenged, answer, verdict, replaced):
    basis, decision, asker, sibling, free = challenged
    newcomer = api.add("Add reports", basis)
    assert ready(api) == {free}
    (asked,) = inbox(api)
    assert {event["id"] for event in asked["held"]} == {sibling, newcomer}
    assert "challenged, and under review: Eight workers write" in api.recall(sibling)["text"]
    assert api.get(f"/memories/{decision}")["challenge"]["event"] == asker
    assert api.event(basis)["challenged"][0]["decision"] == decision

    reply = api.post(f"/events/{asker}/answer", answer=answer, verdict=verdict)
    assert set(reply["released"]) == ready(api) - {free} == {asker, sibling, newcomer}
    assert api.get(f"/memories/{decision}")["superseded_by"] == (reply["memory"] if replaced else None)
    pack = api.recall(sibling)
    assert reply["memory"] in section(pack, "decisions")
    assert (decision in section(pack, "decisions"), "under review" in pack["text"]) == (not replaced, False)


def test_two_challenges_are_one_question_which_lapses_with_its_decision(api, challenged):
    _, decision, asker, sibling, free = challenged
    report(api, free, "challenge", decision=decision, reason="It has no blobs")
    (asked,) = inbox(api)
    assert all(reason in asked["question"] for reason in ("Eight workers", "no blobs"))
    api.supersede(decision, "Postgres", "Several writers")
    assert (inbox(api), ready(api)) == ([], {asker, sibling, free})


def test_forget_leaves_none_of_these_texts(fresh):
    event = fresh.add("Send receipts")
    report(fresh, event, "failed", reason="quokka failure", lessons=["quokka lesson"])
    report(fresh, event, "question", question="Which quokka?")
    fresh.post(f"/events/{event}/answer", answer="The small quokka")
    report(fresh, event, "question", question="Another quokka?")
    fresh.app.maintenance.run_tasks()
    fresh.ok("DELETE", f"/events/{event}")
    assert (inbox(fresh), fresh.get("/runs")["recent"]) == ([], [])
    assert [p for p in fresh.app.home.path.rglob("*") if p.is_file() and b"quokka" in p.read_bytes()] == []


@pytest.mark.slow
def test_questions_travel_and_leases_do_not(tmp_path):
    with running(tmp_path / "a") as here, running(tmp_path / "b") as synced, running(tmp_path / "c") as copy:
        basis = here.add("Choose a database")
        here.done(basis, "SQLite, since there is one writer")
        asker, leased = here.add("Add workers", basis), here.add("Draw a logo")
        report(here, asker, "failed", reason="The database is locked")
        report(here, asker, "challenge", decision=basis, reason="Eight workers write")
        token = here.post(f"/events/{leased}/lease", agent="runner")["lease"]

        text = here.get("/export")["text"]
        assert copy.post("/import", project="shop", files=[{"name": "all.jsonl", "text": text}])["problems"] == []
        assert (copy.event(asker)["attempts"], copy.event(asker)["failure"]) == (1, "The database is locked")
        files = here.post("/sync", project="shop")["write"]
        assert synced.post("/sync", project="shop", files=files)["problems"] == []
        assert token not in text + str(files)
        for other in copy, synced:
            assert (inbox(other), ready(other)) == (inbox(here), {leased})

        synced.post(f"/events/{asker}/answer", answer="Keep it")
        files |= synced.post("/sync", project="shop", files=files)["write"]
        here.post("/sync", project="shop", files=files)
        assert (inbox(here), ready(here)) == ([], {asker})
        assert "Keep it" in here.recall(asker)["text"]
        here.post(f"/events/{leased}/renew", lease=token)
