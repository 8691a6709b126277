"""The search index's tables follow the journal, are repaired from it, and keep nothing that is forgotten."""

import shutil
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import patch

import numpy as np
import pytest

from treering.embeddings.bm25 import count_terms, hashes_of
from treering.embeddings.terms import terms
from treering.errors import StorageError
from treering.graph.erasure import erase
from treering.service.store import documents, index_writer, search_index
from treering.service.store.documents import EVERYONE, Partition
from treering.service.store.index_writer import IndexWriter
from treering.service.store.store import Store


class Opened:
    def __init__(self, folder):
        self.store = Store(folder / "journal.jsonl", folder / "kuzu")
        self.writer = IndexWriter(self.store, folder / "sqlite" / "passages.db")
        self.index = self.writer.index

    def close(self):
        self.writer.close()
        self.store.close()

    def remember(self, *texts, action="remember", **fields):
        with self.store.transaction(action) as tx:
            return [tx.memory(None, text=text, **{"project": "shop", **fields}).id for text in texts]

    def forget(self, memory):
        with self.store.transaction("forget") as tx:
            erase(tx, tx.reader.memory(memory))

    def find(self, text, project="shop"):
        with self.store.read():
            scope = self.index.scope(project, "project")
            scores = scope.index.passages.match(terms(text), None, scope.selection).keyword
            return [scope.index.ids[slot] for slot in np.flatnonzero(scores)]


@pytest.fixture
def opened(tmp_path):
    with closing(Opened(tmp_path)) as store:
        yield store


def test_a_start_reads_only_what_the_tables_lack_and_rebuilds_what_it_cannot_trust(tmp_path):
    file = tmp_path / "sqlite" / "passages.db"

    def described_by_a_start():
        with patch.object(index_writer, "describe", wraps=documents.describe) as spy, closing(Opened(tmp_path)) as o:
            assert (o.find("invoices"), o.find("avatars"), o.find("secret")) == ([kept], [later], [])
            assert o.index.backlog == 2
            return spy.call_count

    with closing(Opened(tmp_path)) as first:
        kept, gone = first.remember("Invoices are rendered at night", "The secret word", author="Quirinius")
    shutil.copy(file, tmp_path / "earlier.db")
    with closing(Opened(tmp_path)) as second:
        (later,) = second.remember("Avatars are resized")
        second.forget(gone)
    assert described_by_a_start() == 0
    shutil.copy(tmp_path / "earlier.db", file)
    assert described_by_a_start() == 1
    assert not traces("secret", tmp_path)
    file.write_bytes(file.read_bytes()[:4096] + b"\xff" * 40_000)
    assert described_by_a_start() == 2


def traces(word, folder):
    """Returns the forms in which a word is in the index's files. FTS5 may leave out the start of a token."""
    (entry,) = count_terms(terms(word))
    token = f"{hashes_of(np.array([entry]))[0] ^ Partition('shop', EVERYONE).code:016x}"
    content = b"".join(file.read_bytes() for file in (folder / "sqlite").glob("passages.db*"))
    return [form for form in (word.encode(), entry.to_bytes(8, "little"), token[5:].encode()) if form in content]


def test_forget_leaves_no_term_or_name_in_any_file(opened, tmp_path):
    opened.remember(*(f"Note {n} on topic{n}" for n in range(300)))
    (secret,) = opened.remember("The zanzibar passphrase", author="Quirinius", branch="xylophone", thread="t")
    opened.remember(*(f"Later note {n}" for n in range(300)))
    words = "zanzibar", "Quirinius", "xylophone"
    assert [len(traces(word, tmp_path)) for word in words] == [2, 3, 1]
    opened.forget(secret)
    opened.writer.forget([])
    assert [traces(word, tmp_path) for word in words] == [[], [], []]
    assert len(opened.find("note")) == opened.index.backlog == 600


def test_a_write_updates_a_cached_scope_in_place_and_the_cache_is_bounded(opened, monkeypatch):
    monkeypatch.setattr(search_index, "CACHED_PASSAGES", 4)
    (old,) = opened.remember("Invoices are rendered at night")
    cached = opened.index.scope("shop", "project").index
    (new,) = opened.remember("Invoices are sent by post")
    opened.remember("Invoices of another project", project="blog")
    with opened.store.transaction("edit") as tx:
        tx.memory(old, text="Receipts are rendered at night")
    assert (opened.find("invoices"), opened.find("receipts")) == ([new], [old])
    assert opened.index.scope("shop", "project").index is cached
    for project in "abc":
        assert opened.remember("Invoices again", project=project) == opened.find("invoices", project)
    assert opened.index.scope("shop", "project").index is not cached


def test_readers_go_on_while_a_large_write_is_indexed(opened):
    (old,) = opened.remember("Invoices are rendered at night")
    seen = []

    def describe(reader, node):
        opened.index.drop_cache()
        beside = threading.Thread(target=lambda: seen.append(opened.find("invoices")))
        beside.start()
        beside.join(5)
        return documents.describe(reader, node)

    with patch.object(index_writer, "describe", describe), patch.object(index_writer, "_BATCH", 1):
        new = opened.remember("Invoices one", "Invoices two", action="import")
    assert seen == [[old], [old]] and opened.find("invoices") == [old, *new]


def test_a_node_whose_document_cannot_be_written_is_left_out_until_it_is(opened):
    (note,) = opened.remember("Invoices are rendered at night")
    assert opened.find("invoices") == [note]
    full = patch.object(opened.index.tables, "commit", side_effect=StorageError("The disk is full."))
    with full, opened.store.transaction("edit") as tx:
        tx.memory(note, text="Receipts are rendered at night")
    assert opened.find("invoices receipts") == []
    opened.writer.maintain()
    assert (opened.find("invoices"), opened.find("receipts")) == ([], [note])


def test_damage_that_a_read_meets_is_repaired(opened, tmp_path):
    notes = opened.remember("Invoices are rendered at night")
    with closing(sqlite3.connect(tmp_path / "sqlite" / "passages.db")) as db, db:
        db.execute("UPDATE documents SET entries = x'00'")
    with pytest.raises(StorageError, match="search index is damaged"):
        opened.find("invoices")
    notes += opened.remember("Invoices are sent by post")
    opened.writer.maintain()
    assert opened.find("invoices") == notes


def test_a_check_finds_a_document_that_differs_from_its_record(opened, tmp_path):
    notes = opened.remember("Invoices are rendered at night", "Invoices are sent by post", thread="t", author="Ada")
    with opened.store.transaction("edit") as tx:
        tx.link("follows", notes[1], notes[0])
        tx.memory(notes[0], text="Are invoices rendered at night?", kind="lesson", branch="next")
    assert opened.writer.is_sound()
    with closing(sqlite3.connect(tmp_path / "sqlite" / "passages.db")) as db, db:
        db.execute("UPDATE documents SET entries = zeroblob(length(entries))")
    assert not opened.writer.is_sound()
    opened.writer.rebuild()
    assert opened.writer.is_sound() and opened.find("night") == notes


def test_what_is_stored_changes_only_with_the_format(opened):
    text = "Parsing parseJsonBody isn't slow. 发票在夜里生成。When is it done? " * 30
    (turn,) = opened.remember(text, author="Ada", thread="t", created_at=datetime(2025, 1, 1, 12, tzinfo=UTC))
    found = documents.describe(opened.store.state, opened.store.state.memory(turn))
    stored = b"".join(part.tobytes() for part in (found.features, found.passages, found.entries))
    assert (documents.FORMAT, documents.name_code(stored.hex())) == (1, 3956218309557993436)
