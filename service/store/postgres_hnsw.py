"""Builds the HNSW index of a model's vectors, once there are too many of them to compare one by one."""

from __future__ import annotations

import logging
import threading
from contextlib import closing
from hashlib import sha256
from typing import LiteralString

from treering.embeddings.vectors.pgvector import PgVectors
from treering.errors import TreeringError
from treering.graph.postgres.database import Database
from treering.service.base.retention import Interval
from treering.service.store.search_index import WHOLE_PASSAGES

log = logging.getLogger("treering")

_CHECK_SECONDS = 60
_MOST_DIMENSIONS = 2_000  # that pgvector indexes
_IS_VALID = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass(%s) AND indisvalid"
# Before 0.8, pgvector stops at its first candidates, even if they are all in other projects.
_IS_WANTED = (
    "SELECT 1 FROM pg_extension WHERE extname = 'vector' AND extversion !~ '^0[.][0-7][.]' "
    "AND EXISTS (SELECT FROM treering.vectors WHERE model = %s OFFSET %s)"
)


class HnswBuilder:
    """One node builds the index, beside reads and writes. A build that was cut short is begun again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._check = Interval(_CHECK_SECONDS)
        self._thread: threading.Thread | None = None

    def maintain(self, vectors: PgVectors) -> None:
        """Starts a build if one is due. It needs a thread, since it waits for this node to renew its snapshot."""
        if self._check.is_due() and not (self._thread and self._thread.is_alive()) and self.is_due(vectors):
            self._thread = threading.Thread(target=self.build, args=(vectors,), name="treering-hnsw", daemon=True)
            self._thread.start()

    def build(self, vectors: PgVectors) -> None:
        """Builds the index, unless it exists or another node is building it."""
        name = _index_name(vectors)
        try:
            with closing(self._database.connect()) as connection, self._database.translate_errors():
                alone = connection.execute("SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", [name]).fetchall()
                if alone == [(True,)] and not connection.execute(_IS_VALID, [name]).rowcount:
                    connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS treering.{name}")
                    connection.execute(
                        f"CREATE INDEX CONCURRENTLY {name} ON treering.vectors "
                        f"USING hnsw (({vectors.sized_column}) vector_ip_ops) WHERE {vectors.own_rows}"
                    )
        except TreeringError as error:
            log.warning("The index of the vectors could not be built, so they are compared one by one: %s", error.cause)

    def is_due(self, vectors: PgVectors) -> bool:
        """Tells whether the index is missing, and the vectors are so many that it is needed."""
        if vectors.dimensions > _MOST_DIMENSIONS or self._database.run(_IS_VALID, _index_name(vectors)):
            return False
        return bool(self._database.run(_IS_WANTED, vectors.model, WHOLE_PASSAGES))


def _index_name(vectors: PgVectors) -> LiteralString:
    return f"vectors_hnsw_{sha256(vectors.model.encode()).hexdigest()[:12]}"
