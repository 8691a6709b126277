import errno
import os
import random
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
from support.api import running, section

from treering.errors import StorageError
from treering.graph.model import Relation
from treering.service.store.store import Store

MEANING = {"q": "how long do we retain copies of our data", "without": "keyword"}


def files_of(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def eventually(check):
    deadline = time.monotonic() + 120
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with running(folder) as api:
        first = api.add("Pick a database")
        second = api.add("Design the tables", first)
        outcomes = [api.done(first, "Postgres"), api.done(second, "Third normal form")]
        task = api.add("Write migrations", second)
        note = api.remember("Backups run every night and are kept for a month")
    return folder, task, outcomes, note


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "data")


def assert_whole(api, saved):
    _, task, outcomes, note = saved
    assert section(api.recall(task), "decisions") == outcomes
    assert api.search(**MEANING)[0] == note


@pytest.mark.real_model
def test_a_clean_restart_rebuilds_nothing(folder, saved):
    with running(folder) as api:
        assert api.get("/status")["notices"] == []
        assert_whole(api, saved)


@pytest.mark.real_model
@pytest.mark.parametrize("store", ["kuzu", "lance"])
@pytest.mark.parametrize("damage", ["truncated", "overwritten", "deleted"])
def test_a_damaged_store_is_rebuilt_with_a_message(folder, saved, store, damage):
    for path in files_of(folder / store):
        size = path.stat().st_size
        if damage == "deleted":
            path.unlink()
        else:
            path.write_bytes(
                path.read_bytes()[: size // 2] if damage == "truncated" else random.Random(1).randbytes(size)
            )
    with running(folder) as api:
        assert "rebuilt" in " ".join(api.get("/status")["notices"])
        assert_whole(api, saved)


@pytest.mark.slow
def test_a_copy_of_a_running_folder_with_a_cut_graph_log_has_every_write(folder, saved, tmp_path):
    with running(folder) as api:
        late = api.add("Seed test data", saved[1])
        api.recall(late)
        with api.app.store.read():
            copy = shutil.copytree(folder, tmp_path / "copy")
    for log in (copy / "kuzu").glob("*.wal"):
        os.truncate(log, log.stat().st_size // 2)
    with running(copy) as api:
        assert "rebuilt" in api.get("/status")["notices"][0]
        assert section(api.recall(late), "decisions") == saved[2]


@pytest.mark.real_model
def test_a_torn_last_record_is_set_aside_and_writing_goes_on(folder, saved):
    with (folder / "journal.jsonl").open("ab") as journal:
        journal.write(b'1234abcd {"seq":99,"ops":[{"op"')
    with running(folder) as api:
        assert "incomplete" in api.get("/status")["notices"][0]
        later = api.remember("Written after the tear")
    with running(folder) as api:
        assert api.get(f"/memories/{later}")["text"] == "Written after the tear"
        assert_whole(api, saved)


def test_damage_inside_the_journal_is_reported_and_left_alone(folder):
    journal = folder / "journal.jsonl"
    damaged = journal.read_bytes().replace(b"Pick a database", b"Pick a databaze")
    journal.write_bytes(damaged)
    with pytest.raises(StorageError, match="line 2 fails its checksum"):
        Store(journal, folder / "kuzu")
    assert journal.read_bytes() == damaged


def test_a_journal_of_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("treering.graph.embedded.journal.FORMAT", 99)
        Store(tmp_path / "journal.jsonl", tmp_path / "kuzu").close()
    with pytest.raises(StorageError, match=r"format 99.*Upgrade"):
        Store(tmp_path / "journal.jsonl", tmp_path / "kuzu")


def test_a_write_that_cannot_reach_the_disk_changes_nothing(folder, saved, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with running(folder) as api:
        with monkeypatch.context() as patch:
            patch.setattr("treering.graph.embedded.journal._sync", full)
            assert (
                "No space"
                in api.refused(507, "POST", f"/events/{saved[1]}/done", {"outcome": "A long outcome"})["detail"]
            )
        api.remember("ok")
    with running(folder) as api:
        assert (api.event(saved[1])["status"], api.get("/status")["notices"]) == ("todo", [])


@pytest.mark.real_model
@pytest.mark.slow
def test_forget_leaves_the_text_in_no_file(folder, saved):
    with running(folder) as api:
        secret = api.remember("The zanzibar passphrase", tags=["zanzibar"], ref="zanzibar")
        newer = api.post(f"/memories/{secret}/supersede", text="Use the vault", reason="zanzibar leaked", tags=[])["id"]
        event = api.add("Visit zanzibar")
        api.ok("PATCH", f"/events/{event}", {"title": "Visit zanzibar again"})
        api.done(event, "zanzibar was sunny")
        api.app.maintenance.run_tasks()
        api.ok("DELETE", f"/memories/{secret}")
        api.ok("DELETE", f"/events/{event}")
        assert not [path for path in files_of(folder) if b"zanzibar" in path.read_bytes()]
        assert api.app.backend.index.unused(api.app.backend.indexer.vectors.keys()) == []
    with running(folder) as api:
        api.refused(404, "GET", f"/memories/{secret}")
        assert api.get(f"/memories/{newer}")["supersedes"] == []
        assert api.get("/status")["notices"] == []
        assert_whole(api, saved)


@pytest.mark.slow
def test_forget_clears_free_pages_and_logs_even_of_what_a_kill_left(tmp_path):
    def holders(folder):
        return {path.name for path in files_of(folder) if b"zanzibar" in path.read_bytes()}

    with running(tmp_path / "data") as api:
        # A row of several pages, which the edits move and the other rows split.
        secret = api.remember("The zanzibar passphrase is long. " * 300, branch="zanzibar", files=["zanzibar.py"])
        for turn in range(3):
            api.remember_all(f"Note {turn} {number}" for number in range(30))
            api.ok("PATCH", f"/memories/{secret}", {"tags": [f"zanzibar-{n}" for n in range(9 - 4 * turn)]})
            api.post("/notes", project="shop")
            api.recall("zanzibar")
            api.app.maintenance.run_tasks()
        with api.app.store.transaction("remember"):  # so that the copy has no half of a write
            killed = shutil.copytree(tmp_path / "data", tmp_path / "killed")
        assert holders(killed) >= {"journal.jsonl", "records.db-wal", "passages.db-wal", "facts.md"}
        api.ok("DELETE", f"/memories/{secret}")
        assert holders(tmp_path / "data") == set()
    with running(killed) as api:
        api.ok("DELETE", f"/memories/{secret}")
        assert holders(killed) == set()
    assert holders(tmp_path) == set()


@pytest.mark.real_model
def test_changing_the_model_re_embeds(folder, saved, monkeypatch):
    with running(folder) as api:
        before = dict(zip(*next(api.app.backend.indexer.vectors.load()), strict=True))
        usual = api.app.backend.indexer.encoder
    other = SimpleNamespace(
        signature="mirrored",
        dimensions=usual.dimensions,
        calibration=usual.calibration,
        encode=lambda texts, query=False: -usual.encode(texts, query=query),
    )
    monkeypatch.setattr("treering.service.store.maintenance.load_encoder", lambda model, **_: {"other": other}[model])
    (folder / "config.toml").write_text('\ufeffmodel = "other"\r\n')
    with running(folder) as api:
        assert "model" in api.get("/status")["notices"][0]
        assert_whole(api, saved)
        api.app.maintenance.run_tasks()
        after = [pair for batch in api.app.backend.indexer.vectors.load() for pair in zip(*batch, strict=True)]
    assert len(after) == len(before)
    assert all(vector @ before[key] < 0.5 for key, vector in after)


def test_a_write_whose_embedding_fails_is_stored_and_indexed_later(fresh, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("out of memory")

    with monkeypatch.context() as patch:
        patch.setattr(type(fresh.app.backend.indexer.encoder), "encode", broken)
        reply = fresh.post("/memories", text="Backups are kept for a month", project="shop")
        assert not reply["indexed"] and "not yet indexed" in reply["warnings"][0]
        pack = fresh.recall("backups")
        assert section(pack, "related") == [reply["id"]] and "out of memory" in pack["warnings"][0]
    eventually(lambda: fresh.get(f"/memories/{reply['id']}")["indexed"])
    assert fresh.search(**MEANING) == [reply["id"]]


@pytest.mark.slow
def test_the_tables_of_single_writes_take_under_twice_the_disk_of_one_batch(tmp_path):
    def disk(name, part):
        return sum(path.stat().st_size for path in files_of(tmp_path / name / part))

    texts = [f"note {number}" for number in range(100)]
    with running(tmp_path / "batch") as api:
        api.remember_all(texts)
    with running(tmp_path / "single") as api:
        for text in texts:
            api.remember(text)
    for part in "lance", "sqlite":  # Kùzu's file takes a fixed 9 MB more for single rows, however many they are
        assert 0 < disk("single", part) < 2 * disk("batch", part), part


@pytest.mark.slow
def test_the_caches_agree_with_kuzu_and_lancedb(fresh):
    chance = random.Random(7)
    events, memories = [fresh.add("Root")], [fresh.remember("Seed")]
    for step in range(70):
        one, other, memory = chance.choice(events), chance.choice(events), chance.choice(memories)
        events.append(fresh.add(f"Task {step}", *chance.sample(events, chance.randint(0, 1))))
        memories.append(fresh.remember(f"Note {step} on topic {step % 7}", thread=str(step % 3)))
        method, path, body = chance.choice(
            [
                ("PUT", f"/events/{one}/dependencies/{other}", None),
                ("PATCH", f"/events/{one}", {"parent": other}),
                ("PATCH", f"/events/{one}", {"depends_on": [], "parent": None}),
                ("POST", f"/events/{one}/done", {"outcome": f"Outcome {step}"}),
                ("POST", f"/events/{one}/reopen", None),
                ("POST", f"/memories/{memory}/supersede", {"text": f"Version {step}", "reason": "newer"}),
                ("DELETE", f"/memories/{memory}", None),
            ]
        )
        assert fresh.http.request(method, path, json=body).status_code in (200, 201, 404, 409)
        fresh.recall(one, peek=True)

    store = fresh.app.store
    with store.read():
        for relation in get_args(Relation):
            assert store.graph.pairs(relation) == set(store.state.pairs(relation))
        unfinished = {event.id for event in store.state.events.values() if event.open}
        assert set(store.graph.open_edges("depends_on")) == {
            p for p in store.state.pairs("depends_on") if set(p) <= unfinished
        }
        for event in events:
            distances, frontier = {}, [(event, 0)]
            for node, distance in frontier:
                for target in (*store.state.targets("depends_on", node), *store.state.targets("part_of", node)):
                    if target not in distances and target != event:
                        distances[target] = distance + 1
                        frontier.append((target, distance + 1))
            assert store.graph.upstream(event) == distances

    fresh.app.maintenance.run_tasks()
    catalog, query = fresh.app.backend.index, fresh.app.backend.indexer.encode_query("topic 3")
    ids = (scope := catalog.scope(None, "all")).index.slots
    cosines = scope.index.passages.match([], query, scope.selection).cosine
    cached = {keys[0]: cosines[ids[node]] for node, keys in catalog.tables.keys(scope.index.slots).items()}
    batches = fresh.app.backend.indexer.vectors.load()
    stored = {key: cosine for keys, vectors in batches for key, cosine in zip(keys, vectors @ query, strict=True)}
    assert stored.keys() == cached.keys()
    assert np.abs([stored[key] - cached[key] for key in stored]).max() < 0.01


LITTERING = """
import pathlib, sys
from treering.service.store.store import Store

def litter():
    blocks = [b"leftover-text " * n for n in range(50, 3000, 7) for _ in range(3)]
    return blocks[::9]

held = [litter()]
store = Store(pathlib.Path(sys.argv[1], "journal"), pathlib.Path(sys.argv[1], "kuzu"))
for _ in range(3):
    with store.transaction("add") as tx:
        for _ in range(150):
            tx.event(None, project="shop")
    held.append(litter())
    store.graph.flush()
held.append(litter())
store.close()
"""


def test_the_graph_file_holds_nothing_of_what_the_process_had_in_memory(tmp_path):
    subprocess.run([sys.executable, "-P", "-c", LITTERING, tmp_path], check=True)
    assert not [path for path in files_of(tmp_path) if b"leftover" in path.read_bytes()]
