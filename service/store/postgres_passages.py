"""The passage tables in PostgreSQL, which all nodes share. A GIN index over our own hashed terms finds the keywords."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from treering.embeddings.hybrid_index import PASSAGE
from treering.embeddings.vectors.table import Keys
from treering.graph.postgres.database import Database, Unavailable
from treering.graph.postgres.state import Run
from treering.service.store import postgres_passage_rows as rows
from treering.service.store.documents import FEATURES, HISTORY, Document, Documents, Partition, name_code
from treering.service.store.passage_tables import PASSAGE_BITS, Codes, DamagedTables, Numbers, PassageTables, Size
from treering.service.store.postgres_passage_rows import LOTS, array

_ANY = "= ANY(%s::bigint[])"
_ANY_ID = "= ANY(%b::text[])"
_COPIES = 8
# Counting a backlog longer than this takes a while, so its count is kept for some seconds.
_LONG_BACKLOG, _LONG_BACKLOG_SECONDS = 10_000, 2.0
# A row is skipped while a write has it locked, so that the two cannot deadlock.
_SETTLE = """
DELETE FROM waiting WHERE ctid = ANY(ARRAY(
    SELECT w.ctid FROM waiting w WHERE {} AND (
        EXISTS (SELECT FROM vectors v, partitions p, indexed i WHERE v.key = w.key AND p.code = w.partition
                AND v.project || '' = p.project AND v.model = coalesce(i.model, v.model))
        OR NOT EXISTS (SELECT FROM passages p WHERE p.key = w.key AND p.partition = w.partition))
    FOR UPDATE SKIP LOCKED))
"""
_WAIT = """
INSERT INTO waiting (key, partition, is_commit) SELECT key, partition, audience = %s
FROM passages p JOIN partitions ON code = partition WHERE {} ORDER BY document ON CONFLICT DO NOTHING
"""


class PostgresPassages(PassageTables):
    """Documents are written in their record's own transaction, and read through `read`, which is the node's snapshot.

    The backlog changes between records too, so it is read from the primary as it is now. It is that of one `model`.
    An expression such as `partition + 0` keeps the planner from an index that would read a whole project.
    """

    def __init__(self, database: Database, read: Run) -> None:
        self._database, self._run, self._read = database, database.run, read
        self.position, self.sizes, self.damaged = None, {}, False
        self._backlog, self._counted_at, self._is_counted = 0, 0.0, False

    @property
    def backlog(self) -> int:
        """How many keys wait for a vector. While the database is away, it is the last count."""
        is_recent = self._backlog > _LONG_BACKLOG and time.monotonic() - self._counted_at < _LONG_BACKLOG_SECONDS
        if not (self._is_counted or is_recent):
            with suppress(Unavailable):
                self.backlog = self._run("SELECT count(DISTINCT key) FROM waiting")[0][0]
                self._counted_at, self._is_counted = time.monotonic(), True
        return self._backlog

    @backlog.setter
    def backlog(self, count: int) -> None:
        self._backlog = count

    @property
    def model(self) -> str | None:
        """The model whose vectors the backlog lacks, or None before any node has loaded one."""
        found: str | None = self._run("SELECT model FROM indexed")[0][0]
        return found

    def recount(self) -> None:
        """Has the backlog counted again when it is next asked for."""
        self._is_counted = False

    def read_sizes(self, projects: Collection[str] | None = None) -> None:
        """Brings `sizes` up to date for these projects, or for all."""
        query = "SELECT project, audience, documents, passages FROM partitions"
        found = self._read(query) if projects is None else self._read(f"{query} WHERE project {_ANY_ID}", [*projects])
        sizes = {} if projects is None else {name: held for name, held in self.sizes.items() if name not in projects}
        for project, audience, documents, passages in found:
            sizes.setdefault(project, {})[Partition(project, audience)] = Size(documents, passages)
        self.sizes = sizes

    def put(self, node_ids: Sequence[str], documents: Sequence[Document]) -> list[int]:
        return rows.replace(self._run, node_ids, documents)

    def set_waiting(self, keys: Sequence[int], *, waiting: bool) -> None:
        """A key leaves the backlog only for the projects that have its vector."""
        if waiting:
            self._run(_WAIT.format(f"key {_ANY}"), HISTORY, array(keys))
        else:
            self._run(_SETTLE.format(f"w.key {_ANY}"), array(keys))
        self.recount()

    def settle_all(self) -> None:
        """Takes every key that has its vector off the backlog."""
        self._run(_SETTLE.format("true"))
        self.recount()

    def adopt(self, model: str) -> None:
        """Makes the backlog the passages that lack a vector of this model."""
        self._run("UPDATE indexed SET model = %s WHERE model IS DISTINCT FROM %s", model, model)
        lacking = "NOT EXISTS (SELECT FROM vectors v WHERE v.key = p.key AND model = %s)"
        self._run(_WAIT.format(lacking), HISTORY, model)
        self._run(
            "INSERT INTO vectors SELECT DISTINCT ON (key, p.project) p.project, model, key, vector FROM waiting "
            "JOIN partitions p ON code = partition JOIN vectors USING (key) WHERE model = %s "
            "ORDER BY key, p.project ON CONFLICT DO NOTHING",
            model,
        )
        self.settle_all()

    def remove_unused_vectors(self) -> None:
        """Deletes every model's vectors that no passage uses."""
        unused = "DELETE FROM vectors v WHERE NOT EXISTS (SELECT FROM passages p WHERE p.key = v.key) RETURNING key"
        if keys := [key for (key,) in self._run(unused)]:
            self.set_waiting(keys, waiting=True)  # any text that has been written again meanwhile

    def commit(self, position: object) -> None:
        """Does nothing, because the rows are committed with their record."""

    def roll_back(self) -> None:
        """Does nothing, because the rows are rolled back with their record."""

    def clear(self) -> None:
        """Deletes every row in the thread's transaction. Open snapshots keep the old rows."""
        for name in rows.NAMES:
            self._run(f"DELETE FROM {name}")

    def check(self) -> None:
        """Compares what the tables say about one another. PostgreSQL looks after its own pages."""
        stated = f"SELECT coalesce(sum(least(length(passages) / {PASSAGE.itemsize}, {2**PASSAGE_BITS})), 0)"
        ((passages, terms, unkeyed),) = self._read(
            f"SELECT ({stated} FROM documents), (SELECT count(*) FROM terms), "
            "(SELECT count(*) FROM documents) - (SELECT count(DISTINCT document) FROM passages)"
        )
        if unkeyed or passages != terms:
            raise _damaged("its tables disagree")

    def holds(self, documents: Sequence[Document]) -> bool:
        query = f"SELECT id, previous, reach, features, passages, entries FROM documents WHERE id {_ANY_ID}"
        stored = set(self._read(query, [d.id for d in documents]))
        return stored == {(d.id, d.previous, d.reach, *rows.blobs(d)) for d in documents}

    def scrub(self) -> None:
        """Does nothing, because a removed document leaves no row, and old row versions are the database's."""

    def maintain(self) -> None:
        """Does nothing, because the database vacuums its tables."""

    def close(self) -> None:
        """Does nothing, because the connections are the store's."""

    def load(self, numbers: Numbers, partitions: Codes) -> Documents:
        joined = ("int8send(number)", "int8send(news)", "features", "passages", "entries")
        ((ids, previous, reaches, *columns),) = self._read(
            "SELECT array_agg(id), array_agg(previous), array_agg(reach), "
            + ", ".join(f"string_agg({column}, '')" for column in joined)
            + f" FROM (SELECT * FROM documents WHERE number {_ANY} AND partition + 0 {_ANY} ORDER BY number) AS found",
            array(numbers),
            array(partitions),
        )
        with suppress(ValueError):
            features, passages = np.frombuffer(columns[2] or b"", FEATURES), np.frombuffer(columns[3] or b"", PASSAGE)
            entries = np.frombuffer(columns[4] or b"", "<i8")
            counted = len(ids or ()), features["passages"].sum(), passages["entries"].sum()
            if counted == (len(features), len(passages), len(entries)):
                listed = ids or [], previous or [], reaches or []
                return Documents(*listed, _integers(columns[0]), _integers(columns[1]), features, passages, entries)
        raise _damaged("its columns disagree")

    def numbers(self, node_ids: Collection[str]) -> Numbers:
        return self._numbers(f"SELECT number FROM documents WHERE id {_ANY_ID}", list(node_ids))

    def sample(self, partitions: Codes, share: float) -> Numbers:
        query = f"SELECT number FROM documents WHERE partition {_ANY} AND lot < %s::bigint"
        return self._numbers(query, array(partitions), int(share * LOTS))

    def newest(self, partitions: Codes, most: int, *, author: str = "", lessons: bool = False) -> Numbers:
        if author:
            return self._first(partitions, "author = %s", "time DESC, number DESC", most, name_code(author))
        return self._first(partitions, "is_lesson" if lessons else "true", "time DESC, number DESC", most)

    def near(self, partitions: Codes, time: float, until: float, most: int, *, events: bool = False) -> Numbers:
        condition = f"{'is_event AND ' * events}time BETWEEN %s::float8 AND %s::float8"
        order = "time DESC, number DESC" if until < time else "time, number"
        return self._first(partitions, condition, order, most, float(min(time, until)), float(max(time, until)))

    def most_depended_on(self, partitions: Codes, most: int) -> Numbers:
        return self._first(partitions, "dependants > 0", "dependants DESC, number DESC", most)

    def among(self, numbers: Numbers, authors: Sequence[str], times: Sequence[tuple[float, float]]) -> Numbers:
        return self._numbers(
            f"SELECT number FROM documents WHERE number {_ANY} AND (author {_ANY}"
            f"{' OR time BETWEEN %s AND %s' * len(times)}) IS TRUE",
            *(array(numbers), array(map(name_code, authors)), *(float(end) for span in times for end in span)),
        )

    def lessons_among(self, numbers: Numbers) -> Numbers:
        return self._numbers(f"SELECT number FROM documents WHERE number {_ANY} AND is_lesson::int = 1", array(numbers))

    def in_thread(self, numbers: Numbers, steps: int) -> Numbers:
        walks = (
            f"{name} (number, id, previous, step) AS (SELECT number, id, previous, 0 FROM documents "
            f"WHERE number {_ANY} UNION SELECT d.*, step + 1 FROM {name} w, "
            f"LATERAL (SELECT number, id, previous FROM documents WHERE {join} OFFSET 0) d WHERE step < {steps:d})"
            for name, join in (("earlier", "id = w.previous"), ("later", "previous = w.id"))
        )
        query = f"WITH RECURSIVE {', '.join(walks)} SELECT number FROM earlier UNION SELECT number FROM later"
        return self._numbers(query, *[array(numbers)] * 2)

    def holding(self, terms: Sequence[int], partitions: Codes, most: int) -> Numbers:
        condition, values = _match(terms, partitions)
        return self._numbers(f"SELECT number FROM terms WHERE {condition} ORDER BY -number LIMIT %s", *values, most)

    def frequency(self, term: int, partitions: Codes) -> int:
        condition, values = _match([term], partitions)
        return int(self._read(f"SELECT count(*) FROM terms WHERE {condition}", *values)[0][0])

    def with_keys(self, keys: Sequence[int], partitions: Codes) -> Numbers:
        return self._numbers(
            "SELECT document AS number FROM unnest(%s::bigint[]) WITH ORDINALITY AS asked (key, place), LATERAL ("
            f"SELECT partition, document FROM passages p WHERE p.key = asked.key AND partition + 0 {_ANY} "
            f"ORDER BY partition DESC, document DESC LIMIT {_COPIES}) AS copies "
            "ORDER BY place, partition DESC, document DESC",
            array(keys),
            array(partitions),
        )

    def partitions_of(self, keys: Sequence[int]) -> list[tuple[int, Partition]]:
        query = (
            f"SELECT DISTINCT key, project, audience FROM passages JOIN partitions ON code = partition WHERE key {_ANY}"
        )
        return [(key, Partition(project, audience)) for key, project, audience in self._read(query, array(keys))]

    def holders(self, keys: Sequence[int]) -> dict[int, str]:
        query = (
            "SELECT key, (SELECT id FROM documents WHERE number = first) "
            f"FROM (SELECT key, min(document) AS first FROM passages WHERE key {_ANY} GROUP BY key) AS used"
        )
        return dict(self._read(query, array(keys)))

    def keys(self, node_ids: Collection[str]) -> dict[str, list[int]]:
        found = self._read(f"SELECT id, passages FROM documents WHERE id {_ANY_ID}", list(node_ids))
        return {node_id: np.frombuffer(passages, PASSAGE)["key"].tolist() for node_id, passages in found}

    def keys_after(self, after: int | None, most: int) -> Keys:
        query = "SELECT DISTINCT key AS number FROM passages WHERE key > %s::bigint ORDER BY key LIMIT %s"
        return self._numbers(query, -(2**63) if after is None else after, most)

    def waiting(self, keys: Sequence[int]) -> set[int]:
        return {key for (key,) in self._run(f"SELECT key FROM waiting WHERE key {_ANY}", array(keys))}

    def next_waiting(self, most: int, *, newest: bool = False) -> list[int]:
        query = f"SELECT key FROM waiting WHERE is_commit = %s ORDER BY turn {'DESC' * newest} LIMIT %s"
        found = self._run(query, False, most)
        return list(dict.fromkeys(key for (key,) in (*found, *self._run(query, True, most - len(found)))))

    def waiting_counts(self, partitions: Codes | None, apart_from: Sequence[int]) -> tuple[int, int]:
        within, values = ("", []) if partitions is None else (f"AND partition {_ANY}", [array(partitions)])
        ((commits, every),) = self._run(
            "SELECT count(DISTINCT key) FILTER (WHERE is_commit), count(DISTINCT key) FROM waiting "
            f"WHERE NOT key {_ANY} {within}",
            array(apart_from),
            *values,
        )
        return commits, every - commits

    def authors(self, partitions: Codes) -> dict[str, bool]:
        found = self._read(f"SELECT name, turns FROM authors WHERE partition {_ANY}", array(partitions))
        return {name: turns > 0 for name, turns in sorted((name.decode(), turns) for name, turns in found)}

    def with_namesakes(self, node_ids: Collection[str], length: int) -> set[str]:
        query = (
            "SELECT asked FROM unnest(%b::text[]) AS asked, left(asked, %s) AS start, LATERAL (SELECT FROM documents "
            "WHERE id BETWEEN start AND start || chr(1114111) AND id <> asked LIMIT 1) AS namesake"
        )
        return {node_id for (node_id,) in self._read(query, list(node_ids), length)}

    def _first(self, partitions: Codes, condition: str, order: str, most: int, *values: object) -> Numbers:
        """Returns the first documents in an order, and reads no more than that many of each partition."""
        return self._numbers(
            "SELECT number FROM unnest(%s::bigint[]) AS code, LATERAL (SELECT number, time, dependants FROM documents "
            f"WHERE partition = code AND {condition} ORDER BY {order} LIMIT %s) AS firsts ORDER BY {order} LIMIT %s",
            *(array(partitions), *values, most, most),
        )

    def _numbers(self, query: str, *values: object) -> Numbers:
        return _integers(self._read(f"SELECT string_agg(int8send(number), '') FROM ({query}) AS found", *values)[0][0])


def _match(terms: Sequence[int], partitions: Codes) -> tuple[str, list[Any]]:
    """Returns the condition for the passages that hold all the terms, and its parameters."""
    if len(terms) == 1:
        return "tokens && %s::bigint[]", [array(terms[0] ^ code for code in partitions)]
    condition = " OR ".join(["tokens @> %s::bigint[]"] * len(partitions)) or "false"
    return condition, [array(term ^ code for term in terms) for code in partitions]


def _integers(joined: bytes | None) -> Numbers:
    return np.frombuffer(joined or b"", ">i8").astype(np.int64)


def _damaged(fault: str) -> DamagedTables:
    return DamagedTables(f"The search index is damaged: {fault}.", "Run `treering doctor --fix`.")
