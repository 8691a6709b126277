import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from support.api import Api
from support.transcripts import agent, files_with, lines, say, spool, stored, texts, tool, user

from treering.service.features.capture.checkpoint import checkpoint_path
from treering.service.text.transcripts.model import Finding

RULE, FACT = "Never push straight to the release branch.", "The staging database is reset every night at two."
ASK, ANSWER = "Which port does the gateway listen on?", "The gateway listens on port 8443, behind the balancer."
LATER = [user("Describe the queues of the billing service"), agent("It has one queue for each kind of invoice.")]
TALK = [user(RULE), agent("I will open pull requests instead."), user(FACT), agent("Then the seeds run after two.")]


def rows(*messages, minute=0):
    start = datetime(2026, 3, 2, 10, minute, tzinfo=UTC)
    times = ((start + timedelta(seconds=n)).isoformat() for n in range(len(messages)))
    return [
        {"type": message["role"], "message": message, "uuid": str(uuid.uuid4()), "timestamp": at}
        for message, at in zip(messages, times, strict=True)
    ]


def text_of(records, session):
    return lines(record | {"sessionId": session} for record in records)


@pytest.fixture
def live(api, tmp_path):
    def capture(records, session="s1", into=api):
        (path := tmp_path / f"{session}.jsonl").write_text(text_of(records, session))
        spool(into, path, session)

    return capture


def imported(api, records, session="s1"):
    return api.post("/import", project=api.project, files=[{"name": "a.jsonl", "text": text_of(records, session)}])


def as_released(api, session="s1"):
    """Leaves of a checkpoint what 0.3.0 wrote."""
    files, path = api.app.backend.files, checkpoint_path(api.project, session)
    saved = json.loads(files.read(api.project, path))
    fields = "prompt", "number", "signs", "steps", "whole", "open"
    saved["seen"] = [{name: seen[name] for name in fields} for seen in saved["seen"]]
    files.write(api.project, path, json.dumps(saved).encode())


@pytest.mark.both_backends
@pytest.mark.parametrize("changed", [{}, {"uuid": "a new id"}, {"timestamp": "2026-03-03T00:00:00Z"}])
def test_a_fork_adds_its_new_turn_and_revives_nothing(api, live, changed):
    live(talk := rows(*TALK))
    api.ok("DELETE", f"/memories/{stored(api, text=FACT, priority='P2')[0].id}")
    api.supersede(stored(api, priority="P0")[0].id, "Hot fixes may go to the release branch.", "on call")
    before = texts(api)
    live([record | changed for record in talk] + rows(*LATER, minute=5), "fork")
    assert texts(api) == [*before, *(message["content"] for message in LATER)]
    assert RULE not in [hit["text"] for hit in api.get("/search", q=RULE, project=api.project)["hits"]]


def test_a_session_that_was_forgotten_whole_stays_so_in_a_fork(api, live):
    live(talk := rows(user(ASK), agent(ANSWER)))
    for memory in stored(api):
        api.ok("DELETE", f"/memories/{memory.id}")
    live(talk, "fork")
    assert not stored(api) and not files_with(api, "behind the balancer")


def test_a_fork_sent_in_parts_to_a_server_is_known_too(api):
    talk = [record["message"] | {"timestamp": record["timestamp"]} for record in rows(*TALK)]
    say(api, *talk)
    assert [say(api, *part, session="fork")["turns"] for part in (talk[:2], talk[2:], LATER)] == [0, 0, 1]


def test_a_turn_that_the_fork_stored_first_is_not_stored_by_its_parent(api, live):
    talk = rows(*TALK)
    live(talk[:2])
    live(talk, "fork")
    before = texts(api)
    live(talk)
    assert texts(api) == before


def test_the_same_words_at_another_time_are_another_turn(api, live):
    live(rows(user(ASK), agent(ANSWER)))
    live(rows(user(ASK), agent(ANSWER), minute=1), "s2")
    assert texts(api, author="user") == [ASK, ASK]


def test_a_prompt_that_was_interrupted_does_not_swallow_its_repetition(api, live):
    live(talk := rows(user(ASK), *LATER))
    live(talk + rows(user(ASK), agent(ANSWER), minute=1))
    assert texts(api)[-2:] == [ASK, ANSWER]


def test_captured_turns_stay_in_their_project_and_imported_ones_do_not(api, live):
    other, third = (Api(api.app, api.http, f"{name} {api.project[-90:]}") for name in ("other", "third"))
    live(talk := rows(*TALK))
    report = imported(other, talk)
    assert (report["created"], report["unchanged"]) == (0, 2) and api.project in report["warnings"][0]
    live(talk + rows(*LATER, minute=5), "fork", other)
    assert texts(other) == [message["content"] for message in LATER]
    old = rows(user(ASK), agent(ANSWER), minute=9)
    assert imported(other, old, "old")["created"] == imported(third, old, "old")["created"] == 2


def test_a_session_that_a_plan_began_is_stored_once(api, live):
    talk = rows(user("Implement the following plan:\n\nAlways ..."), *tool("Read", {}), agent(ANSWER), user(ASK))
    for length in 3, 4, 5:
        live(talk[:length])
    live(talk, "fork")
    imported(api, talk)
    assert texts(api) == [ANSWER, ASK]


@pytest.mark.parametrize("session", ["s1", "fork"])
@pytest.mark.parametrize("goes_on_first", [True, False])
def test_what_an_earlier_release_stored_is_not_stored_again(api, live, session, goes_on_first):
    talk = rows(user(ASK), agent("Let me look."), user("and only the public one"), agent(ANSWER))
    talk[2] |= {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "and only the public one"}}
    say(api, *(record["message"] | {"timestamp": record["timestamp"]} for record in (*talk[:2], talk[3])))
    as_released(api)
    before, later = texts(api), rows(*LATER, minute=5)
    if goes_on_first:
        live(later)
    imported(api, talk + later, session)
    assert texts(api) == [*before, *(message["content"] for message in LATER)]


def test_a_gemini_session_that_an_earlier_release_took_from_hooks_goes_on_from_its_transcript(api):
    sent = f"Summarise the vendor file\n--- Content from referenced files ---\n{RULE}"
    say(api, user(sent.replace("---", "")), agent(f"Let me read it.\n{ANSWER}"))
    as_released(api)
    before = texts(api)
    said = [("user", sent), ("gemini", "Let me read it."), ("gemini", ANSWER), ("user", ASK)]
    imported(api, [{"type": kind, "content": text, "timestamp": 1.8e9 + n} for n, (kind, text) in enumerate(said)])
    assert texts(api) == [*before, ASK]


def test_a_hooks_answer_is_not_given_to_a_turn_that_began_while_the_capture_waited(api, tmp_path):
    talk = rows(user(ASK), agent(ANSWER), *LATER)
    for length in 3, 4:
        (path := tmp_path / "s1.jsonl").write_text(text_of(talk[:length], "s1"))
        spool(api, path, last_assistant_message=ANSWER, transcript_bytes=len(text_of(talk[:2], "s1")))
    assert texts(api) == [record["message"]["content"] for record in talk]


def test_a_rule_is_kept_although_a_plain_note_says_the_same(api, live):
    note = api.remember(RULE)
    live(rows(*TALK[:2]))
    (rule,) = stored(api, priority="P0")
    assert rule.id != note and rule.kind == "constraint"


def test_findings_that_differ_only_in_a_secret_stay_two(api, monkeypatch):
    def whole_prompt(turn):
        return [Finding(turn.prompt, "fact", "confirmed", "user")]

    monkeypatch.setattr("treering.service.features.capture.sessions.distil", whole_prompt)
    for letter in "ab":
        say(api, user(f"The mirror is read with the token ghp_{letter}{'x7Qm2' * 7}"), session=letter)
    first, second = stored(api, kind="fact")
    assert first.text == second.text and "[redacted-" in first.text
