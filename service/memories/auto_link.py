"""Links each new memory to the stored ones that are related, and marks those that it seems to contradict."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from treering.embeddings import chunker
from treering.embeddings.terms import terms
from treering.errors import StorageError
from treering.graph.callers import as_service
from treering.graph.model import Edge, Relation
from treering.graph.reader import Reader
from treering.service.memories.copies import overlap
from treering.service.store.indexer import Indexer
from treering.service.store.search_index import SearchIndex
from treering.service.store.store import Store
from treering.service.text.contradiction import contradicts

# A calibrated similarity, closer than two texts on one topic usually are. A contradiction needs half of it.
_RELATED = 0.68
_CANDIDATES, _QUERY_TERMS, _MOST_EDGES_OF_A_KIND = 6, 12, 3
_DEFERRED_PER_ROUND = 500


class _Neighbour(NamedTuple):
    id: str
    contradicted: bool
    same_event: bool


class AutoLinker:
    """Edges are buffered until the next read or maintenance round, so that a write waits for the disk only once."""

    def __init__(self, store: Store, index: SearchIndex, indexer: Indexer) -> None:
        self._store, self._index, self.indexer = store, index, indexer
        self._pool = ThreadPoolExecutor(4, "treering-link")
        self._unwritten: deque[Edge] = deque()
        self._deferred: deque[str] = deque()

    def index_only(self, node_ids: Sequence[str]) -> None:
        """Embeds what a write changed, without linking it. What cannot be embedded now is embedded later."""
        self.indexer.index_now(node_ids)

    def index_and_link(self, node_ids: Sequence[str], *, buffered: bool = False) -> list[str]:
        """Embeds and links what a write added, and returns any warnings. Call it outside `read` and `transaction`.

        With `buffered`, the links are written later unless one is a conflict, which the write's reply must show.
        """
        search: list[Future[dict[str, list[_Neighbour]]]] = []

        def start_search() -> None:
            with suppress(RuntimeError):  # the service is stopping
                search.append(self._pool.submit(self._neighbours, node_ids))

        warnings = self.indexer.index_now(node_ids, meanwhile=start_search)
        if self.indexer.encoder is None:
            self.link_later(node_ids)  # only conflicts can be found without vectors
        found = search[0].result() if search else self._neighbours(node_ids)
        edges = []
        with suppress(StorageError), self._store.read() as reader:
            edges = [edge for memory_id, others in found.items() for edge in self._edges(reader, memory_id, others)]
            self._unwritten.extend(edges)
        if not buffered or any(edge.relation == "conflicts_with" for edge in edges):
            self.flush()
        return warnings

    def link_later(self, memory_ids: Iterable[str]) -> None:
        """Links these memories once the background indexing has given every passage its vector."""
        self._deferred.extend(memory_ids)

    def flush(self) -> None:
        """Writes the buffered edges. It never fails, because neither a durable write nor a read must fail for them."""
        if not self._unwritten:
            return
        with suppress(StorageError), as_service(), self._store.transaction("relate", wait=False) as tx:
            for edge in [self._unwritten.popleft() for _ in range(len(self._unwritten))]:
                if tx.reader.node(edge.source) and tx.reader.node(edge.target):
                    tx.link(edge.relation, edge.source, edge.target)

    def flush_if_free(self) -> None:
        """Writes the buffered edges before a read, unless that would make the read wait."""
        if self._unwritten and self._store.is_free():
            self.flush()

    def maintain(self) -> None:
        """Links some of the deferred memories, and writes the buffered edges."""
        if self._deferred and self.indexer.encoder and not self.indexer.backlog:
            count = min(len(self._deferred), _DEFERRED_PER_ROUND)
            self.index_and_link([self._deferred.popleft() for _ in range(count)])
        self.flush()

    def close(self) -> None:
        """Waits for the searches in progress, and writes the buffered edges."""
        self._pool.shutdown()
        self.flush()

    def _neighbours(self, node_ids: Sequence[str]) -> dict[str, list[_Neighbour]]:
        """Finds the earlier memories with the most rare words in common. This can run beside the encoder."""
        found, index = {}, self._index
        for node_id in node_ids:
            others = []
            with suppress(StorageError), self._store.read() as reader:
                if not _is_linkable(reader, node_id):
                    continue
                new = reader.memory(node_id)
                similar = index.similar_earlier(new, terms(new.text[: chunker.PASSAGE_SIZE]), _QUERY_TERMS, _CANDIDATES)
                others = [reader.memory(other) for other in similar if _is_linkable(reader, other)]
            # What came from a repository is linked to nothing that is the user's alone, or outside its project.
            others = [old for old in others if not (new.shared_by and (old.personal or old.project != new.project))]
            # An event's result is true of that event, whatever it says, so it contradicts nothing.
            found[node_id] = [
                _Neighbour(
                    old.id,
                    contradicted=not (new.event or old.event) and overlap(old, new) and contradicts(old.text, new.text),
                    same_event=new.event is not None and new.event == old.event,
                )
                for old in others
            ]
        return found

    def _edges(self, reader: Reader, memory_id: str, neighbours: list[_Neighbour]) -> list[Edge]:
        others = [other for other in neighbours if _is_linkable(reader, other.id)]
        if not others or not _is_linkable(reader, memory_id):
            return []
        encoder, vectors = self.indexer.encoder, self._index.first_vectors([memory_id, *(o.id for o in others)])
        if vectors is None or encoder is None or not vectors[0].any():
            conflicts, links = [other.id for other in others if other.contradicted], []
        else:
            similarities = encoder.calibration.scale(vectors[1:] @ vectors[0]).tolist()
            ranked = sorted(zip(similarities, others, strict=True), reverse=True)
            conflicts = [other.id for score, other in ranked if other.contradicted and score >= _RELATED / 2]
            links = [o.id for score, o in ranked if score >= _RELATED and not (o.contradicted or o.same_event)]
        kinds: dict[Relation, list[str]] = {"conflicts_with": conflicts, "related_to": links}
        return [Edge(kind, memory_id, other) for kind, ids in kinds.items() for other in ids[:_MOST_EDGES_OF_A_KIND]]


def _is_linkable(reader: Reader, node_id: str) -> bool:
    """Tells whether a node is a current memory that is neither a turn of a conversation nor archived."""
    memory = reader.find_memory(node_id)
    return memory is not None and not (memory.thread or memory.archived) and reader.is_current(node_id)
