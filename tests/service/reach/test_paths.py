"""A memory that is limited to paths reaches those who work there or name them, and nobody else."""

import pytest
from support import notes
from support.team_server import holder, team_server

from treering.graph import globs
from treering.service.features.capture.turn_reach import limit_turn
from treering.service.text import reach_cues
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
        ("Always use yarn in packages/b.", "constraint", ("packages/b",), None),
        ("From now on, in packages/b, always use yarn.", "constraint", ("packages/b",), None),
        ("packages/b always uses jest.", "constraint", ("packages/b",), None),
        ("以后在 packages/b 下都用 eslint 检查。", "constraint", ("packages/b",), None),
        ("Always use tabs in here.", "constraint", ("packages/a",), None),
        ("Always use the logger in lib/log.", "constraint", (), None),
        ("以后测试一律放在 tests/unit 下。", "constraint", (), None),
        ("On mercury always stub the gateway.", "constraint", (), "mercury"),
        ("Never touch the schema until this is merged.", "constraint", (), "mercury"),
        ("Never commit secrets.", "constraint", (), None),
        ("Never call the real API on this branch.", "constraint", (), "mercury"),
        ("This is just a spike. Never run the migrations.", "constraint", (), "mercury"),
        ("这个分支上永远不要跑迁移。", "constraint", (), "mercury"),
        ("Let's keep the sessions in Redis.", "decision", (), "mercury"),
        ("We use Redis across the whole project.", "decision", (), None),
        ("pytest hangs unless the port is free.", "lesson", (), None),
    ],
)
def test_words_say_where_a_finding_holds(said, kind, paths, branch):
    turn = Turn(key="k", prompt=said, steps=(), folder="/nowhere/shop/packages/a/src", branch="mercury")
    finding = Finding(said.rpartition(". ")[2], kind, "confirmed", "user")
    (found,) = limit_turn(turn, [finding], "/nowhere/shop@mercury", imported=False).findings
    assert (found.paths, found.branch) == (paths, branch)


@pytest.mark.parametrize(
    ("branch", "said", "is_limited"),
    [
        ("feat/graphql-api", "Always use GraphQL for queries.", True),
        ("feat/graphql-api", "Always use Decimal for money.", False),
        ("spike/cache", "Always use the in-memory database.", True),
        ("spike/cache", "Never commit secrets.", False),
        ("spike/cache", "Always use Decimal across the project.", False),
        ("fix/retry", "Always write a test for a fix.", False),
    ],
)
def test_a_standing_rule_about_a_branchs_work_stays_on_it(branch, said, is_limited):
    turn, rule = Turn("k", said, (), branch=branch), Finding(said, "constraint", "confirmed", "user", "P0")
    assert limit_turn(turn, [rule], "", imported=False).findings[0].branch == (branch if is_limited else None)


@pytest.mark.parametrize(
    ("said", "paths"),
    [
        ("In the billing service, always use Decimal.", ("services/billing",)),
        ("billing 模块禁止使用浮点数。", ("services/billing",)),
        ("In the payout service, always use Decimal.", ()),
        ("For billing always use Decimal.", ()),
    ],
)
def test_a_package_is_known_by_its_name(tmp_path, said, paths):
    (tmp_path / "services/billing").mkdir(parents=True)
    assert reach_cues.paths_meant(said, "", str(tmp_path)) == paths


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
    notes.change(notes.folder(api) / "facts.md", "in `packages/a`", "personal, in `packages/b`, on `mercury`")
    notes.folder(api)
    now = api.get(f"/memories/{memory}")
    assert (now["paths"], now["branch"], now["personal"]) == (["packages/b"], "mercury", True)
