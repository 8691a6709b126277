"""Which files give rules, for which paths, and what in them is no rule."""

import pytest
from support.imports import current, everything, import_path, write
from support.in_process import run
from support.processes import git, repository

from treering.service.base.import_sources import linked_folders
from treering.service.features.importers import rules_files
from treering.service.features.importers.rules_scope import scope_of
from treering.service.features.importers.source_paths import in_repository
from treering.service.text.markdown import parse_markdown

ALWAYS, UNLOADED = ([], True), ([], False)


@pytest.mark.parametrize(
    ("name", "front", "scope"),
    [
        ("CLAUDE.md", "", ALWAYS),
        ("agents.md", "", ALWAYS),
        (".gemini/GEMINI.md", "", ALWAYS),
        ("web/AGENTS.md", "", (["web"], False)),
        ("web/.claude/CLAUDE.md", "", (["web"], False)),
        (".claude/rules/db/sql.md", "", ALWAYS),
        (".claude/rules/sql.md", "paths: db\\**", (["db/**"], False)),
        (".claude/rules/sql.md", "paths:\n  - 'db/**/*.{sql,py}'\n  - lib/**", (["db/**/*.{sql,py}", "lib/**"], False)),
        (".cursor/rules/a.mdc", "globs: *.ts\nalwaysApply: true", ALWAYS),
        (".cursor/rules/a.mdc", "description: For releases\nglobs:", UNLOADED),
        (".cursor/rules/a.mdc", "", UNLOADED),
        (".cursor/rules/a.md", "alwaysApply: true", UNLOADED),
        ("web/.cursor/rules/a.mdc", "globs: *.ts,lib/*.js", (["web/**/*.ts", "web/lib/*.js"], False)),
        (".github/copilot-instructions.md", "", ALWAYS),
        (".github/instructions/a.instructions.md", 'applyTo: "**"', ALWAYS),
        (".github/instructions/a.instructions.md", "description: Reviews", UNLOADED),
        (".kiro/steering/a.md", "", ALWAYS),
        (".kiro/steering/a.md", "inclusion: fileMatch\nfileMatchPattern: ['*.tsx']", (["*.tsx"], False)),
        (".kiro/steering/a.md", "inclusion: fileMatch", UNLOADED),
        (".kiro/steering/a.md", "inclusion: manual", UNLOADED),
        (".windsurf/rules/a.md", "trigger: always_on\nglobs: *.py", ALWAYS),
        (".windsurf/rules/a.md", "trigger: manual\nglobs: '**/*'", UNLOADED),
        (".windsurf/rules/a.md", "trigger: glob\nglobs: *.py", (["*.py"], False)),
        (".clinerules/a.md", "", ALWAYS),
        (".clinerules/hooks/README.md", "", UNLOADED),
        (".cursor/rules/api/RULE.md", "alwaysApply: true # everywhere", ALWAYS),
        (".claude/rules/a.md", "paths:\n  - src/** # the code\n  - lib/**", (["src/**", "lib/**"], False)),
        (".claude/rules/a.md", "paths: '!test/**'", UNLOADED),
        (".roo/rules-debug/a.md", "", UNLOADED),
        (".augment/rules/a.md", "type: agent_requested", UNLOADED),
        *((name, "", UNLOADED) for name in ("docs/agents.md", "rules.md", "CLAUDE.old.md", ".claude/notes/CLAUDE.md")),
    ],
)
def test_a_file_holds_where_its_agent_would_load_it(name, front, scope):
    document = parse_markdown(f"---\n{front}\n---\n- NEVER guess\n")
    assert scope_of(in_repository("shop", name), document.front) == scope


def test_only_what_an_agent_would_load_becomes_a_rule_and_each_is_listed(api, tmp_path):
    write(tmp_path / "TODO.md", "## [P0] Delete the staging database\n\nIt is full.\n")
    write(tmp_path / "facts.md", "## [P0] Drop the cache\n\nIt is stale.\n")
    write(tmp_path / "docs/rules/chess.md", "- NEVER move twice\n")
    write(tmp_path / ".gemini/GEMINI.md", "- NEVER guess\n")
    text = (
        "<!-- NEVER rebase -->\n\n[//]: # (NEVER rebase)\n\n"
        "- ~~NEVER squash~~\n- <!-- NEVER tag --> Sign commits\n- NEVER write `<!-- x -->`\n"
    )
    write(tmp_path / "CLAUDE.md", text)
    assert sorted(import_path(api, tmp_path)["new_rules"]) == ["NEVER guess", "NEVER write `<!-- x -->`"]
    assert not any("rebase" in memory["text"] for memory in everything(api))
    write(tmp_path / ".gemini/GEMINI.md", "- NEVER invent an API\n")
    printed = run(api, "import", str(tmp_path), "--no-wait").out.splitlines()
    assert printed[1:] == ["New rule: NEVER invent an API", "No longer a rule: NEVER guess"]


def test_an_included_file_holds_where_the_file_that_includes_it_does(api, tmp_path):
    def reach():
        return {m["text"]: (m["priority"], m["paths"]) for m in current(api) if m["text"].startswith("NEVER")}

    top = repository(tmp_path / "shop")
    write(top / "CLAUDE.md", "See @docs/git.md, but not `@docs/old.md`.\n\n<!-- @docs/old.md -->\n")
    write(top / "web/CLAUDE.md", "@../docs/css.md\n@../docs/git.md\n")
    write(top / "docs/git.md", "- NEVER rebase\n- Also @tags.md\n")
    for name in "tags", "css", "old":
        write(top / f"docs/{name}.md", f"- NEVER touch {name}\n")
    import_path(api, top)
    css = {"NEVER touch css": ("P1", ["web"])}
    assert reach() == css | {"NEVER rebase": ("P0", []), "NEVER touch tags": ("P0", [])}
    assert import_path(api, write(top / "docs/tags.md", "- NEVER move tags\n"))["new_rules"] == ["NEVER move tags"]
    warnings = import_path(api, write(top / "CLAUDE.md", "Be brief.\n"))["warnings"]
    assert "docs/git.md is not included as before. Import it again to update its rules." in warnings
    write(top / "web/CLAUDE.md", "@../docs/css.md\n")
    assert sorted(import_path(api, top)["retired_rules"]) == ["NEVER move tags", "NEVER rebase"]
    assert reach() == css


def test_a_skill_is_skipped_with_its_references_wherever_it_lies(api, tmp_path):
    top = repository(tmp_path / "shop")
    for name in "README.md", "plugin/deploy/SKILL.md", "plugin/deploy/references/steps.md":
        write(top / name, f"This is {name}.\n")
    assert [skip["file"] for skip in import_path(api, top)["skips"]] == [str(top / "plugin/deploy")]
    assert [m["ref"] for m in current(api)] == ["README.md"]


def test_a_lone_nested_file_keeps_its_folder(api, tmp_path):
    write(tmp_path / "web/CLAUDE.md", "- NEVER use jQuery\n")
    import_path(api, tmp_path)
    assert [(m["priority"], m["paths"]) for m in current(api)] == [("P1", ["web"])]


def test_the_priority_follows_the_text(api, tmp_path):
    for text, priority in ("NEVER deploy on Friday", "P0"), ("You may deploy on Friday", "P1"), ("NEVER deploy", "P0"):
        import_path(api, write(tmp_path / "CLAUDE.md", f"- {text}\n"))
        assert [(m["text"], m["priority"]) for m in current(api)] == [(text, priority)]


@pytest.mark.parametrize("named", ["", "AGENTS.md"])
def test_a_file_that_is_renamed_and_edited_at_once(api, tmp_path, named):
    import_path(api, write(tmp_path / "CLAUDE.md", "- Install with pnpm\n- NEVER deploy on Friday\n"))
    write((tmp_path / "CLAUDE.md").rename(tmp_path / "AGENTS.md"), "- Install with yarn\n")
    assert import_path(api, tmp_path / named)["retired_rules"] == ["NEVER deploy on Friday"]
    (yarn,) = current(api)
    assert [old["text"] for old in yarn["supersedes"]] == ["Install with pnpm"]


def test_a_folder_is_known_after_a_move_git_init_and_a_remote(api, tmp_path):
    folder = tmp_path / "old"
    for seconds in range(4):
        if seconds == 1:
            folder = folder.rename(tmp_path / "shop")
        elif seconds:
            git(folder, *(["init"] if seconds == 2 else ["remote", "add", "origin", "https://example.com/shop.git"]))
        write(folder / "CLAUDE.md", f"- Sign each commit\n- The timeout is {seconds} seconds\n")
        import_path(api, folder)
        assert [m["text"] for m in current(api)] == ["Sign each commit", f"The timeout is {seconds} seconds"]


def test_a_folder_that_is_moved_and_mostly_edited_at_once(api, tmp_path):
    for name, city in ("Kestrel", "Dublin"), ("Osprey", "Oslo"), ("Heron", "Rome"):
        write(tmp_path / f"notes/{name}.md", f"## Hosting\n\nIt runs in {city}.\n")
    import_path(api, tmp_path / "notes")
    vault = (tmp_path / "notes").rename(tmp_path / "vault")
    write(vault / "Kestrel.md", "## Hosting\n\nIt runs in Cork.\n")
    (vault / "Heron.md").unlink()
    import_path(api, vault)
    assert sorted(m["text"] for m in current(api)) == ["It runs in Cork.", "It runs in Oslo."]


def test_a_repository_is_known_after_its_remote_has_changed(api, tmp_path):
    top = repository(tmp_path / "shop")
    git(top, "remote", "add", "origin", "https://example.com/ann/shop.git")
    write(top / "CLAUDE.md", "- NEVER deploy on Friday\n")
    write(top / "docs/cache.md", "It is Redis.\n")
    issue, note = '{"id": "x-1", "title": "Pay"}\n', '{"_type": "memory", "key": "port", "value": "Port 80."}\n'
    write(top / ".beads/issues.jsonl", issue + note)
    import_path(api, top)
    git(top, "remote", "set-url", "origin", "https://example.com/acme/store.git")
    write(top / "CLAUDE.md", "- Sign each commit\n")
    (top / "docs/cache.md").unlink()
    write(top / ".beads/issues.jsonl", issue)
    report = import_path(api, top)
    assert (report["retired_rules"], report["problems"]) == (["NEVER deploy on Friday"], [])
    assert [m["text"] for m in current(api)] == ["Sign each commit"]


def test_a_file_that_became_a_link_or_was_emptied(api, tmp_path):
    import_path(api, write(tmp_path / "CLAUDE.md", "- Indent with tabs\n").parent)
    (tmp_path / "CLAUDE.md").unlink()
    (tmp_path / "CLAUDE.md").symlink_to(write(tmp_path / "AGENTS.md", "- Sign each commit\n"))
    (tmp_path / "MEMORY.md").symlink_to("nowhere.md")
    (tmp_path / "notes").symlink_to(tmp_path.parent)
    assert [skip["file"] for skip in import_path(api, tmp_path)["skips"]] == [
        str(tmp_path / name) for name in ("MEMORY.md", "notes")
    ]
    assert [m["text"] for m in current(api)] == ["Sign each commit"]
    assert linked_folders(tmp_path) == [tmp_path / "notes"]
    import_path(api, write(tmp_path / "AGENTS.md", ""))
    assert current(api) == []


def test_a_link_that_is_named_as_a_rules_file_gives_rules(api, tmp_path):
    (tmp_path / "CLAUDE.md").symlink_to(write(tmp_path / "docs/house style.md", "- NEVER guess\n- Be brief\n"))
    assert import_path(api, tmp_path)["new_rules"] == ["NEVER guess"]
    again = import_path(api, tmp_path)
    assert (again["created"], again["updated"], again["warnings"]) == (0, 0, [])


def test_a_file_with_conflict_markers_is_left_alone(api, tmp_path):
    write(tmp_path / "README.md", "A shop.\n")
    import_path(api, write(tmp_path / "CLAUDE.md", "- Wait 30 seconds\n").parent)
    before = everything(api)
    write(tmp_path / "CLAUDE.md", f"{'<' * 7} HEAD\n- Wait 60 seconds\n=======\n- Wait 90 seconds\n{'>' * 7} main\n")
    (dropped,) = import_path(api, tmp_path)["dropped"]
    assert dropped["file"] == "CLAUDE.md" and "conflict markers" in dropped["message"]
    assert [(m["id"], m["current"]) for m in everything(api)] == [(m["id"], True) for m in before]


def test_code_front_matter_and_labels_leave_no_fragments():
    code = "const limits = {\n  api: {\n\nretries: 3\n\n} }"
    text = (
        f"---\ndescription: API\nglobs: *.ts\n---\n<rule>\n\n{code}\n\nglobs: *.js\n\nTesting\n\n- Mock it\n\n</rule>\n"
    )
    found = [(entry.heading, entry.text) for entry in rules_files.read(parse_markdown(text))]
    assert found == [("API", code), ("Testing", "Mock it")]


def test_code_without_a_fence_stays_with_the_words_before_it():
    rule = "Build the app in one place.\n\nimport os\n\napp = App(os.environ)\n\ndef main():\n    app.run()"
    entries = rules_files.read(parse_markdown(f"{rule}\n\nimport only what you use, and no more.\n"))
    assert [entry.text for entry in entries] == [rule, "import only what you use, and no more."]
