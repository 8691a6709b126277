"""`treering backup` and `treering restore FILE`."""

import hashlib
import itertools
import json
import shutil
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from support.api import running
from support.processes import command_line, wait_until

from treering.errors import Conflict, InvalidInput, NotFound, StorageError
from treering.service.base.config import load_config
from treering.service.base.home import Home
from treering.service.features.admin import backup_file
from treering.service.features.admin.backups import back_up, restore
from treering.service.features.admin.journal_scan import scan_home
from treering.service.store.store import Store

TIME = datetime(2026, 3, 2, 9, tzinfo=UTC)


def answers(api, ids):
    paths = ["/projects", "/events", "/memories", "/watches", "/handoff?project=shop", *(f"/history/{i}" for i in ids)]
    packs = [api.recall(task, peek=True)["text"] for task in ("Handle payment webhooks", "绿茶怎么泡")]
    return packs, [api.http.get(path).json() for path in paths]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A store, and a backup that was made while it ran."""
    folder = tmp_path_factory.mktemp("saved")
    home = Home(folder / "data")
    home.path.mkdir()
    home.config.write_text('hit_gain = 0.05\nllm_command = ["ask", "模型"]\n', encoding="utf-8")
    (folder / "RULES.md").write_text("# Rules\n\n- Never log a password\n")
    with running(home.path, clock=lambda: TIME) as api:
        pick = api.add("Choose a payment provider")
        api.add("Handle payment webhooks", pick)
        new = api.supersede(
            api.done(pick, "PayPal, for its reach"), "Stripe, for its test mode", "the sandbox was down"
        )
        tea = api.remember("绿茶要用八十度的水冲泡")
        messages = [{"role": "user", "content": "Retry the mail."}, {"role": "assistant", "content": "It now retries."}]
        api.post("/sessions/one/messages", project="shop", messages=messages)
        api.ok("POST", "/watches", {"project": "shop", "path": str(folder / "RULES.md")})
        api.post("/sync", project="shop", files={})
        given = answers(api, [pick, new])
        back_up(home, folder / "backup.zip")
    return SimpleNamespace(home=home, file=folder / "backup.zip", ids=[pick, new], answers=given, tea=tea)


def remade(saved, path, change):
    """The backup with other members, and a checksum that holds."""
    with zipfile.ZipFile(saved.file) as source:
        members, comment = change({name: source.read(name) for name in source.namelist()}), source.comment
    with zipfile.ZipFile(path, "w") as target:
        target.comment = comment
        for name, data in members.items():
            target.writestr(name, data)
    body = path.read_bytes()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
    return path


def test_a_restored_store_gives_the_same_packs_ids_and_history(saved, tmp_path):
    done = restore(home := Home(tmp_path / "data"), saved.file)
    assert stat.S_IMODE(saved.file.stat().st_mode) == 0o600 and done.aside is None
    assert [path for path in home.path.rglob("*") if path.stat().st_mode & 0o077] == []
    assert (home.path / "sync" / "shop.json").read_bytes() == (saved.home.path / "sync" / "shop.json").read_bytes()
    assert (load_config(home).hit_gain, load_config(home).llm_command) == (0.05, ())
    assert '# llm_command = ["ask", "模型"]' in home.config.read_text(encoding="utf-8")
    with running(home.path, clock=lambda: TIME) as api:
        assert answers(api, saved.ids) == saved.answers


def test_a_store_with_data_is_replaced_only_by_force_and_leaves_nothing_stale(saved, tmp_path):
    home = Home(shutil.copytree(saved.home.path, tmp_path / "data"))
    with running(home.path, clock=lambda: TIME) as api:
        later = api.remember("This came after the backup")
        api.ok("DELETE", f"/memories/{saved.tea}")
        api.post("/notes", project="shop")
    journal = home.journal.read_bytes()
    with pytest.raises(Conflict, match="--force"):
        restore(home, saved.file)
    assert home.journal.read_bytes() == journal

    done = restore(home, saved.file, force=True)
    assert any(saved.tea in warning for warning in done.warnings)
    assert scan_home(Home(done.aside)).state.node(later)
    with running(home.path, clock=lambda: TIME) as api:
        api.post("/notes", project="shop")
        assert answers(api, saved.ids) == saved.answers
        api.ok("DELETE", f"/memories/{api.remember('This came after the backup')}")
    assert [path for path in home.path.rglob("*") if path.is_file() and b"came after" in path.read_bytes()] == []
    old = scan_home(Home(done.aside))
    assert not old.faults and old.state.node(saved.ids[0]) and not old.state.node(later)


def test_a_backup_has_every_write_that_was_acknowledged_before_it_began(tmp_path):
    home, acknowledged, stop = Home(tmp_path / "data"), [], threading.Event()
    store = Store(home.journal, home.kuzu)

    def write(writer):
        for number in itertools.takewhile(lambda _: not stop.wait(0.002), itertools.count()):
            with store.transaction("remember") as tx:
                memory = tx.memory(None, project="shop", text=f"Writer {writer} says {number} " * 300)
            acknowledged.append(memory.id)

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, writer) for writer in range(3)]
        try:
            for turn in range(5):
                wait_until(lambda: len(acknowledged) > 10 * turn)  # noqa: B023
                before = set(acknowledged)
                back_up(home, tmp_path / "backup.zip")
                restore(copy := Home(tmp_path / f"copy{turn}"), tmp_path / "backup.zip")
                assert before <= scan_home(copy).state.memories.keys()
        finally:
            stop.set()
    assert [writer.result() for writer in writers] == [None] * 3
    store.close()


def test_a_backup_leaves_out_a_torn_end_and_refuses_damage(saved, tmp_path):
    home, whole = Home(tmp_path), saved.home.journal.read_bytes()
    with pytest.raises(NotFound, match="no store"):
        back_up(home, tmp_path / "backup.zip")
    home.journal.write_bytes(whole + b'0badc0de {"seq":')
    back_up(home, tmp_path / "backup.zip")
    home.journal.write_bytes(whole.replace(b"PayPal", b"PayPam"))
    with pytest.raises(StorageError, match="treering doctor"):
        back_up(home, tmp_path / "backup.zip")
    with pytest.raises(InvalidInput, match="not a backup"):
        back_up(home, home.journal)
    with zipfile.ZipFile(tmp_path / "backup.zip") as kept:
        assert kept.read("journal.jsonl") == whole
    assert {path.name for path in tmp_path.iterdir()} == {"backup.zip", "journal.jsonl"}


def test_any_changed_byte_and_any_cut_is_refused(saved, tmp_path):
    whole, file, home = saved.file.read_bytes(), tmp_path / "damaged.zip", Home(tmp_path / "data")
    for at in range(60, len(whole), 97):
        for data in (
            whole[:at],
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
            whole[min(at, len(whole) - 99) :],
        ):
            file.write_bytes(data)
            assert backup_file.is_backup(file)
            with pytest.raises(InvalidInput, match="checksum does not hold"):
                restore(home, file, force=True)
    assert [path.name for path in home.path.iterdir()] == ["launch.lock"]


def link():
    member = zipfile.ZipInfo("sessions/link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ({"../escaped": b"x"}, "no part of a store"),
        ({"sessions/../../escaped": b"x"}, "no part of a store"),
        ({"/sessions/escaped": b"x"}, "no part of a store"),
        ({"config.toml": b"x"}, "no part of a store"),
        ({"spool/a": b"x", "spool/a/b": b"x"}, "no part of a store"),
        ({link(): b".."}, "no part of a store"),
        ({"journal.jsonl": b"hello\n"}, "journal is damaged"),
        ({"journal.jsonl": b""}, "journal is damaged"),
        ({backup_file.MANIFEST: b"[]"}, "manifest cannot be read"),
        ({backup_file.MANIFEST: b'{"format": 3}'}, "later version"),
    ],
)
def test_a_file_that_holds_what_no_backup_does_is_refused(saved, tmp_path, extra, said):
    file = remade(saved, tmp_path / "odd.zip", lambda members: members | extra)
    with pytest.raises(InvalidInput, match=said):
        restore(Home(tmp_path / "data"), file, force=True)
    assert {path.name for path in tmp_path.rglob("*")} == {"odd.zip", "data", "launch.lock"}


def test_one_that_would_fill_the_disk_is_refused(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(backup_file, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(StorageError, match="unpacks to"):
        restore(Home(tmp_path), saved.file)


def test_a_database_is_restored_into_and_backed_up_without_its_address(saved, tmp_path, database_url):
    home = Home(tmp_path / "node")
    home.path.mkdir()
    home.config.write_text(f"hit_gain = 0.05\ndatabase_url = {json.dumps(database_url)}\n")
    restore(home, saved.file)
    with pytest.raises(Conflict, match="already holds a store"):
        restore(home, saved.file, force=True)
    with running(home.path, clock=lambda: TIME) as api:
        assert answers(api, saved.ids) == saved.answers
        back_up(home, tmp_path / "again.zip")
    with zipfile.ZipFile(tmp_path / "again.zip") as again, zipfile.ZipFile(saved.file) as first:
        assert json.loads(again.read(backup_file.MANIFEST))["settings"] == {"hit_gain": 0.05}
        assert again.read("journal.jsonl").startswith(first.read("journal.jsonl"))
        assert sorted(again.namelist()) == sorted(first.namelist())


@pytest.mark.slow
def test_the_commands_stop_the_service_and_still_restore_a_memory(saved, tmp_path):
    with command_line(tmp_path) as cli:
        cli = cli.using(TREERING_PROJECT="shop").with_service()
        memory = cli.json("remember", "Deploy on Fridays only", "--ref", "notes.zip")["id"]
        for name in memory, "notes.zip", "other.zip":
            shutil.copy(saved.home.journal, cli.cwd / name)
        assert cli.json("restore", memory)["id"] == cli.json("restore", "notes.zip")["id"] == memory
        assert "other.zip is not a Treering backup" in cli.run("restore", "other.zip").err

        made = cli.json("backup")
        assert made["memories"] == 1 and made["file"].startswith(str(cli.cwd.resolve() / "treering-backup-"))
        assert cli.run("restore", saved.file).code == 1 and cli.address
        assert cli.json("restore", saved.file, "--force")["stopped"] and not cli.address
        assert scan_home(Home(cli.home)).state.node(saved.tea)
