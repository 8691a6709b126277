"""The table of vectors in PostgreSQL. Like LanceDB's, it is keyed by the hash of a passage and holds no text."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, LiteralString, Protocol

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.encoder import Vectors
from treering.embeddings.vectors.table import Keys, VectorTable

_BATCH_ROWS = 4096


class Execute(Protocol):
    """A function that runs one SQL statement with its values, and returns the rows."""

    def __call__(self, statement: LiteralString, *values: object) -> list[tuple[Any, ...]]: ...


class PgVectors(VectorTable):
    """A vector table in pgvector for `model`, a signature and a size. Other models' vectors lie beside them."""

    def __init__(self, run: Execute, model: str, project_of: Callable[[int], str | None] = lambda key: None) -> None:
        self.notices: list[str] = []
        self.model = model
        self.missed: set[int] = set()  # the keys that `get` had no vector for, until whoever watches takes them out
        self._run = run
        self._project_of = project_of
        self._buffer: dict[tuple[int, str], Vectors] = {}
        self._buffer_lock = threading.Lock()
        self._table_lock = threading.Lock()

    @property
    def dimensions(self) -> int:
        """The length of the model's vectors."""
        return int(self.model.rpartition("/")[2])

    @property
    def sized_column(self) -> LiteralString:
        """The column with the model's size, as an index needs it."""
        return f"vector::vector({self.dimensions})"

    @property
    def own_rows(self) -> LiteralString:
        """The condition for the model's rows. It has no parameter, so that every plan can use a partial index."""
        escaped = (
            letter if letter.isascii() and letter.isalnum() else f"\\U{ord(letter):08x}" for letter in self.model
        )
        return f"model = E'{''.join(escaped)}'"

    def get(self, keys: Sequence[int] | Keys) -> Vectors:
        wanted = [int(key) for key in keys]
        with self._buffer_lock:  # first, or a flush could move a vector between the two looks
            known = {key: vector for (key, _), vector in self._buffer.items()}
        if found := self.fetch([key for key in wanted if key not in known]):
            known.update(zip(found[0].tolist(), found[1], strict=True))
        self.missed.update([key for key in wanted if key not in known])
        vectors = np.zeros((len(wanted), self.dimensions), np.float32)
        for at, key in enumerate(wanted):
            vectors[at] = known.get(key, 0)
        return vectors

    def has(self, keys: Sequence[int] | Keys) -> NDArray[np.bool_]:
        with self._buffer_lock:
            buffered = [key for key, _ in self._buffer]
        query = "SELECT key FROM treering.vectors WHERE key = ANY(%b::bigint[]) AND model = %s"
        stored = [key for (key,) in self._run(query, [int(key) for key in keys], self.model)]
        return np.isin(np.asarray(keys, np.int64), np.array(buffered + stored, np.int64))

    def nearest(self, vector: Vectors, projects: Collection[str] | None, count: int) -> Keys:
        within, values = ("", []) if projects is None else ("AND project = ANY(%b::text[])", [list(projects)])
        rows = self._run(
            f"SELECT {self.sized_column} <#> %s::vector AS distance, key FROM treering.vectors "
            f"WHERE {self.own_rows} {within} ORDER BY distance LIMIT %s",
            _vector_literal(vector),
            *values,
            count,
        )
        return np.fromiter(dict.fromkeys(key for _, key in sorted(rows)), np.int64)  # the index's order is only rough

    def reuse(self, keys: Sequence[int] | Keys, projects: Sequence[str]) -> NDArray[np.bool_]:
        self.flush()
        self._run(
            "INSERT INTO treering.vectors SELECT DISTINCT ON (key, t.project) t.project, model, key, vector "
            "FROM unnest(%b::text[], %b::bigint[]) AS t(project, key) JOIN treering.vectors USING (key) "
            "WHERE model = %s ORDER BY key, t.project ON CONFLICT DO NOTHING",
            list(projects),
            [int(key) for key in keys],
            self.model,
        )
        return self.has(keys)

    def load(self) -> Iterator[tuple[Keys, Vectors]]:
        self.flush()
        keys = sorted(self.keys())
        for start in range(0, len(keys), _BATCH_ROWS):
            if found := self.fetch(keys[start : start + _BATCH_ROWS]):
                yield found

    def fetch(self, keys: Sequence[int]) -> tuple[Keys, Vectors] | None:
        """Returns those of the keys that are stored, with their vectors, or None if none is."""
        query = "SELECT key, vector_send(vector) FROM treering.vectors WHERE key = ANY(%b::bigint[]) AND model = %s"
        rows = dict(self._run(query, list(keys), self.model))
        if not rows:
            return None
        # pgvector's binary form is four bytes of header and then big-endian floats.
        floats = np.frombuffer(b"".join(rows.values()), ">f4").reshape(len(rows), -1)
        return np.fromiter(rows, np.int64), floats[:, 1:].astype(np.float32)

    def insert(self, projects: Sequence[str], keys: Sequence[int], vectors: Vectors) -> None:
        """Stores vectors without buffering, in the thread's transaction if it has one.

        The rows are sorted, so that two nodes cannot deadlock.
        """
        self._run(
            "INSERT INTO treering.vectors SELECT project, %s, key, vector::vector "
            "FROM unnest(%b::text[], %b::bigint[], %b::text[]) AS t(project, key, vector) ORDER BY key, project "
            "ON CONFLICT DO NOTHING",
            self.model,
            list(projects),
            list(keys),
            [_vector_literal(vector) for vector in vectors],
        )

    def add(self, keys: Iterable[int], vectors: Vectors, projects: Sequence[str] | None = None) -> None:
        wanted = [int(key) for key in keys]
        owners = [self._project_of(key) for key in wanted] if projects is None else projects
        with self._buffer_lock:
            for key, project, vector in zip(wanted, owners, vectors, strict=True):
                if project is not None:
                    self._buffer[key, project] = vector

    def keys(self) -> set[int]:
        rows = self._run("SELECT key FROM treering.vectors WHERE model = %s", self.model)
        with self._buffer_lock:
            return {key for (key,) in rows}.union(key for key, _ in self._buffer)

    def flush(self) -> None:
        with self._table_lock:
            with self._buffer_lock:
                rows = dict(self._buffer)
            if rows:
                keys, projects = zip(*rows, strict=True)
                self.insert(projects, keys, np.stack(list(rows.values())))
                self._unbuffer(rows.__contains__)

    def maintain(self) -> None:
        self.flush()

    def remove(self, keys: Iterable[int]) -> None:
        """Deletes the vectors that any model has under these keys."""
        unwanted = {int(key) for key in keys}
        with self._table_lock:
            self._unbuffer(lambda pair: pair[0] in unwanted)
            self._run("DELETE FROM treering.vectors WHERE key = ANY(%b::bigint[])", list(unwanted))

    def close(self) -> None:
        self.flush()

    def _unbuffer(self, done: Callable[[tuple[int, str]], bool]) -> None:
        with self._buffer_lock:
            self._buffer = {pair: vector for pair, vector in self._buffer.items() if not done(pair)}


def most_common_model(run: Execute) -> str | None:
    """Returns the model with the most vectors, or None if there are no vectors."""
    rows = run("SELECT model FROM treering.vectors GROUP BY model ORDER BY count(*) DESC LIMIT 1")
    return str(rows[0][0]) if rows else None


def _vector_literal(vector: Vectors) -> str:
    """Formats a vector for pgvector. Nine digits give back the same 32-bit float."""
    return f"[{('%.9g,' * len(vector) % tuple(vector.tolist()))[:-1]}]"
