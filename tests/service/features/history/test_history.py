import pytest
from support.api import running
from support.history import History, refs

from treering.graph import file_history
from treering.service.store import history_index, project_history

POOL = "pool: share database connections between workers\n\nOpening one for each request took 40 ms."
TASK = "pool: database connections leak between workers"


@pytest.fixture
def history(api):
    return History(api)


def memory_of(api, key):
    (hit,) = [
        hit
        for hit in api.get("/search", q=TASK, project=api.project, superseded=True, limit=50)["hits"]
        if hit["ref"] == key
    ]
    return hit["id"]


@pytest.mark.both_backends
def test_a_task_gets_the_change_that_it_builds_on_and_its_files(api, history):
    pool = history.commit(f"{POOL}\n\nSigned-off-by: A <a@example.com>", "src/pool.py")
    history.send()
    pack = api.recall(TASK)
    assert refs(pack, "related")[0] == pool
    assert "took 40 ms" in pack["text"] and "Signed-off" not in pack["text"]
    assert pack["files"][0]["path"] == "src/pool.py" and pool[:7] in pack["files"][0]["why"]
    assert "src/pool.py" in pack["text"].partition("## Files")[2]
    assert api.get("/search", q=TASK, project=api.project)["hits"][0]["ref"] == pool
    assert api.get("/resolve", name=pool[:7], project=api.project)["id"] == memory_of(api, pool)


@pytest.mark.real_model
def test_a_question_on_something_else_gets_no_history(api, history):
    history.send()
    pack = api.recall("How long should I roast a chicken for my grandmother?")
    assert (pack["text"], pack["files"]) == ("", [])


def test_only_files_in_the_tree_are_named_and_renames_are_followed(api, history):
    history.commit(POOL, "src/old.py", "src/gone.py")
    history.commit("Move the modules about", "src/new.py", renames={"src/old.py": "src/new.py"})
    history.send(without=["src/old.py", "src/gone.py"])
    paths = [file["path"] for file in api.recall(TASK)["files"]]
    assert paths[0] == "src/new.py" and not {"src/old.py", "src/gone.py"} & set(paths)


@pytest.mark.parametrize("batch", [1, 100])
def test_a_reverted_change_is_rejected_until_the_revert_is_reverted(api, history, batch):
    pool = history.commit(POOL, "src/pool.py")
    revert = history.revert(pool, "Forked workers corrupted the shared sockets.")
    history.send(batch=batch)
    pack = api.recall(TASK)
    assert refs(pack, "rejected") == [pool] and not {pool, revert} & set(refs(pack, "related"))
    assert "corrupted the shared sockets" in pack["text"]
    assert pool not in [hit["ref"] for hit in api.get("/search", q=TASK, project=api.project)["hits"]]

    history.revert(revert)
    history.send(batch=batch)
    pack = api.recall(TASK)
    assert pool in refs(pack, "related") and not refs(pack, "rejected") and revert not in refs(pack, "related")


def test_a_rebase_withdraws_commits_and_their_reverts_and_going_back_restores_them(api, history):
    pool = history.commit(POOL, "src/pool.py")
    revert = history.revert(pool)
    history.send()
    before = history.commits
    history.drop(revert)
    assert history.send()["withdrawn"] == 1
    assert pool in refs(api.recall(TASK), "related")
    history.drop(pool)
    history.send()
    assert pool[:7] not in api.recall(TASK)["text"]
    history.commits = before
    assert history.send()["wanted"] == []
    assert refs(api.recall(TASK), "rejected") == [pool]


def test_a_path_gets_the_changes_and_reverts_on_it(api, history):
    pool = history.commit(POOL, "src/pool.py")
    tried = history.commit("Keep idle links open for a day", "src/pool.py")
    history.revert(tried, "The proxy closes them after a minute.")
    history.send()
    guide = {"name": "README.md", "text": "# Pools\n\nThe src folder has a pool of sample pictures for the py tests."}
    api.post("/import", project=api.project, files=[guide])
    pack = api.get("/recall", file="src/pool.py", project=api.project)
    assert (refs(pack, "related"), refs(pack, "rejected")) == ([pool], [tried])


def test_a_forgotten_commit_stays_forgotten(api, history):
    pool = history.commit(POOL, "src/pool.py")
    history.send()
    api.ok("DELETE", f"/memories/{memory_of(api, pool)}")
    assert history.send()["wanted"] == []
    assert api.post("/commits", project=api.project, commits=history.commits[-1:])["created"] == 0
    pack = api.recall(TASK)
    assert "share database" not in str(pack)


def test_what_was_skipped_is_not_asked_for_again(api, history):
    history.commit("Bump flask from 2.1 to 2.2", "requirements.txt", author="dependabot[bot]")
    history.send()
    assert history.send()["wanted"] == []
    assert api.get("/commits/head", project=api.project)["commits"] == len(history.commits) - 1


def test_a_secret_in_a_message_is_redacted(api, history):
    secret = "ghp_" + "a1B2" * 9
    history.commit(f"{POOL} The token was {secret}.", "src/pool.py")
    history.send()
    assert "took 40 ms" in (reply := str(api.recall(TASK))) and secret not in reply


def test_a_commit_cannot_be_edited_or_become_a_rule(api, history):
    pool = history.commit("Always share database connections between workers", "src/pool.py")
    history.send()
    key = memory_of(api, pool)
    api.refused(409, "PATCH", f"/memories/{key}", {"priority": "P0"})
    api.refused(409, "POST", f"/memories/{key}/promote", {})
    api.refused(409, "POST", f"/memories/{key}/supersede", {"text": "Never share them", "reason": "forks"})
    assert not refs(api.recall(TASK), "rules")


def test_history_stays_in_its_project_and_out_of_lists_exports_and_sync(api, history):
    history.commit(POOL, "src/pool.py")
    history.send()
    api.remember("Deploys happen on Tuesdays")
    assert api.get("/memories", project=api.project)["total"] == 1
    assert "share database" not in api.http.get("/export", params={"project": api.project}).text
    assert "share database" not in str(api.post("/sync", project=api.project))
    assert "share database" not in api.recall(TASK, project="elsewhere")["text"]
    api.refused(422, "POST", "/commits", {"project": "global", "commits": history.commits})


def test_history_survives_a_restart_without_ageing_or_notes(tmp_path):
    with running(tmp_path) as api:
        history = History(api)
        pool = history.commit(POOL, "src/pool.py")
        history.send()
        api.remember("Deploys happen on Tuesdays")
        api.post("/notes", project=api.project)
    notes = "".join(path.read_text() for path in (tmp_path / "notes").rglob("*.md"))
    assert "Tuesdays" in notes and "share database" not in notes
    with running(tmp_path) as api:
        assert refs(api.recall(TASK), "related")[0] == pool
        assert "share database" not in str(api.get("/garden", project=api.project))
        assert api.get("/commits/head", project=api.project)["head"] == pool


def test_a_history_answers_while_few_commits_are_embedded_and_never_holds_up_other_text(fresh):
    indexer = fresh.app.importer.indexer
    indexer.stopping.set()
    fresh.app.maintenance.join()  # so that nothing is embedded in the background
    indexer.stopping.clear()
    history = History(fresh)
    pool = history.commit(POOL, "src/pool.py")
    history.send()
    files = [{"name": "AGENTS.md", "text": "- Use tabs in Makefiles."}]
    fresh.post("/import", project=fresh.project, files=files, wait=False)
    assert indexer.urgent_backlog() == 1
    indexer.catch_up(1)
    assert (indexer.urgent_backlog(), indexer.backlog) == (0, len(history.commits))
    before = fresh.recall(TASK)
    indexer.catch_up(2)
    assert pool in refs(before, "related") and fresh.recall(TASK)["items"] == before["items"]


@pytest.mark.both_backends
def test_of_a_long_history_only_the_latest_commits_are_held_and_older_ones_are_still_found(api, history, monkeypatch):
    monkeypatch.setattr(project_history, "LATEST_COMMITS", 10)
    pool, cache = history.commit(POOL, "src/pool.py"), history.commit("cache: evict prices hourly", "src/cache.py")
    history.revert(cache, "Stale prices reached the checkout.")
    for number in range(30):
        history.commit(f"ui: restyle screen {number}", f"ui/screen{number}.css")
    history.send(batch=4)
    held = api.app.commits.history._cached[api.project].index
    assert len(held.commits) == 10

    first = api.recall(TASK, peek=True)
    assert refs(first, "related")[0] == pool and first["files"][0]["path"] == "src/pool.py"
    assert refs(api.recall("cache: evict the prices more often", peek=True), "rejected") == [cache]
    assert refs(api.recall("src/pool.py", file="src/pool.py", peek=True), "related") == [pool]
    assert len(held.table().rows) == 10
    api.ok("DELETE", f"/memories/{memory_of(api, pool)}")
    assert "took 40 ms" not in api.recall(TASK)["text"]


@pytest.mark.both_backends
def test_a_files_story_reaches_past_the_held_commits_and_across_renames(api, history, monkeypatch):
    monkeypatch.setattr(project_history, "LATEST_COMMITS", 10)
    monkeypatch.setattr(file_history, "MOST_COMMITS", 2)
    tried = history.commit("pool: share one connection among all workers", "db/pool.py", "db/limits.py")
    history.revert(tried, "Transactions got mixed up.")
    history.commit(POOL, "db/pool.py", "db/limits.py")
    moves = {"db/pool.py": "src/pool.py", "db/limits.py": "src/limits.py"}
    for old, new in moves.items():
        history.commit(f"layout: move {old} beside the rest", new, renames={old: new})
    for number in range(15):
        history.commit(f"pool: log wait {number}", "src/pool.py")
    history.send(batch=7, without=moves)
    api.app.store.graph.flush()
    pack = api.recall("src/pool.py", file="src/pool.py", peek=True, budget=4000)
    assert refs(pack, "rejected") == [tried]
    assert [file["path"] for file in pack["files"]] == ["src/pool.py", "src/limits.py"]


def test_a_prompt_does_not_wait_for_a_history_to_be_indexed_but_a_recall_does(tmp_path, monkeypatch):
    monkeypatch.setattr(history_index, "QUICK_COMMITS", 5)
    with running(tmp_path) as api:
        (history := History(api)).commit(POOL, "src/pool.py")
        history.send()
        api.app.maintenance.tasks.clear()
        index = api.app.commits.history

        def prompt(session):
            return api.post("/injections", session=session, project=api.project, prompt=TASK)["text"]

        index._cached.clear()
        assert "took 40 ms" not in prompt("a") and index.wanted == {api.project}
        api.app.commits.maintain()
        assert "took 40 ms" in prompt("b")
        index._cached.clear()
        assert "took 40 ms" in api.recall(TASK)["text"]


def test_a_search_of_all_projects_holds_no_more_histories_than_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(history_index, "CACHED_COMMITS", 20)
    with running(tmp_path) as api:
        for api.project in "abcdef":
            history = History(api)
            if api.project == "b":
                pool = history.commit(POOL, "src/pool.py")
            history.send()
        assert pool in [hit["ref"] for hit in api.get("/search", q=TASK, project="f", scope="all")["hits"]]
        assert len(api.app.commits.history._cached) == 2
