"""The command line and the hooks say where they are, and report what became of a branch."""

import json

from support.processes import git, repository, wait_until


def test_a_rule_follows_its_folder_and_its_branch(anywhere, tmp_path):
    root = repository(tmp_path / "shop")
    git(root, "branch", "-M", "main")
    git(root, "checkout", "-b", "spike")
    for name in "ab":
        (root / name).mkdir()
    a, b = anywhere.inside(root / "a"), anywhere.inside(root / "b")

    def opening(cli):
        call = {"session_id": "s", "cwd": str(cli.cwd), "hook_event_name": "SessionStart", "source": "startup"}
        # On a busy machine a hook gives up, and says nothing.
        reply = wait_until(lambda: cli.text("hook", "claude", stdin=json.dumps(call).encode()))
        return json.loads(reply)["hookSpecificOutput"]["additionalContext"]

    a.text("remember", "-p", "P0", "Never commit secrets")
    rule = a.json("remember", "-p", "P0", "--branch", ".", "In this package always use pnpm")
    assert (rule["paths"], rule["branch"]) == (["a"], "spike")
    assert "pnpm" not in b.text("recall", "pnpm")
    git(root, "commit", "--allow-empty", "--message", "Work")
    git(root, "checkout", "main")
    assert "pnpm" not in opening(a)
    git(root, "merge", "spike")
    wait_until(lambda: "use pnpm (only in a)" in opening(a))
    assert "pnpm" not in opening(b)
    assert "use pnpm" in a.text("sync", "--dry-run") and not (root / ".treering").exists()
