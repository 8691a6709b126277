"""A change of mind in a later turn closes the old decision, or marks both for review."""

import pytest
from support.transcripts import agent, say, spool, stored, tool, user

from treering.eval.changes import histories
from treering.eval.suites import changes
from treering.service.features.capture import change_detector
from treering.service.text import stance

RIP_IT_OUT = (
    user("rip it out and just append to a jsonl file"),
    *tool("Edit", {"path": "src/session_store.py"}),
    agent("Removed the SQLite session store. Sessions are now appended to sessions.jsonl."),
)
DECIDED = ["Use SQLite for the session store.", "SQLite must run in WAL mode.", "Rejected JSONL: no locking."]


def current(api):
    return [m.text for m in stored(api) if not m.thread and api.app.store.state.is_current(m.id)]


def bump(api, **fields):
    say(api, user("Why did it stop?"), agent("The export stopped at 2000 rows, the configured limit."), **fields)
    say(api, user("bump it to 5000"), agent("Done."), **fields)


@pytest.mark.both_backends
def test_a_reversal_closes_the_decision_with_what_came_with_it(api):
    api.remember_all([*DECIDED, "Sessions expire after a week."])
    for _ in range(2):
        say(api, *RIP_IT_OUT)
    new = "Session store (was SQLite): rip it out and just append to a jsonl file"
    assert current(api) == ["Sessions expire after a week.", new]
    assert api.get("/review", project=api.project)["conflicts"] == []


def test_a_reversal_replaces_an_outcome(api):
    event = api.add("Session store")
    api.done(event, "Use SQLite", constraints=["One writer only"], rejected=["JSONL: no locking"])
    say(api, *RIP_IT_OUT)
    view = api.event(event)
    assert ("jsonl" in view["outcome"], view["constraints"]) == (True, [])
    assert view["rejected"] == ["Use SQLite: the user later said otherwise"]


def test_a_new_value_stands_alone_in_the_old_ones_place(api):
    api.remember("The export limit is 2000 rows, because Excel chokes.", priority="P0", heading="Exports")
    bump(api)
    (rule,) = api.app.store.state.rules()[-1:]
    assert current(api) == [rule.text] == ["The export limit is 5000 rows."]
    assert (rule.heading, rule.certainty) == ("Exports", "confirmed")


def test_a_new_value_keeps_the_constraints_that_do_not_name_a_value(api):
    event = api.add("Export")
    api.done(event, "The export limit is 2000 rows.", constraints=["Stream the file"], rejected=["5000 rows: slow"])
    bump(api)
    view = api.event(event)
    assert (view["outcome"], view["constraints"]) == ("The export limit is 5000 rows.", ["Stream the file"])
    assert "5000 rows: slow" not in view["rejected"]


def test_a_number_that_the_agent_did_not_take_for_the_value_is_not_put_into_the_decision(api):
    old = api.remember("视频转码最多同时跑 4 个任务，再多机器会卡死。")
    say(api, user("怎么这么慢？"), agent("现在排队的有 230 个视频，4 个转码槽位都是满的。"))
    say(api, user("换32核的新机器了，翻一倍吧"), agent("并发数已调到 8。"))
    assert api.get(f"/memories/{old}")["conflicts"] and not any("32 个任务" in text for text in current(api))


def test_a_likely_reversal_marks_both_until_it_is_settled(api):
    old, *_ = api.remember_all(DECIDED)
    doubt = user("maybe we should drop SQLite and move the session store to Postgres")
    say(api, doubt)
    (pair,) = api.get("/review", project=api.project)["conflicts"]
    items = [item["id"] for item in api.recall("session store")["items"] if item["contested"]]
    assert items == [pair["newer"]["id"], old]
    shown = api.post("/injections", session="next", project=api.project, prompt="change the SQLite session store")
    assert shown["text"].count("may have changed") >= 2
    api.post("/review", keep=old, both=True)
    say(api, agent("I will wait for your word before I move the session store."))
    assert api.get("/review", project=api.project)["conflicts"] == []


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("would Postgres be better than SQLite for the session store?", "I would replace SQLite with Postgres."),
        ("add an index on user_id to the sessions table", "Added it to the SQLite session store."),
        ("I told you, move the session store to SQLite", "Replaced the JSONL file with SQLite."),
        ("run the tests", "Replaced the SQLite session store with Postgres."),
        ("给会话表加个索引", "已在 SQLite 会话表上加了索引。"),
    ],
)
def test_a_question_a_refinement_or_the_agents_own_word_changes_nothing(api, said, reply):
    ids = api.remember_all(DECIDED)
    say(api, user(said), agent(reply))
    assert all(view["current"] and not view["conflicts"] for view in (api.get(f"/memories/{key}") for key in ids))


@pytest.mark.parametrize(
    "fields", [{"paths": ["packages/a/**"]}, {"branch": "spike"}, {"created_at": "2026-01-02T00:00:00Z"}]
)
def test_a_memory_of_another_place_or_a_later_time_stays(api, fields):
    old = api.get(f"/memories/{api.remember(DECIDED[0], **fields)}")
    when = {"timestamp": "2026-01-01T00:00:00Z"} if "created_at" in fields else {}
    say(api, RIP_IT_OUT[0] | when, *RIP_IT_OUT[1:])
    assert current(api) == [old["text"]]


def test_a_reversal_on_a_branch_replaces_the_decision_when_it_is_merged(api):
    old = api.remember(DECIDED[0])
    spool(api, messages=list(RIP_IT_OUT), branch="spike")
    assert [(item["id"], item["contested"]) for item in api.recall("session store", branch="main")["items"]] == [
        (old, False)
    ]
    api.post("/branches", project=api.project, ended=[{"name": "spike", "fate": "merged"}])
    assert not api.get(f"/memories/{old}")["current"]


def test_the_suite_plays_a_history_through_each_door(api):
    history = histories.load("development")[0]
    for door in "captured", "remembered", "imported", "outcome":
        assert all(value for _, value in changes.play(api, f"{api.project[-40:]}-{door}", history, door)), door


def test_a_change_that_is_only_likely_never_rewords_what_the_user_laid_down(api, monkeypatch):
    monkeypatch.setattr(change_detector, "_reverses", lambda *_: 0.99)
    rules = ["Never add pandas as a dependency.", "From now on, always pin each dependency."]
    for rule in rules:
        say(api, user(rule), agent("Understood."))
    held = [m for m in stored(api) if not m.thread and api.app.store.state.is_current(m.id)]
    assert [(m.text, m.certainty, m.priority) for m in held] == [(rule, "confirmed", "P0") for rule in rules]


@pytest.mark.parametrize(
    "turns",
    [
        [
            ("Use argon2 for password hashing.", "Switched the hashing to argon2."),
            ("Let's go with Vitest for the unit tests.", "Set up Vitest and moved the tests over."),
            ("From now on, use Decimal for money.", "Got it, amounts now use Decimal."),
            ("actually, put the button on the left", "Moved the button to the left."),
            ("From now on, always use pnpm, never npm.", "Understood, I'll use pnpm."),
            ("We decided to store sessions in SQLite because Redis needs a server.", "Sessions are now in SQLite."),
            ("fix it up", "Fixed the typo in the session code."),
        ],
        [
            ("以后一律用 pnpm，不要用 npm。", "好的，之后都用 pnpm。"),
            ("金额一律用 Decimal。", "好的。"),
            ("时间统一用 UTC 保存。", "明白。"),
        ],
    ],
    ids=["en", "zh"],
)
def test_decisions_on_other_matters_in_a_row_leave_each_other_alone(api, monkeypatch, turns):
    """The classifier here has the real one's weakness at its worst: it goes by what the agent last spoke of."""

    def reverses(statement, exchange):
        return float(not stance.words(statement).isdisjoint(stance.words(" ".join(exchange.before))))

    monkeypatch.setattr(change_detector, "_reverses", reverses)
    for said, reply in turns:
        say(api, user(said), agent(reply))
    learnt = [m.text for m in stored(api) if not m.thread]
    assert len(learnt) > 1 and current(api) == learnt
    assert api.get("/review", project=api.project)["conflicts"] == []


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("decided", "said", "reply", "is_marked"),
    [
        ("Use Vitest.", "Let's go with Jest.", "OK.", True),
        ("Use Tailwind for styling.", "Let's go with Vitest for the unit tests.", "Set up Vitest.", False),
        ("Deploy only from the main branch.", "From now on, use Decimal for money.", "Got it.", False),
    ],
)
def test_an_indirect_change_is_about_the_same_matter(api, monkeypatch, decided, said, reply, is_marked):
    monkeypatch.setattr(change_detector, "_reverses", lambda *_: 0.99)
    old = api.remember(decided, kind="decision")
    say(api, user(said), agent(reply))
    assert bool(api.get(f"/memories/{old}")["conflicts"]) == is_marked
