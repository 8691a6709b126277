"""The background distiller, from a captured turn to the memories that it leaves."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from support.api import running
from support.llm import change_settings, configurable, endpoint, shown

from treering.graph.callers import Caller, acting_as
from treering.graph.model import now
from treering.service.base.home import DISTILLER, Home
from treering.service.cli.commands.status import distiller_lines
from treering.service.features.capture import llm_worker
from treering.service.schemas.memories import NewMemory
from treering.service.schemas.sessions import NewMessages

FACT = "The quince ledger is reconciled by hand."
OPTIONS = "Option 1 keeps sessions in SQLite. Option 2 appends them to a JSONL file."


@pytest.fixture
def mock(api):
    with endpoint() as server, configurable(api.app) as change:
        change(**server.settings)
        yield server


def say(api, text, session="s", answer="I see."):
    messages = [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
    api.post(f"/sessions/{session}/messages", project=api.project, messages=messages)


def finds(text, **fields):
    return {"memories": [{"turn": 1, "text": text, "quote": text, "kind": "fact", **fields}], "merge": []}


def current(api):
    memories = api.get("/memories", project=api.project, superseded=False)["memories"]
    return {memory["text"]: memory for memory in memories if not memory["thread"]}


def batches(mock):
    return [len(data["turns"]) for data in map(shown, mock.calls) if "turns" in data]


def captured(api, text, **fields):
    """A memory as if it had been distilled from the latest turn."""
    notes = api.get("/memories", project=api.project, author="user")["memories"]
    source = max((note for note in notes if note["thread"]), key=lambda note: note["created_at"])["source"]
    return api.remember(text, **{"source": source, "author": "user", "certainty": "confirmed", "kind": "fact"} | fields)


def consolidate(api, mock, **edits):
    mock.answer = {"memories": []} | edits
    assert api.post("/distiller/run")["problem"] == ""


def test_without_a_yes_nothing_is_queued(api):
    say(api, FACT)
    assert api.get("/status")["distiller"] is None
    assert not api.app.distiller.queue.lanes()


@pytest.mark.both_backends
def test_a_turn_counts_at_once_and_the_llm_adds_to_it_later(api, mock):
    say(api, f"{FACT} From now on, never push to main.")
    (rule,) = [memory for memory in current(api).values() if memory["priority"] == "P0"]
    api.app.distiller.run()
    assert not mock.calls and api.get("/status")["distiller"]["waiting"] == 1
    mock.answer = finds(FACT)
    assert api.post("/distiller/run")["waiting"] == 0
    assert current(api)[FACT]["certainty"] == "confirmed" and current(api)[rule["text"]]["priority"] == "P0"


def test_turns_go_in_batches_once_it_is_quiet_and_a_small_one_waits_longer(api, mock, monkeypatch):
    for number in range(10):
        say(api, f"Rename the helper number {number} please", f"s{number}")
    later = time.time() + 3_601
    monkeypatch.setattr(llm_worker, "time", SimpleNamespace(time=lambda: later, monotonic=time.monotonic))

    def work():
        api.app.distiller.run()
        with api.app.distiller.files.locked(DISTILLER):  # the service's own thread may have been first
            pass

    work()
    say(api, "Rename one more helper please")
    later += 3_601
    work()
    assert batches(mock) == [8, 2]


def test_the_queue_and_the_cap_outlast_a_restart_and_the_cap_ends_with_the_day(tmp_path):
    days = [0]
    with endpoint() as mock:
        change_settings(Home(tmp_path), **mock.settings, llm_daily_calls=1, llm_quiet_seconds=3_600)
        with running(tmp_path) as api:
            say(api, "Rename the first helper please")
            api.post("/distiller/run")
            say(api, FACT, "later")
        mock.answer = finds(FACT)
        with running(tmp_path, clock=lambda: now() + timedelta(days=days[0])) as api:
            state = api.post("/distiller/run")
            assert (state["calls_today"], state["waiting"], len(mock.calls)) == (1, 1, 1)
            assert list(distiller_lines(state)) == [
                "openai tiny: 1 of 1 calls today, 1 turn waiting; it goes on at 00:00 UTC"
            ]
            days[0] = 1
            assert api.post("/distiller/run")["waiting"] == 0
            assert current(api)[FACT]["certainty"] == "confirmed"


def test_a_server_that_is_down_costs_no_call_and_loses_no_turn(api, mock):
    used = api.get("/status")["distiller"]["calls_today"]
    say(api, FACT)
    mock.status, mock.raw = 503, b'{"error": {"message": "loading weights"}}'
    state = api.post("/distiller/run")
    assert (state["calls_today"], state["waiting"]) == (used, 1)
    assert "HTTP 503): loading weights" in state["problem"]


def test_a_turn_that_only_gets_nonsense_is_given_up(api, mock):
    say(api, FACT)
    mock.answer = "Sorry?"
    assert api.post("/distiller/run")["waiting"] == 0
    assert len(mock.calls) == 3


def test_switching_off_drops_what_waits_and_a_wrong_file_changes_nothing(api, mock):
    say(api, FACT)
    change_settings(api.app.home, llm="nonesuch")
    assert "`llm` is wrong" in api.get("/status")["distiller"]["problem"]
    change_settings(api.app.home, llm="off")
    assert api.post("/distiller/run")["llm"] == "off"
    assert not mock.calls and not api.app.distiller.queue.lanes()


@pytest.mark.both_backends
@pytest.mark.parametrize("when", ["waiting", "being read"])
def test_what_is_forgotten_does_not_come_back(api, mock, when):
    by_hand = api.remember(FACT)
    say(api, f"Look at this. {FACT}")
    mock.answer = finds(FACT)

    def forget():
        mock.before_reply = lambda: None
        api.app.forgetter.forget_memory(by_hand)

    if when == "waiting":
        forget()
        assert not api.app.distiller.queue.lanes()
    else:
        mock.before_reply = forget
    api.post("/distiller/run")
    assert "quince" not in str(api.get("/memories", project=api.project))
    assert sum("quince" in str(call["body"]) for call in mock.calls) == (when != "waiting")


def test_two_people_never_share_a_call(api, mock):
    for name in ("ann", "bob"):
        with acting_as(Caller(name, token=name, projects=frozenset([api.project]))):
            messages = [{"role": "user", "content": f"Rename the helper for {name} please"}]
            api.app.ingest.add_messages(name, NewMessages(project=api.project, messages=messages))
            api.app.memories.remember(NewMemory(project=api.project, text=f"{name} likes short helpers", personal=True))
    say(api, "Rename the last helper please")
    api.post("/distiller/run")
    assert batches(mock) == [1, 1, 1]
    prompts = [call["body"]["messages"][1]["content"] for call in mock.calls]
    assert sorted(("ann likes" in prompt, "bob likes" in prompt) for prompt in prompts if " likes" in prompt) == [
        *[(False, True)] * 2,
        *[(True, False)] * 2,
    ]


@pytest.mark.parametrize("priority", ["P0", "P1"])
def test_the_llm_replaces_a_statement_but_only_questions_a_rule(api, mock, priority):
    old = api.remember("Accountants check the quince ledger monthly.", priority=priority)
    related = api.remember("Quinces are booked in October.")
    say(api, FACT)
    mock.answer = finds(FACT, supersedes=old, links=[related])
    api.post("/distiller/run")
    new = current(api)[FACT]
    assert (new["priority"], new["links"]) == ("P1", [related])
    assert api.get(f"/memories/{old}")["superseded_by"] == (None if priority == "P0" else new["id"])
    assert [other["id"] for other in new["conflicts"]] == [old] * (priority == "P0")


@pytest.mark.parametrize(
    ("keep", "drop", "fields", "merged"),
    [
        ("Money is stored as integer cents in every table.", "Store money amounts in cents.", {}, True),
        ("所有表里的金额都用整数分保存。", "金额按分来保存。", {}, True),
        (
            "Money is stored as integer cents in every table.",
            "Store money amounts in cents.",
            {"priority": "P0"},
            False,
        ),
        ("Money is stored as integer cents in every table.", "Store money amounts in cents.", {"paths": ["a"]}, False),
        ("Uploads time out after 30 seconds.", "An upload has 60 seconds before it times out.", {}, False),
        ("Use pnpm, not yarn.", "Use yarn, not pnpm.", {}, False),
        ("Money is stored as integer cents.", "The money report lists refunds by region.", {}, False),
    ],
)
def test_only_true_repeats_are_merged(api, mock, keep, drop, fields, merged):
    say(api, "Tidy the helper please")
    with api.app.store.transaction("remember") as tx:
        kept = tx.memory(None, project=api.project, text=keep).id
        dropped = tx.memory(None, project=api.project, text=drop, **fields).id
    consolidate(api, mock, merge=[{"keep": kept, "drop": dropped}, {"keep": kept, "drop": kept}])
    assert api.get(f"/memories/{dropped}")["superseded_by"] == (kept if merged else None)


@pytest.mark.parametrize(
    ("before", "fragment", "proposed", "priority", "stored"),
    [
        (OPTIONS, "option 1 it is", "Keep sessions in SQLite.", "P1", "Keep sessions in SQLite. (“option 1 it is”)"),
        (
            "方案一：会话保存在数据库里。",
            "那就方案一",
            "会话保存在数据库里。",
            "P1",
            "会话保存在数据库里。 (“那就方案一”)",
        ),
        ("I could call migrate again.", "don't call it", "Don't call migrate.", "P1", "Don't call migrate."),
        ("I could call migrate again.", "don't call it", "Call migrate.", "P1", None),
        ("I could call migrate again.", "don't call it", "Don't call migrate.", "P0", None),
        (OPTIONS, "option 1 it is", "Keep sessions in Redis.", "P1", None),
        (OPTIONS, "option 1 it is", "Always keep sessions in SQLite.", "P1", None),
        (OPTIONS, "option 1 it is", "Sessions are not in SQLite.", "P1", None),
    ],
)
def test_a_fragment_is_completed_only_from_its_conversation(api, mock, before, fragment, proposed, priority, stored):
    say(api, "Which ways are there to do this?", answer=before)
    say(api, f"hm, thinking about the budget here, {fragment}, thanks")
    with api.app.store.transaction("remember") as tx:
        source = max(tx.reader.memories_in(api.project), key=lambda memory: memory.created_at).source
        fields = {"source": source, "author": "user", "certainty": "confirmed", "priority": priority}
        old = tx.memory(None, project=api.project, text=fragment, **fields).id
    consolidate(api, mock, rewrite=[{"id": old, "text": proposed}])
    memory = current(api)[stored or fragment]
    assert (memory["priority"], memory["certainty"], memory["source"]) == (priority, "confirmed", source)
    assert (fragment in current(api)) == (stored is None)
    api.app.forgetter.forget_memory(memory["id"])
    assert fragment not in current(api)


def test_a_supersession_is_only_proposed_and_not_again_once_it_is_settled(api, mock):
    say(api, "Tidy the helper please")
    old, new = api.remember("Sessions live in SQLite."), api.remember("Each login appends a line to a file.")
    guess = api.remember("Sessions seem to be lost.", author="assistant", source="session:s#1")
    proposals = [{"old": old, "new": new}, {"old": old, "new": guess}, {"old": old, "new": "m000000000000"}]
    consolidate(api, mock, supersede=proposals)
    (pair,) = api.get("/review", project=api.project)["conflicts"]
    assert (pair["older"]["id"], pair["newer"]["id"]) == (old, new) and len(current(api)) == 3
    api.post("/review", keep=new, both=True)
    api.remember("Sessions of a login end after a day, in SQLite and in the file.")
    say(api, "Tidy another helper please")
    consolidate(api, mock, supersede=proposals)
    assert {old, new} <= {memory["id"] for memory in shown(mock.calls[-1])["others"]}
    assert not api.get("/review", project=api.project)["conflicts"]


def test_a_one_off_is_doubted_unless_it_is_a_rule_or_a_person_vouched_for_it(api, mock):
    say(api, "Tidy the helper please")
    ids = [captured(api, "Leave the block as it is."), captured(api, "Never deploy on Fridays.", priority="P0")]
    ids += [captured(api, "Refunds take a week."), api.remember("The door is blue.", certainty="confirmed")]
    api.post(f"/memories/{ids[2]}/confirm")
    consolidate(api, mock, one_off=ids)
    assert [api.get(f"/memories/{key}")["certainty"] for key in ids] == ["inferred", *["confirmed"] * 3]
    calls = len(mock.calls)
    api.post("/distiller/run")
    assert len(mock.calls) == calls
