import json
from contextlib import closing
from unittest.mock import patch

import pytest
from support.api import running
from support.processes import command_line, wait_until

from treering.errors import Conflict, InvalidInput
from treering.graph.erasure import erase
from treering.service.base.home import Home
from treering.service.features.admin import migration
from treering.service.local.originals import Original, Originals
from treering.service.memories.erasures import Erasures
from treering.service.store.postgres_store import PostgresStore

SESSION = [
    {"role": "user", "content": "Let's go with idempotency keys for refunds, because retries must be safe."},
    {"role": "assistant", "content": "I added the keys to the refund endpoint."},
]


def fill(api):
    choose = api.add("Choose the queue")
    retry = api.add("为退款增加重试", choose)
    outcome = api.done(choose, "Use Redis streams, since we run Redis already")
    api.supersede(outcome, "Use SQS", "nobody wants to run Redis")
    batch = [{"text": f"Note {n} about refunds", "project": ("shop", "global", "订单")[n % 3]} for n in range(30)]
    api.ok("DELETE", f"/memories/{api.post('/memories/batch', memories=batch)['memories'][0]['id']}")
    api.post("/sessions/one/messages", project="shop", messages=SESSION, wait=True)
    return retry


def answers(api, event):
    api.app.maintenance.run_tasks()
    return {
        "store": api.app.store.journal.store_id,
        "history": list(api.app.store.journal.history()),
        "packs": [api.recall(task, peek=True)["text"] for task in (event, "how are refunds retried")],
        "handoff": api.get("/handoff", project="shop")["text"],
        "again": api.post("/sessions/one/messages", project="shop", messages=SESSION, wait=True)["turns"],
        "vectors": api.app.backend.indexer.vectors.keys(),
        "notices": [
            notice
            for notice in api.get("/status")["notices"]
            if not notice.startswith(("The graph was missing", "The table of records was missing"))
        ],
    }


def test_a_store_moves_to_the_database_and_back_whole(tmp_path, database_url):
    home = Home(tmp_path / "data")
    home.path.mkdir()
    home.config.write_text("\ufeff# mine\r\nhit_gain = 0.02\r\n")
    with running(home.path) as api:
        event = fill(api)
        before = answers(api, event)
    assert before["handoff"] and "SQS" in before["packs"][0]

    assert migration.to_database(home, database_url).records == len(before["history"])
    assert not home.journal.exists() and not home.config.stat().st_mode & 0o077
    (old_journal,) = home.aside.rglob("journal.jsonl")
    with running(tmp_path / "other", database_url) as other:
        assert answers(other, event) == before and b"Note 3 about" in old_journal.read_bytes()
        other.ok("DELETE", f"/memories/{other.get('/resolve', name='Note 3 about')['id']}")
        with running(home.path) as api:
            assert api.app.store.shared and api.app.config.hit_gain == 0.02
            assert answers(api, event) == answers(other, event)
        assert b"Note 3 about" not in old_journal.read_bytes()
        other.remember("Refunds over 500 need a second approval")
        later = answers(other, event)

    migration.to_folder(home)
    assert "# mine" in home.config.read_text()
    with running(home.path) as api:
        assert not api.app.store.shared
        assert answers(api, event) == later


def test_forgetting_reaches_what_a_kill_left_before_the_move(tmp_path, database_url):
    home = Home(tmp_path)
    with patch.object(Erasures, "maintain"), running(home.path) as api:
        halfway, torn = api.remember("The door code is flibbertig"), api.remember("The safe opens with quokka")
        Originals(home).keep([Original.of("The door code is flibbertig")])
        with api.app.store.transaction("forget") as tx:
            erase(tx, memory := tx.reader.memories[halfway])
            api.app.erasures.note_pending([memory])
    home.journal.with_suffix(".torn-9-00000000").write_text('{"text":"The safe opens with quokka')

    migration.to_database(home, database_url)
    with running(home.path) as api:
        api.app.maintenance.run_tasks()
        wait_until(lambda: not api.app.backend.files.list_files("forgetting"))
        assert not api.app.backend.files.list_files("originals")
        api.ok("DELETE", f"/memories/{torn}")
    held = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    assert b"flibbertig" not in held and b"quokka" not in held


def test_a_damaged_last_record_is_not_left_out_in_silence(tmp_path, database_url):
    home = Home(tmp_path)
    with running(home.path) as api:
        api.remember("Prices are whole cents")
    with home.journal.open("a") as journal:
        journal.write('00000000 {"seq":9,"ops":[]}\n')
    (warning,) = migration.to_database(home, database_url).warnings
    assert "that write is lost" in warning


def test_the_files_of_a_project_without_records_stay_its_own(tmp_path, database_url):
    home, original = Home(tmp_path), Original.of("ERROR the ledger is locked")
    with running(home.path) as api:
        api.remember("Prices are whole cents")
    Originals(home).keep([original], "unwritten")
    migration.to_database(home, database_url)
    with running(home.path) as api:
        assert api.get(f"/originals/{original.handle}", project="unwritten")["text"] == original.text


def test_settings_that_cannot_be_read_stop_a_move_before_it_begins(tmp_path, database_url):
    PostgresStore(database_url).close()
    home = Home(tmp_path)
    home.config.write_text("hit_gain = = 1")
    with pytest.raises(InvalidInput, match="cannot be read"):
        migration.to_folder(home, database_url)
    assert not home.journal.exists()


def test_the_command_refuses_a_target_that_holds_data_and_names_no_password(tmp_path, cluster, database_url):
    with command_line(tmp_path) as cli:
        cli.with_service().text("remember", "Prices are whole cents")
        for words, said in (
            (["postgresql://me:hunter2@127.0.0.1/a b"], "no database URL"),
            ([database_url.replace(cluster.password, "hunter2")], "password authentication failed"),
            (["database"], "No database is named"),
            (["--from", database_url], "already holds a store"),
            ([], "Name one target"),
        ):
            result = cli.run("migrate", *words)
            assert result.code and said in result.err and "hunter2" not in result.err, result.err

        done = cli.json("migrate", database_url)
        assert done["records"] and cluster.password not in json.dumps(done)
        assert "whole cents" in cli.text("search", "prices")
        assert cli.json("status")["backend"].startswith("PostgreSQL")

    second = Home(tmp_path / "second")
    with running(second.path) as api:
        api.remember("Another store")
    with pytest.raises(Conflict, match="already holds a store"):
        migration.to_database(second, database_url)
    with closing(PostgresStore(database_url)) as store:
        assert [memory.text for memory in store.state.memories.values()] == ["Prices are whole cents"]
    assert second.journal.exists() and not second.config.exists()
