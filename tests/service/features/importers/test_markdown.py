"""Rules files and other Markdown, and what importing again does."""

import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.imports import current, everything, load, write

from treering.errors import StorageError
from treering.service.base import limits
from treering.service.client.import_selection import select
from treering.service.features.importers import markdown_import, rules_files
from treering.service.text.markdown import parse_markdown

RULES = """\
# CLAUDE.md

## Testing

- Run the unit tests before every commit
  - except for changes to the manual
- NEVER push to main
- Seed the database like this:

```sh
# Not a heading
make seed
```

## Style

### 前端

- 所有组件都必须支持暗色模式，不要写死颜色
- The request timeout is 30 seconds
"""


def test_a_rule_keeps_its_nested_bullets_its_code_and_its_headings(api, tmp_path):
    assert load(api, write(tmp_path / "CLAUDE.md", RULES))["format"] == "rules"
    tests, push, seed, dark, timeout = current(api)
    assert tests["text"].endswith("commit\n- except for changes to the manual")
    assert "# Not a heading\nmake seed" in seed["text"]
    assert (dark["heading"], dark["ref"], dark["kind"]) == ("Style > 前端", "CLAUDE.md#前端", "constraint")
    assert [m["priority"] for m in (tests, push, timeout)] == ["P1", "P0", "P1"]


def test_few_rules_are_p0_and_none_that_is_scoped(api, tmp_path):
    shouting = "".join(f"- NEVER touch table t{n}\n" for n in range(9))
    load(api, write(tmp_path / "AGENTS.md", shouting))
    load(api, write(tmp_path / "db.mdc", "---\nglobs: *.sql\nalwaysApply: false\n---\n- NEVER select everything\n"))
    assert sum(m["priority"] == "P0" for m in current(api)) == 3
    assert current(api)[-1]["paths"] == ["*.sql"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_importing_again_changes_nothing(api, tmp_path, monkeypatch, encoding):
    file = write(tmp_path / "CLAUDE.md", RULES)
    load(api, file)
    before = everything(api)
    file.write_bytes(RULES.replace("\n", "\r\n").encode(encoding))
    monkeypatch.chdir(tmp_path)
    assert load(api, ".")["unchanged"] == 5
    assert everything(api) == before


def test_edits_keep_history_and_can_be_taken_back(api, tmp_path):
    file = write(tmp_path / "CLAUDE.md", RULES)
    load(api, file)
    texts = [m["text"] for m in current(api)]
    load(api, write(file, RULES.replace("30 seconds", "60 seconds").replace("- NEVER push to main\n", "")))
    assert [old["text"] for old in current(api)[-1]["supersedes"]] == ["The request timeout is 30 seconds"]
    assert len(current(api)) == 4
    load(api, write(file, RULES))
    assert sorted(m["text"] for m in current(api)) == sorted(texts)


def test_a_renamed_heading_makes_no_new_memories(api, tmp_path):
    load(api, write(tmp_path / "CLAUDE.md", RULES))
    load(api, write(tmp_path / "CLAUDE.md", RULES.replace("## Testing", "## Checks")))
    assert len(everything(api)) == 5
    assert current(api)[0]["ref"] == "CLAUDE.md#Checks"


def test_namesakes_do_not_retract_each_other(api, tmp_path):
    load(api, write(tmp_path / "a/CLAUDE.md", "- Sign each commit\n- Indent with tabs\n"))
    load(api, write(tmp_path / "b/CLAUDE.md", "- Sign each commit\n- Deploy on Fridays\n"))
    load(api, write(tmp_path / "a/CLAUDE.md", "- Indent with tabs\n"))
    assert [m["text"] for m in current(api)] == ["Sign each commit", "Indent with tabs", "Deploy on Fridays"]


def test_what_was_forgotten_or_corrected_does_not_come_back(api, tmp_path):
    load(api, write(tmp_path / "a/CLAUDE.md", RULES))
    _, push, *_, timeout = current(api)
    api.ok("DELETE", f"/memories/{push['id']}")
    api.supersede(timeout["id"], "Requests have no time limit", "streaming")
    for folder in "ab":
        assert load(api, write(tmp_path / folder / "CLAUDE.md", RULES))["created"] == 0
    assert len(current(api)) == 4


def test_a_repository_is_searched_and_names_are_relative_to_it(api, tmp_path):
    write(tmp_path / ".git/HEAD", "ref: refs/heads/main\n")
    write(tmp_path / ".cursor/rules/api.mdc", "- Version every route\n")
    write(tmp_path / "node_modules/x/README.md", "# Someone else's\n\ntext\n")
    guide = write(tmp_path / "docs/guide.md", "# Guide\n\n## Backups\n\nNightly.\n\n- To tape\n")
    write(tmp_path / ".beads/issues.jsonl", json.dumps({"id": "a-1", "title": "Ship", "status": "open"}))
    load(api, guide)
    assert load(api, tmp_path)["format"] == "beads, rules, markdown"
    assert [m["ref"] for m in current(api)] == ["docs/guide.md#Backups", ".cursor/rules/api.mdc"]


def test_included_files_come_along_but_not_from_outside(tmp_path):
    write(tmp_path / "private.md", "Mine")
    write(tmp_path / "repo/AGENTS.md", "@CLAUDE.md\n")
    file = write(tmp_path / "repo/CLAUDE.md", "@AGENTS.md\n@../private.md\n@missing.md\n")
    assert [found.name for found in select(file).files] == ["CLAUDE.md", "AGENTS.md"]


def test_secrets_are_not_stored(api, tmp_path):
    load(
        api, write(tmp_path / "CLAUDE.md", "## postgres://app:hunter2pass@db/x\n\n- postgres://app:hunter2pass@db/x\n")
    )
    assert "hunter2pass" not in json.dumps(everything(api))


@given(st.lists(st.sampled_from(["# ", "## ", "- ", "  - ", "1. ", "```\n", "> ", "    ", "", "\n", "---\n", "| "])))
def test_no_word_is_lost(starts):
    text = "".join(f"{start}w{n}x{':' * (n % 3 == 0)}\n" for n, start in enumerate(starts))
    kept = " ".join(f"{e.heading} {e.text}" for e in rules_files.read(parse_markdown(f"\n{text}")))
    assert all(f"w{n}x" in kept for n in range(len(starts)))


def test_a_large_import_that_breaks_off_is_completed_by_the_next(api, monkeypatch):
    monkeypatch.setattr(markdown_import, "_ENTRIES_IN_ONE_COMMIT", 2)
    monkeypatch.setattr(limits, "PIECE_RECORDS", 2)
    notes = "".join(f"## Topic {number}\n\nWhat holds for topic {number}.\n\n" for number in (1, 2, 3, 4, 5, 1))
    files = [
        {"name": "notes.md", "text": notes},
        {"name": "old.md", "text": "## Before\n\nWhat held once.\n\n↗ superseded by [[Topic 5]]\n"},
    ]
    with patch.object(markdown_import, "SupersedeLinker", side_effect=StorageError("The disk is full.")):
        assert api.http.post("/import", json={"project": api.project, "files": files}).status_code == 507
    assert len(everything(api)) == 6
    report = api.post("/import", project=api.project, files=files)
    assert (report["created"], report["unchanged"], report["edges"], len(current(api))) == (0, 6, 1, 5)
