"""The back end that nodes share: the journal, the records, the search index and the vectors in PostgreSQL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime

from treering.embeddings.encoder import Encoder
from treering.embeddings.vectors.pgvector import PgVectors
from treering.embeddings.vectors.table import VectorTable
from treering.graph.embedded.high_water_mark import read_mark
from treering.graph.model import Event, Memory
from treering.service.base.config import Config
from treering.service.base.home import Home
from treering.service.store.postgres_indexing import SharedIndexer, SharedIndexWriter
from treering.service.store.postgres_store import PostgresStore


class PostgresBackend:
    """A store in a database. The data folder holds only this node's own files."""

    def __init__(self, home: Home, config: Config, clock: Callable[[], datetime]) -> None:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.store = PostgresStore(config.database_url, clock, config.new_confidence, config.replica_url)
        self.files = self.ephemeral_files = self.store.files
        self.index_writer = SharedIndexWriter(self.store)
        self.index, self.indexer = self.index_writer.index, SharedIndexer(self.store, self.index_writer)
        if home.journal.exists() and ((mark := read_mark(home.journal)) is None or mark.seq):
            self.store.notices.append(
                f"{home.journal} is not served, because a database is set. `treering migrate` moves it there."
            )

    def vectors(self, encoder: Encoder) -> VectorTable:
        return PgVectors(self.store.database.run, f"{encoder.signature}/{encoder.dimensions}", self.index.project_of)

    def purge_vectors(self) -> None:
        self.indexer.purge()

    def purge_remote_forgets(self, purge: Callable[[Sequence[Event | Memory]], None]) -> None:
        if nodes := list(self.store.forgotten_elsewhere):
            purge(nodes)
            del self.store.forgotten_elsewhere[: len(nodes)]
