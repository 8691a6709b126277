"""A node's part in the shared search index: it keeps its caches up to date, and helps to embed the passages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from treering.embeddings.hybrid_index import passage_key
from treering.embeddings.vectors.pgvector import PgVectors
from treering.embeddings.vectors.table import VectorTable
from treering.errors import TreeringError
from treering.graph.records import Op
from treering.service.base.retention import Interval
from treering.service.store.documents import changed_by, keyed_passages
from treering.service.store.index_writer import IndexWriter
from treering.service.store.indexer import Indexer
from treering.service.store.passage_tables import PassageTables
from treering.service.store.postgres_hnsw import HnswBuilder
from treering.service.store.postgres_store import PostgresStore

# The project's other writers wait while a transaction's passages are encoded.
PASSAGES_IN_A_TRANSACTION = 16
_COMPARED_IN_A_TRANSACTION = 256
# Each request looks up the vectors that its node has missed. More than this many are looked up every few seconds.
_LOOKED_UP, _LOOK_UP_SECONDS = 1_000, 2.0
_MOST_MISSED = 100_000


class SharedIndexWriter(IndexWriter):
    """The store writes the documents with each record, so this only tells the node's caches what has changed."""

    def __init__(self, store: PostgresStore) -> None:
        self._shared = store
        super().__init__(store)
        store.rebuild_listeners.append(self._start_over)
        store.after_catch_up.append(store.passages.recount)

    def repair(self) -> None:
        """Writes again the documents that were found to differ from their records. The rest is left to `doctor`."""
        if self.index.outdated:
            self._shared.reindex(list(self.index.outdated))

    def rebuild(self) -> None:
        self._shared.reindex()

    def maintain(self) -> None:
        with suppress(TreeringError):
            self.repair()

    def close(self) -> None:
        """Does nothing, because the tables are the store's."""

    def _open(self) -> PassageTables:
        self._shared.passages.read_sizes()
        return self._shared.passages

    def _start_over(self, ops: list[Op]) -> None:
        self._shared.passages.read_sizes()
        self._shared.passages.recount()
        self.index.outdated.clear()
        self.index.drop_cache()

    def _publish(self, ops: list[Op]) -> None:
        state, tables = self._shared.state, self._shared.passages
        puts = [op for op in ops if op["op"] == "put"]
        changed = changed_by(state, ops)
        if projects := {node.project for node in map(state.find_node, changed) if node}:
            has_moved = any("project" in op["set"] and "created_at" not in op["set"] for op in puts)
            tables.read_sizes(None if has_moved else projects)
            tables.recount()
        partitions = {partition.code for project in projects for partition in tables.sizes.get(project, ())}
        self.index.note_changes(changed, partitions, ops)


class SharedIndexer(Indexer):
    """Commits a small write's vectors with it. Any node may encode those of a large one, and the others fetch them.

    The backlog is that of one model. If nodes differ, as while they are replaced one by one, it is the leader's.
    """

    def __init__(self, store: PostgresStore, writer: IndexWriter) -> None:
        super().__init__(store, writer)
        self._shared, self._passages, self._hnsw = store, store.passages, HnswBuilder(store.database)
        self._look_up = Interval(_LOOK_UP_SECONDS)
        self._is_own_backlog = True
        store.before_commit.append(self._add_to_transaction)
        store.after_catch_up.append(self._fetch_missed)

    def catch_up(self, most: int, progress: Callable[[int, int], None] | None = None) -> bool:
        """Embeds the newest passages first, to meet their writer halfway. Nodes take turns, so none is done twice."""
        if not (self.backlog and isinstance(self.vectors, PgVectors) and self._has_backlog(self.vectors)):
            return False
        with self._shared.files.locked(f"indexing {self.vectors.model}", wait=False) as alone:
            if not alone:
                return False
            keys = self._index.next_waiting(most, newest=True)
            self._shared.catch_up()  # their texts may have been written a moment ago
            return bool(keys) and self._embed_many(keys, progress) and not self._index.outdated

    def maintain(self) -> None:
        super().maintain()
        if isinstance(self.vectors, PgVectors):
            if self._passages.model != self.vectors.model:
                self._reconcile(self.vectors)
            was_own, self._is_own_backlog = self._is_own_backlog, self._has_backlog(self.vectors)
            if self._is_own_backlog and not was_own:  # vectors that it had ceased to expect will come after all
                self._index.drop_cache()
            self._hnsw.maintain(self.vectors)

    def purge(self) -> None:
        """Removes every vector whose text is gone, whichever model made it."""
        if self.vectors:
            self.vectors.flush()
        self._passages.remove_unused_vectors()

    def _has_backlog(self, vectors: PgVectors) -> bool:
        return self._passages.model in (None, vectors.model)

    def _reconcile(self, vectors: VectorTable) -> None:
        if isinstance(vectors, PgVectors):
            self._is_own_backlog = self._has_backlog(vectors)
            if self._is_own_backlog or self._shared.is_leader():
                self._passages.adopt(vectors.model)
                self._passages.remove_unused_vectors()

    def _embed(self, keys: Sequence[int], meanwhile: Callable[[], None] = lambda: None) -> bool:
        done = super()._embed(keys, meanwhile)
        # The write is stored, so a database that is lost now must not fail it. `maintain` does this again later.
        if self.vectors:
            with suppress(TreeringError):
                self.vectors.flush()
                self._writer.set_waiting(keys, waiting=False)
        return done

    def _add_to_transaction(self, ops: list[Op]) -> None:
        state = self._store.state
        passages = list(islice(keyed_passages(state, changed_by(state, ops)), _COMPARED_IN_A_TRANSACTION + 1))
        if not (passages and isinstance(self.vectors, PgVectors)):
            return
        unused = set(self._index.unused(key for key, _, _ in passages))
        new = [(project, text) for key, project, text in passages if key in unused]
        if 0 < len(new) <= PASSAGES_IN_A_TRANSACTION:
            projects, texts = zip(*new, strict=True)
            if (vectors := self._encode(list(texts))) is not None:
                self.vectors.insert(projects, keys := [passage_key(text) for text in texts], vectors)
                self._passages.set_waiting(keys, waiting=False)

    def _fetch_missed(self) -> None:
        """Gives the cached scopes the vectors that any node has stored since they were loaded."""
        if not (isinstance(self.vectors, PgVectors) and (missed := list(self.vectors.missed))):
            return
        if len(missed) > _MOST_MISSED:
            self.vectors.missed.clear()
            self._index.drop_cache()
        elif len(missed) <= _LOOKED_UP or self._look_up.is_due():
            ended = list(set(missed) - self._passages.waiting(missed))
            if ended and (found := self.vectors.fetch(ended)):
                self._index.put_vectors(keys := found[0].tolist(), found[1])
                self._index.embedded.difference_update(keys)
            self.vectors.missed.difference_update(ended)
