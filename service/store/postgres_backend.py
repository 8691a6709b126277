"""The back end that nodes share: the journal, the records and the vectors in PostgreSQL."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from treering.embeddings.encoder import Encoder, Vectors
from treering.embeddings.hybrid_index import passage_key
from treering.embeddings.vectors import pgvector
from treering.embeddings.vectors.pgvector import PgVectors
from treering.embeddings.vectors.table import VectorTable
from treering.errors import TreeringError
from treering.graph.embedded.high_water_mark import read_mark
from treering.graph.model import Event, Memory
from treering.graph.records import Op
from treering.service.base.config import Config
from treering.service.base.home import Home
from treering.service.store.documents import changed_by, keyed_passages
from treering.service.store.index_writer import IndexWriter
from treering.service.store.indexer import Indexer
from treering.service.store.postgres_hnsw import HnswBuilder
from treering.service.store.postgres_node_folder import open_node_folder
from treering.service.store.postgres_store import PostgresStore

# Every writer on every node waits while a transaction's passages are encoded.
PASSAGES_IN_A_TRANSACTION = 16
_COMPARED_IN_A_TRANSACTION = 256
# Of the passages that lack a vector, a request looks this many up, the newest first.
_LOOKED_UP = 10_000


class PostgresBackend:
    """A store in a database. The data folder holds only this node's own files."""

    def __init__(self, home: Home, config: Config, clock: Callable[[], datetime]) -> None:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.store = PostgresStore(config.database_url, clock, config.new_confidence, config.replica_url)
        self.files = self.ephemeral_files = self.store.files
        self.index_writer = IndexWriter(self.store, open_node_folder(self.store, home.node), home.progress)
        self.index, self.indexer = self.index_writer.index, SharedIndexer(self.store, self.index_writer)
        if home.journal.exists() and ((mark := read_mark(home.journal)) is None or mark.seq):
            self.store.notices.append(
                f"{home.journal} is not served, because a database is set. `treering migrate` moves it there."
            )

    def vectors(self, encoder: Encoder) -> VectorTable:
        return self._table(f"{encoder.signature}/{encoder.dimensions}")

    def purge_vectors(self) -> None:
        if self.indexer.vectors:
            self.indexer.purge()
        else:
            self.indexer.remove_unused(self._table(""), pgvector.keys_of_all_models(self.store.database.run))

    def purge_remote_forgets(self, purge: Callable[[Sequence[Event | Memory]], None]) -> None:
        if nodes := list(self.store.forgotten_elsewhere):
            purge(nodes)
            del self.store.forgotten_elsewhere[: len(nodes)]

    def _table(self, model: str) -> PgVectors:
        return PgVectors(self.store.database.run, model, self.index.project_of)


class SharedIndexer(Indexer):
    """Commits a small write's vectors with it. Any node may encode those of a large one, and the others fetch them."""

    def __init__(self, store: PostgresStore, writer: IndexWriter) -> None:
        super().__init__(store, writer)
        self._shared, self._hnsw = store, HnswBuilder(store.database)
        self._committing: tuple[list[int], Vectors] | None = None
        store.before_commit.append(self._add_to_transaction)
        store.subscribe(self._take_committed)
        store.after_catch_up.append(self._fetch_newest)

    def catch_up(self, most: int, progress: Callable[[int, int], None] | None = None) -> bool:
        """Embeds the newest passages first, to meet their writer halfway. Nodes take turns, so none is done twice."""
        if not (self.backlog and isinstance(self.vectors, PgVectors)):
            return False
        with self._shared.files.locked(f"indexing {self.vectors.model}", wait=False) as alone:
            return alone and self._embed_many(self._newest(most), progress)

    def maintain(self) -> None:
        super().maintain()
        if isinstance(self.vectors, PgVectors):
            self._hnsw.maintain(self.vectors)

    def purge(self) -> None:
        """Removes every vector whose text is gone, whichever model made it."""
        if self.vectors:
            stored = self.vectors.keys().union(pgvector.keys_of_all_models(self._shared.database.run))
            self.remove_unused(self.vectors, stored)

    def _embed(self, keys: Sequence[int], meanwhile: Callable[[], None] = lambda: None) -> bool:
        done = super()._embed(keys, meanwhile)
        # The write is stored, so a database that is lost now must not fail it. The table is flushed again later.
        if self.vectors:
            with suppress(TreeringError):
                self.vectors.flush()
        return done

    def _file_again(self, vectors: VectorTable, keys: list[int]) -> None:
        """Whoever stored a vector has filed it, so only a passage that several projects have may lack a row."""
        counts = Counter(self._labelled(keys)[0])
        if repeated := [key for key in keys if counts[key] > 1]:
            super()._file_again(vectors, repeated)

    def _add_to_transaction(self, ops: list[Op]) -> None:
        self._committing = None
        state = self._store.state
        passages = list(islice(keyed_passages(state, changed_by(state, ops)), _COMPARED_IN_A_TRANSACTION + 1))
        unused = set(self._index.unused(key for key, _, _ in passages))
        new = [(project, text) for key, project, text in passages if key in unused]
        if isinstance(self.vectors, PgVectors) and 0 < len(new) <= PASSAGES_IN_A_TRANSACTION:
            projects, texts = zip(*new, strict=True)
            if (vectors := self._encode(list(texts))) is not None:
                self._committing = [passage_key(text) for text in texts], vectors
                self.vectors.insert(projects, *self._committing)

    def _take_committed(self, ops: list[Op]) -> None:
        if self._committing:
            self._index.put_vectors(*self._committing)
        self._committing = None

    def _fetch_newest(self) -> None:
        self._take_stored(self._newest(_LOOKED_UP))

    def _newest(self, most: int) -> list[int]:
        if not self.backlog:
            return []
        with self._store.read():
            return self._index.next_waiting(most, newest=True)
