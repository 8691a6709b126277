"""What a later turn, request or session does to an earlier one."""

import pytest
from support.transcripts import agent, files_with, say, spool, stored, texts, tool, user

from treering.service.features.capture.reversals import compare_instructions

PROPOSAL = "I recommend moving the sessions to Postgres, since Redis loses them on a restart."
REPAIR = [
    *tool("Bash", {"command": "pytest"}, "settings.py:12: KeyError: 'tz'", True),
    *tool("Edit", {"path": "settings.py"}),
    *tool("Bash", {"command": "pytest"}, "3 passed"),
    agent("The tests pass."),
]


def current(api):
    return [m for m in stored(api) if m.kind != "note" and api.app.store.state.is_current(m.id)]


@pytest.mark.parametrize("wait", [True, False])
def test_a_lone_correction_is_found(api, wait):
    say(api, user("No, never use npm here, always use pnpm"), wait=wait)
    api.app.spool.drain()
    (rule,) = stored(api, priority="P0", certainty="confirmed")
    assert rule.id in api.search("pnpm")


@pytest.mark.parametrize(
    ("proposal", "reply", "word"),
    [
        (f"{PROPOSAL} Shall I go ahead?", "yes, do that", "Postgres"),
        ("I recommend we use date-fns for all dates, because moment is deprecated. Shall I switch?", "yep", "date-fns"),
        ("我建议会话统一用 Postgres 存，不用 Redis，因为重启不会丢。要我开始吗？", "好，就这么办", "Postgres"),
    ],
)
def test_a_yes_confirms_the_proposal(api, proposal, reply, word):
    say(api, user("What would be better here?"), agent(proposal))
    say(api, user(reply), agent("Done."))
    (decision,) = current(api)
    assert (decision.kind, decision.certainty, word in decision.text) == ("decision", "confirmed", True)


@pytest.mark.parametrize(
    ("proposal", "reply"),
    [
        (PROPOSAL, "yes, but not now"),
        (PROPOSAL, "ok"),
        ("Do you want me to commit these changes?", "yes"),
        ("Should I use Redis or Postgres for this?", "yes"),
    ],
)
def test_not_every_yes_is_a_decision(api, proposal, reply):
    say(api, user("What next for the sessions?"), agent(proposal), user(reply), agent("Done."))
    assert not current(api)


@pytest.mark.parametrize("kind", ["decision", "note"])
def test_an_agreement_is_forgotten_with_its_proposal(api, kind):
    proposal = f"I suggest keeping every {kind} in a quokka table, since Postgres is already there. Shall I go ahead?"
    say(api, user("Thoughts on it?"), agent(proposal), user("yes, do that"), agent("Done."))
    (memory,) = [m for m in stored(api, kind=kind) if "quokka" in m.text]
    api.ok("DELETE", f"/memories/{memory.id}")
    assert not files_with(api, f"{kind} in a quokka table")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("never use npm here, always use pnpm", "From now on use npm, not pnpm.", "reverses"),
        ("Always squash commits.", "Don't squash commits any more.", "reverses"),
        ("Always use pnpm.", "Use yarn instead of pnpm.", "reverses"),
        ("以后都用 pnpm，不要用 npm。", "以后用 npm，别用 pnpm。", "reverses"),
        ("Always use tabs for indentation.", "I changed my mind, always use spaces for indentation.", "reverses"),
        ("Always use tabs for indentation.", "From now on, use spaces for indentation.", "conflicts"),
        ("Use tabs, not spaces.", "Use spaces in YAML, not tabs.", "conflicts"),
        ("Always run the tests.", "Don't run the tests in parallel.", None),
        ("Never use npm.", "Use pnpm, not npm.", None),
        ("Never push to main.", "Always rebase on main.", None),
    ],
)
def test_an_instruction_reverses_or_conflicts_with_an_earlier_one(old, new, verdict):
    assert compare_instructions(old, new) == verdict


def test_a_reversed_rule_is_superseded_and_can_be_reversed_again(api):
    for session, said in enumerate(["Always use pnpm, never npm.", "Use npm, not pnpm.", "Use pnpm, not npm."]):
        say(api, user(said), session=str(session))
        assert [(m.text, m.priority) for m in current(api)] == [(said, "P0")]
        assert [m.text for m in stored(api, kind="note") if api.app.store.state.is_current(m.id)] == [said]


def test_older_history_only_conflicts_with_a_newer_rule(api):
    say(api, user("Always squash commits."))
    say(api, user("Never squash commits.") | {"timestamp": "2020-01-01T00:00:00Z"}, session="old")
    newer, older = current(api)
    assert list(api.app.store.state.targets("conflicts_with", older.id)) == [newer.id]


def test_a_repeated_correction_is_a_use(api):
    say(api, user("Don't mock the database in tests."))
    (before,) = [memory.confidence for memory in current(api)]
    say(api, user("Don't mock the database in tests."), session="s2")
    assert current(api)[0].confidence > before


@pytest.mark.parametrize("wait", [True, False])
def test_a_result_may_come_after_its_call(api, wait):
    for message in (user("Fix the tests"), *REPAIR):
        say(api, message, wait=wait)
    api.app.spool.drain()
    (lesson,) = stored(api, kind="lesson", certainty="inferred")
    assert "KeyError" in lesson.text
    assert len(stored(api, kind="note")) == 2


def test_files_are_relative_to_the_sessions_folder(api, tmp_path):
    (tmp_path / "settings.py").write_text("TZ = 'UTC'")
    spool(api, messages=[user("Fix the tests"), *REPAIR], cwd=str(tmp_path))
    assert list(stored(api, kind="lesson")[0].file_hashes) == ["settings.py"]


def test_a_session_in_a_subfolder_keeps_the_root(api, tmp_path):
    (tmp_path / "app").mkdir()
    api.remember("The readme is short.", files=["README.md"], root=str(tmp_path))
    say(api, user("Fix the tests"), *REPAIR, cwd=str(tmp_path / "app"))
    assert list(stored(api, kind="lesson")[0].files) == ["app/settings.py"]


def test_one_finding_from_many_sessions_is_one_memory(api):
    for line in range(12):
        failure = tool("Bash", {"command": "pytest"}, f"settings.py:{line}: KeyError: 'tz'", True)
        say(api, user("Fix the tests. Never skip a test."), *failure, *REPAIR[2:], session=f"s{line}")
    assert (len(texts(api, kind="lesson")), len(texts(api, kind="constraint"))) == (1, 1)
