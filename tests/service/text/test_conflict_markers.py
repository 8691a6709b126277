import pytest

from treering.errors import InvalidInput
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
