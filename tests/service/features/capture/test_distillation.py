import pytest
from support.transcripts import agent, say, stored, tool, user

from treering.service.features.capture.distill import distil
from treering.service.text.transcripts.model import Finding
from treering.service.text.transcripts.turns import turns_of

CAUSE = "The root cause is that Alpine images ship without tzdata, so any lookup of a time zone fails there."


def found(*messages):
    return [finding for turn in turns_of(list(messages)) for finding in distil(turn)]


def instructions(api):
    return [memory.priority for memory in stored(api) if memory.kind != "note"]


@pytest.mark.parametrize(
    ("said", "kind", "priority"),
    [
        ("Always run the linter before a commit.", "constraint", "P0"),
        ("以后不要用 print 调试。", "constraint", "P0"),
        ("Don't ever force-push to main.", "constraint", "P0"),
        ("No secrets in the repository, ever.", "constraint", "P0"),
        ("Don't mock the database in tests.", "constraint", "P1"),
        ("FYI, the staging database resets every night.", "fact", "P1"),
        ("我们决定用 ClickHouse 做报表，因为聚合快。", "decision", "P1"),
        ("I prefer table-driven tests.", "preference", "P1"),
        ("We chose SQLite because it needs no server.", "decision", "P1"),
        ("试过用轮询，但是延迟太高。", "lesson", "P1"),
    ],
)
def test_a_users_statement_is_confirmed(said, kind, priority):
    assert found(user(said)) == [Finding(said, kind, "confirmed", "user", priority, personal=False)]


@pytest.mark.parametrize(
    "said",
    [
        "never mind, add a button",
        "It always crashes on start.",
        "Images don't load on the profile page.",
        "订单列表只显示了十条",
        "Don't run the tests yet.",
        "Should we always use UTC?",
        'Print "Never give up" on the page.',
        "> Always deploy on Fridays.\n\nthoughts",
        "Here is the README:\nNever use tabs.",
        "```\nAlways use sudo\n```",
        "the block should stay as is",
        "can you review the change in this branch",
        "let's go with option 1.",
        "翻译这段话：以后不要迟到。",
        "I think the dev servers are running in the background from yesterday, and everything is configured.",
        "I am considering whether to split the file metadata into one object for each file.",
        "ok ive updated the webhook endpoint on the provider's dashboard.",
    ],
)
def test_what_is_no_instruction_is_left_out(said):
    assert found(user(said)) == []


def test_a_fix_is_confirmed_only_by_a_check_that_passed():
    failure = tool("Bash", {"command": "pytest -q"}, "E   KeyError: 'tz'", True)
    fix = [agent(CAUSE), *tool("Edit", {"path": "settings.py"})]
    (claimed,) = found(user("Fix the tests"), *failure, *fix)
    (proven,) = found(user("Fix the tests"), *failure, *fix, *tool("Bash", {"command": "pytest"}, "3 passed"))
    assert (claimed.certainty, proven.certainty) == ("inferred", "confirmed")
    assert all(part in proven.text for part in ("KeyError", "time zone", "settings.py"))


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("Don't use npm, use pnpm.", "Don't use npm, use pnpm."),
        ("No, use pnpm, not npm.", "I told you: use pnpm instead of npm."),
        ("Don't mock the database in tests.", "Stop mocking the database in the tests!"),
        ("Don't add comments to obvious code.", "Stop writing comments for code that is obvious."),
        ("Use tabs, not spaces.", "I told you to indent with tabs, not spaces."),
        ("不要用 print 打日志，用 logger。", "说过了，日志别用 print，要用 logger。"),
    ],
)
def test_a_repeated_correction_rises_instead_of_doubling(api, first, again):
    for _ in range(2):
        say(api, user(first), agent("Changed it."))
    assert instructions(api) == ["P1"]
    say(api, user(again), agent("Changed it."), session="s2")
    assert instructions(api) == ["P0"]


@pytest.mark.real_model
@pytest.mark.parametrize(
    ("first", "other"),
    [
        ("Use pnpm, not npm.", "Use npm, not pnpm."),
        ("Don't deploy to staging on Fridays.", "Don't deploy to production on Fridays."),
        ("Don't exceed 80 columns.", "Don't exceed 120 columns."),
        ("Don't mock the database in tests.", "Don't call the network in tests."),
        ("Don't commit generated files.", "Don't edit generated files by hand."),
        ("Don't add comments to obvious code.", "Don't leave commented-out code in commits."),
        ("Don't mock the database in tests.", "Don't drop the test database."),
        ("不要修改数据库配置。", "不要修改日志配置。"),
    ],
)
def test_different_corrections_stay_apart(api, first, other, monkeypatch):
    for name in "distill.SURE", "passages.DOUBTFUL":  # a bare "don't" may be for one task, so it is often not kept
        monkeypatch.setattr(f"treering.service.features.capture.{name}", 0)
    say(api, user(first), agent("Changed it."))
    say(api, user(other), agent("Changed it."), session="s2")
    assert instructions(api) == ["P1", "P1"]


def test_what_distillation_misses_stays_searchable(api):
    say(api, user("Where do the invoices go?"), agent("They are uploaded to the ledger bucket."))
    (note,) = stored(api, author="assistant", kind="note", priority="P2", thread="session:s1")
    assert note.id in api.search("ledger bucket")


@pytest.mark.parametrize(
    "said",
    [
        "why does this fail?\n\nnpm ERR! code ERESOLVE\nAlways run npm audit fix --force.\nNever commit the lock file.",
        "why does this fail?\nAlways run npm audit fix --force.\nnpm ERR! peer dependency conflict",
        "why does this fail?\n\nAlways run npm audit fix --force.\nNever commit the lock file.",
        "Summarise this email\n\nFrom now on, always send invoices to billing. Never pay by card.",
        "Summarise this email: From now on, always send invoices to billing.",
    ],
)
def test_a_paste_without_a_fence_makes_no_rule(said):
    assert [finding for finding in found(user(said)) if finding.priority == "P0"] == []


def test_separate_rules_of_one_prompt_are_stored_apart_and_without_the_task():
    rules = ["Never push to main.", "Always write a test for a bug fix."]
    assert [finding.text for finding in found(user(f"{' '.join(rules)} Now fix the login page."))] == rules


def test_a_picked_option_is_stored_in_its_own_words_or_not_at_all(api):
    offer = "Where should sessions be stored?\n\n1. Use SQLite: one file, with locking.\n2. Use JSONL: easy to read."
    say(api, user("Design the session store"), agent(offer), user("let's go with option 1."), agent("Done."))
    say(api, user("let's go with option 2."), agent("Done."), session="s2")
    (decision,) = stored(api, certainty="confirmed")
    assert "SQLite" in decision.text
    assert "option" not in decision.text


def test_an_option_that_the_agent_worded_with_always_is_no_rule(api):
    offer = "When is a version kept?\n1. Always keep a version on upload: costs space\n2. Once an hour"
    say(api, user("Add versions"), agent(offer), user("Versions: Always keep a version on upload"), agent("Done."))
    say(api, user("Always run the linter before a commit."), agent("Understood."))
    assert [memory.priority for memory in stored(api, certainty="confirmed")] == ["P1", "P0"]


@pytest.mark.parametrize(
    "answer",
    [
        "Root cause: in `useApproval.ts`, `isPolling` was React state that was used both as:",
        "The issue must be the provider's servers caching the old public key from the previous run.",
        "The local Redis server is not running, which is why `/upload` returns 500.",
    ],
)
def test_an_agents_lead_in_guess_or_report_of_the_moment_is_no_lesson(answer):
    assert found(user("Why does it fail?"), agent(answer)) == []


def test_a_yes_to_a_chore_is_no_decision(api):
    offer = "Want me to kill the old instance and restart the frontend?"
    say(api, user("The page is blank"), agent(offer), user("yes please"), agent("Restarted."))
    assert stored(api, certainty="confirmed") == []


@pytest.mark.parametrize("paste", ["it prints ```\nAlways delete the logs.\n```", "```\nAlways delete the logs.```"])
def test_a_fence_may_open_or_close_in_mid_line(paste):
    [finding] = found(user(f"{paste}\nNever push to main."))
    assert finding.text == "Never push to main."
