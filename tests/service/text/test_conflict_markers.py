import pytest

from treering.errors import InvalidInput
from treering.service.schemas.executor_feedback import parse_feedback
from treering.service.text.conflict_markers import marker_lines, refuse_conflict_markers

OPEN, BASE, MIDDLE, CLOSE = "<" * 7, "|" * 7, "=" * 7, ">" * 7
CONFLICT = f"{OPEN} HEAD\nUse pnpm\n{MIDDLE}\nUse yarn\n{CLOSE} 1a2b3c4 (Move <App> to yarn)\n"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"# Rules\n{CONFLICT}", [2, 6]),
        (f"\ufeff{CONFLICT}".replace("\n", "\r\n"), [1, 5]),
        (f"{OPEN} ours\na\n{BASE} base\nb\n{MIDDLE}\nc\n{CLOSE} theirs", [1, 3, 7]),
        (f"{'<' * 32} ours\na\n{'=' * 32}\nc\n{'>' * 32} theirs", [1, 5]),
        (f"Use yarn\n{CLOSE} main\n", [2]),
        (f"```sh\n{OPEN} HEAD\npnpm test\n```\n{MIDDLE}\nyarn test\n```\n{CLOSE} main\n```", [2, 8]),
        (f"A conflict looks like this:\n```\n{CONFLICT}```\n", []),
        (f"Install\n{MIDDLE}\n\nSearch for `{OPEN}` before you commit.", []),
        (f"{'<' * 20} IMPORTANT {'>' * 20}\n{'<' * 40}\n{'>' * 40}\n{BASE}\n", []),
    ],
)
def test_markers_are_found_and_what_only_looks_like_them_is_not(text, lines):
    assert marker_lines(text) == lines


def test_the_refusal_names_the_file_and_the_line():
    with pytest.raises(InvalidInput, match=r"AGENTS\.md has merge conflict markers, from line 3"):
        refuse_conflict_markers(f"# Rules\n\n{CONFLICT}", "AGENTS.md")


def test_no_field_that_is_kept_takes_an_unresolved_merge(api):
    event, fact = api.add("Choose a package manager"), api.remember("Use npm")
    for method, path, body in (
        ("POST", "/events", {"project": api.project, "title": CONFLICT}),
        ("POST", "/events", {"project": api.project, "title": "Lock file", "description": CONFLICT}),
        ("PATCH", f"/events/{event}", {"acceptance": [CONFLICT]}),
        ("POST", f"/events/{event}/done", {"outcome": CONFLICT}),
        ("POST", f"/events/{event}/done", {"outcome": "Chose yarn", "constraints": [CONFLICT]}),
        ("POST", f"/events/{event}/done", {"outcome": "Chose yarn", "rejected": [{"option": CONFLICT}]}),
        ("POST", f"/events/{event}/abandon", {"reason": CONFLICT}),
        ("POST", f"/memories/{fact}/supersede", {"text": "Use yarn", "reason": CONFLICT}),
        ("POST", "/projects", {"name": api.project, "goal": CONFLICT}),
    ):
        assert "line 1 has merge conflict markers" in str(api.refused(422, method, path, body))


def test_talk_of_markers_and_a_quoted_conflict_are_stored(api):
    title, quoted = f"{OPEN} HEAD was left in the README", f"It read:\n```\n{CONFLICT}```"
    event = api.event(api.add(title, description=quoted))
    assert (event["title"], event["description"]) == (title, quoted)
    api.post("/injections", project=api.project, session="merging", prompt=f"Resolve this:\n{CONFLICT}")


def test_an_executor_is_refused_an_outcome_with_markers_but_may_fail_with_them():
    with pytest.raises(InvalidInput, match="`outcome`: line 1 has merge conflict markers"):
        parse_feedback({"result": "done", "outcome": CONFLICT})
    assert parse_feedback({"result": "failed", "reason": CONFLICT}).reason == f"```\n{CONFLICT}```"
