"""Gives the search index its vectors: it embeds the passages that wait, and stores them in the vector table."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from treering.embeddings import chunker
from treering.embeddings.encoder import Encoder, Vectors
from treering.embeddings.vectors.table import Keys, VectorTable
from treering.errors import StorageError
from treering.graph.callers import as_service, caller
from treering.service.store.documents import keyed_passages
from treering.service.store.index_writer import IndexWriter
from treering.service.store.store import Store

log = logging.getLogger("treering")

# Half of the cores, so that questions are answered at full speed during an import.
_WORKERS = max(1, (os.cpu_count() or 2) // 2)
_SLICE = 16
# A write with no more passages than this never queues behind an import.
_FEW = 8
_UNWRITABLE = "The search index cannot be written at present, so the latest changes are not found yet."
_COMPARED_KEYS, _PROBED_KEYS = 32_768, 256


class Indexer:
    """Runs the encoder outside the store's lock. If it fails, the passages keep waiting and are tried again later."""

    def __init__(self, store: Store, writer: IndexWriter) -> None:
        self._store, self._writer, self._index = store, writer, writer.index
        self._bulk = threading.Lock()
        self._pool = ThreadPoolExecutor(_WORKERS, "treering-encode")
        self._ahead = ThreadPoolExecutor(1, "treering-encode-ahead")
        self._expected: dict[str, Future[Vectors]] = {}
        self.stopping = threading.Event()
        self.encoder: Encoder | None = None
        self.vectors: VectorTable | None = None
        self._reconciled = 0, 0  # how often the vector table and the index had been repaired by then
        self.fault = ""  # why embedding does not work at present

    @property
    def backlog(self) -> int:
        """The number of passages that have no vector yet."""
        return self._index.backlog

    def urgent_backlog(self) -> int:
        """Returns the number of passages without a vector that are no commit's."""
        with as_service(), self._store.read():
            return self._index.waiting_counts()[1]

    def attach(self, encoder: Encoder, vectors: VectorTable) -> None:
        """Starts to use an encoder and its table. A large table is compared key by key only if a sample fails."""
        self._writer.repair()
        tables = self._index.tables
        # Keys are hashes, so the lowest are a fair sample.
        some = tables.keys_after(None, _PROBED_KEYS)
        large = sum(size.passages for sizes in tables.sizes.values() for size in sizes.values()) > _COMPARED_KEYS
        if vectors.notices or not large or (vectors.has(some) == _are_in(some, tables.waiting(some.tolist()))).any():
            self._reconcile(vectors)
        self._index.use_vectors(vectors)
        self.vectors, self.encoder, self.fault = vectors, encoder, ""

    def encode_query(self, text: str) -> Vectors | None:
        """Returns the vector of a query's first passage, or None without a working model. Keywords cover the rest."""
        vectors = self._encode([text[: chunker.cut(text, 0, chunker.PASSAGE_SIZE)]], query=True)
        return None if vectors is None else vectors[0]

    @contextmanager
    def expecting(self, text: str) -> Iterator[None]:
        """Encodes a short text beside the block that stores it, so that its vector is ready when it is asked for."""
        if self.encoder and len(text) <= chunker.PASSAGE_SIZE:
            with suppress(RuntimeError):  # the service is stopping
                self._expected[text] = self._ahead.submit(self.encoder.encode, [text])
        try:
            yield
        finally:
            if unused := self._expected.pop(text, None):
                unused.cancel()

    def index_now(self, node_ids: Iterable[str], meanwhile: Callable[[], None] = lambda: None) -> list[str]:
        """Embeds what a write added, and returns a warning if that failed. `meanwhile` may start work beside it."""
        with self._store.read():
            keys = self._index.waiting_keys(node_ids)
        if len(keys) > _FEW:
            meanwhile()
        if self._embed(keys, meanwhile) if len(keys) <= _FEW else self._embed_many(keys):
            return [_UNWRITABLE] if self._index.outdated else []
        return [
            f"Stored, but not yet indexed: {self._visible_fault()} Keyword search finds it; it will be indexed later."
        ]

    def catch_up(self, most: int, progress: Callable[[int, int], None] | None = None) -> bool:
        """Embeds up to `most` waiting passages, and returns True if there were some and it worked.

        Commits come last, since their ranking gains little from vectors.
        """
        keys = []
        with suppress(StorageError), self._store.read():  # `maintain` repairs the tables
            keys = self._index.next_waiting(most)
        return bool(keys) and self._embed_many(keys, progress) and not self._index.outdated

    def purge(self) -> None:
        """Removes from the table every vector whose text is gone."""
        if self.vectors:
            self.remove_unused(self.vectors, self.vectors.keys())

    def remove_unused(self, vectors: VectorTable, stored: Iterable[int]) -> None:
        """Deletes those of the stored vectors that no passage uses.

        A vector is never stored before its text, so after catching up none of them can be another node's new one.
        """
        self._store.catch_up()
        self._writer.repair()
        if unused := self._index.unused(stored):
            vectors.remove(np.array(unused, np.int64))
            self._writer.set_waiting(unused, waiting=True)  # any text that has been written again meanwhile

    def warnings(self) -> list[str]:
        """Returns what makes answers worse at present: a failed model, or a backlog."""
        if self._index.outdated:
            return [_UNWRITABLE]
        if self.fault:
            return [f"Semantic search is off, so this rests on keywords and the graph: {self._visible_fault()}"]
        # The backlog may be another project's.
        if (waiting := self.backlog) > _FEW and caller.get().projects is None:
            return [f"{waiting} passages are still being indexed; until then only keywords find them."]
        return []

    def maintain(self) -> None:
        """Lets the tables do their upkeep. A passage leaves the stored backlog once its vector is on disk."""
        self._writer.maintain()
        if self.vectors:
            embedded = list(self._index.embedded)
            self.vectors.maintain()
            self._writer.settle(embedded)
            if self._reconciled != (len(self.vectors.notices), self._writer.rebuilds):
                self._reconcile(self.vectors)
                self._index.drop_cache()

    def close(self) -> None:
        """Waits for the encoder, and closes the tables."""
        self._pool.shutdown()
        self._ahead.shutdown()
        with closing(self._writer):
            if self.vectors:
                self.vectors.close()
                self._writer.settle(list(self._index.embedded))

    def _visible_fault(self) -> str:
        """The cause may name the server's files, so a caller with a token is not told it."""
        return "The model is not available." if caller.get().token or not self.fault else self.fault

    def _embed_many(self, keys: list[int], progress: Callable[[int, int], None] | None = None) -> bool:
        step = _SLICE * _WORKERS
        for start in range(0, len(keys), step):
            if self.stopping.is_set():
                self.fault = "The service is stopping."
                return False
            if progress:
                progress(start, len(keys))
            slices = [keys[at : at + _SLICE] for at in range(start, min(start + step, len(keys)), _SLICE)]
            with self._bulk:
                if not all(list(self._pool.map(self._embed, slices))):
                    return False
        return True

    def _embed(self, keys: Sequence[int], meanwhile: Callable[[], None] = lambda: None) -> bool:
        try:
            texts = self._texts(self._take_stored(keys))
            if not texts:
                return True
            meanwhile()
            vectors = self._encode(list(texts.values()))
            if vectors is None or self.vectors is None:
                return False
            with self._store.read():
                # A passage that was forgotten meanwhile is no longer waiting, so its vector is never stored.
                if taken := self._index.still_waiting(list(texts)):
                    place, (filed, labels) = {key: at for at, key in enumerate(texts)}, self._labelled(taken)
                    self.vectors.add(filed, vectors[[place[key] for key in filed]], labels)
                    self._index.put_vectors(taken, vectors[[place[key] for key in taken]])
        except StorageError as error:  # the write is stored, and must not fail now
            log.warning("Indexing waits: %s", error.cause)
            return False
        return True

    def _take_stored(self, keys: Sequence[int]) -> Sequence[int]:
        """Ends the wait of the passages whose vectors the table has already, and returns the other keys."""
        if not (keys and self.vectors):
            return keys
        asked = np.array(keys, np.int64)
        if (has := self.vectors.has(asked)).any():
            with self._store.read():
                if stored := self._index.still_waiting(asked[has].tolist()):
                    self._file_again(self.vectors, stored)
                    self._index.put_vectors(stored, self.vectors.get(stored))
        return [int(key) for key in asked[~has]]

    def _file_again(self, vectors: VectorTable, keys: list[int]) -> None:
        """Files stored vectors under each project that has their passage."""
        vectors.reuse(*self._labelled(keys))

    def _labelled(self, keys: list[int]) -> tuple[list[int], list[str]]:
        """Returns each key with each label that it is searched under. No search is to meet the commits' vectors."""
        pairs = self._index.tables.partitions_of(keys)
        apart = not self._store.shared  # in a database the label must be the project
        labels = [p.label if apart else p.project for _, p in pairs]
        return [key for key, _ in pairs], labels

    def _reconcile(self, vectors: VectorTable) -> None:
        """Makes the backlog the passages that a table lacks, and removes its vectors that no passage uses."""
        self._reconciled, tables = (len(vectors.notices), self._writer.rebuilds), self._index.tables
        stored, used = np.fromiter(vectors.keys(), np.int64), [np.zeros(0, np.int64)]
        keys = tables.keys_after(None, _COMPARED_KEYS)
        while len(keys) and not self.stopping.is_set():
            waits, has = _are_in(keys, tables.waiting(keys.tolist())), vectors.has(keys)
            self._writer.set_waiting(keys[~has & ~waits].tolist(), waiting=True)
            if found := keys[has & waits].tolist():
                self._file_again(vectors, found)
                self._writer.set_waiting(found, waiting=False)
            used.append(keys)
            keys = tables.keys_after(keys.item(-1), _COMPARED_KEYS)
        self.remove_unused(vectors, np.setdiff1d(stored, np.concatenate(used)).tolist())

    def _texts(self, keys: Sequence[int]) -> dict[int, str]:
        """Returns the text of each of these passages that still waits. The tables hold no text."""
        if not keys:
            return {}
        with self._store.read():
            holders = self._index.tables.holders(self._index.still_waiting(keys))
            found = keyed_passages(self._store.state, dict.fromkeys(holders.values()))
            texts = {key: text for key, _, text in found if key in holders}
            self._index.outdated.update({holders[key]: None for key in holders.keys() - texts.keys()})
        return texts

    def _encode(self, texts: list[str], *, query: bool = False) -> Vectors | None:
        if self.encoder is None:
            return None
        try:
            ahead = self._expected.pop(texts[0], None) if len(texts) == 1 and not query else None
            vectors = ahead.result() if ahead and not ahead.cancel() else self.encoder.encode(texts, query=query)
        except Exception as error:  # each runtime raises its own kinds
            if not self.fault:
                log.exception("The encoder failed.")
            self.fault = f"The encoder failed ({error})."
            return None
        self.fault = ""
        return vectors


def _are_in(keys: Keys, among: set[int]) -> NDArray[np.bool_]:
    return np.isin(keys, np.fromiter(among, np.int64))
