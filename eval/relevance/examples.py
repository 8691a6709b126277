"""Ranks each source's cases as the service would, without a service."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import numpy as np

from treering.embeddings.encoder import Calibration, Vectors
from treering.embeddings.vectors.table import Keys
from treering.eval.encoded_texts import EncodedTexts
from treering.eval.relevance.cases import cases
from treering.eval.relevance.sources import Question, Source
from treering.graph.state import State
from treering.service.app import Application
from treering.service.base.home import Home
from treering.service.client.transport import Json
from treering.service.recall.candidates import Candidate, Ranking
from treering.service.recall.pipeline import Retriever
from treering.service.recall.query import parse_query
from treering.service.recall.rank import rank
from treering.service.recall.resolve import resolve_hits
from treering.service.schemas.recall import ScopedRead
from treering.service.store.documents import keyed_passages
from treering.service.store.index_writer import index_of
from treering.service.store.link_index import LinkIndex
from treering.service.store.snapshots import Snapshot

_PROJECT = "fit"
_HITS = 60
_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Example:
    """A query's ranking and hits, with the truth."""

    source: Source
    kind: str  # as in `Case`
    size: int  # the store's memories, counting an answer that was taken out
    question: Question
    ranking: Ranking
    hits: list[Candidate]
    is_answer: Vectors


@dataclass
class _CachedEncoder:
    cache: EncodedTexts
    calibration: Calibration
    signature: str = ""
    dimensions: int = 0

    def encode(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        return np.array([self.cache.encode(text, query=query) for text in texts])


@dataclass
class _Vectors:
    by_key: dict[int, Vectors]

    def get(self, keys: Keys) -> Vectors:
        return np.array([self.by_key[key] for key in keys.tolist()])

    def nearest(self, vector: Vectors, projects: Sequence[str] | None, count: int) -> Keys:
        keys = np.fromiter(self.by_key, np.int64)
        return keys[np.argsort(self.get(keys) @ -vector)[:count]]


def examples(sources: Sequence[Source], cache: EncodedTexts) -> Iterator[Example]:
    """Yields every example twice: with vectors, and as if there were none yet."""
    with tempfile.TemporaryDirectory() as folder, closing(Application(Home(Path(folder)))) as app:
        app.retriever.indexer.encoder = _CachedEncoder(cache, cache.encoder.calibration)
        for source in sources:
            yield from _examples(source, sources, cache, app.retriever)


def _examples(source: Source, every: Sequence[Source], cache: EncodedTexts, retriever: Retriever) -> Iterator[Example]:
    state = _state(source.memories)
    index, links = index_of(state), LinkIndex(state)
    index.use_vectors(_Vectors({key: cache.encode(text) for key, _, text in keyed_passages(state, state.node_ids())}))
    snapshots = replace(retriever.snapshots, index=index, links=links, past=state)
    for kind, size, question, refs in cases(source, every):
        view = index.only(refs) if len(refs) < len(source.memories) else index
        query = parse_query(snapshots, retriever.indexer, question.text, ScopedRead(project=_PROJECT))
        for variant in query, replace(query, vector=None, calibration=None):
            ranking, _ = rank(Snapshot(state, view, links, snapshots.history), variant, _HITS)
            hits = list(
                islice((hit for hit in resolve_hits(ranking, 2 * _HITS) if ranking.scope.mask[hit.slot]), _HITS)
            )
            is_answer = np.array([hit.node.id in question.answers for hit in hits], np.float32)
            yield Example(source, kind, size, question, ranking, hits, is_answer)


def _state(memories: list[Json]) -> State:
    """Returns a state whose memories have their refs as ids."""
    state, last = State(), dict[str, str]()
    for row in memories:
        time = datetime.fromisoformat(row["created_at"]).replace(tzinfo=UTC) if "created_at" in row else _EPOCH
        fields = {key: row.get(key) for key in ("text", "author", "thread")} | {"project": _PROJECT, "created_at": time}
        state.apply({"op": "put", "type": "memory", "id": row["ref"], "set": fields})
        if thread := row.get("thread"):
            if thread in last:
                state.apply({"op": "link", "relation": "follows", "source": row["ref"], "target": last[thread]})
            last[thread] = row["ref"]
    return state
