"""What a node reads from the shared tables, through its caches, its snapshot and a replica."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.processes import wait_until
from support.sql import rows

from treering.errors import StorageError
from treering.eval.postgres import scratch_cluster
from treering.graph.erasure import erase
from treering.graph.postgres.database import Unavailable
from treering.graph.postgres.snapshots import Snapshot
from treering.graph.selection import Selection
from treering.graph.state import State
from treering.service.features.admin.record_checks import _answers
from treering.service.store.postgres_store import PostgresStore

ID = "m000000000001"


@pytest.fixture
def nodes(database_url):
    with closing(PostgresStore(database_url)) as one, closing(PostgresStore(database_url)) as other:
        yield one, other


def write(store, text):
    with store.transaction("remember") as tx:
        tx.memory(ID, project="shop", text=text)


def cut_off(url):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    rows(url, f"SELECT pg_terminate_backend(pid) {others}")
    wait_until(lambda: not rows(url, f"SELECT {others}"))


def test_warm_nodes_answer_as_a_state_in_memory_after_each_others_writes_and_a_rebuild(nodes):
    def answers(state):
        listed = state.select(Selection("memories", None, current=True), newest_first=True)
        walks = [state.walks.older(key) for key in truth.memories]
        return [*_answers(state, truth), [memory.id for memory in listed], walks]

    chance, truth, ids = random.Random(3), State(), [f"m{n:012}" for n in range(10)]
    long_paths = [chance.randbytes(100).hex() for _ in range(30)]
    for turn in range(8):
        with nodes[turn // 2 % 2].transaction("edit") as tx:
            tx.memory(None, project="shop", text="Undone, which leaves a gap in the numbers")
            tx.roll_back()
            for key in chance.sample(ids, 4):
                paths = chance.choice([[], ["web"], long_paths])
                tx.memory(key, project=f"p{int(key[1:]) % 2}", text=f"Round {turn}", tags=[f"t{turn % 3}"], paths=paths)
            old, new = sorted(chance.sample(tx.whole.node_ids(), 2))
            tx.link("supersedes", new, old, at=tx.at, reason="a NUL \0 and 中文")
            for pair in list(tx.whole.pairs("supersedes"))[3:4]:
                tx.unlink("supersedes", *pair)
        for op in tx.ops:
            truth.apply(op)
        with pytest.raises(KeyError), nodes[0].transaction("edit") as tx:
            tx.memory(new, text="Never committed")
            raise KeyError
        if turn == 4:
            nodes[1].rebuild_tables()
        for node in nodes:
            node.catch_up()
            assert answers(node.state) == answers(truth)
    assert nodes[0].state.find_node("\0") is nodes[0].state.find_node("\ud800") is None


def test_a_read_sees_one_record_and_waits_for_no_long_write(nodes):
    def text():
        with one.read() as reader:
            return reader.memory(ID).text

    one, other = nodes
    write(one, "First")
    write(other, "Second")
    with one.snapshot() as before, ThreadPoolExecutor() as pool:
        assert text() == "First"
        with one.transaction("import") as tx:
            tx.memory(ID, text="Third")
            assert pool.submit(text).result(30) == "Second"
        assert (before.memory(ID).text, text()) == ("First", "Third")


def test_a_node_learns_the_text_that_another_forgot_though_it_never_read_it(nodes):
    one, other = nodes
    write(one, "The vault's word")
    other.catch_up()
    with one.transaction("forget") as tx:
        erase(tx, tx.reader.memory(ID))
    other.catch_up()
    assert [node.text for node in other.forgotten_elsewhere] == ["The vault's word"]
    assert other.state.node(ID) is None


def test_a_lost_snapshot_is_replaced_only_by_the_same_record_and_no_listener_misses_a_write(nodes, database_url):
    def listen(ops):
        if failures:
            raise failures.pop()
        heard.extend(op["set"]["text"] for op in ops)

    (one, other), heard, failures = nodes, [], [Unavailable("Gone.")]
    write(one, "First")
    cut_off(database_url)
    assert one.state.memory(ID).text == "First"
    write(other, "Second")
    cut_off(database_url)
    with pytest.raises(StorageError, match="lost during a read"):
        one.state.memories_in("shop")
    one.subscribe(listen)
    with pytest.raises(StorageError, match="Gone"):
        one.catch_up()
    one.catch_up()
    assert heard == [one.state.memory(ID).text] == ["Second"]


def test_going_through_many_records_takes_few_queries(nodes, monkeypatch):
    one, queries, run = nodes[0], [], Snapshot.run
    with one.transaction("import") as tx:
        for n in range(300):
            tx.memory(None, project="shop", text=f"Note {n}")
    monkeypatch.setattr(Snapshot, "run", lambda *args: queries.append(args) or run(*args))
    for ids in lambda: reader.node_ids(), lambda: (memory.id for memory in reader.scan(("memories", "shop"))):
        with one.snapshot() as reader:
            assert sum(reader.is_current(key) for key in ids()) == 300
    assert len(queries) < 20


def test_reads_go_to_a_replica_only_while_it_has_the_last_write(postgres_programs):
    def read():
        """Returns the text, and whether the replica answered."""
        reading.catch_up()
        return reading.state.memory(ID).text, reading.state.query("SELECT pg_is_in_recovery()")[0][0]

    with scratch_cluster(postgres_programs) as primary, scratch_cluster(postgres_programs, primary) as replica:
        url, replica_url = primary.url("postgres"), replica.url("postgres")
        with closing(PostgresStore(url)) as other, closing(PostgresStore(url, replica_url=replica_url)) as reading:
            write(other, "First")
            wait_until(lambda: rows(replica_url, "SELECT to_regclass('treering.nodes')") != [(None,)])
            wait_until(lambda: read() == ("First", True))
            rows(replica_url, "SELECT pg_wal_replay_pause()")
            wait_until(lambda: rows(replica_url, "SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
            for store, text in (other, "By another node"), (reading, "By this one"):
                write(store, text)
                assert read() == (text, False)
            rows(replica_url, "SELECT pg_wal_replay_resume()")
            wait_until(lambda: read() == ("By this one", True))
            replica.crash()
            assert read() == ("By this one", False)
