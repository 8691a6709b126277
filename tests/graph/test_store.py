"""The store interface itself: the journal, the walks, the vectors and the side files."""

import json
import random
import threading
from contextlib import closing
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from treering.errors import Conflict
from treering.graph.erasure import erase
from treering.graph.model import Relation
from treering.graph.postgres import partitions
from treering.service.store.postgres_store import PostgresStore
from treering.service.store.store import Store

pytestmark = pytest.mark.both_backends


@pytest.fixture
def opened(backend, request, tmp_path):
    """Opens the same store at each call."""
    url = backend == "postgres" and request.getfixturevalue("database_url")
    return lambda: closing(PostgresStore(url) if url else Store(tmp_path / "journal.jsonl", tmp_path / "kuzu"))


def distances(edges, start):
    found, ring = {}, {start}
    while ring := {far for near, far in edges if near in ring} - found.keys():
        found |= dict.fromkeys(sorted(ring), max(found.values(), default=0) + 1)
    return list(found.items())


def test_walks_give_shortest_distances_after_any_changes_and_a_restart(opened):
    chance, edges, closed = random.Random(7), set(), set()

    def check(store):
        for event in events:
            assert list(store.graph.upstream(event).items()) == distances(edges, event)
            assert list(store.graph.downstream(event).items()) == distances({(b, a) for a, b in edges}, event)
        assert store.graph.pairs("depends_on") == edges
        assert sorted(store.graph.open_edges("depends_on")) == sorted(e for e in edges if closed.isdisjoint(e))

    with opened() as store:
        with store.transaction("add") as tx:
            events = [tx.event(None, project=f"p{n % 3}", title=f"Step {n}").id for n in range(14)]
        for _ in range(8):
            with store.transaction("change") as tx:
                for _ in range(12):
                    earlier, later = sorted(chance.sample(range(len(events)), 2))
                    edge = events[later], events[earlier]
                    (tx.unlink if edge in edges else tx.link)("depends_on", *edge)
                    edges ^= {edge}
                closed ^= {event := chance.choice(events)}
                tx.event(event, status="done" if event in closed else "todo")
            check(store)
    with opened() as store:
        check(store)
        with store.read():
            store.graph.rebuild()
        check(store)


def test_a_walk_through_stacked_diamonds_visits_each_node_once(opened):
    with opened() as store:
        with store.transaction("add") as tx:
            top = bottom = tx.event(None, project="p", title="Start").id
            for _ in range(300):
                side, joined = (tx.event(None, project="p", title="Step").id for _ in range(2))
                for edge in (side, top), (joined, side), (joined, top):
                    tx.link("depends_on", *edge)
                top = joined
        walk = store.graph.upstream(top)
        assert (len(walk), walk[bottom]) == (600, 300)


def test_a_refused_write_leaves_nothing_and_an_empty_one_no_record(opened):
    with opened() as store:
        with pytest.raises(Conflict), store.transaction("add") as tx:
            tx.link("depends_on", tx.event(None, project="p", title="A").id, tx.event(None, project="p", title="B").id)
            raise Conflict("No.")
        with store.transaction("nothing"):
            pass
        assert (store.journal.seq, store.state.events) == (0, {})
    with opened() as store:
        assert (store.journal.seq, store.state.events, store.graph.pairs("depends_on")) == (0, {}, set())


def test_history_keeps_its_order_and_authors_and_forgetting_blanks_it(opened):
    odd = '退款\'); DROP TABLE journal; -- \\ "%s" \U0001f600'
    with opened() as store:
        with store.transaction("remember", "ann") as tx:
            ids = [tx.memory(None, project=project, text=f"{odd} {n}").id for n, project in enumerate([odd, "b"] * 2)]
            tx.link("supersedes", ids[1], ids[0], at=tx.at, reason="the first was confidential")
        assert (store.graph.older(ids[1]), store.graph.newer(ids[0])) == ({ids[0]: 1}, {ids[1]: 1})
        with store.transaction("forget", "bo") as tx:
            erase(tx, tx.reader.memories[ids[0]])
        before, store_id = dict(store.state.memories), store.journal.store_id
    with opened() as store:
        assert (store.state.memories, store.journal.store_id, store.journal.seq) == (before, store_id, 2)
        history = list(store.journal.history())
        assert [(entry["action"], entry["author"]) for entry in history] == [("remember", "ann"), ("forget", "bo")]
        assert [op["id"] for op in history[0]["ops"] if op.get("type") == "memory"] == ids
        assert list(store.journal.mentioning(ids[3])) == history[:1]
        texts = [op["set"].get("text") for op in history[0]["ops"] if op.get("type") == "memory"]
        assert texts == [None, *(f"{odd} {n}" for n in (1, 2, 3))]
        assert "confidential" not in json.dumps(history)
        assert all(store.graph.pairs(kind) == set(store.state.pairs(kind)) for kind in get_args(Relation))


def test_vectors_are_stored_and_removed_with_their_text(fresh):
    texts = ["Refunds go back to the original card", "部署在每周五冻结", *(f"Filler number {n}" for n in range(30))]
    first = fresh.remember(texts[0])
    fresh.remember_all(texts[1:])
    indexer, key = (
        fresh.app.backend.indexer,
        fresh.app.backend.index.tables.keys([first])[first][0],
    )
    stored = {k: vector for keys, vectors in indexer.vectors.load() for k, vector in zip(keys, vectors, strict=True)}
    assert len(stored) == len(texts)
    vector = indexer.encoder.encode(texts[:1])[0]
    assert np.abs(stored[key] - vector).max() <= np.abs(vector).max() / 250  # a byte per dimension
    assert np.array_equal(indexer.vectors.get([key, 0]), [stored[key], 0 * vector])
    assert indexer.vectors.reuse([key, 0], ["blog", "blog"]).tolist() == [True, False]
    assert indexer.vectors.nearest(vector, ["blog"], 1).tolist() == [key]
    fresh.ok("DELETE", f"/memories/{first}")
    assert indexer.vectors.keys() == stored.keys() - {key}


def test_a_memory_is_encoded_once_while_it_is_written(fresh, monkeypatch):
    indexer, encoded, started = fresh.app.backend.indexer, [], threading.Event()
    encode, append = type(indexer.encoder).encode, fresh.app.store.journal.append

    def note(encoder, texts, **options):
        encoded.append(texts)
        started.set()
        return encode(encoder, texts, **options)

    monkeypatch.setattr(type(indexer.encoder), "encode", note)
    monkeypatch.setattr(fresh.app.store.journal, "append", lambda *a: (encoded.append(started.wait(5)), append(*a)))
    assert fresh.post("/memories", text="Backups are kept for a month", project="shop")["indexed"]
    # The upkeep may append a record of its own meanwhile.
    assert encoded[:2] == [["Backups are kept for a month"], True] and all(each is True for each in encoded[2:])
    assert not indexer._expected


def test_side_files_are_whole_listed_by_folder_and_locked(api):
    files, root = api.app.backend.files, f"trial-{random.getrandbits(40)}"
    assert files.read("p", f"{root}/a/x") is None
    for path, data in ("a/x", b"old"), ("a/x", b"\0new\xff"), ("a/b/中文", b""), ("ab/y", b"other"):
        files.write("p", f"{root}/{path}", data, durable=bool(data))
    assert files.read("p", f"{root}/a/x") == b"\0new\xff"
    assert [(file.path, file.size) for file in files.list_files(f"{root}/a")] == [
        (f"{root}/a/b/中文", 0),
        (f"{root}/a/x", 5),
    ]
    for file in files.list_files(root) * 2:
        files.delete(file.project, file.path)
    assert files.list_files(root) == []

    def attempt():
        with files.locked(root, wait=False) as held:
            attempts.append(held)

    attempts = []
    with files.locked(root):
        (other := threading.Thread(target=attempt)).start()
        other.join()
    attempt()
    assert attempts == [False, True]


operations = st.lists(st.fixed_dictionaries({"of": st.sampled_from("abc"), "n": st.integers()}), max_size=6)
entries = st.fixed_dictionaries({"action": st.text(max_size=3), "ops": operations})


@given(entries, st.lists(entries, max_size=3))
def test_a_record_split_by_project_joins_again_in_any_order(entry, past):
    record = entry | ({"past": past} if past else {})
    split = partitions.split(record, lambda op: op["of"])
    for project, part in split.items():
        assert {op["of"] for each in (part, *part.get("past", ())) for op in each["ops"]} <= {project}
    assert partitions.join(list(split.values())) == partitions.join(list(split.values())[::-1]) == record
