"""What is said on a branch holds there, joins the project with its merge, and lapses with its deletion."""

import os
import subprocess

import pytest
from support.team_server import holder, team_server

from treering.service.base.home import Home
from treering.service.client.branch_reports import BranchWatch

WHO = {f"GIT_{role}_{part}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
WORK = "edit a; edit b"
SQUASH = "git merge --squash spike; git commit -m squashed"
PUSHED = f"git clone --bare -b main . ../hub; git remote add origin ../hub; {WORK}; git push -u origin spike"
ON_HUB = "git clone -b main ../hub ../other; cd ../other; edit c; git merge --squash origin/spike; git commit -m s"


class Clone:
    def __init__(self, folder, api):
        self.folder, self.api = folder / "shop", api
        self.folder.mkdir()
        self.run("git init -b main; edit base")

    def run(self, script):
        edit = 'edit() { echo "$1 $RANDOM" >> "$1"; git add "$1"; git commit -m "$1"; }'
        env = os.environ | WHO | {"GIT_CONFIG_GLOBAL": os.devnull}
        subprocess.run(["bash", "-ec", f"{edit}; {script}"], cwd=self.folder, env=env, check=True, capture_output=True)

    def look(self):
        watch = BranchWatch.of(Home(self.folder.parent / "client"), str(self.folder))
        watch.report(lambda body: self.api.post("/branches", **body), self.api.project, recheck=True)

    def standing(self, memory):
        self.look()
        now = self.api.get(f"/memories/{memory}")
        return (now["branch"] or "project") if now["current"] else "lapsed"


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    with team_server(tmp_path_factory.mktemp("server")) as owner:
        yield owner


@pytest.fixture
def clone(owner, tmp_path):
    return Clone(tmp_path, holder(owner, "ada", tmp_path.name))


@pytest.mark.parametrize(
    ("then", "standing"),
    [
        ("git checkout main; edit c", "spike"),
        ("git checkout main; edit c; git checkout spike; git rebase main", "spike"),
        (f"{WORK}; git checkout main; git merge spike", "project"),
        (f"{WORK}; git checkout main; edit c; git merge spike -m m; git branch -d spike", "project"),
        (f"{WORK}; git checkout main; edit c; {SQUASH}", "project"),
        (f"{WORK}; git checkout main; {SQUASH}; edit a; git branch -D spike", "project"),
        (f"{WORK}; git checkout main; edit c; git cherry-pick main..spike; git branch -D spike", "project"),
        (f"{WORK}; git checkout main; edit c; git cherry-pick spike~; git branch -D spike", "lapsed"),
        (f"{WORK}; git checkout main; git branch -D spike", "lapsed"),
        ("git checkout main; git branch -d spike", "lapsed"),
        (f"{WORK}; git branch -m better", "better"),
        (f"{WORK}; git checkout -b next; edit c; git branch -D spike", "next"),
        (f"{PUSHED}; git checkout main; git branch -D spike", "spike"),
        (f"{PUSHED}; ({ON_HUB}; git push origin main :spike); git checkout main; git pull -p origin main", "project"),
    ],
)
def test_a_branch_ends(clone, then, standing):
    clone.run("git checkout -b spike")
    memory = clone.api.remember("Skip the cache", branch="spike")
    assert clone.standing(memory) == "spike"
    clone.run(then)
    assert clone.standing(memory) == standing


@pytest.mark.parametrize(("merge", "standing"), [(SQUASH, "project"), ("git merge spike", "project"), (":", "lapsed")])
def test_a_worktree_is_removed_with_commits_that_no_hook_saw(clone, merge, standing):
    clone.run("git worktree add ../tree -b spike")
    memory = clone.api.remember("Skip the cache", branch="spike")
    clone.look()
    clone.run(f"(cd ../tree; {WORK}); {merge}; git worktree remove ../tree; git branch -D spike")
    assert clone.standing(memory) == standing


def test_a_merge_that_is_fetched_after_the_deletion_revives_what_lapsed(clone):
    clone.run(f"git checkout -b spike; {PUSHED}; ({ON_HUB}; git push origin main)")
    memory = clone.api.remember("Skip the cache", branch="spike")
    clone.look()
    clone.run("git checkout main; git branch -D spike; git push origin :spike")
    assert clone.standing(memory) == "lapsed"
    clone.run("git pull origin main")
    assert clone.standing(memory) == "project"


def test_what_lapsed_is_restored_to_the_project(clone):
    clone.run("git branch spike")
    memory = clone.api.remember("Skip the cache", branch="spike")
    clone.look()
    clone.run("git branch -d spike")
    assert clone.standing(memory) == "lapsed"
    clone.api.post(f"/memories/{memory}/restore")
    assert clone.standing(memory) == "project"


def test_a_new_branch_of_the_same_name_inherits_nothing(clone):
    clone.run(f"export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; git checkout -b spike; {WORK}")
    old = clone.api.remember("Skip the cache", branch="spike", created_at="2020-01-02")
    clone.look()
    clone.run("git checkout main; git branch -D spike; git checkout -b spike")
    new = clone.api.remember("Skip the queue", branch="spike")
    assert (clone.standing(old), clone.standing(new)) == ("lapsed", "spike")
    clone.run(f"{WORK}; git checkout main; git merge spike")
    assert (clone.standing(old), clone.standing(new)) == ("lapsed", "project")


def test_a_default_branch_of_any_name_is_the_projects(clone):
    clone.run("git branch -m production; git branch spike")
    assert clone.standing(clone.api.remember("Skip the cache", branch="production")) == "project"


def test_deleting_a_branch_leaves_a_teammates_of_that_name(clone, owner):
    theirs = holder(owner, "bob", clone.api.project).remember("Skip the queue", branch="spike")
    clone.run("git branch spike")
    clone.look()
    clone.run("git branch -d spike")
    assert clone.standing(theirs) == "spike"


@pytest.mark.parametrize(("fate", "holds"), [("merged", "Never"), ("deleted", "Always")])
def test_a_reversal_on_a_branch_governs_main_only_after_the_merge(clone, fate, holds):
    api = clone.api
    for branch, said in ("main", "Always use the Redis cache."), ("spike", "On this branch never use the Redis cache."):
        messages = [{"role": "user", "content": said}]
        api.post(f"/sessions/{branch}/messages", project=api.project, line=f"/shop@{branch}", messages=messages)

    def rules(branch):
        items = api.recall("use the Redis cache", branch=branch)["items"]
        return {
            word
            for word in ("Always", "Never")
            for item in items
            if item["text"].removeprefix("On this branch ").lower().startswith(word.lower())
        }

    assert rules("main") == {"Always"}
    assert "(only on the branch spike)" in api.recall("use the Redis cache", branch="spike")["text"]
    api.post("/branches", project=api.project, ended=[{"name": "spike", "fate": fate}])
    assert rules("main") == {holds}


def test_an_outcome_is_superseded_on_a_branch(clone):
    api = clone.api
    old = api.done(store := api.add("Choose the session store"), "Use SQLite")
    task = api.add("Write the login", store)
    new = api.post(f"/memories/{old}/supersede", text="Use JSONL", reason="simpler", branch="spike")["id"]
    assert "JSONL" not in api.recall(task, branch="main")["text"]
    assert "JSONL" in api.recall(task, branch="spike")["text"]
    api.post("/branches", project=api.project, ended=[{"name": "spike", "fate": "merged"}])
    assert api.get(f"/memories/{old}")["superseded_by"] == new
    assert "Use JSONL" in api.recall(task, branch="main")["text"]
