"""A data folder's vectors, against real files and real LanceDB tables."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from treering.embeddings.vectors import lance, lance_table, vector_file
from treering.embeddings.vectors.cache import quantise
from treering.embeddings.vectors.lance import LanceVectors
from treering.errors import StorageError

DIMENSIONS = 64


def unit_vectors(count, dimensions=DIMENSIONS):
    vectors = np.random.default_rng(count).normal(size=(count, dimensions)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def open_store(path):
    return LanceVectors(path, "model", DIMENSIONS)


def stopped_store(path, vectors):
    store = open_store(path)
    store.add(range(len(vectors)), vectors, ["shop"] * len(vectors))
    store.close()


def contents(store):
    rows = [row for keys, vectors in store.load() for row in zip(keys.tolist(), vectors, strict=True)]
    assert len(rows) == len(dict(rows))
    return dict(rows)


def assert_holds(store, keys, vectors):
    assert contents(store).keys() == store.keys() == set(keys)
    assert store.get(list(keys)) == pytest.approx(vectors, abs=0.003)


def files(path):
    return sorted(file for file in path.rglob("*") if file.is_file())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lance"


def test_vectors_come_back_after_a_restart_without_the_engine(path, monkeypatch):
    keys, vectors = [-(2**63), 2**63 - 1, *range(38)], unit_vectors(40)
    store = open_store(path)
    store.add(np.array(keys), vectors)
    store.close()

    monkeypatch.setattr(lance_table, "import_engine", None)
    monkeypatch.setattr(vector_file, "PAGE_ROWS", 16)
    store = open_store(path)
    assert_holds(store, keys, vectors)
    assert store.has([5, 99]).tolist() == [True, False] and not store.get([99]).any()
    assert store.nearest(vectors[1], None, 3).tolist() == [keys[at] for at in np.argsort(-vectors @ vectors[1])[:3]]
    store.close()
    assert store.notices == []


def test_a_kill_loses_no_vector_and_half_a_row_is_no_damage(path):
    vectors = unit_vectors(3)
    open_store(path).add(range(3), vectors)
    with (path / vector_file.CODES_FILE).open("ab") as file:
        file.write(b"half")
    store = open_store(path)
    assert_holds(store, range(3), vectors)
    assert store.notices == [] and b"half" not in (path / vector_file.CODES_FILE).read_bytes()


def test_an_empty_store_reopens_without_a_notice(path):
    open_store(path).close()
    store = open_store(path)
    assert (contents(store), store.keys(), store.notices) == ({}, set(), [])
    assert len(store.nearest(unit_vectors(1)[0], ["shop"], 5)) == len(store.get([])) == 0


def test_a_key_keeps_its_first_vector_and_is_found_in_each_of_its_projects(path):
    store, vectors = open_store(path), unit_vectors(3)
    store.add([7, 7, 8], vectors, ["shop", "blog", "shop"])
    store.add([7], vectors[1:2], ["wiki"])
    assert store.reuse([8, 9, 8], ["mail", "mail", "mail"]).tolist() == [True, False, True]
    store = open_store(path)
    assert_holds(store, [7, 8], vectors[[0, 2]])
    found = {name: store.nearest(vectors[0], [name], 9).tolist() for name in ("shop", "blog", "wiki", "mail", "none")}
    assert found == {"shop": [7, 8], "blog": [7], "wiki": [7], "mail": [8], "none": []}
    assert store.nearest(vectors[2], None, 9).tolist() == [8, 7]


def test_vectors_of_the_wrong_size_are_refused(path):
    with pytest.raises(ValueError, match="64 dimensions"):
        open_store(path).add([1], unit_vectors(1, 8))


def test_removed_vectors_are_in_no_file(path):
    vectors = unit_vectors(101)
    stopped_store(path, vectors[:100])
    store = open_store(path)
    store.add([100], vectors[100:])
    store.reuse([3], ["blog"])
    (page,) = lance_table.read(path, DIMENSIONS)

    def copies(key):
        forms = [quantise(vectors)[0][key].tobytes(), *map(bytes, page.vectors[key : key + 1])]
        return sum(file.read_bytes().count(form) for file in files(path) for form in forms)

    assert (copies(3), copies(100)) == (3, 1)
    store.remove([3, 100, 999])
    assert (copies(3), copies(100)) == (0, 0)
    assert 3 not in store.nearest(vectors[3], None, 200)
    store.close()
    assert (copies(3), copies(4)) == (0, 2)
    store = open_store(path)
    assert (set(contents(store)), store.notices) == (set(range(100)) - {3}, [])


def test_everything_can_be_removed_and_added_again(path):
    store, vectors = open_store(path), unit_vectors(3)
    store.add(range(3), vectors)
    store.remove(range(3))
    store.close()
    store = open_store(path)
    assert contents(store) == {}
    store.add([1], vectors[1:2])
    assert_holds(open_store(path), [1], vectors[1:2])


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:9]),
        lambda file: file.write_bytes(b"\xff" * file.stat().st_size),
    ],
    ids=["deleted", "cut", "overwritten"],
)
def test_damage_to_any_file_gives_a_notice_and_only_the_inventorys_loses_vectors(tmp_path, path, damage):
    vectors = unit_vectors(20)
    stopped_store(path, vectors)
    assert len(files(path)) > 4
    for number, file in enumerate(files(path)):
        copy = shutil.copytree(path, tmp_path / str(number))
        damage(copy / file.relative_to(path))
        store = open_store(copy)
        kept = 0 if file.name == lance.INVENTORY_FILE else 20
        assert_holds(store, range(kept), vectors[:kept])
        assert store.notices == [lance.DAMAGED], file
        assert open_store(copy).notices == []


def test_a_file_that_is_cut_while_it_is_mapped_is_restored(path):
    vectors = unit_vectors(200)
    stopped_store(path, vectors)
    store = open_store(path)
    assert store.get([199]).any()
    os.truncate(path / vector_file.CODES_FILE, 10)
    assert not store.get([199]).any()
    assert_holds(store, range(200), vectors)
    assert store.notices == [lance.DAMAGED]


def test_a_released_table_is_reused_and_its_keys_then_get_their_projects(path):
    lancedb, arrow = lance_table.import_engine()
    vectors = unit_vectors(20)
    column = arrow.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS)
    lancedb.connect(path).create_table("vectors", arrow.table({"key": np.arange(20), "vector": column}))
    inventory = {"model": f"model/{DIMENSIONS}", "files": lance_table.list_files(path)}
    (path / lance.INVENTORY_FILE).write_text(json.dumps(inventory))
    (path / "warm.npz").write_bytes(b"a copy of the vectors")

    store = open_store(path)
    assert_holds(store, range(20), vectors)
    assert store.notices == [] and not (path / "warm.npz").exists()
    assert len(store.nearest(vectors[0], ["blog"], 99)) == 20
    assert store.reuse(range(20), ["shop"] * 15 + ["blog"] * 5).all()
    store = open_store(path)
    assert (set(store.nearest(vectors[0], ["blog"], 99)), store.notices) == (set(range(15, 20)), [])


@pytest.mark.parametrize(("signature", "dimensions"), [("other", DIMENSIONS), ("model", 8)])
def test_vectors_of_two_models_never_mix(path, signature, dimensions):
    stopped_store(path, unit_vectors(1))
    store = LanceVectors(path, signature, dimensions)
    assert (contents(store), store.notices) == ({}, [lance.MODEL_CHANGED])


def test_a_write_that_fails_keeps_the_buffer_and_is_not_taken_for_damage(path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    store, vectors = open_store(path), unit_vectors(2)
    store.add([0], vectors[:1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", full_disk)
        store.add([1], vectors[1:])
        with pytest.raises(StorageError, match="No space left"):
            store.flush()
    assert store.get([0, 1]) == pytest.approx(vectors, abs=0.003)
    assert store.nearest(vectors[1], None, 2).tolist() == [1, 0]
    reopened = open_store(path)
    assert (reopened.keys(), reopened.notices) == ({0}, [])
    store.flush()
    assert_holds(open_store(path), [0, 1], vectors)


def test_threads_lose_nothing(path, monkeypatch):
    monkeypatch.setattr(vector_file, "_MOST_UNSORTED", 16)
    store, vectors = open_store(path), unit_vectors(200)

    def write(key):
        store.add([key], vectors[key : key + 1])
        assert store.nearest(vectors[key], None, 1).tolist() == [key]
        if key % 10 == 0:
            store.maintain()
        if key % 50 == 0:
            store.remove([key])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(200)))
    kept = [key for key in range(200) if key % 50]
    assert_holds(open_store(path), kept, vectors[kept])


@pytest.mark.slow
def test_the_index_is_built_in_the_background_and_later_rows_are_found_too(path, monkeypatch):
    monkeypatch.setattr(lance, "EXACT_ROWS", 1000)
    monkeypatch.setattr(lance, "QUIET_SECONDS", 0)
    store, vectors = open_store(path), unit_vectors(4200)
    store.add(range(4199), vectors[:4199], ["shop", "blog"] * 2099 + ["shop"])
    asked, ask = [], lance_table.Index.nearest
    monkeypatch.setattr(lance_table.Index, "nearest", lambda *args: asked.append(ask(*args)) or asked[-1])
    deadline = time.monotonic() + 120
    while len(asked) < 2:
        assert store.nearest(vectors[8], ["shop"], 1).tolist() == [8] and time.monotonic() < deadline
        store.maintain()
        time.sleep(0.05)

    store.add([4199], vectors[4199:], ["blog"])
    found = store.nearest(vectors[4199], ["blog"], 50)
    assert found[0] == 4199 and 4199 not in asked[-1] and 50 <= len(asked[-1]) < 1000 and all(asked[-1] % 2)
    assert set(found[:10]) <= set(np.argsort(-vectors[1::2] @ vectors[4199])[:12] * 2 + 1)

    store.remove([8])
    store.maintain()
    assert list(path.glob("build-*"))
    store.remove([10])
    assert {file.name for file in files(path)} == {lance.INVENTORY_FILE, vector_file.CODES_FILE, vector_file.HEADS_FILE}
    assert store.nearest(vectors[12], ["shop"], 1).tolist() == [12]


@pytest.mark.slow
def test_the_index_proposes_the_right_keys_when_the_file_has_empty_rows(path, monkeypatch):
    monkeypatch.setattr(lance, "EXACT_ROWS", 1000)
    store, vectors = open_store(path), unit_vectors(2200)
    store.add(range(9000, 6800, -1), vectors)
    store.remove(range(9000, 8950, -1))
    store.build_index()
    store.open_index()
    monkeypatch.setattr(lance_table, "_SPARE", 0)
    assert [store.nearest(vectors[row], None, 1).tolist() for row in (50, 2199)] == [[8950], [6801]]


def test_rows_that_lie_far_apart_are_read_like_those_of_a_run(path):
    store, vectors = open_store(path), unit_vectors(9000)
    store.add(range(9000), vectors)
    assert np.array_equal(store.get([8999, 0, 4500]), store.get(range(9000))[[8999, 0, 4500]])
    assert np.allclose(store.get([8999, 0]), vectors[[8999, 0]], atol=0.01)
