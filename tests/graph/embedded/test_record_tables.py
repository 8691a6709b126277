"""The table of records: what a start reads, what readers see of a write, and every way in which the file can fail."""

import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from treering.errors import Conflict, StorageError
from treering.graph.embedded import journal, kuzu_graph, record_tables
from treering.graph.erasure import blank_op, erase
from treering.graph.model import now
from treering.graph.sql_state import SqlState
from treering.service.base.home import Home
from treering.service.features.admin import record_checks
from treering.service.features.admin.journal_scan import scan_home
from treering.service.store import upkeep
from treering.service.store.store import Store, StoreBusy

SECRET = "the xyzzy plugh passphrase"
KUZU = kuzu_graph.KuzuGraph


class NoGraph:
    """Kùzu takes most of the time of a start, and only the tests of the graph need it."""

    def __init__(self, *_):
        self.open = self.queue = self.close = lambda _: []


@pytest.fixture(autouse=True)
def no_graph(monkeypatch):
    monkeypatch.setattr("treering.service.store.store.KuzuGraph", NoGraph)


@pytest.fixture
def home(tmp_path):
    """A stopped store with the memories m0 to m4. m1 is the secret."""
    with opened(found := Home(tmp_path / "data")) as store:
        for n in range(5):
            remember(store, f"m{n}", SECRET if n == 1 else f"Text {n}")
    return found


@pytest.fixture
def large(monkeypatch):
    """Treats the store as one that is too large to be checked at the start."""
    monkeypatch.setattr(journal, "CHECKED_BYTES", 0)
    monkeypatch.setattr(record_tables, "_CHECKED_BYTES", 0)


def opened(home):
    return closing(Store(home.journal, home.kuzu))


def remember(store, key, text, action="remember"):
    with store.transaction(action) as tx:
        tx.memory(key, project="p", text=text)


def forget(store, key):
    with store.transaction("forget") as tx:
        erase(tx, tx.reader.memory(key))


def ids(store, how="read"):
    with getattr(store, how)() as reader:
        return "".join(memory.id[1:] for memory in reader.memories_in("p"))


def elsewhere(function, *arguments):
    """Calls a function on another thread, and fails if that has to wait."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(function, *arguments).result(10)
    finally:
        pool.shutdown(wait=False)


def holders(home, text=SECRET):
    return [path.name for path in home.path.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@contextmanager
def journal_alone(home):
    """The journal as a release without the table opens it."""
    with closing(journal.FileJournal(home.journal)) as file:
        list(file.replay())
        yield file


def put(key, **values):
    return {"op": "put", "type": "memory", "id": key, "set": values}


def test_a_start_applies_only_the_tail_and_a_history_reads_only_its_records(home, monkeypatch):
    with journal_alone(home) as file:
        file.append("edit", None, now(), [put("m2", text="Edited")])
    parsed, parse = [], journal.parse_line
    monkeypatch.setattr(journal, "parse_line", lambda line: parsed.append(found := parse(line)) or found)
    with opened(home) as store:
        assert (store.notices, store.state.memory("m2").text) == ([], "Edited")
        assert [entry["action"] for entry in store.history("m2")] == ["remember", "edit"]
        assert [record["seq"] for record in store.records_since((store.position.store_id, 4))] == [5, 6]
        assert store.records_since(("another", 4)) is store.records_since((store.position.store_id, 7)) is None
    assert {record["seq"] for record in parsed if "seq" in record} == {3, 5, 6}


def _older_journal(home):
    home.journal.write_bytes(b"".join(home.journal.read_bytes().splitlines(keepends=True)[:-1]))
    home.journal.with_suffix(".mark").unlink()
    with journal_alone(home) as file:
        file.append("remember", None, now(), [put("m9", project="p", created_at=now(), text="Text 9")])


def _forgotten_by_an_old_release(home):
    with journal_alone(home) as file:
        file.rewrite(["m1"], lambda op: blank_op(op, {"m1"}), "forget", None, now(), [put("m1", forgotten=True)])


def _execute(home, statement):
    with closing(sqlite3.connect(home.sqlite / "records.db")) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("happen", "said", "left"),
    [
        (lambda home: shutil.rmtree(home.sqlite), "was missing", "01234"),
        (lambda home: (home.sqlite / "records.db").write_bytes(b"x" * 9000), "was damaged", "01234"),
        (lambda home: (home.sqlite / "records.db").write_bytes(b""), "was damaged", "01234"),
        (lambda home: _execute(home, "PRAGMA user_version = 99"), "another version", "01234"),
        (_older_journal, "did not match", "01239"),
        (_forgotten_by_an_old_release, "did not match", "0234"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_rebuilt_with_a_message(home, large, happen, said, left):
    happen(home)
    with opened(home) as store:
        assert said in store.notices[0] and ids(store) == left
        assert bool(holders(home)) == ("1" in left)
    with opened(home) as store:
        assert (store.notices, ids(store)) == ([], left)


def test_a_rebuild_shows_its_progress_and_goes_on_where_it_was_interrupted(home, monkeypatch):
    shutil.rmtree(home.sqlite)
    monkeypatch.setattr(record_tables, "_OPS_PER_COMMIT", 1)
    monkeypatch.setattr(record_tables, "_REPORT_SECONDS", -1)
    applied, apply = [], SqlState.apply

    def interrupted(state, op):
        applied.append(op["id"])
        if applied.count("m3") == 1 and op["id"] == "m3":
            raise KeyboardInterrupt(home.progress.read_text())
        return apply(state, op)

    monkeypatch.setattr(SqlState, "apply", interrupted)
    with pytest.raises(KeyboardInterrupt, match=r"\d+% \(3 records\)"):
        opened(home)
    with opened(home) as store:
        assert (ids(store), applied[4:], home.progress.exists()) == ("01234", ["m3", "m3", "m4"], False)


def test_damage_that_the_start_did_not_read_is_found_later(home, large):
    file = home.sqlite / "records.db"
    file.write_bytes(file.read_bytes().replace(b"Text 3", b"Text 8"))
    with opened(home) as store:
        with pytest.raises(StorageError, match="fails its checksum"):
            ids(store)
        assert (ids(store), store.state.memory("m3").text) == ("01234", "Text 3")
    home.journal.write_bytes(home.journal.read_bytes().replace(b"Text 2", b"Text 8"))
    with opened(home) as store:
        background = upkeep.RecordUpkeep(store, store.notices)
        background._check_at = 0
        background.maintain()
        assert "journal is damaged" in store.notices[0]
        with pytest.raises(StorageError, match="line 4 fails its checksum"):
            forget(store, "m1")
        assert ids(store) == "01234"


@pytest.mark.parametrize(
    "fault", ["DELETE FROM members WHERE n = 3", "UPDATE sizes SET total = 1", "DELETE FROM listed"]
)
def test_the_doctor_finds_and_repairs_a_wrong_row(home, fault):
    def statuses(check, where):
        return [[found.status for found in check(where, scan_home(home), mode)] for mode in ("check", "fix", "check")]

    _execute(home, fault)
    with opened(home) as store:
        assert statuses(record_checks.check_open, store) == [["problem"], ["repaired"], []]
    _execute(home, fault)
    assert statuses(record_checks.check_closed, home.sqlite) == [["problem"], ["repaired"], []]


def test_a_write_that_only_the_journal_has_room_for_is_kept(home):
    with opened(home) as store:
        run = store.tables._writer.database.run
        run("PRAGMA max_page_count = 1")
        with pytest.raises(StorageError, match="full"):
            remember(store, "m5", "long " * 9000)
        store.journal.append = lambda *record, append=store.journal.append: (
            append(*record),
            run("PRAGMA query_only = ON"),
        )
        remember(store, "m6", "Short")
        del store.journal.append
        assert ids(store) == ids(store, "snapshot") == "012346"
        forget(store, "m1")
        assert (ids(store), holders(home)) == ("02346", [])
    with opened(home) as store:
        assert ids(store) == "02346"


def test_forgetting_clears_every_page_once_earlier_snapshots_have_ended(home):
    with opened(home) as store:
        with store.transaction("import") as tx:
            for n in range(10, 300):
                tx.memory(f"m{n}", project="q", text=f"{SECRET} " * (n % 40 * 9) if n % 3 else "Kept")
        with store.snapshot() as earlier:
            with store.transaction("forget") as tx:
                for memory in tx.reader.memories_in(None):
                    if SECRET in memory.text:
                        erase(tx, memory)
            assert not store.scrub() and earlier.memory("m1").text == SECRET
            killed = Home(shutil.copytree(home.path, home.path.with_name("killed")))
        assert store.scrub() and holders(home, "xyzzy") == []
        remember(store, "m4", "Edited")
        assert store.journal.records_at([(5, store.tables.start_of(5)), (8, store.tables.start_of(8))])
        assert store.is_journal_sound()
    with opened(killed) as store:
        assert (store.notices, holders(killed, "xyzzy")) == ([], [])


def test_readers_neither_wait_for_a_long_write_nor_see_it_before_its_commit(home):
    def bookkeeping():
        with pytest.raises(StoreBusy), store.transaction("hit", wait=False):
            pass

    with opened(home) as store, store.snapshot() as earlier:
        with pytest.raises(Conflict), store.transaction("import") as tx:
            tx.memory("m5", project="p", text="Refused")
            assert (ids(store), elsewhere(ids, store), elsewhere(ids, store, "snapshot")) == ("012345", *["01234"] * 2)
            elsewhere(bookkeeping)
            raise Conflict("No.")
        elsewhere(remember, store, "m6", "Beside a snapshot")
        with store.read():
            assert elsewhere(ids, store, "snapshot") == ids(store) == "012346"
        assert earlier.find_memory("m6") is None


def test_a_write_inside_a_read_and_a_read_inside_a_write_do_not_deadlock(home):
    writing, reading = threading.Event(), threading.Event()

    def long_write():
        with store.transaction("import") as tx:
            tx.memory("m5", project="p", text="First")
            writing.set()
            reading.wait()
            ids(store)

    def write_in_read():
        writing.wait()
        with store.read():
            reading.set()
            remember(store, "m6", "Second")

    with opened(home) as store:
        threading.Thread(target=long_write, daemon=True).start()
        elsewhere(write_in_read)
        assert ids(store) == "0123456"


def test_a_large_graph_is_built_in_the_background_while_walks_are_answered(home, monkeypatch):
    monkeypatch.setattr("treering.service.store.store.KuzuGraph", KUZU)
    monkeypatch.setattr(kuzu_graph, "_AWAITED_ROWS", 2)
    for new, said in (1, ["The graph was missing, and is being rebuilt from the journal."]), (3, []):
        with opened(home) as store:
            assert store.notices == said
            for n in new, new + 1:
                with store.transaction("supersede") as tx:
                    tx.link("supersedes", f"m{n}", f"m{n - 1}", at=tx.at)
                assert store.graph.newer("m0") == {f"m{step}": step for step in range(1, n + 1)}
                assert (store.graph._connection is None) == (n == new)
                store.graph.flush()
                store.graph._opener.join()
            assert store.graph.pairs("supersedes") == set(store.state.pairs("supersedes"))
