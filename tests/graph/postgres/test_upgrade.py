"""The upgrade of a database's format and of its derived tables, beside nodes of other versions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from support.sql import load_dump, rows

from treering.errors import StorageError
from treering.graph.postgres import record_tables
from treering.graph.postgres.database import Database
from treering.service.base.home import Home
from treering.service.features.admin import store_copy
from treering.service.store.postgres_store import PostgresStore

# What releases up to 0.3.0 run at a start, and before each request.
VERSION, HEAD = "SELECT version FROM treering.store", "SELECT id, seq, stamp FROM treering.store"


def test_only_a_whole_upgrade_changes_the_format_and_then_earlier_nodes_refuse_it(database_url, tmp_path, monkeypatch):
    def die_after(database, draft, fill=record_tables.fill):
        fill(database, draft)
        rows(database_url, "SELECT pg_terminate_backend(%s, 60000)", database.connection.info.backend_pid)

    load_dump(database_url, 1)
    with closing(Database(database_url)) as earlier:
        (head,) = {earlier.run(HEAD)[0] for _ in range(12)}  # so often that it is prepared
        edges = set(earlier.run("SELECT relation, source, target FROM treering.edges WHERE until IS NULL"))
        assert store_copy.to_folder(database_url, Home(tmp_path), vectors=False) == head[1]
        with monkeypatch.context() as patch, pytest.raises(StorageError):
            patch.setattr(record_tables, "fill", die_after)
            PostgresStore(database_url)
        assert (earlier.run(VERSION), earlier.run(HEAD)) == ([(1,)], [head])
        assert earlier.run("SELECT 1 FROM treering.statuses")

        with ThreadPoolExecutor() as pool:
            nodes = list(pool.map(PostgresStore, [database_url] * 2))
        for node in nodes:
            node.close()
        assert sorted(len(node.notices) for node in nodes) == [0, 1]
        assert set(rows(database_url, "SELECT relation, source, target FROM treering.edges")) == edges != set()
        assert earlier.run(VERSION) == [(3,)]
        for query in HEAD, f"{HEAD} FOR UPDATE":
            with pytest.raises(StorageError, match="Upgrade Treering on this node"):
                earlier.run(query)


def test_missing_or_earlier_tables_are_rebuilt_and_later_ones_refused_even_by_a_running_node(database_url):
    def write(store):
        with store.transaction("remember") as tx:
            tx.memory(None, project="shop", text="Prices are whole cents")

    with closing(PostgresStore(database_url)) as store:
        write(store)
    for change in "DROP TABLE treering.members", "DELETE FROM treering.nodes; UPDATE treering.head SET tables = 0":
        with psycopg.connect(database_url) as connection:
            connection.execute(change)
        with closing(PostgresStore(database_url)) as store:
            assert store.notices == ["The table of records was rebuilt from the journal."]
            assert len(store.state.memories_in("shop")) == 1
    with closing(PostgresStore(database_url)) as store:
        for change in "tables = tables + 1", "tables = tables - 1, version = 4":
            rows(database_url, f"UPDATE treering.head SET {change} RETURNING 1")
            for act in store.catch_up, lambda: write(store), lambda: PostgresStore(database_url):
                with pytest.raises(StorageError, match="Upgrade Treering"):
                    act()
