"""Two service processes on the loopback, over one PostgreSQL."""

import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import psycopg
import pytest
from support.api import running, section
from support.processes import wait_until
from support.sql import rows

from treering.errors import Conflict, StorageError, TreeringError
from treering.eval.serving import serving
from treering.service.base.home import Home
from treering.service.client.session import Session
from treering.service.features.admin import backups
from treering.service.features.admin.folder_checks import check_config
from treering.service.store.postgres_store import PostgresStore

pytestmark = pytest.mark.slow


class Team:
    def __init__(self, cluster, folder, stack):
        self.cluster, self.folder, self.stack = cluster, folder, stack
        self.url, self.numbers = cluster.new_database(), count()
        with ThreadPoolExecutor() as pool:  # both find the database empty
            self.nodes = list(pool.map(lambda _: self.start(), range(2)))

    def start(self):
        home = self.folder / f"node-{next(self.numbers)}"
        home.mkdir()
        (home / "config.toml").write_text(f'database_url = "{self.url}"')
        return self.stack.enter_context(serving(home))

    def session(self, number):
        return closing(Session(self.nodes[number % 2].url))

    def call(self, number, method, path, **body):
        with self.session(number) as session:
            return session.transport.request(method, path, *((body, None) if method == "GET" else (None, body)))

    def race(self, *calls):
        """Each call on the next node, all at once. Gives True for one that succeeds and False for a conflict."""
        barrier = threading.Barrier(len(calls))

        def attempt(number):
            method, path, body = calls[number]
            barrier.wait()
            with suppress(Conflict):
                return bool(self.call(number, method, path, **body))
            return False

        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(attempt, range(len(calls))))

    def events(self, project, number):
        batch = [{"title": f"Job {n} of {project}", "project": project, "ref": str(n)} for n in range(number)]
        return [event["id"] for event in self.call(0, "POST", "/events/batch", events=batch)["events"]]

    def texts(self, number, project):
        with self.session(number) as session:
            return Counter(m["text"] for page in session.pages("/memories", project=project) for m in page["memories"])


@pytest.fixture(scope="module")
def team(cluster, tmp_path_factory):
    with ExitStack() as stack:
        yield Team(cluster, tmp_path_factory.mktemp("team"), stack)


@contextmanager
def writing(team, project, nodes):
    """Writes through these nodes until the block ends, and gives the texts that were acknowledged."""
    acknowledged, over = [], threading.Event()

    def write(number):
        for n in count():
            text = f"Writer {threading.get_ident()} made entry {n}"
            if over.is_set():
                return
            with suppress(TreeringError):
                team.call(number, "POST", "/memories", text=text, project=project, ref=text)
                acknowledged.append(text)
                continue
            over.wait(0.02)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, number) for number in nodes]
        try:
            yield acknowledged
        finally:
            over.set()
    for writer in writers:
        writer.result()


def wait_for_more(acknowledged):
    enough = len(acknowledged) + 15
    wait_until(lambda: len(acknowledged) >= enough)


@pytest.mark.parametrize("others", [0, 40], ids=["small write", "large write"])
def test_a_write_on_one_node_is_recalled_at_once_on_the_other_by_meaning(team, others):
    project = f"at-once-{others}"
    for number, (text, question) in enumerate(
        [
            (f"We keep prices as whole cents ({others})", "货币金额如何存储"),
            (f"周五不部署上线 ({others})", "deploy Friday"),
        ]
    ):
        texts = [text, *(f"Filler {n} of round {number}" for n in range(others))]
        written = team.call(
            number, "POST", "/memories/batch", memories=[{"text": t, "project": project} for t in texts]
        )
        found = team.call(number + 1, "GET", "/search", q=question, project=project, limit=1)
        assert [hit["id"] for hit in found["hits"]] == [written["memories"][0]["id"]]
        assert team.call(number + 1, "GET", "/status")["unindexed"] == 0


def test_both_nodes_give_the_same_pack_with_nothing_stale(team):
    first, second = team.events("packs", 2)
    team.call(1, "PUT", f"/events/{second}/dependencies/{first}")
    old = team.call(0, "POST", f"/events/{first}/done", outcome="Use MySQL, which we know")["outcome_id"]
    assert section(team.call(1, "GET", "/recall", task=second), "decisions") == [old]
    new = team.call(0, "POST", f"/memories/{old}/supersede", text="Use SQLite", reason="no server")["id"]
    one, other = (team.call(number, "GET", "/recall", task=second) for number in (1, 0))
    assert (section(one, "decisions"), one["text"]) == ([new], other["text"])


def test_racing_claims_have_one_winner(team):
    for event in team.events("claims", 12):
        won = team.race(*[("POST", f"/events/{event}/claim", {"agent": f"agent-{n}"}) for n in range(6)])
        assert won.count(True) == 1
        assert {team.call(n, "GET", f"/events/{event}")["agent"] for n in (0, 1)} == {f"agent-{won.index(True)}"}


@pytest.mark.parametrize("length", [2, 4])
def test_racing_edges_never_make_a_cycle(team, length):
    events = team.events(f"cycles-{length}", 10 * length)
    for start in range(0, len(events), length):
        ring = events[start : start + length]
        edges = [("PUT", f"/events/{event}/dependencies/{ring[place - 1]}", {}) for place, event in enumerate(ring)]
        assert team.race(*edges).count(False) == 1


def test_a_text_forgotten_on_one_node_leaves_every_table_and_the_other_nodes_files(team):
    def files():
        found = []
        for path in team.folder.rglob("*"):
            with suppress(OSError):
                found += [path] if b"zanzibarite" in path.read_bytes() else []
        return found

    memory = team.call(0, "POST", "/memories", text="The vault's word is zanzibarite", project="secret")["id"]
    team.call(1, "POST", "/notes", project="secret")
    assert files()
    team.call(0, "DELETE", f"/memories/{memory}")
    assert team.call(1, "GET", "/search", q="zanzibarite", project="secret")["hits"] == []
    assert rows(team.url, "SELECT seq FROM treering.journal WHERE part LIKE '%zanzibarite%'") == []
    assert rows(team.url, "SELECT id FROM treering.nodes WHERE position('zanzibarite' IN body) > 0") == []
    assert rows(team.url, "SELECT key FROM treering.vectors WHERE project = 'secret'") == []
    wait_until(lambda: not files())


def test_killing_a_node_loses_nothing_and_a_new_one_takes_its_place(team):
    with writing(team, "killed", [0, 0, 1]) as acknowledged:
        wait_for_more(acknowledged)
        os.kill(team.nodes[0].pid, signal.SIGKILL)
        wait_for_more(acknowledged)
    team.nodes[0] = team.start()
    stored = team.texts(0, "killed")
    assert stored == team.texts(1, "killed")
    assert {stored[text] for text in acknowledged} == {1}


def test_a_crash_of_the_database_loses_nothing_and_the_nodes_go_on(team):
    with writing(team, "crashed", [0, 1, 0, 1]) as acknowledged:
        wait_for_more(acknowledged)
        team.cluster.crash()
        try:
            for path in "/memories", "/ready":
                with pytest.raises(TreeringError) as refusal:
                    team.call(0, "GET", path)
                assert refusal.value.status == 503
                assert team.cluster.password not in str(refusal.value)
        finally:
            team.cluster.start()
        wait_for_more(acknowledged)
    stored = team.texts(0, "crashed")
    assert stored == team.texts(1, "crashed")
    assert {stored[text] for text in acknowledged} == {1}
    assert [log for log in team.folder.glob("*/service.log") if team.cluster.password in log.read_text()] == []


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_background_work_runs_once(tmp_path, database_url, names):
    def records(action):
        one.app.store.catch_up()
        return [entry for entry in one.app.store.journal.history() if entry["action"] == action]

    def maintain():
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.app.maintenance.run_tasks(), nodes * 2))

    now = [datetime(2026, 3, 2, 9, tzinfo=UTC)]
    with ExitStack() as stack:
        started = {}
        for name in names:
            started[name] = stack.enter_context(running(tmp_path / name, database_url, clock=lambda: now[0]))
            assert started[name].app.store.is_leader() == (name == names[0])
        one, other = nodes = started["a"], started["b"]
        memory = one.remember("Invoices are numbered without gaps")
        one.post(f"/events/{one.add('Number the invoices')}/lease", agent="runner", seconds=60)
        for node in nodes:
            node.search("invoices numbered")
        maintain()
        assert other.get(f"/memories/{memory}")["confidence"] == 0.73

        now[0] += timedelta(hours=1)
        maintain()
        wait_until(lambda: records("expire"))  # a round is passed over while the other node writes
        maintain()
        assert len(records("expire")) == 1

        with one.app.store.transaction("age") as tx:
            tx.memory(None, project="shop", text="Nobody needed this", confidence=0.01)
        now[0] += timedelta(days=1)
        maintain()
        assert len(records("wither")) == 1
        assert [node.app.store.is_leader() for node in nodes].count(True) == 1


def test_a_backlog_is_encoded_once_and_reaches_every_node(tmp_path, database_url):
    def counted(encode):
        return lambda texts, **options: encoded.extend(texts) or encode(texts, **options)

    encoded, texts = [], [f"Entry {n} of the backlog" for n in range(200)]
    with running(tmp_path / "a", database_url) as one, running(tmp_path / "b", database_url) as other:
        for node in one, other:
            node.app.backend.indexer._encode = counted(node.app.backend.indexer._encode)
        with closing(PostgresStore(database_url)) as writer, writer.transaction("import") as tx:
            for text in texts:
                tx.memory(None, project="shop", text=text)
        wait_until(lambda: not any(node.get("/status")["unindexed"] for node in (one, other)))
    assert sorted(encoded) == sorted(texts)


def test_journal_graph_and_vectors_commit_or_fail_together(tmp_path, database_url):
    def sizes():
        tables = "journal", "nodes", "edges", "vectors"
        return [rows(database_url, f"SELECT count(*) FROM treering.{table}")[0][0] for table in tables]

    def fail(ops):
        raise StorageError("The disk failed.")

    with running(tmp_path / "a", database_url) as api:
        first = api.add("Choose a queue")
        api.app.maintenance.run_tasks()
        before = sizes()
        api.app.store.before_commit.append(fail)
        api.refused(507, "POST", "/events", {"title": "Add retries", "project": "shop", "depends_on": [first]})
        assert sizes() == before
        api.app.store.before_commit.remove(fail)
        second = api.add("Add retries", first)
    written = {
        "journal": f"strpos(part, '{second}') > 0",
        "nodes": f"id = '{second}'",
        "edges": f"source = '{second}'",
    }
    (transaction,) = {rows(database_url, f"SELECT xmin FROM treering.{t} WHERE {w}")[0] for t, w in written.items()}
    assert transaction in rows(database_url, "SELECT xmin FROM treering.vectors")


def test_reads_go_on_while_a_write_waits_for_another_node(team):
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    memory = team.call(0, "POST", "/memories", text="Backups run at night", project="held-up")["id"]
    with ThreadPoolExecutor() as pool, psycopg.connect(team.url) as other:
        other.execute("SELECT FROM treering.head FOR UPDATE")
        write = pool.submit(team.call, 0, "POST", "/memories", text="Logs are kept a week", project="held-up")
        wait_until(lambda: rows(team.url, waiting))
        for path, query in ("/recall", {"task": "backups"}), ("/memories", {}), ("/search", {"q": "backups"}):
            assert memory in str(pool.submit(team.call, 0, "GET", path, project="held-up", **query).result(60))
        assert not write.done()
    assert write.result()["text"] == "Logs are kept a week"


def test_a_plain_role_with_a_schema_of_its_own_finds_pgvector_elsewhere(tmp_path, database_url):
    url = database_url.replace("//treering:", "//plain:")
    password = database_url.partition("@")[0].rpartition(":")[2]
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE plain LOGIN PASSWORD '{password}'")
        with pytest.raises(StorageError, match="lacks the extension pgvector"):
            PostgresStore(url)
        admin.execute("CREATE SCHEMA more; CREATE EXTENSION vector SCHEMA more; GRANT USAGE ON SCHEMA more TO plain")
        with pytest.raises(StorageError, match="may not create"):
            PostgresStore(url)
        admin.execute("CREATE SCHEMA treering AUTHORIZATION plain")
    with running(tmp_path, url) as api:
        api.remember("Prices are whole cents")
        assert len(api.app.backend.indexer.vectors.keys()) == 1


def test_backup_restore_and_doctor_refuse_settings_that_are_not_the_services(team, tmp_path, monkeypatch):
    home = Home(team.folder / "node-1")
    backups.back_up(home, tmp_path / "store.zip")
    monkeypatch.setenv("TREERING_DATABASE_URL", "off")
    for act in backups.back_up, backups.restore:
        with pytest.raises(Conflict, match="keeps its store in PostgreSQL"):
            act(home, tmp_path / "store.zip")
    assert check_config(home)[1].status == "problem"
