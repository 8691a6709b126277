"""The search index that nodes share, and the index of the vectors in PostgreSQL."""

import math
import random
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import numpy as np
import psycopg
import pytest
from support.api import running
from support.fake_encoder import FakeEncoder
from support.processes import wait_until
from support.sql import rows
from support.transcripts import agent, say, user

from treering.embeddings.bm25 import term_hash
from treering.embeddings.terms import terms
from treering.embeddings.vectors.pgvector import PgVectors
from treering.errors import StorageError
from treering.graph.erasure import erase
from treering.service.store import postgres_hnsw, postgres_passage_rows, postgres_store, search_index
from treering.service.store.index_writer import IndexWriter
from treering.service.store.postgres_indexing import SharedIndexer, SharedIndexWriter
from treering.service.store.postgres_store import PostgresStore
from treering.service.store.store import Store

WORDS = ["invoice", "avatar", "queue", "retry", "ledger", "cache", "发票"]
START = datetime(2026, 3, 2, tzinfo=UTC)


def write(store, text, **fields):
    with store.transaction("remember") as tx:
        return tx.memory(None, project="shop", text=text, **fields).id


def change_at_random(tx, chance, turn):
    for place in range(10):
        number = chance.randrange(40)
        key, text = f"m{number:012}", " ".join(chance.choices(WORDS, k=chance.choice([1, 3, 400])))
        placed = {"project": f"p{number % 2}", "created_at": START + timedelta(minutes=10 * turn + place)}
        if (old := tx.reader.find_memory(key)) is None:
            thread, author = chance.choice([None, "t"]), chance.choice([None, "Ada", "梅\0"])
            before = thread and tx.reader.last_in_thread(placed["project"], thread)
            tx.memory(key, text=text, thread=thread, author=author, **placed)
            if before:
                tx.link("follows", key, before)
        elif not old.forgotten and (change := chance.choice([{"text": text}, {"kind": "lesson"}, {"personal": True}])):
            erase(tx, old) if place == 9 else tx.memory(key, **change)
    tx.event(f"e{turn:012}", title=f"Mend the {chance.choice(WORDS)}", project="p0", created_at=START - timedelta(turn))
    if turn:
        tx.link("depends_on", f"e{turn:012}", f"e{0:012}")


def answers(tables, ids):
    """Returns what the tables say to each kind of question. Documents are named by id, since numbers may differ."""
    sizes = {partition: size for held in tables.sizes.values() for partition, size in held.items() if size.documents}
    every = [partition.code for partition in sizes]
    stored = tables.load(tables.numbers(ids), every)
    names, keys = dict(zip(stored.numbers.tolist(), stored.ids, strict=True)), stored.passages["key"].tolist()
    hashes, moment = [term_hash(term) for term in terms(" ".join(WORDS))], START.timestamp()
    found = [sizes, stored[:3], [column.tobytes() for column in stored[4:]], tables.keys(ids), tables.holders(keys)]
    found += [set(tables.partitions_of(keys)), tables.keys_after(0, 9).tolist(), tables.with_namesakes(ids, 12)]
    found += [
        tables.backlog,
        tables.waiting(keys),
        set(tables.next_waiting(999)),
        tables.waiting_counts(None, keys[:3]),
    ]
    for codes in every, [partition.code for partition in sizes if partition.project == "p0"]:
        ordered = [
            tables.newest(codes, 5),
            tables.newest(codes, 3, author="Ada"),
            tables.newest(codes, 3, lessons=True),
        ]
        ordered += [
            tables.near(codes, moment + 900, math.inf, 4),
            tables.near(codes, moment, -math.inf, 2, events=True),
        ]
        ordered += [tables.most_depended_on(codes, 3), tables.with_keys(keys, codes)]
        ordered += [tables.holding(hashes[at : at + size], codes, 7) >> 12 for at in range(5) for size in (1, 2)]
        some = tables.sample(codes, 0.5)
        unordered = some, tables.lessons_among(some), tables.in_thread(some, 2)
        unordered += (tables.among(some, ["Ada"], [(moment, moment + 600)]),)
        found += [[names[n] for n in numbers] for numbers in (*ordered, *map(sorted, unordered))]
        found += [tables.authors(codes), [tables.frequency(term, codes) for term in hashes]]
    return found


def test_the_shared_tables_answer_as_a_data_folders_do_on_every_node(tmp_path, database_url):
    with (
        closing(Store(tmp_path / "journal.jsonl", tmp_path / "kuzu")) as folder,
        closing(PostgresStore(database_url)) as one,
        closing(PostgresStore(database_url)) as other,
    ):
        local, *shared = IndexWriter(folder), SharedIndexWriter(one), SharedIndexWriter(other)
        for turn in range(9):
            for store in folder, (one, other)[turn % 2]:
                with store.transaction("edit") as tx:
                    change_at_random(tx, random.Random(turn), turn)
        one.catch_up()
        other.catch_up()
        expected = answers(local.index.tables, ids := folder.state.node_ids())
        assert all(expected)
        assert [answers(writer.index.tables, ids) for writer in shared] == [expected] * 2
        assert shared[0].is_sound()


def test_a_new_node_indexes_nothing_keeps_no_text_and_gives_a_data_folders_packs(tmp_path, database_url, monkeypatch):
    def packs(api):
        return [api.recall(f"Why does the {word} zanzibarite fail?")["text"] for word in WORDS[:3]]

    def fill(api):
        with api.app.store.transaction("import") as tx:
            for n in range(40):
                text = f"The {WORDS[n % 7]} zanzibarite fails when the {WORDS[n % 5]} has {n} entries"
                tx.memory(f"m{n:06}000000", project="shop", text=text, created_at=START + timedelta(hours=n))
        api.app.backend.indexer.index_now(tx.written_ids())

    with running(tmp_path / "first", database_url) as api:
        fill(api)
    with patch.object(postgres_store, "describe") as describe, running(tmp_path / "new", database_url) as new:
        with running(tmp_path / "folder") as folder:
            fill(folder)
            for most in 25_000, 10:  # ranked whole, and from a shortlist
                monkeypatch.setattr(search_index, "WHOLE_PASSAGES", most)
                assert packs(new) == packs(folder) and "zanzibarite" in packs(new)[0]
        assert describe.call_count == 0
    with running(tmp_path / "new", database_url) as new:
        say(new, user("Never deploy the zanzibarite on a Friday."), agent("I will not."))
        new.ok("DELETE", f"/memories/{new.remember('The alarm code is with Noor')}")
        assert new.get("/watches") == {"watches": []}
    assert [path.name for path in (tmp_path / "new").rglob("*") if path.is_file()] == []


def test_forget_leaves_no_row_of_a_memory_in_the_index(database_url):
    def counts():
        return [rows(database_url, f"SELECT count(*) FROM treering.{name}") for name in postgres_passage_rows.NAMES]

    with closing(PostgresStore(database_url)) as store:
        write(store, "Prices are whole cents")
        before = counts()
        secret = write(store, "The vault's word", author="Quirinius", thread="t", personal=True)
        assert all(now > then for now, then in zip(counts(), before, strict=True))
        with store.transaction("forget") as tx:
            erase(tx, tx.reader.memory(secret))
        assert counts() == before


def test_a_damaged_or_missing_index_is_rebuilt_for_every_node_and_a_later_one_refused(database_url):
    def change(statement):
        with psycopg.connect(database_url) as connection:
            connection.execute(statement)

    def found(writer):
        with one.read():
            return list(writer.index.scope("shop", "project").index.slots)

    with closing(PostgresStore(database_url)) as one:
        memory, writer = write(one, "Prices are whole cents"), SharedIndexWriter(one)
        for damage in "DELETE FROM treering.terms", "UPDATE treering.documents SET entries = ''":
            change(damage)
            one.drop_caches()
            assert not writer.is_sound()
            writer.rebuild()
            assert (writer.is_sound(), found(writer)) == (True, [memory])
    change("DROP TABLE treering.terms")
    with closing(PostgresStore(database_url)) as one:
        assert found(SharedIndexWriter(one)) == [memory]
        change("UPDATE treering.indexed SET version = version + 1; UPDATE treering.head SET build = 1")
        for act in one.catch_up, lambda: PostgresStore(database_url):
            with pytest.raises(StorageError, match="Upgrade Treering"):
                act()


def test_a_cached_scope_gets_the_vectors_that_another_node_makes_and_the_backlog_is_the_leaders(database_url):
    def node(store, model):
        indexer = SharedIndexer(store, writer := SharedIndexWriter(store))
        indexer.attach(encoder, PgVectors(store.database.run, f"{model}/{encoder.dimensions}"))
        return indexer, writer.index

    def has_vectors():
        other.catch_up()
        return index.scope("shop", "project").centre is not None

    encoder = FakeEncoder()
    with closing(PostgresStore(database_url)) as one, closing(PostgresStore(database_url)) as other:
        write(one, "Prices are whole cents")
        assert one.is_leader()
        (old, _), (_, index) = node(one, "old"), node(other, "old")
        assert not has_vectors()
        assert old.catch_up(9) and has_vectors()

        new, _ = node(other, "new")
        assert (new.backlog, new.catch_up(9)) == (0, False)
        one.files.close()
        wait_until(other.is_leader)
        new.maintain()
        one.catch_up()
        assert (old.catch_up(9), new.backlog, new.catch_up(9), new.backlog) == (False, 1, True, 0)
        assert rows(database_url, "SELECT count(DISTINCT model) FROM treering.vectors") == [(2,)]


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
