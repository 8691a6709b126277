"""The store in PostgreSQL, under lost connections, hung nodes and damage."""

import time
from contextlib import closing
from unittest.mock import patch

import pytest
from support.processes import wait_until
from support.sql import rows

from treering.errors import StorageError
from treering.graph.postgres import database, record_tables
from treering.service.store import postgres_passage_rows
from treering.service.store.postgres_store import PostgresStore


@pytest.mark.parametrize("stored", [False, True])
def test_a_write_whose_commit_goes_unanswered_says_so_and_the_node_learns_its_fate(database_url, stored):
    def lose_the_connection():
        connection = store.database.connection
        if stored:
            connection.execute("COMMIT AND CHAIN")
        rows(database_url, "SELECT pg_terminate_backend(%s, 60000)", connection.info.backend_pid)
        database.Database.commit(store.database)

    with closing(PostgresStore(database_url)) as store:
        lost = patch.object(store.database, "commit", lose_the_connection)
        with lost, pytest.raises(StorageError, match="may or may not be stored"), store.transaction("remember") as tx:
            tx.memory(None, project="shop", text="In doubt")
        with store.transaction("remember") as tx:
            tx.memory(None, project="shop", text="Certain")
        assert [memory.text for memory in store.state.memories.values()] == ["In doubt"] * stored + ["Certain"]


def test_a_hung_node_loses_the_write_lock_and_its_named_locks_and_a_busy_one_keeps_them(database_url, monkeypatch):
    def write(store, text, meanwhile=lambda: None):
        with store.transaction("remember") as tx:
            tx.memory(None, project="shop", text=text)
            meanwhile()

    monkeypatch.setattr(database, "IDLE_TIMEOUT_SECONDS", 2)
    with closing(PostgresStore(database_url)) as one, closing(PostgresStore(database_url)) as other:
        assert one.is_leader()
        write(one, "Slow", lambda: time.sleep(3))
        assert not other.is_leader()
        one.database.heartbeat.stop()
        with pytest.raises(StorageError):
            write(one, "Hung", lambda: write(other, "Went on"))
        wait_until(other.is_leader)
        one.catch_up()
        assert [memory.text for memory in one.state.memories.values()] == ["Slow", "Went on"]


def test_the_project_leads_every_key_of_what_is_not_derived(database_url):
    PostgresStore(database_url).close()
    keys = rows(
        database_url,
        "SELECT tablename, indexdef FROM pg_tables LEFT JOIN (SELECT * FROM pg_indexes WHERE indexdef LIKE '%UNIQUE%') "
        "AS keys USING (schemaname, tablename) WHERE schemaname = 'treering'",
    )
    derived = *record_tables.NAMES, *postgres_passage_rows.NAMES, "indexed"
    assert [table for table, key in keys if table not in derived and "(project, " not in (key or "")] == ["head"]


def test_a_node_refuses_to_go_on_when_the_database_was_put_back_in_time(database_url):
    def write(store, text):
        with store.transaction("remember") as tx:
            tx.memory(None, project="shop", text=text)

    with closing(PostgresStore(database_url)) as ahead:
        write(ahead, "Lost in a failover")
        rows(database_url, "WITH gone AS (DELETE FROM treering.journal) UPDATE treering.head SET seq = 0 RETURNING id")
        with closing(PostgresStore(database_url)) as later:
            write(later, "Written afterwards")
        for act in ahead.catch_up, lambda: write(ahead, "On a wrong past"):
            with pytest.raises(StorageError, match="no longer holds"):
                act()


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("DELETE FROM treering.journal WHERE seq = 2", "record 2 is missing"),
        ("DELETE FROM treering.journal WHERE seq = 2 AND project = 'b'", "record 2 cannot be read"),
        ("UPDATE treering.journal SET part = left(part, 20) WHERE seq = 2", "record 2 cannot be read"),
    ],
)
def test_a_start_reads_no_record_and_a_damaged_one_stops_a_rebuild(database_url, damage, said):
    with closing(PostgresStore(database_url)) as store:
        for n in range(3):
            with store.transaction("remember") as tx:
                for project in "ab":
                    tx.memory(None, project=project, text=f"Note {n}")
    rows(database_url, f"{damage} RETURNING 1")
    with closing(PostgresStore(database_url)) as store:
        with pytest.raises(StorageError, match=said):
            store.rebuild_tables()
        store.drop_caches()
        assert [memory.text for memory in store.state.memories_in("b")] == ["Note 0", "Note 1", "Note 2"]
