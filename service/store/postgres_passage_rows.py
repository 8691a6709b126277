"""Creates the passage tables in PostgreSQL, and writes documents into them.

Every row belongs to one project, so writes to different projects never lock the same one.
"""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from treering.embeddings.bm25 import hashes_of
from treering.embeddings.hybrid_index import PASSAGE
from treering.graph.postgres.database import Database, Unavailable
from treering.graph.postgres.state import Run
from treering.service.store.documents import FEATURES, FORMAT, HISTORY, NONE, Document, Partition, name_code
from treering.service.store.passage_tables import PASSAGE_BITS

# Raise the first number with any change to the tables. The first node with a higher version builds them again.
VERSION = 1 + FORMAT
NAMES = ("partitions", "documents", "passages", "terms", "waiting", "authors", "spoken")
LOTS = 2**32
# `indexed` has one row: this version, the `build` of the records that were indexed, and the backlog's model.
# A term has another token in each partition, so that no search reads another's postings.
_SCHEMA = f"""
DROP TABLE IF EXISTS treering.indexed, {", ".join(f"treering.{name}" for name in NAMES)};
CREATE TABLE indexed (version int NOT NULL, build bigint, model text);
INSERT INTO indexed VALUES ({VERSION});
CREATE TABLE partitions (code bigint PRIMARY KEY, project text, audience text, documents bigint, passages bigint);
CREATE INDEX ON partitions (project);
CREATE TABLE documents (
    number bigserial PRIMARY KEY, partition bigint, lot bigint, time float8, author bigint, dependants bigint,
    news bigint, is_event boolean, is_lesson boolean, id text COLLATE "C" UNIQUE, previous text COLLATE "C", reach text,
    features bytea, passages bytea, entries bytea);
CREATE INDEX ON documents (partition, lot) INCLUDE (number);
CREATE INDEX ON documents (partition, time, number);
CREATE INDEX ON documents (partition, author, time, number) WHERE author IS NOT NULL;
CREATE INDEX ON documents (previous) WHERE previous IS NOT NULL;
CREATE INDEX ON documents (partition, time, number) WHERE is_event;
CREATE INDEX ON documents (partition, time, number) WHERE is_lesson;
CREATE INDEX ON documents (partition, dependants, number) WHERE dependants > 0;
CREATE TABLE passages (key bigint, partition bigint, document bigint, PRIMARY KEY (key, partition, document));
CREATE TABLE terms (number bigint PRIMARY KEY, tokens bigint[]);
CREATE INDEX ON terms USING gin (tokens) WITH (gin_pending_list_limit = 256);
CREATE TABLE waiting (key bigint, partition bigint, turn bigserial, is_commit boolean, PRIMARY KEY (key, partition));
CREATE INDEX ON waiting (is_commit, turn);
CREATE TABLE authors (
    partition bigint, author bigint, documents bigint, turns bigint, name bytea, PRIMARY KEY (partition, author));
CREATE TABLE spoken (term bigint PRIMARY KEY, document bigint);
CREATE INDEX ON spoken (document);
"""
# What a write needs to know first: the documents that it replaces, fresh numbers, and what is stored already.
_BEFORE = """
WITH old AS (DELETE FROM documents WHERE id = ANY(%b::text[]) RETURNING id, number, news, features, passages)
SELECT array_agg(id), array_agg(number), array_agg(news), array_agg(features), array_agg(passages),
    ARRAY(SELECT nextval('documents_number_seq') FROM generate_series(1, %s::int)),
    ARRAY(SELECT place FROM unnest(%s::bigint[], %s::bigint[]) WITH ORDINALITY AS t (key, code, place)
          WHERE (SELECT 1 FROM passages p WHERE p.key = t.key AND partition = code LIMIT 1) IS NULL ORDER BY place)
FROM old
"""
_REMOVE = """
WITH keyed AS (DELETE FROM passages WHERE key = ANY(%s::bigint[]) AND document + 0 = ANY(%s::bigint[])),
    worded AS (DELETE FROM terms WHERE number = ANY(%s::bigint[]))
DELETE FROM spoken WHERE document = ANY(%s::bigint[])
"""
_INSERT = """
WITH described AS (
    INSERT INTO documents SELECT * FROM unnest(
        %s::bigint[], %s::bigint[], %s::bigint[], %s::float8[], %s::bigint[], %s::bigint[], %s::bigint[],
        %s::boolean[], %s::boolean[], %b::text[], %b::text[], %b::text[], %b::bytea[], %b::bytea[], %b::bytea[])
), keyed AS (
    INSERT INTO passages SELECT DISTINCT * FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[])
), worded AS (
    INSERT INTO terms SELECT number, tokens::bigint[] FROM unnest(%s::bigint[], %b::text[]) AS t (number, tokens)
), queued AS (
    INSERT INTO waiting (key, partition, is_commit) SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::boolean[])
    ON CONFLICT DO NOTHING
), said AS (
    INSERT INTO spoken SELECT * FROM unnest(%s::bigint[], %s::bigint[])
), signed AS (
    INSERT INTO authors AS a SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[], %s::bigint[], %b::bytea[])
    ON CONFLICT (partition, author)
    DO UPDATE SET documents = a.documents + excluded.documents, turns = a.turns + excluded.turns
)
INSERT INTO partitions AS p SELECT * FROM unnest(%s::bigint[], %b::text[], %b::text[], %s::bigint[], %s::bigint[])
ON CONFLICT (code) DO UPDATE SET documents = p.documents + excluded.documents, passages = p.passages + excluded.passages
"""
_TIDY = """
WITH unsigned AS (DELETE FROM authors WHERE partition = ANY(%s::bigint[]) AND documents = 0),
    emptied AS (DELETE FROM partitions WHERE code = ANY(%s::bigint[]) AND documents = 0)
DELETE FROM waiting w WHERE key = ANY(%s::bigint[]) AND partition + 0 = ANY(%s::bigint[])
AND (SELECT 1 FROM passages p WHERE p.key = w.key AND p.partition = w.partition LIMIT 1) IS NULL RETURNING key
"""


def stored_build(database: Database) -> int | None:
    """Returns the `build` of the records that the tables reflect, or None if they are missing or of another version."""
    query = "SELECT count(*) FROM pg_tables WHERE schemaname = 'treering' AND tablename = ANY(%s::text[])"
    if database.run(query, ["indexed", *NAMES])[0][0] <= len(NAMES):
        return None
    check_version(database.run)
    return next((build for (build,) in database.run("SELECT build FROM indexed WHERE version = %s", VERSION)), None)


def check_version(run: Run) -> None:
    """Raises if a later Treering has built the tables."""
    if run("SELECT 1 FROM indexed WHERE version > %s", VERSION):
        raise Unavailable("A later Treering has rebuilt the database's search index.", "Upgrade Treering.")


def create(database: Database) -> None:
    """Replaces the tables with empty ones of this version, in the thread's transaction."""
    database.connection.execute(_SCHEMA)


def replace(run: Run, node_ids: Sequence[str], documents: Sequence[Document]) -> list[int]:
    """Replaces these nodes' documents, and returns the keys that have begun or ceased to wait for a vector."""
    filed = [(key, d.partition) for d in documents for key in d.passages["key"].tolist()]
    asked = array(key for key, _ in filed), array(partition.code for _, partition in filed)
    ((*columns, fresh, places),) = run(_BEFORE, list(node_ids), len(documents), *asked)
    old = {row[0]: row[1:] for row in zip(*(column or () for column in columns), strict=True)}
    # A document whose passages are the same keeps its number, and with that its place among the others.
    kept = {d.id: old[d.id][:2] for d in documents if d.id in old and old[d.id][3] == d.passages.tobytes()}
    batch, old_keys = _Batch(), []
    for _, _, features, passages in old.values():
        old_keys += np.frombuffer(passages, PASSAGE)["key"].tolist()
        batch.count(np.frombuffer(features, FEATURES)[0], -1)
    if old:
        terms = (number for row in old.values() for number in _numbers(row[0], np.frombuffer(row[3], PASSAGE)))
        changed = (row[0] for node_id, row in old.items() if node_id not in kept)
        run(_REMOVE, array(old_keys), array(row[0] for row in old.values()), array(terms), array(changed))
    if spoken := {term for d in documents if d.id not in kept for term in _spoken(d)}:
        spoken -= {term for (term,) in run("SELECT term FROM spoken WHERE term = ANY(%s::bigint[])", array(spoken))}
    for number, document in zip(sorted(fresh), documents, strict=True):
        first_used = set() if document.id in kept else spoken.intersection(_spoken(document))
        spoken -= first_used
        batch.spoken += [(term, number) for term in first_used]
        batch.add(document, *kept.get(document.id, (number, len(first_used))))
    new = [filed[place - 1] for place in places]
    batch.waiting = [(key, partition.code, partition.audience == HISTORY) for key, partition in new]
    run(_INSERT, *batch.parameters())
    codes = array(batch.documents_in)
    unused = [key for (key,) in run(_TIDY, codes, codes, array(old_keys), codes)] if old else []
    return [*unused, *(key for key, _ in new)]


def array(values: Iterable[Any]) -> str:
    """Writes numbers or truth values as an array's text, which is much quicker than the driver's way."""
    listed = values.tolist() if isinstance(values, np.ndarray) else values
    return "{" + ",".join(map(str, listed)).replace("None", "NULL") + "}"


def blobs(document: Document) -> tuple[bytes, bytes, bytes]:
    """Returns a document's features, passages and entries as they are stored."""
    return document.features.tobytes(), document.passages.tobytes(), document.entries.tobytes()


class _Batch:
    """The rows and the changes to the counts that one statement writes."""

    def __init__(self) -> None:
        self.waiting: list[tuple[int, int, bool]] = []
        self.spoken: list[tuple[int, int]] = []
        self.documents_in, self._passages_in = Counter[int](), Counter[int]()
        self._written, self._turns = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
        self._partitions: dict[int, Partition] = {}
        self._names: dict[int, bytes] = {}
        self._documents: list[tuple[Any, ...]] = []
        self._passages: list[tuple[int, int, int]] = []
        self._terms: list[tuple[int, str]] = []

    def count(self, features: np.void, step: int) -> None:
        code, author = features["partition"].item(), features["author"].item()
        self.documents_in[code] += step
        self._passages_in[code] += step * features["passages"].item()
        if author != NONE:
            self._written[code, author] += step
            self._turns[code, author] += step * (features["thread"].item() != NONE)

    def add(self, document: Document, number: int, news: int) -> None:
        features, code = document.features[0], document.partition.code
        self.count(features, 1)
        self._partitions[code], author = document.partition, name_code(document.author) if document.author else None
        if document.author:
            self._names[name_code(document.author)] = document.author.encode()
        lot, moment, dependants = zlib.crc32(document.id.encode()), features["time"], features["dependants"]
        indexed = number, code, lot, moment.item(), author, dependants.item(), news
        kinds = features["is_event"].item(), features["is_lesson"].item()
        self._documents.append((*indexed, *kinds, document.id, document.previous, document.reach, *blobs(document)))
        self._passages += [(key, code, number) for key in document.passages["key"].tolist()]
        tokens, start = (hashes_of(document.entries) ^ code).tolist(), 0
        for place, count in zip(
            _numbers(number, document.passages), document.passages["entries"].tolist(), strict=False
        ):
            self._terms.append((place, array(tokens[start : (start := start + count)])))

    def parameters(self) -> list[object]:
        """Returns the parameters of `_INSERT`. What only loses documents has a row, so it needs no name here."""
        authors = [(*key, step, self._turns[key], self._names.get(key[1], b"")) for key, step in self._written.items()]
        sizes = [
            (code, *self._partitions.get(code, ("", "")), step, self._passages_in[code])
            for code, step in self.documents_in.items()
        ]
        return [
            *_columns(self._documents, "nnnnnnnnntttttt"),
            *_columns(self._passages, "nnn"),
            *_columns(self._terms, "nt"),
            *_columns(self.waiting, "nnn"),
            *_columns(self.spoken, "nn"),
            *_columns(authors, "nnnnt"),
            *_columns(sizes, "nttnn"),
        ]


def _columns(rows: Sequence[tuple[Any, ...]], kinds: str) -> list[object]:
    """Returns a parameter for each column, whose kind is `n` for numbers and truth values, or `t` for others."""
    return [(array if kind == "n" else list)([row[at] for row in rows]) for at, kind in enumerate(kinds)]


def _numbers(document: int, passages: Any) -> range:
    return range(first := document << PASSAGE_BITS, first + min(len(passages), 2**PASSAGE_BITS))


def _spoken(document: Document) -> list[int]:
    project = name_code(document.partition.project)
    return [term ^ project for term in document.spoken]
