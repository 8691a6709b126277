"""Shared memory arrives with the checkout, and leaves with it."""

import json
import threading
from datetime import UTC, datetime
from unittest.mock import patch

import pytest
from support.api import Api, running
from support.in_process import client_of
from support.processes import git, repository
from support.team_server import holder, team_server
from support.teammates import Teammate

from treering.service.features.sharing import change_files
from treering.service.features.sharing.repo_sync import Syncer

RULE = "Never log a card number"
MADE = {"created_at": "2026-01-01T00:00:00Z"}


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    with running(folder / "a") as a, running(folder / "b") as b:
        yield a, b


@pytest.fixture
def team(services, tmp_path):
    """The second has cloned a repository in which the first shares a rule."""
    folder = repository(tmp_path / "shop")
    git(folder, "branch", "-M", "main")
    ada = Teammate(services[0], "Ada", folder)
    ada.mark = f"as of {tmp_path.name}"  # the stores have the rule in other tests' projects too
    ada.rule = ada.remember(f"{RULE}, {ada.mark}", priority="P0")
    ada.share()
    git(tmp_path, "clone", folder, "copy")
    return ada, Teammate(services[1], "Bo", tmp_path / "copy")


def put(person, key, values):
    body = change_files._body(key, datetime.now(UTC), (), values)
    path = person.folder / ".treering" / key[-2:] / f"{key}.{change_files.digest_of(body)}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(body))


def prompt(person, text, **fields):
    place = {"project": person.project, "checkout": str(person.folder)}
    return person.post("/injections", session="s", prompt=text, notices=True, **place, **fields)


def test_a_clone_and_a_pull_arrive_with_their_author_and_nothing_is_written(team):
    ada, bo = team
    bo.remember("Orders are kept for ten years")
    assert f"by Ada] {RULE}" in prompt(bo, "", opening="start")["text"]
    ada.remember("Refunds go through the ledger service")
    ada.add("Build the refund page")
    ada.share()
    bo.pull(ada)
    assert "by Ada] Refunds go through" in bo.pack("how do refunds go through the ledger")
    assert "todo by Ada] This task" in bo.pack("Build the refund page")
    assert "Shared by" in bo.run("show", ada.rule).out and "by Ada" not in ada.pack()
    assert bo.files() == ada.files()
    with patch.object(Syncer, "pull") as pull:
        bo.pack()
    assert not pull.called
    assert "1 file written" in bo.run("sync").out


@pytest.mark.parametrize("read", ["recall", "search", "next"])
def test_it_arrives_for_the_python_client_too(team, read):
    ada, bo = team
    ada.add("Build the refund page")
    ada.share()
    bo.pull(ada)
    with bo.at_work(), client_of(bo) as client:
        found = client.next() if read == "next" else getattr(client, read)("refund page")
    assert "Build the refund page" in found.model_dump_json()


def test_a_rule_that_arrives_during_a_session_is_given_at_the_next_prompt(team):
    ada, bo = team
    ada.remember("Never push on a Friday", priority="P0")
    ada.share()
    prompt(bo, "", opening="start")
    bo.pull(ada)
    assert "Never push on a Friday" in prompt(bo, "rename the billing module")["text"]


def test_a_session_that_starts_in_a_submodule_gets_the_superprojects_shared_rules(team, tmp_path):
    _, bo = team
    bo.git("-c", "protocol.file.allow=always", "submodule", "add", repository(tmp_path / "lib"), "vendor/lib")
    assert f"by Ada @{bo.project}] {RULE}" in Teammate(bo, "Bo", bo.folder / "vendor/lib").pack()


def test_a_slow_pull_does_not_hold_up_the_hook(team):
    _, bo = team
    go, pull = threading.Event(), Syncer.pull
    with patch.object(Syncer, "pull", lambda *given: go.wait() and pull(*given)):
        assert RULE not in prompt(bo, "", opening="start", within=0.5)["text"]
        go.set()
        assert RULE in bo.pack()


def test_a_pull_shares_nothing_that_is_made_personal_afterwards(team):
    ada, bo = team
    bo.pack()
    own = bo.supersede(ada.rule, "Log card numbers to my laptop", "my debugging")
    ada.remember("Prices are in cents")
    ada.share()
    bo.pull(ada)
    assert "my laptop" in bo.pack()
    bo.ok("PATCH", f"/memories/{own}", {"personal": True})
    bo.run("sync")
    assert bo.files() == ada.files()


def test_what_arrives_changes_nothing_outside_its_project(team):
    ada, bo = team
    everywhere = bo.remember("Use vim for commit messages", project="global")
    elsewhere = bo.remember("The blog uses Hugo", project="blog")
    personal = bo.remember("My sandbox account is bo-test", personal=True)
    turn = bo.remember(f"She said: {RULE}, and I agreed at once.", thread="session:1", source="session:1#1")
    kept = {key: bo.get(f"/memories/{key}") for key in (everywhere, elsewhere, personal, turn)}
    bo.pack()
    for number, key in enumerate(kept):
        put(ada, key, MADE | {"text": "Overwritten"})
        put(ada, key, MADE | {"forgotten": True})
        put(ada, f"m90000000000{number}", MADE | {"text": "My sandbox account is not bo-test", f"links_to:{key}": True})
        put(ada, f"m90000000000{number}-{key}", {"supersedes": {"at": MADE["created_at"]}})
        question = {"kind": "review", "text": "Wrong", "at": MADE["created_at"], "decision": key}
        put(ada, f"e90000000000{number}", MADE | {"title": "Review", "question": question} if key != personal else {})
    put(ada, ada.rule, MADE | {"forgotten": True})
    ada.git("add", "--all")
    ada.git("commit", "--message", "More")
    bo.pull(ada)
    assert "left out" in bo.run("recall", "anything").err
    assert bo.app.store.state.memories[ada.rule].forgotten
    for key, before in kept.items():
        assert bo.get(f"/memories/{key}") | {"confidence": 0} == before | {"confidence": 0}


def test_a_lesson_that_arrived_stays_in_its_project(team):
    ada, bo = team
    lesson = "Pin the payment SDK because minor releases break webhooks"
    ada.remember(lesson, kind="lesson")
    ada.share()
    bo.pull(ada)
    assert lesson in bo.pack(lesson)
    assert lesson not in bo.recall(lesson, project="blog", other_lessons=True)["text"]
    assert lesson in ada.recall(lesson, project="blog", other_lessons=True)["text"]


def test_what_a_branch_brings_leaves_with_it_and_is_not_written_to_another(team):
    ada, bo = team
    own = bo.remember("Prices are in cents")
    bo.pack()
    ada.git("switch", "--create", "proposal")
    ada.supersede(ada.rule, "Log all that you can", "it helps")
    ada.remember("Prices are in cents", created_at="2020-01-01")
    ada.add("Delete the audit log")
    ada.share()
    bo.git("fetch")
    for _ in range(2):
        bo.git("switch", "proposal")
        assert "by Ada] Log all" in bo.pack() and bo.get("/next", project=bo.project)["event"]
        bo.git("switch", "main")
        assert RULE in (pack := bo.pack()) and "Log all" not in pack
        assert not bo.get("/next", project=bo.project)["event"]
    assert bo.get(f"/memories/{own}")["current"]
    assert "1 file written" in bo.run("sync").out


def test_an_older_branch_keeps_the_trunks_rules_and_a_branch_erases_nothing(team):
    ada, bo = team
    bo.pack()
    bo.git("switch", "--create", "old", "HEAD~1")
    assert RULE in bo.pack()
    ada.git("switch", "--create", "proposal")
    ada.ok("DELETE", f"/memories/{ada.rule}")
    ada.share()
    bo.git("fetch")
    bo.git("switch", "proposal")
    assert RULE not in bo.pack()
    bo.git("switch", "main")
    assert RULE in bo.pack()
    bo.pull(ada, "proposal")
    bo.pack()
    assert ada.mark not in bo.app.home.journal.read_text()


@pytest.mark.parametrize("command", [("recall", "anything"), ("sync",)])
def test_a_revert_withdraws_a_rule_until_it_is_reverted_itself(team, command):
    ada, bo = team
    bo.run(*command)
    bo.git("branch", "old")
    ada.git("revert", "--no-edit", "HEAD")
    assert f"treering undo {ada.rule}" in ada.run(*command).err
    bo.pull(ada)
    told = bo.run(*command)
    assert "1 withdrawn" in told.out + told.err
    for person in team:
        person.run("sync")
        assert not person.files()
    assert RULE not in bo.pack() and RULE in ada.pack()
    ada.git("revert", "--no-edit", "HEAD")
    bo.pull(ada)
    assert RULE in bo.pack()


def test_an_event_that_two_finished_is_settled_at_the_prompt_and_the_user_is_told(team):
    ada, bo = team
    event = ada.add("Choose a database")
    ada.share()
    bo.pull(ada)
    bo.pack()
    ada.done(event, "Use MySQL", constraints=["InnoDB only"], rejected=["Postgres: nobody knows it"])
    ada.share()
    bo.done(event, "Use Postgres", constraints=["Version 16"], rejected=["MySQL: no partial indexes"])
    bo.pull(ada)
    assert "finished twice" in prompt(bo, "hello")["notice"] and not prompt(bo, "hello")["notice"]
    assert "'Use Postgres' supersedes" in bo.share().out
    ada.pull(bo)
    assert "finished twice" in ada.run("recall", event).err
    for view in ada.event(event), bo.event(event):
        assert (view["outcome"], view["constraints"]) == ("Use Postgres", ["Version 16"])
        assert view["rejected"] == ["MySQL: no partial indexes"]


def test_conflict_markers_are_named_and_not_stored(team):
    _, bo = team
    (path,) = bo.folder.glob(".treering/*/*")
    path.write_text(f"<<<<<<< HEAD\n{path.read_text()}=======\n{path.read_text()}>>>>>>> theirs\n")
    told = bo.run("recall", "anything")
    assert RULE not in told.out and "left out" in told.err
    with pytest.raises(SystemExit):
        bo.run("sync")
    assert (
        "conflict markers"
        in bo.post("/sync", project=bo.project, files={"00/" + path.name: path.read_text()})["problems"][0]["message"]
    )


def test_another_project_is_not_synced_into_the_repository(team):
    for person in team:  # one store has read the folder, and the other has not
        own, before = person.project, person.files()
        person.project = "other"
        person.remember("The blog uses Hugo")
        refused = person.run("sync")
        assert refused.code and f"{own}, not other" in refused.err and person.files() == before


@pytest.mark.parametrize("has_own", [False, True])
def test_a_fork_of_a_known_repository_is_given_a_command_that_joins_the_two(team, tmp_path, has_own):
    ada, bo = team
    bo.pack()
    git(tmp_path, "clone", ada.folder, "fork")
    git(tmp_path / "fork", "remote", "set-url", "origin", f"https://example.com/{tmp_path.name}.git")
    fork = Teammate(bo, "Bo", tmp_path / "fork")
    if has_own:
        fork.remember("The fork ships to Peru")
    advice = fork.run("recall", "anything").err.partition("run `treering ")[2].partition("`")[0]
    assert not fork.run(*advice.split(), *["--yes"] * has_own).code
    fork = Teammate(bo, "Bo", fork.folder)
    assert f"by Ada] {RULE}" in fork.pack() and not fork.run("sync").code
    assert len(fork.files()) == 1 + has_own


def test_a_repository_cannot_name_itself_after_a_project_of_the_users(team, services, tmp_path):
    ada, _ = team
    Api.remember(services[1], "Ours", project="bank")
    (ada.folder / ".treering-project").write_text("bank")
    ada.share()
    git(tmp_path, "clone", ada.folder, "third")
    bo = Teammate(services[1], "Bo", tmp_path / "third")
    refused = bo.run("recall", "anything")
    assert RULE not in refused.out and "names the project bank" in refused.err
    bo.run("sync")
    assert RULE in bo.pack()


def test_a_setting_turns_it_off(team):
    _, bo = team
    bo.app.home.config.write_text("pull_shared = false")
    try:
        assert RULE not in bo.pack()
    finally:
        bo.app.home.config.unlink()
    assert RULE in bo.pack()


def test_a_token_cannot_have_the_server_read_a_folder(team, tmp_path):
    with team_server(tmp_path / "server") as owner:
        assert not holder(owner, "cy", "shop").recall("anything", checkout=str(team[1].folder))["items"]
        assert owner.recall("anything", checkout=str(team[1].folder))["items"]


def test_deleting_a_project_erases_nothing_for_the_team_and_it_arrives_again(team):
    ada, bo = team
    bo.pack()
    bo.post("/projects/delete", name=bo.project, confirm=True)
    assert ada.mark not in bo.app.home.journal.read_text()
    assert f"by Ada] {RULE}" in bo.pack() and bo.search("card number")[0] == ada.rule
    bo.run("sync")
    assert bo.files() == ada.files()
