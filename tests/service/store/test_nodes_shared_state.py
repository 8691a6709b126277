"""What lies beside the journal is the same on every node, and a node's own Markdown follows the store."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from support.api import Api, running
from support.notes import change, current, folder, save, settle, without_section
from support.processes import wait_until
from support.transcripts import agent, files_with, say, stored, texts, tool, user

from treering.errors import StorageError
from treering.graph.callers import Caller, acting_as
from treering.graph.erasure import erase
from treering.service.features.admin.store_copy import to_database
from treering.service.features.capture.spool import Spool
from treering.service.memories.erasures import Erasures
from treering.service.schemas.sessions import NewMessages

RULE = "Never push straight to the release branch."
LOG = "".join(f"INFO step {number} of the build went well\n" for number in range(3000))


class Clock:
    now = datetime(2026, 3, 2, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def pass_(self, seconds):
        self.now += timedelta(seconds=seconds)


@contextmanager
def node(path, url=None, **options):
    with running(path, url, **options) as api:
        api.app.notes.stop()
        yield api


@pytest.fixture(scope="module")
def pair(cluster, tmp_path_factory):
    url, clock = cluster.new_database(), Clock()
    here, there = tmp_path_factory.mktemp("a"), tmp_path_factory.mktemp("b")
    with node(here, url, clock=clock) as one, node(there, url, clock=clock) as other:
        yield one, other, clock, url


@pytest.fixture
def nodes(pair, request):
    return [Api(each.app, each.http, request.node.name[-50:]) for each in pair[:2]]


@pytest.fixture
def clock(pair):
    return pair[2]


def lease(api, event):
    return api.post(f"/events/{event}/lease", agent="runner", seconds=600)["lease"]


def holders(text, *nodes):
    """The side files and the nodes' own files that have the text, once every node has heard of every `forget`."""
    for api in *nodes, *nodes:
        api.app.maintenance.run_tasks()
    rows = nodes[0].app.store.database.run("SELECT path, data FROM treering.files")
    return [path for path, data in rows if text.encode() in data] + [p for api in nodes for p in files_with(api, text)]


def test_a_lease_lasts_while_any_node_renews_it_and_ends_once(nodes, clock):
    a, b = nodes
    event = a.add("Choose a database")
    token = lease(a, event)
    for _ in range(3):
        clock.pass_(500)
        b.post(f"/events/{event}/renew", lease=token, activity="running the tests")
        assert a.get("/next", project=a.project)["event"] is None
    assert [run["activity"] for run in a.get("/runs", project=a.project)["running"]] == ["running the tests"]
    assert a.get("/runs", project=a.project) == b.get("/runs", project=a.project)
    clock.pass_(601)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda api: api.get("/next", project=a.project)["event"]["id"], nodes)) == [event] * 2
    assert [each["action"] for each in b.get(f"/history/{event}")["changes"]].count("expire") == 1
    b.refused(409, "POST", f"/events/{event}/renew", {"lease": token})


def test_a_lease_outlasts_a_restart_of_the_database(nodes, clock, cluster):
    a, b = nodes
    kept, dropped = a.add("Choose a database"), a.add("Write the docs")
    token, _ = lease(a, kept), lease(a, dropped)
    cluster.crash()
    clock.pass_(10_000)
    cluster.start()
    for api in nodes:
        assert api.get("/next", project=a.project)["event"] is None
        # Each connection that is found lost starts the grace anew, so the one for locks is tried before time jumps.
        api.app.maintenance.run_tasks()
        assert api.get("/next", project=a.project)["event"] is None
    clock.pass_(500)
    b.post(f"/events/{kept}/renew", lease=token)
    clock.pass_(500)
    assert a.get("/next", project=a.project)["event"]["id"] == dropped
    assert b.event(kept)["status"] == "doing"


def test_a_lease_outlasts_a_restart_of_every_node(database_url, tmp_path):
    clock = Clock()
    with node(tmp_path / "a", database_url, clock=clock) as api:
        event = api.add("Choose a database")
        lease(api, event)
    clock.pass_(10_000)
    with node(tmp_path / "b", database_url, clock=clock) as api:
        for seconds, status in (0, "doing"), (500, "doing"), (500, "todo"):
            clock.pass_(seconds)
            api.app.leases.expire()
            assert api.event(event)["status"] == status


def test_reports_and_activities_are_shared_until_they_are_forgotten(nodes):
    a, b = nodes
    words = "Chose the vault in the cellar"
    first, second, third = a.add("Choose a safe"), a.add("Choose a lock"), a.add("Move the gold")
    a.post(f"/events/{first}/feedback", feedback={"result": "done", "outcome": words})
    b.post(f"/events/{second}/feedback", feedback="nonsense")
    a.post(f"/events/{third}/renew", lease=lease(b, third), activity=words)
    for api in nodes:
        assert [each["result"] for each in api.get("/runs", project=a.project)["recent"]] == ["refused", "done"]
    b.ok("DELETE", f"/events/{first}")
    assert not holders(words, a, b)
    assert a.event(third)["status"] == "doing"


def test_the_same_turns_at_two_nodes_are_stored_once(nodes):
    turns = [said for n in range(10) for said in (user(f"Tidy module {n}."), agent(f"Module {n} is tidy."))]
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda api: say(api, user(RULE), agent("I will not."), *turns), nodes))
    assert sorted(report["turns"] for report in reports) == [0, 11]
    assert nodes[0].get("/memories", project=nodes[0].project)["total"] == sum(len(r["created"]) for r in reports)


def test_one_rule_in_two_sessions_at_once_is_one_memory(nodes):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda api, session: say(api, user(RULE), session=session), nodes, "xy"))
    nodes[0].app.store.catch_up()
    assert texts(nodes[0], priority="P0") == [RULE]


def test_a_turn_and_its_baton_go_on_at_another_node(nodes):
    a, b = nodes
    call, result = tool("Bash", {"command": "pytest"}, "settings.py:12: KeyError: 'tz'", True)
    for api, messages in (a, [user("Fix the time zone tests"), call]), (b, [result]), (a, [agent("It lacks a zone.")]):
        say(api, *messages)
        assert a.get("/handoff", project=a.project) == b.get("/handoff", project=a.project)
    assert "KeyError" in (baton := b.get("/handoff", project=a.project)["text"]) and "lacks a zone" in baton
    assert len(stored(a, author="assistant", kind="note")) == 1
    assert (folder(a) / "essence.md").read_text() == (folder(b) / "essence.md").read_text() == f"{baton}\n"


def test_what_was_shown_is_known_everywhere_and_to_its_project_alone(nodes):
    a, b = nodes
    rule, asked = a.remember("Always sign commits with the hardware key", project="global"), "How are commits signed?"

    def shown(api, project):
        return api.post("/injections", session="s1", project=project, prompt=asked)["items"]

    assert [shown(a, a.project), shown(b, a.project), shown(b, "another")] == [[rule], [], [rule]]
    a.ok("DELETE", f"/memories/{rule}")


def test_a_sync_goes_on_from_the_last_one_at_another_node(nodes):
    a, b = nodes
    memory = a.remember("The spare key is under the third flowerpot")
    files = a.post("/sync", project=a.project)["write"]
    assert b.post("/sync", project=a.project)["write"] == files
    b.ok("DELETE", f"/memories/{memory}")
    assert not holders("third flowerpot", a, b)
    assert a.post("/sync", project=a.project, files=files)["remove"]


def test_an_original_is_read_at_any_node_within_its_project(nodes):
    a, b = nodes
    output = f"{LOG}The vault's combination is with Priya."
    messages = [user("Build it."), *tool("Bash", {"command": "make"}, output)]
    (handle,) = a.post("/context", project=a.project, messages=messages, budget=1500)["handles"]
    assert b.get(f"/originals/{handle}", project=a.project)["text"] == b.get(f"/originals/{handle}")["text"] == output
    b.refused(404, "GET", f"/originals/{handle}", project="another")
    b.ok("DELETE", f"/memories/{b.remember(output[-38:], project='another')}")
    assert a.get(f"/originals/{handle}", project=a.project)["text"] == output
    b.ok("DELETE", f"/memories/{b.remember(output[-38:])}")
    assert not holders("with Priya", a, b)
    a.post("/context", messages=messages, budget=1500)
    assert b.get(f"/originals/{handle}", project=a.project)["text"] == output


def test_a_queued_capture_outlives_its_node_and_keeps_its_author(pair, nodes, tmp_path):
    a, b = nodes
    ana = Caller("ana", "0a1b2c3d", frozenset({a.project}))
    with a.app.backend.files.locked("spool"):
        with node(tmp_path, pair[3]) as gone, acting_as(ana):
            gone.app.ingest.add_messages("s1", NewMessages(project=a.project, messages=[user(RULE)], wait=False))
        assert not stored(a)
    for api in nodes:
        api.app.spool.drain()
    (rule,) = b.get("/memories", project=a.project, priority="P0")["memories"]
    assert [each["author"] for each in a.get(f"/history/{rule['id']}")["changes"]] == ["ana"]
    assert not a.app.backend.files.list_files("spool")


def test_each_queued_capture_is_taken_once_and_a_hooks_file_by_its_own_node(nodes):
    a, b = nodes
    taken, take = [], Spool._take
    with patch.object(Spool, "_take", lambda spool, job: (take(spool, job), taken.append(job.session))):
        b.app.home.spool.mkdir(exist_ok=True)
        (b.app.home.spool / "draft").write_text(f'{{"session": "hook", "project": "{a.project}"}}')
        (b.app.home.spool / "draft").replace(b.app.home.spool / "1-a.json")
        for number in range(6):
            say(nodes[number % 2], user(f"Tidy module {number}."), session=str(number), wait=False)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda api: api.app.spool.drain(), nodes))
    assert sorted(taken) == [*"012345", "hook"]


def test_a_capture_that_must_wait_is_not_overtaken_within_its_session(api):
    taken, full = [], ["first"]

    def take(_, job):
        if (words := job.messages[0]["content"]) in full:
            raise StorageError("The disk is full.")
        taken.append(words)

    with patch.object(Spool, "_take", take), patch("treering.service.features.capture.spool._RETRY_SECONDS", 0):
        for session, words in ("s1", "first"), ("s1", "second"), ("s2", "other"):
            say(api, user(words), session=session, wait=False)
        api.app.spool.drain()
        full.clear()
        api.app.spool.drain()
    assert taken == ["other", "first", "second"]


def test_forgetting_takes_the_same_from_a_session_as_on_one_node(nodes):
    a, b = nodes
    rule, kept = "Never deploy on a public holiday.", "Always write commit messages in English."
    say(a, user(f"Set up the linter. {rule} {kept}"), agent("The linter is set up."))
    assert rule in (folder(b) / "essence.md").read_text()
    with a.app.backend.files.locked("spool"):
        say(b, user(f"As I said before: {rule}"), session="s2", wait=False)
        a.ok("DELETE", f"/memories/{stored(a, text=rule, priority='P0')[0].id}")
        assert not holders("public holiday", a, b)
        assert sorted(texts(b)) == [kept, f"Set up the linter. … {kept}", "The linter is set up."]
    a.app.spool.drain()


def test_an_edit_in_one_folder_shows_in_the_other_and_then_all_is_still(nodes):
    a, b = nodes
    a.remember("Invoices are kept in MySQL")
    here, there = (folder(api) / "facts.md" for api in nodes)
    change(here, "MySQL", "Postgres")
    save(there, f"{there.read_text()}\nBackups run at night\n")
    for api in a, b, a, b:
        api.app.store.catch_up()
        settle(api)
    assert current(a) == ["Backups run at night", "Invoices are kept in Postgres"]
    assert all(page.read_text().count(text) == 1 for page in (here, there) for text in current(a))
    assert a.get("/memories", project=a.project, superseded=True)["total"] == 3


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_page_that_still_has_a_deleted_entry_does_not_bring_it_back(nodes, rewritten):
    a, b = nodes
    a.remember_all(["Invoices are kept in MySQL", "Backups run at night"])
    here, there = (folder(api) / "facts.md" for api in nodes)
    in_the_editor = there.read_text()
    save(here, without_section(here.read_text(), "MySQL"))
    settle(a)
    if rewritten:
        assert "MySQL" not in (folder(b) / "facts.md").read_text()
    save(there, in_the_editor.replace("at night", "at noon"))
    settle(b)
    assert current(a) == ["Backups run at noon"]


def test_a_stopped_node_catches_up_with_its_folder(pair, nodes, tmp_path):
    a, _ = nodes
    secret, cut, old = a.remember_all(["The alarm code is with Noor", "Invoices are kept in MySQL", "Tea is at four"])
    say(a, user("Always water the office fern on Mondays."))
    with node(tmp_path, pair[3]) as late:
        late.project = a.project
        page = folder(late) / "facts.md"
    save(page, f"{page.read_text()}\nBackups run at night\n")
    page.with_name("facts.refused.txt").write_text(page.read_text())
    for memory in secret, stored(a, priority="P0")[0].id:
        a.ok("DELETE", f"/memories/{memory}")
    a.supersede(old, "Tea is at five", "the kitchen moved")
    save(here := folder(a) / "facts.md", without_section(here.read_text(), cut))
    settle(a)
    with node(tmp_path, pair[3]) as late:
        settle(late)
        assert not files_with(late, "with Noor") and not files_with(late, "office fern")
    assert current(a) == ["Backups run at night", "Tea is at five"]


def test_notes_follow_a_migration_and_are_shelved_for_another_store(pair, nodes, tmp_path, database_url):
    with node(tmp_path) as api:
        api.project = nodes[0].project
        api.remember("Invoices are kept in MySQL")
        page = folder(api) / "facts.md"
    change(page, "MySQL", "Postgres")
    to_database(api.app.home, database_url)
    for url, expected in (pair[3], []), (database_url, ["Invoices are kept in Postgres"]):
        with node(tmp_path, url) as moved:
            moved.project = api.project
            assert ("Postgres" in (folder(moved) / "facts.md").read_text()) == bool(expected)
            assert current(moved) == expected


def test_an_entry_that_is_cut_and_pasted_back_is_restored(nodes):
    a, b = nodes
    a.remember("Invoices are kept in MySQL")
    whole = (page := folder(a) / "facts.md").read_text()
    for text, expected in (without_section(whole, "MySQL"), []), (whole, ["Invoices are kept in MySQL"]):
        save(page, text)
        settle(a)
        assert current(b) == expected


def test_a_forget_that_cannot_clear_every_file_says_how_far_it_got(api):
    memory = api.remember("The safe opens with a whistle")
    with patch.object(api.app.backend.indexer, "purge", side_effect=StorageError("The disk is full.")):
        refusal = api.http.delete(f"/memories/{memory}")
    assert (refusal.status_code, api.search("safe whistle")) == (507, [])
    assert refusal.json()["cause"].startswith(f"{memory} is forgotten, but")


@pytest.mark.slow
def test_a_start_finishes_what_a_kill_left_and_knows_what_the_first_release_had_shown(tmp_path):
    with patch.object(Erasures, "maintain"), node(tmp_path) as api:
        say(api, user(f"Set up the linter. {RULE}"))
        shown, (rule,) = api.remember("Commits are signed with the hardware key"), stored(api, priority="P0")
        with api.app.store.transaction("forget") as tx:
            erase(tx, rule)
            api.app.erasures.note_pending([rule])
    (tmp_path / "notes" / "shop" / ".0123456789abcdef.tmp").write_text(RULE)
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks" / "old.shown").write_text(f'{{"ids": ["{shown}"]}}')
    with node(tmp_path) as api:
        api.app.erasures.maintain()
        wait_until(lambda: not api.app.backend.files.list_files("forgetting"))
        assert not files_with(api, "straight to the release")
        asked = {"project": "shop", "prompt": "How are commits signed?"}
        assert [api.post("/injections", session=name, **asked)["items"] for name in ("old", "new")] == [[], [shown]]


def test_another_node_follows_a_rename_a_merge_and_a_deletion(nodes):
    one, other = nodes
    fact, second = other.remember("The quince orchard closes at noon"), one.remember("Hugo builds it", project="site")
    assert other.search("quince orchard") == [fact]
    one.post("/projects/rename", name=one.project, to="orchard", confirm=True)
    assert other.search("quince orchard") == other.search("quince orchard", project="orchard") == [fact]
    other.post("/projects/merge", name="site", to=one.project, confirm=True)
    assert one.search("Hugo builds", project="site")[0] == one.search("Hugo builds")[0] == second
    assert one.get(f"/memories/{one.remember('Crates are weighed twice')}")["project"] == "orchard"
    one.post("/projects/delete", name="orchard", confirm=True)
    assert not other.search("quince orchard", project="orchard") and not holders("quince orchard", *nodes)
