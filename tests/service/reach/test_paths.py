"""A memory that is limited to paths reaches those who work there or name them, and nobody else."""

import pytest
from support import notes
from support.team_server import holder, team_server

from treering.graph import globs
from treering.service.features.capture.turn_reach import limit_turn
from treering.service.text.transcripts.model import Finding, Turn

RULE = "In this package always use pnpm."


@pytest.mark.parametrize(
    ("glob", "path", "file", "met"),
    [
        ("packages/a", "packages/a/src/x.ts", True, True),
        ("packages/a", "packages/ab/x.ts", True, False),
        ("packages/a", "packages", False, True),
        ("packages/*/src", "packages/b", False, True),
        ("*.{ts,tsx}", "web/ui/x.tsx", True, True),
        ("*.{ts,tsx}", "web/x.py", True, False),
        ("src/**/*.py", "src/x.py", True, True),
        ("src/**/*.py", "docs", False, False),
        ("app/[id]", "app/[id]/page.tsx", True, True),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", True, True),
        ("服务/支付", "服务/支付/main.py", True, True),
    ],
)
def test_a_glob_meets(glob, path, file, met):
    assert globs.meets(glob, path, file=file) is met


@pytest.mark.parametrize(
    ("said", "kind", "paths", "branch"),
    [
        (RULE, "constraint", ("packages/a",), None),
        ("Never write to this folder by hand, and in this folder use tabs.", "constraint", ("packages/a/src",), None),
        ("这个包里一律用 pnpm。", "constraint", ("packages/a",), None),
        ("In packages/b, always use yarn.", "constraint", ("packages/b",), None),
        ("在 packages/b 里一律用 yarn。", "constraint", ("packages/b",), None),
        ("Always put tests in tests/unit.", "constraint", (), None),
        ("For CI/CD always use GitHub Actions.", "constraint", (), None),
        ("Never commit secrets.", "constraint", (), None),
        ("Never call the real API on this branch.", "constraint", (), "spike"),
        ("This is just a spike. Never run the migrations.", "constraint", (), "spike"),
        ("这个分支上永远不要跑迁移。", "constraint", (), "spike"),
        ("Let's keep the sessions in Redis.", "decision", (), "spike"),
        ("We use Redis across the whole project.", "decision", (), None),
        ("pytest hangs unless the port is free.", "lesson", (), None),
    ],
)
def test_words_say_where_a_finding_holds(said, kind, paths, branch):
    turn = Turn(key="k", prompt=said, steps=(), folder="/nowhere/shop/packages/a/src", branch="spike")
    finding = Finding(said.rpartition(". ")[2], kind, "confirmed", "user")
    (found,) = limit_turn(turn, [finding], "/nowhere/shop@spike", imported=False).findings
    assert (found.paths, found.branch) == (paths, branch)


def test_a_rule_said_in_one_package_stays_there_with_its_turn_and_hand_off(tmp_path):
    with team_server(tmp_path) as owner:
        ada, line = holder(owner, "ada", "shop"), "/home/ada/shop@main"
        messages = [{"role": "user", "content": RULE}, {"role": "assistant", "content": "I will install with pnpm."}]
        ada.post("/sessions/s/messages", project="shop", line=line, cwd="/home/ada/shop/packages/a", messages=messages)

        def told(prompt, **where):
            request = {"session": "next", "project": "shop", "line": line, "opening": "start"}
            return ada.post("/injections", prompt=prompt, **request, **where)["text"]

        assert "pnpm" not in told("do we always use pnpm in this package?", folder="packages/b")
        assert "pnpm" not in told("always use pnpm for packages/b?")
        for text in (
            told("do we always use pnpm?", folder="packages/a/src"),
            told("do we always use pnpm in ../a?", folder="packages/b"),
            told("do we always use pnpm?"),
        ):
            assert f"{RULE} (only in packages/a)" in text


def test_a_read_leaves_out_what_holds_elsewhere(api):
    rule = api.remember("Install with pnpm", paths="./packages/billing/", priority="P0")
    fact = api.remember("The lockfile is generated", paths=["packages/billing"])

    def found(task="install", **where):
        return [item["id"] for item in api.recall(task, **where)["items"]]

    assert found(folder="packages/web") == found(file="packages/web/x.ts") == []
    assert rule not in api.search("install with pnpm", folder="packages/web")
    assert rule not in found(folder="packages/web", as_of="2999-01-01")
    for task in "install in the billing package", "install /home/me/shop/packages/billing/x.ts", "packages/billing":
        assert rule in found(task, folder="packages/web")
    assert found("", file="packages/billing/x.ts") == [rule, fact]
    newer = api.supersede(rule, "Install with bun", "faster")
    assert found(folder="packages/web") == []
    api.ok("PATCH", f"/memories/{newer}", {"paths": []})
    assert found(folder="packages/web") == [newer]


def test_the_same_words_for_another_place_are_another_memory(api):
    first = api.remember("Use pnpm", paths=["a"])
    assert api.remember("Use pnpm", paths=["a"]) == first
    assert len({first, api.remember("Use pnpm", paths=["b"]), api.remember("Use pnpm")}) == 3
    for path in "/etc", "../other", "~/x", "C:\\x":
        assert (
            "root" in api.refused(422, "POST", "/memories", {"text": "x", "project": "shop", "paths": [path]})["cause"]
        )


def test_imported_rules_are_limited_by_their_folder_and_their_globs(api):
    files = {
        "AGENTS.md": "- Write tests first for all changes",
        "packages/a/AGENTS.md": "- Install with pnpm, not npm\n- Format with biome on save",
        "packages/b/AGENTS.md": "- Format with biome on save",
        ".cursor/rules/ui.mdc": '---\nglobs: ["*.{ts,tsx}", src/ui/**]\n---\n- Export components by name',
        "packages/b/.cursor/rules/py.mdc": "---\nglobs: *.py\n---\n- Annotate every function's types",
    }
    for _ in range(2):
        api.post("/import", project=api.project, files=[{"name": name, "text": text} for name, text in files.items()])
        paths = {
            m["text"]: m["paths"]
            for m in api.get("/memories", project=api.project)["memories"]
            if "globs" not in m["text"]
        }
        assert paths == {
            "Write tests first for all changes": [],
            "Install with pnpm, not npm": ["packages/a"],
            "Format with biome on save": ["packages/a", "packages/b"],
            "Export components by name": ["*.{ts,tsx}", "src/ui/**"],
            "Annotate every function's types": ["packages/b/**/*.py"],
        }


def test_a_note_shows_and_changes_a_memorys_reach(api):
    memory = api.remember("Use pnpm", kind="fact", paths=["packages/a"])
    notes.change(notes.folder(api) / "facts.md", "in `packages/a`", "personal, in `packages/b`, on `spike`")
    notes.folder(api)
    now = api.get(f"/memories/{memory}")
    assert (now["paths"], now["branch"], now["personal"]) == (["packages/b"], "spike", True)
