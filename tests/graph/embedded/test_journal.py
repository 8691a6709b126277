"""A journal that is lost, shortened or replaced is never taken in silence."""

import os
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from treering.errors import StorageError
from treering.graph.embedded.high_water_mark import mark_path
from treering.graph.erasure import erase
from treering.service.store.store import Store


def opened(folder):
    return closing(Store(folder / "journal.jsonl", folder / "kuzu"))


def write(store, text):
    with store.transaction("remember") as tx:
        return tx.memory(None, project="shop", text=text)


@pytest.fixture
def journal(tmp_path):
    with opened(tmp_path) as store:
        write(store, "First")
        shutil.copy(tmp_path / "journal.jsonl", tmp_path / "older")
        write(store, "The zanzibar passphrase")
    return tmp_path / "journal.jsonl"


def test_an_older_copy_is_taken_only_once_the_mark_is_deleted(journal, tmp_path):
    shutil.copy(tmp_path / "older", journal)
    with pytest.raises(StorageError, match=r"ends at record 1, but 2 .*treering doctor.*delete .*journal\.mark"):
        opened(tmp_path)
    mark_path(journal).unlink()
    with opened(tmp_path) as store:
        assert [memory.text for memory in store.state.memories.values()] == ["First"]


def test_a_complete_last_line_that_fails_its_checksum_is_a_loss_even_without_a_mark(journal, tmp_path):
    journal.write_bytes(journal.read_bytes().replace(b"passphrase", b"passphraze"))
    mark_path(journal).unlink()
    with opened(tmp_path) as store:
        assert "an acknowledged write is lost" in store.notices[0]


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: shutil.copy(path.with_name("older"), path)])
def test_no_write_is_acknowledged_once_the_file_has_gone_from_under_it(journal, tmp_path, harm):
    with opened(tmp_path) as store:
        harm(journal)
        with pytest.raises(StorageError, match="while in use"):
            write(store, "Third")
        assert len(store.state.memories) == 2


def test_forget_removes_the_torn_first_try_of_a_write(journal, tmp_path):
    journal.write_bytes(journal.read_bytes()[:-3])
    with opened(tmp_path) as store:
        assert list(tmp_path.glob("journal.torn-*"))
        again = write(store, "The zanzibar passphrase")
        with store.transaction("forget") as tx:
            erase(tx, again)
    assert not [path for path in tmp_path.glob("journal.*") if b"zanzibar" in path.read_bytes()]


def test_a_write_is_refused_without_room_for_the_indexes_unless_the_disk_reports_no_size(journal, monkeypatch):
    disk = SimpleNamespace(f_blocks=10_000, f_bavail=2, f_bfree=2, f_frsize=4096)
    monkeypatch.setattr(os, "fstatvfs", lambda fd: disk)
    before = journal.read_bytes()
    with opened(journal.parent) as store:
        with pytest.raises(StorageError, match="No space left"):
            write(store, "Third")
        assert journal.read_bytes() == before
        disk.f_blocks = disk.f_bavail = disk.f_bfree = 0
        assert write(store, "Third").id in store.state.memories
