import pytest

from treering.service.features.capture.options import chosen_option

QUESTION = "Where should sessions be stored?"
LISTS = [
    "1. **SQLite** - one file, with locking\n2. **JSONL** - simple to read",
    "**Option 1: SQLite** - one file, with locking\n\n1. create it\n2. fill it\n\n**Option 2: JSONL** - simple to read",
    "- **A) SQLite** - one file, with locking\n- **B) JSONL** - simple to read",
]


@pytest.mark.parametrize(
    ("reply", "listed"),
    [
        ("let's go with option 2.", LISTS[0]),
        ("2", LISTS[0]),
        ("ok, the second one", LISTS[0]),
        ("用方案二", LISTS[0]),
        ("Option 2 please", LISTS[1]),
        ("B.", LISTS[2]),
    ],
)
def test_a_pick_becomes_the_words_of_that_option(reply, listed):
    assert chosen_option(reply, f"{QUESTION}\n\n{listed}\n\nWhich one?") == f"{QUESTION} JSONL - simple to read"


@pytest.mark.parametrize(
    "reply",
    ["option 3", "not option 1", "what about option 2?", "option 1 and option 2", "1. lint fails\n2. rebase", "a test"],
)
def test_anything_but_one_plain_pick_resolves_to_nothing(reply):
    assert chosen_option(reply, f"{QUESTION}\n\n{LISTS[0]}") == ""


def test_a_pick_needs_a_list():
    assert chosen_option("let's go with option 1.", "I have fixed the parser.") == ""
