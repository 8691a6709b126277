"""Outlines that become events."""

import pytest
from support.outline import OUTLINE

pytestmark = pytest.mark.both_backends


def plan(api, text, **fields):
    return api.post("/plan", text=text, project=api.project, **fields)


def by_title(api):
    return {event["title"]: event for event in api.get("/events", project=api.project)["events"]}


@pytest.mark.slow  # the upkeep may start the process that writes the vector table
def test_an_outline_becomes_events_once(api):
    assert plan(api, OUTLINE, dry_run=True)["created"] == 9 and not by_title(api)
    assert [(s["depth"], s["title"], s["after"], s["acceptance"]) for s in plan(api, OUTLINE)["steps"]] == [
        (0, "Shop", [], []),
        (1, "Accounts", [], []),
        (2, "Choose a token format", [], []),
        (2, "Build the login page", ["Choose a token format"], ["a wrong password is refused"]),
        (3, "Draw the form", [], []),
        (2, "编写文档", ["Build the login page"], ["中英文都有"]),
        (1, "Payments", [], ["A card is charged once"]),
        (2, "Charge cards", ["Build the login page"], []),
        (2, "Send receipts", ["Charge cards", "编写文档"], []),
    ]
    events = by_title(api)
    assert [title for title, event in events.items() if event["ready"]] == ["Draw the form"]
    assert events["Shop"]["description"] == "A small shop.\n- Not a step either"
    api.app.maintenance.run_tasks()
    written = api.app.store.journal.seq
    assert plan(api, OUTLINE)["unchanged"] == 9 and api.app.store.journal.seq == written


def test_an_aside_may_stand_anywhere_in_a_title(api):
    steps = plan(api, "- \x1b[1mOne\x1b[0m\n- Two (after: One; acceptance: it runs) for all\n- 三（依赖：One）")[
        "steps"
    ]
    assert [(s["title"], s["after"], s["acceptance"]) for s in steps[1:]] == [
        ("Two for all", ["One"], ["it runs"]),
        ("三", ["One"], []),
    ]


def test_a_step_may_recur_and_a_later_tick_finishes_it(api):
    text = "# Fix\n1. [{0}] Run tests\n2. [{0}] Mend\n3. [{0}] Run tests\n"
    assert plan(api, text.format(" "))["created"] == 4
    assert [(s["change"], s["status"]) for s in plan(api, text.format("x"))["steps"]] == [("updated", "done")] * 4


@pytest.mark.parametrize(
    ("status", "text", "said"),
    [
        (404, "- One\n- Two (after: Three)", "Line 2"),
        (409, "1. One\n   after: 2\n2. Two", "cycle"),
        (422, "Just prose.", "no steps"),
        (413, "- step\n" * 1001, "1000 steps"),
    ],
    ids=["unknown", "cycle", "prose", "long"],
)
def test_a_bad_outline_changes_nothing(api, status, text, said):
    assert said in api.refused(status, "POST", "/plan", {"text": text, "project": api.project})["detail"]
