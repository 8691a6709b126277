"""Which lines of an imported file no longer hold."""

import pytest

LIST = "# Notes\n\nPets:\n1. The cat is called Miso, and is grey <!-- ask -->\n2. The dog is called Rex, and is black\n"
DAY = "# Monday\n\n## Boiler\n\n- Okafor came\n\n- He charged 90\n\n## Gutters\n\nThey were cleared.\n"
TREE = "## [P0] Bank\nThe account is at Norte.\n\n## [P1] Car\nIt is a blue van.\n"


@pytest.fixture
def note(api, tmp_path):
    """Imports a file, and gives the id of the entry with some word and a way to ask what has ended."""

    def imported(name, text, word):
        file = {"name": str(tmp_path / name), "text": text}
        api.post("/import", project=api.project, files=[file])
        (found,) = (
            each["id"] for each in api.get("/memories", project=api.project)["memories"] if word in each["text"]
        )
        asked = {"project": api.project, "path": file["name"], "text": text}
        return found, lambda: api.ok("POST", "/watches/ended-lines", asked)["ended"]

    return imported


@pytest.mark.parametrize(
    ("name", "text", "word", "superseded", "forgotten"),
    [
        ("MEMORY.md", LIST, "Miso", (4, 4), (4, 4)),
        ("MEMORY.md", "\ufeff" + LIST.replace("\n", "\r\n"), "Rex", (5, 5), (5, 5)),
        ("MEMORY.md", TREE, "Norte", (2, 2), (1, 2)),
        ("memory/2026-01-05.md", DAY, "Okafor", (5, 7), (3, 7)),
    ],
    ids=["a list", "as Windows saves it", "a memory tree", "a daily note"],
)
def test_an_entry_ends_and_its_neighbours_hold(api, note, name, text, word, superseded, forgotten):
    old, ended = note(name, text, word)
    assert ended() == []
    new = api.supersede(api.supersede(old, "That has changed", "news"), "It is quite otherwise now", "more news")
    assert ended() == [{"first": superseded[0], "last": superseded[1], "forgotten": False, "superseded_by": new}]
    api.ok("DELETE", f"/memories/{old}")
    assert ended() == [{"first": forgotten[0], "last": forgotten[1], "forgotten": True, "superseded_by": None}]


def test_a_line_that_the_user_has_typed_again_holds_before_it_is_imported(api, note):
    _, ended = note("MEMORY.md", LIST, "Miso")
    note("MEMORY.md", LIST.replace("Miso", "Mochi"), "Mochi")
    assert ended() == []
