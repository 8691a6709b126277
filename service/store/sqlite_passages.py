"""The passage tables in SQLite, with FTS5 over the hashes of our own terms.

Python gives up its interpreter lock for each row that it fetches, and beside a busy thread waits milliseconds to get
it back. So each query here returns a single row, with its results gathered into arrays.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from treering.embeddings.bm25 import hashes_of
from treering.embeddings.hybrid_index import PASSAGE
from treering.embeddings.vectors.table import Keys
from treering.errors import StorageError
from treering.graph.embedded.high_water_mark import JournalPosition
from treering.service.store.documents import FEATURES, FORMAT, HISTORY, Document, Documents, Partition, name_code
from treering.service.store.passage_tables import PASSAGE_BITS, Codes, DamagedTables, Numbers, PassageTables, Size

_SCHEMA = f"""
BEGIN;
CREATE TABLE position (store TEXT, seq INTEGER);
INSERT INTO position VALUES (NULL, NULL);
CREATE TABLE partitions (code INTEGER PRIMARY KEY, project TEXT, audience TEXT, documents INTEGER, passages INTEGER);
CREATE TABLE documents (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, partition INTEGER, lot INTEGER, time REAL, author TEXT, previous TEXT,
    is_event INTEGER, is_lesson INTEGER, dependants INTEGER, reach TEXT, news INTEGER,
    features BLOB, passages BLOB, entries BLOB
);
CREATE INDEX by_lot ON documents (partition, lot);
CREATE INDEX by_time ON documents (partition, time);
CREATE INDEX by_author ON documents (partition, author, time) WHERE author IS NOT NULL;
CREATE INDEX by_previous ON documents (previous) WHERE previous IS NOT NULL;
CREATE INDEX events ON documents (partition, time) WHERE is_event;
CREATE INDEX lessons ON documents (partition, time) WHERE is_lesson;
CREATE INDEX depended_on ON documents (partition, dependants) WHERE dependants > 0;
CREATE TABLE passages (
    key INTEGER, partition INTEGER, document INTEGER, PRIMARY KEY (key, partition, document)
) WITHOUT ROWID;
CREATE TABLE waiting (turn INTEGER PRIMARY KEY, key INTEGER UNIQUE, is_commit INTEGER);
CREATE INDEX urgent ON waiting (is_commit);
CREATE TABLE authors (
    partition INTEGER, name TEXT, documents INTEGER, turns INTEGER, PRIMARY KEY (partition, name)
) WITHOUT ROWID;
CREATE TABLE spoken (term INTEGER PRIMARY KEY, document INTEGER);
CREATE INDEX first_spoken ON spoken (document);
CREATE VIRTUAL TABLE terms USING fts5 (tokens, content='', detail=none, columnsize=0, tokenize=ascii);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_IN = "IN (SELECT value FROM json_each(?))"
_LOTS = 2**32
# A start reads a file of up to this size through. In a larger one, damage shows when it is met.
_CHECKED_BYTES = 2**23
_CACHE_KIB, _FILLING_CACHE_KIB = 4_000, 200_000
_IDLE_READERS = 4
_COPIES = 8
_CHECKPOINT_SECONDS = 30
# These failures say nothing about the file's content.
_PASSING = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_NOMEM}


class SqlitePassages(PassageTables):
    """The tables in a file, where each reader has a connection of its own, or without a path in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        self._shared = threading.RLock()  # held while the writer's connection is used
        self._writer = sqlite3.connect(":memory:", check_same_thread=False)
        self._backlog_change, self._resized = 0, set[str]()
        self._logged = False  # whether anything was committed since the last checkpoint
        self.position: JournalPosition | None = None
        self.sizes, self.backlog, self.damaged = {}, 0, False
        with suppress(DamagedTables):
            self._open()

    def put(self, node_ids: Sequence[str], documents: Sequence[Document]) -> list[int]:
        with self._writing() as db:
            (number,) = db.execute("SELECT coalesce(max(number), 0) FROM documents").fetchone()
            query = f"SELECT id, number, news, author, features, passages, entries FROM documents WHERE id {_IN}"
            old = {row[0]: row[1:] for row in db.execute(query, (to_json(node_ids).decode(),))}
            filed = [(key, d.partition) for d in documents for key in d.passages["key"].tolist()]
            (places,) = db.execute(
                "SELECT group_concat(asked.key) FROM json_each(?) AS asked WHERE NOT EXISTS (SELECT 1 FROM passages p "
                "WHERE p.key = json_extract(value, '$[0]') AND partition = json_extract(value, '$[1]'))",
                (_listed([(key, partition.code) for key, partition in filed]),),
            ).fetchone()
            new = [(filed[at][0], filed[at][1].audience == HISTORY) for at in _array(places).tolist()]
            query = "INSERT OR IGNORE INTO waiting (key, is_commit) VALUES (?, ?)"
            self._backlog_change += db.executemany(query, new).rowcount
            kept = {d.id for d in documents if d.id in old and old[d.id][4] == d.passages.tobytes()}
            old_keys = [key for each, row in old.items() for key in self._remove(db, *row, kept=each in kept)]
            numbered: list[tuple[int, int, Document]] = []
            for document in documents:
                if document.id in kept:
                    numbered.append((old[document.id][0], old[document.id][1], document))
                else:
                    numbered.append((number := number + 1, self._note_spoken(db, number, document), document))
            self._insert(db, sorted(numbered, key=lambda row: row[0]))
            if not old:
                return [key for key, _ in new]
            db.execute("DELETE FROM authors WHERE documents = 0")
            query = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM passages p WHERE p.key = value)"
            unused = [key for (key,) in db.execute(query, (_listed(old_keys),))]
        self.set_waiting(unused, waiting=False)
        return [*unused, *(key for key, _ in new)]

    def set_waiting(self, keys: Sequence[int], *, waiting: bool) -> None:
        with self._writing() as db:
            if not waiting:
                self._backlog_change -= db.execute(f"DELETE FROM waiting WHERE key {_IN}", (_listed(keys),)).rowcount
                return
            self._backlog_change += db.execute(
                "INSERT OR IGNORE INTO waiting (key, is_commit) SELECT key, audience = ? FROM passages "
                f"JOIN partitions ON code = partition WHERE key {_IN} ORDER BY document",
                (HISTORY, _listed(keys)),
            ).rowcount

    def commit(self, position: JournalPosition | None) -> None:
        with self._writing() as db:
            db.execute("UPDATE position SET store = ?, seq = ?", position or (None, None))
            sizes = _sizes(db, f"WHERE project {_IN}", _listed(self._resized)) if self._resized else {}
            db.execute("COMMIT")
            if (position is None) != (self.position is None):
                _size_cache(db, position)
            self._logged = True
            self.position, self.backlog, self.sizes = position, self.backlog + self._backlog_change, self.sizes | sizes
            self._backlog_change, self._resized = 0, set()

    def roll_back(self) -> None:
        with self._shared, suppress(sqlite3.Error):
            self._backlog_change, self._resized = 0, set()
            self._writer.rollback()

    def clear(self) -> None:
        self.close()
        if self._path:
            with self._explained():
                remove_files(self._path)
        self._open()

    def check(self) -> None:
        with self._shared, self._explained():
            if self._writer.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise ValueError("a page is malformed")
            self._writer.execute("INSERT INTO terms (terms) VALUES ('integrity-check')")

    def holds(self, documents: Sequence[Document]) -> bool:
        query = f"SELECT id, previous, reach, features, passages, entries FROM documents WHERE id {_IN}"
        with self._shared, self._explained():
            stored = set(self._writer.execute(query, (_listed([d.id for d in documents]),)))
        return stored == {(d.id, d.previous, d.reach, *_blobs(d)) for d in documents}

    def scrub(self) -> None:
        """FTS5 keeps a removed term until its segments are merged, and a page may keep bytes that were moved."""
        if self._path is None:
            return
        with self._shared, self._explained():
            self._writer.execute("INSERT INTO terms (terms) VALUES ('optimize')")
            self._writer.execute("VACUUM")
            deadline = time.monotonic() + _CHECKPOINT_SECONDS
            while self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise StorageError(f"Another program is reading {self._path}.", "Close it.")
                time.sleep(0.01)

    def maintain(self) -> None:
        if self._path and self._logged:
            self._logged = False
            with self._explained(), closing(self._connect()) as db:
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        idle, self._idle = self._idle, []
        with self._shared:
            for db in *idle, self._writer:
                db.close()

    def load(self, numbers: Numbers, partitions: Codes) -> Documents:
        row = self._row(
            "SELECT json_group_array(id), json_group_array(previous), json_group_array(reach), group_concat(number), "
            "group_concat(news), group_concat(hex(features), ''), group_concat(hex(passages), ''), "
            "group_concat(hex(entries), '') "
            f"FROM documents NOT INDEXED WHERE number {_IN} AND partition {_IN}",
            _listed(numbers),
            _listed(partitions),
        )
        with self._explained():
            features, passages, entries = (bytes.fromhex(column or "") for column in row[5:])
            found = Documents(
                *(from_json(row[0]), from_json(row[1]), from_json(row[2]), _array(row[3]), _array(row[4])),
                *(np.frombuffer(features, FEATURES), np.frombuffer(passages, PASSAGE), np.frombuffer(entries, "<i8")),
            )
            counted = len(found.ids), found.features["passages"].sum(), found.passages["entries"].sum()
            if counted != (len(found.features), len(found.passages), len(found.entries)):
                raise ValueError("its columns disagree")
        return found

    def numbers(self, node_ids: Collection[str]) -> Numbers:
        return self._numbers(f"SELECT number FROM documents WHERE id {_IN}", _listed(node_ids))

    def sample(self, partitions: Codes, share: float) -> Numbers:
        query = f"SELECT number FROM documents WHERE partition {_IN} AND lot < ?"
        return self._numbers(query, _listed(partitions), int(share * _LOTS))

    def newest(self, partitions: Codes, most: int, *, author: str = "", lessons: bool = False) -> Numbers:
        index, condition = ("by_author", "author = ?") if author else ("lessons", "is_lesson") if lessons else ("", "")
        return self._numbers(
            f"SELECT number FROM documents INDEXED BY {index or 'by_time'} "
            f"WHERE partition {_IN} AND {condition or 'true'} ORDER BY time DESC LIMIT ?",
            *(_listed(partitions), *filter(None, [author]), most),
        )

    def near(self, partitions: Codes, time: float, until: float, most: int, *, events: bool = False) -> Numbers:
        return self._numbers(
            f"SELECT number FROM documents INDEXED BY {'events WHERE is_event AND' if events else 'by_time WHERE'} "
            f"partition {_IN} AND time BETWEEN ? AND ? ORDER BY time {'DESC' if until < time else ''} LIMIT ?",
            *(_listed(partitions), min(time, until), max(time, until), most),
        )

    def most_depended_on(self, partitions: Codes, most: int) -> Numbers:
        query = (
            f"SELECT number FROM documents WHERE partition {_IN} AND dependants > 0 ORDER BY dependants DESC LIMIT ?"
        )
        return self._numbers(query, _listed(partitions), most)

    def among(self, numbers: Numbers, authors: Sequence[str], times: Sequence[tuple[float, float]]) -> Numbers:
        return self._numbers(
            f"SELECT number FROM documents NOT INDEXED WHERE number {_IN} AND (author {_IN}"
            f"{' OR time BETWEEN ? AND ?' * len(times)})",
            *(_listed(numbers), _listed(authors), *(end for span in times for end in span)),
        )

    def lessons_among(self, numbers: Numbers) -> Numbers:
        return self._numbers(f"SELECT number FROM documents WHERE number {_IN} AND is_lesson", _listed(numbers))

    def in_thread(self, numbers: Numbers, steps: int) -> Numbers:
        walks = (
            f"{name} (number, id, previous, step) AS (SELECT number, id, previous, 0 FROM documents WHERE number {_IN} "
            f"UNION SELECT d.number, d.id, d.previous, step + 1 FROM {name} w JOIN documents d ON {join} "
            f"WHERE step < {steps:d})"
            for name, join in (("earlier", "d.id = w.previous"), ("later", "d.previous = w.id"))
        )
        query = f"WITH RECURSIVE {', '.join(walks)} SELECT number FROM earlier UNION SELECT number FROM later"
        return self._numbers(query, *[_listed(numbers)] * 2)

    def holding(self, terms: Sequence[int], partitions: Codes, most: int) -> Numbers:
        query = "SELECT rowid AS number FROM terms WHERE terms MATCH ? ORDER BY rowid DESC LIMIT ?"
        return self._numbers(query, _match(terms, partitions), most)

    def frequency(self, term: int, partitions: Codes) -> int:
        return int(self._row("SELECT count(*) FROM terms WHERE terms MATCH ?", _match([term], partitions))[0])

    def with_keys(self, keys: Sequence[int], partitions: Codes) -> Numbers:
        query = (
            "SELECT (SELECT group_concat(document) FROM (SELECT document FROM passages p WHERE p.key = asked.value "
            f"AND +partition {_IN} ORDER BY partition DESC, document DESC LIMIT {_COPIES})) AS number "
            "FROM json_each(?) AS asked"
        )
        return self._numbers(query, _listed(partitions), _listed(keys))

    def partitions_of(self, keys: Sequence[int]) -> list[tuple[int, Partition]]:
        found = self._json(
            "SELECT json_group_array(json_array(key, project, audience)) "
            f"FROM (SELECT DISTINCT key, partition FROM passages WHERE key {_IN}) JOIN partitions ON code = partition",
            _listed(keys),
        )
        return [(key, Partition(project, audience)) for key, project, audience in found]

    def holders(self, keys: Sequence[int]) -> dict[int, str]:
        pairs = self._json(
            "SELECT json_group_array(json_array(value, documents.id)) FROM json_each(?) "
            "JOIN documents ON number = (SELECT min(document) FROM passages WHERE passages.key = value)",
            _listed(keys),
        )
        return dict(pairs)

    def keys(self, node_ids: Collection[str]) -> dict[str, list[int]]:
        query = f"SELECT json_group_object(id, hex(passages)) FROM documents WHERE id {_IN}"
        found = self._json(query, _listed(node_ids))
        with self._explained():
            return {each: np.frombuffer(bytes.fromhex(found[each]), PASSAGE)["key"].tolist() for each in found}

    def keys_after(self, after: int | None, most: int) -> Keys:
        query = "SELECT DISTINCT key AS number FROM passages WHERE key > ? ORDER BY key LIMIT ?"
        return self._numbers(query, -(2**63) if after is None else after, most)

    def waiting(self, keys: Sequence[int]) -> set[int]:
        return set(self._numbers(f"SELECT key AS number FROM waiting WHERE key {_IN}", _listed(keys)).tolist())

    def next_waiting(self, most: int, *, newest: bool = False) -> list[int]:
        query = f"SELECT key AS number FROM waiting WHERE is_commit = ? ORDER BY turn {'DESC' * newest} LIMIT ?"
        keys: list[int] = self._numbers(query, False, most).tolist()
        return [*keys, *self._numbers(query, True, most - len(keys)).tolist()]

    def waiting_counts(self, partitions: Codes | None, apart_from: Sequence[int]) -> tuple[int, int]:
        query, values = f"SELECT total(is_commit), count(*) FROM waiting w WHERE key NOT {_IN}", [_listed(apart_from)]
        if partitions is not None:
            query += f" AND EXISTS (SELECT 1 FROM passages p WHERE p.key = w.key AND +partition {_IN})"
            values.append(_listed(partitions))
        commits, every = self._row(query, *values)
        return int(commits), every - int(commits)

    def authors(self, partitions: Codes) -> dict[str, bool]:
        query = f"SELECT json_group_array(json_array(name, turns)) FROM authors WHERE partition {_IN}"
        return {name: turns > 0 for name, turns in sorted(self._json(query, _listed(partitions)))}

    def with_namesakes(self, node_ids: Collection[str], length: int) -> set[str]:
        query = (
            "SELECT json_group_array(value) FROM json_each(?1) WHERE EXISTS (SELECT 1 FROM documents d WHERE "
            "d.id BETWEEN substr(value, 1, ?2) AND substr(value, 1, ?2) || char(0x10ffff) AND d.id != value)"
        )
        return set(self._json(query, _listed(node_ids), length))

    def _open(self) -> None:
        with self._shared, self._explained():
            self.position, self.sizes, self.backlog = None, {}, 0
            if self._path:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
            self._writer.close()
            db = self._writer = self._connect()
            size = self._path.stat().st_size if self._path else 0
            if not size:
                db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; {_SCHEMA}")
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0")
            db.execute(f"PRAGMA journal_size_limit = {2**22}")
            if 0 < size <= _CHECKED_BYTES and db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise ValueError("a page is malformed")
            if db.execute("PRAGMA user_version").fetchone() != (FORMAT,):
                raise ValueError("it has another format")
            store, seq, self.backlog = db.execute("SELECT *, (SELECT count(*) FROM waiting) FROM position").fetchone()
            self.position, self.sizes = JournalPosition(store, seq) if store else None, _sizes(db)
            _size_cache(db, self.position)

    def _connect(self) -> sqlite3.Connection:
        name = f"{self._path.absolute().as_uri()}?mode=rw" if self._path else ":memory:"
        return sqlite3.connect(name, isolation_level=None, check_same_thread=False, uri=True)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._shared, self._explained():
            if not self._writer.in_transaction:
                self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StorageError:
        if isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING:
            return StorageError(f"The search index cannot be used: {error}.", "Free some disk space and try again.")
        self.damaged = True
        return DamagedTables(f"The search index is damaged: {error}.", "It is being rebuilt. Try again shortly.")

    def _row(self, query: str, *values: object) -> tuple[Any, ...]:
        if self.damaged:
            raise self._failure(ValueError("it could not be read"))
        try:
            if self._path is None:
                with self._shared:
                    return tuple(self._writer.execute(query, values).fetchall()[0])
            idle = self._idle
            try:
                db = idle.pop()
            except IndexError:
                db = self._connect()
            try:
                return tuple(db.execute(query, values).fetchall()[0])
            finally:
                idle.append(db) if idle is self._idle and len(idle) < _IDLE_READERS else db.close()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _json(self, query: str, *values: object) -> Any:
        return from_json(self._row(query, *values)[0])

    def _numbers(self, query: str, *values: object) -> Numbers:
        return _array(self._row(f"SELECT group_concat(number) FROM ({query})", *values)[0])

    def _note_spoken(self, db: sqlite3.Connection, number: int, document: Document) -> int:
        """Returns how many terms a turn is the first in its project to use."""
        if not document.spoken:
            return 0
        project = name_code(document.partition.project)
        query = "INSERT OR IGNORE INTO spoken SELECT value, ? FROM json_each(?)"
        return db.execute(query, (number, _listed([term ^ project for term in document.spoken]))).rowcount

    def _insert(self, db: sqlite3.Connection, numbered: list[tuple[int, int, Document]]) -> None:
        rows, passages, tokens = [], [], []
        documents, lengths, written, spoken = Counter[Partition](), Counter[Partition](), Counter[Any](), Counter[Any]()
        blobs = [_blobs(d) for _, _, d in numbered]
        features = np.frombuffer(b"".join(each[0] for each in blobs), FEATURES)
        columns = features[["partition", "thread", "time", "is_event", "is_lesson", "dependants"]].tolist()
        for (number, news, d), (code, thread, moment, *indexed), stored in zip(numbered, columns, blobs, strict=True):
            row = number, d.id, code, zlib.crc32(d.id.encode()), moment, d.author, d.previous, *indexed
            rows.append((*row, d.reach, news, *stored))
            passages += [(key, code, number) for key in d.passages["key"].tolist()]
            tokens += _tokens(number, code, d.passages, d.entries)
            documents[d.partition] += 1
            lengths[d.partition] += len(d.passages)
            if d.author:
                written[code, d.author] += 1
                spoken[code, d.author] += thread >= 0
        db.executemany(f"INSERT INTO documents VALUES ({', '.join('?' * 15)})", rows)
        db.executemany("INSERT OR IGNORE INTO passages VALUES (?, ?, ?)", passages)
        db.executemany("INSERT INTO terms (rowid, tokens) VALUES (?, ?)", tokens)
        db.executemany(
            "INSERT INTO partitions VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT (code) DO UPDATE SET documents = documents + ?4, passages = passages + ?5",
            [(partition.code, *partition, documents[partition], lengths[partition]) for partition in documents],
        )
        db.executemany(
            "INSERT INTO authors VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT (partition, name) DO UPDATE SET documents = documents + ?3, turns = turns + ?4",
            [(*author, written[author], spoken[author]) for author in written],
        )
        self._resized.update(partition.project for partition in documents)

    def _remove(
        self, db: sqlite3.Connection, number: int, _news: int, author: str | None, *blobs: bytes, kept: bool
    ) -> list[int]:
        """Deletes a document and returns its keys. One that is `kept` comes back at once, with the same passages."""
        features, passages = np.frombuffer(blobs[0], FEATURES)[0], np.frombuffer(blobs[1], PASSAGE)
        code = features["partition"].item()
        keys: list[int] = passages["key"].tolist()
        db.execute("DELETE FROM documents WHERE number = ?", (number,))
        query = f"DELETE FROM passages WHERE key {_IN} AND partition = ? AND document = ?"
        db.execute(query, (_listed(keys), code, number))
        tokens = _tokens(number, code, passages, np.frombuffer(blobs[2], "<i8"))
        db.executemany("INSERT INTO terms (terms, rowid, tokens) VALUES ('delete', ?, ?)", tokens)
        if not kept:
            db.execute("DELETE FROM spoken WHERE document = ?", (number,))
        query = "UPDATE partitions SET documents = documents - 1, passages = passages - ? WHERE code = ?"
        db.execute(query, (len(keys), code))
        self._resized.update(name for (name,) in db.execute("SELECT project FROM partitions WHERE code = ?", (code,)))
        query = "UPDATE authors SET documents = documents - 1, turns = turns - ? WHERE partition = ? AND name = ?"
        db.execute(query, (int(features["thread"] >= 0), code, author))
        return keys


def remove_files(path: Path) -> None:
    """Deletes a database and its log."""
    for ending in "", "-wal", "-shm":
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _size_cache(db: sqlite3.Connection, position: JournalPosition | None) -> None:
    """Tables without a position are being filled, which writes all over their indexes."""
    db.execute(f"PRAGMA cache_size = -{_CACHE_KIB if position else _FILLING_CACHE_KIB}")


def _sizes(db: sqlite3.Connection, where: str = "", *values: object) -> dict[str, dict[Partition, Size]]:
    sizes: dict[str, dict[Partition, Size]] = {}
    query = f"SELECT project, audience, documents, passages FROM partitions {where}"
    for project, audience, documents, passages in db.execute(query, values):
        sizes.setdefault(project, {})[Partition(project, audience)] = Size(documents, passages)
    return sizes


def _blobs(document: Document) -> tuple[bytes, bytes, bytes]:
    return document.features.tobytes(), document.passages.tobytes(), document.entries.tobytes()


def _tokens(number: int, partition: int, passages: Any, entries: Any) -> list[tuple[int, str]]:
    """Returns each passage's number and tokens. A term has another token in each partition, so none reads another's."""
    data, start, found = (hashes_of(entries) ^ partition).astype(">i8").tobytes(), 0, []
    for place, count in enumerate(passages["entries"].tolist()[: 2**PASSAGE_BITS]):
        if count:
            found.append((number << PASSAGE_BITS | place, data[start : (start := start + 8 * count)].hex(" ", 8)))
    return found


def _match(terms: Sequence[int], partitions: Codes) -> str:
    return " OR ".join(f"({' AND '.join(f'{term ^ code:016x}' for term in terms)})" for code in partitions)


def _listed(values: Collection[Any]) -> str:
    return to_json(values.tolist() if isinstance(values, np.ndarray) else list(values)).decode()


def _array(joined: str | None) -> Numbers:
    return np.fromstring(joined or "", np.int64, sep=",")
