"""A node's keyword index between its starts, and the index of the vectors in PostgreSQL."""

from contextlib import closing

import numpy as np
from support.api import running
from support.processes import wait_until
from support.sql import rows

from treering.embeddings.vectors.pgvector import PgVectors
from treering.graph.erasure import erase
from treering.service.store import index_writer, postgres_hnsw
from treering.service.store.postgres_store import PostgresStore


def write(url, text, forget=None):
    with closing(PostgresStore(url)) as store, store.transaction("remember") as tx:
        if forget:
            erase(tx, tx.reader.memory(forget))
        return tx.memory(None, project="shop", text=text).id


def test_a_start_indexes_only_what_is_new_unless_the_database_was_put_back(tmp_path, database_url, monkeypatch):
    def start():
        """Returns the ids that a start has indexed, and those that the index then has."""
        described.clear()
        with running(tmp_path, database_url) as api:
            return set(described), set(api.app.backend.index.tables.keys([*api.app.store.state.node_ids(), lost]))

    described, describe, lost = [], index_writer.describe, ""
    monkeypatch.setattr(
        index_writer, "describe", lambda state, node: described.append(node.id) or describe(state, node)
    )
    kept, gone = write(database_url, "Prices are whole cents"), write(database_url, "The vault's word")
    assert start() == ({kept, gone}, {kept, gone})
    new = write(database_url, "Backups run at night", forget=gone)
    assert start() == ({new}, {kept, new})

    with running(tmp_path, database_url) as api:
        ((seq, stamp),) = rows(database_url, "SELECT seq, stamp FROM treering.head")
        lost = api.remember("Lost in a failover")
    rows(database_url, "DELETE FROM treering.journal WHERE seq > %s RETURNING 1", seq)
    rows(database_url, "UPDATE treering.head SET seq = %s, stamp = %s RETURNING 1", seq, stamp)
    later = [write(database_url, f"Written afterwards, {n}") for n in range(2)]
    rows(database_url, "DELETE FROM treering.nodes WHERE id = %s RETURNING 1", lost)
    assert start()[1] == {kept, new, *later}


def test_many_vectors_get_an_index_that_finds_a_small_projects_nearest(database_url, monkeypatch):
    def explained(statement, *values):
        plans.append(str(store.database.run(f"EXPLAIN {statement}", *values)))
        return store.database.run(statement, *values)

    monkeypatch.setattr(postgres_hnsw, "WHOLE_PASSAGES", 500)
    vectors, plans = np.random.default_rng(0).normal(size=(1000, 8)).astype(np.float32), []
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    with closing(PostgresStore(database_url)) as store:
        table = PgVectors(explained, "it's 100% \\ 模型/8")
        table.insert(["small", "large", "large", "large"] * 250, range(1000), vectors)
        PgVectors(store.database.run, "another/3").insert(["small"], [1], vectors[:1, :3])
        postgres_hnsw.HnswBuilder(store.database).maintain(table)
        valid = "SELECT 1 FROM pg_index WHERE indisvalid AND indexrelid::regclass::text LIKE '%hnsw%'"
        wait_until(lambda: store.drop_caches() or rows(database_url, valid))
        with store.database.transaction():
            store.database.run("SET LOCAL enable_sort = off")  # so few rows would be sorted instead
            found = table.nearest(vectors[0], ["small"], 100).tolist()
    assert "hnsw" in plans[-1]
    assert found == (4 * np.argsort(-vectors[::4] @ vectors[0])[:100]).tolist()
