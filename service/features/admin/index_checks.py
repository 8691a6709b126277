"""Checks the graph and the vectors against the journal. Rebuilding either loses nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import get_args

from treering.embeddings.encoder import Encoder
from treering.embeddings.vectors.table import VectorTable
from treering.graph.backend import Graph
from treering.graph.embedded.kuzu_graph import ANOTHER_VERSION
from treering.graph.model import Relation
from treering.graph.state import IndexedState
from treering.service.features.admin.findings import note, ok, problem, repaired
from treering.service.schemas.doctor import RUN_DOCTOR, Diagnosis, Mode, Subject
from treering.service.store.documents import keyed_passages
from treering.service.store.index_writer import IndexWriter
from treering.service.store.search_index import SearchIndex

Progress = Callable[[str], None]
_ENCODED_AT_ONCE = 32
_REBUILT = (", and was rebuilt from the journal", " and is being rebuilt", ", so the vector index is being rebuilt")


def graph_fault(graph: Graph, state: IndexedState) -> str:
    """Says how the graph's edges differ from the journal's, or returns "" if they agree."""
    differing = sum(len(graph.pairs(relation) ^ set(state.pairs(relation))) for relation in get_args(Relation))
    for relation in ("depends_on", "part_of"):
        unfinished = {pair for pair in state.pairs(relation) if all(state.events[key].open for key in pair)}
        differing = differing or len(unfinished.symmetric_difference(graph.open_edges(relation)))
    return f"The graph differed from the journal in {differing:,} of its edges." if differing else ""


def graph_finding(fault: str, state: IndexedState, mode: Mode) -> Diagnosis:
    """Returns the finding for the graph, which the caller has rebuilt if there was a fault and `mode` allows it."""
    if ANOTHER_VERSION in fault and mode == "check":
        return note("graph", f"{_cause(fault)} The next start builds it again.")
    edges = sum(1 for relation in get_args(Relation) for _ in state.pairs(relation))
    return _finding("graph", fault, mode, f"It has the journal's edges ({edges:,}).")


def check_search_tables(writer: IndexWriter, mode: Mode) -> Iterator[Diagnosis]:
    """Yields a finding if a service's search index differs from its records, and rebuilds it if `mode` allows."""
    if not writer.is_sound():
        if mode != "check":
            writer.rebuild()
        yield _finding("vectors", "The search index differed from the records.", mode, "")


def check_vectors(
    vectors: VectorTable,
    encoder: Encoder,
    state: IndexedState,
    mode: Mode,
    progress: Progress = lambda text: None,
    serving: tuple[Callable[[], AbstractContextManager[object]], SearchIndex] | None = None,
) -> Diagnosis:
    """Reads every vector, and embeds the passages that lack one unless `mode` is `check`.

    `serving` is the store's lock and its live index, if a service goes on writing meanwhile.
    """
    wanted = {key: text for key, _, text in keyed_passages(state, state.node_ids())}
    lock, index = serving or (nullcontext, None)
    old_notices = len(vectors.notices) if serving else 0
    for _ in vectors.load():
        progress("Reading the vectors")

    def lacking(keys: Iterable[int]) -> list[int]:
        """A service embeds what waits by itself, and must not get back the vector of what it has just forgotten."""
        keys = list(keys)
        spared = {*index.still_waiting(keys), *index.unused(keys)} if index else set()
        return [key for key in keys if key not in spared]

    with lock():
        stored = vectors.keys()
        missing = lacking(key for key in wanted if key not in stored)
    total = len(wanted)
    fault = f"The vector index lacked {len(missing):,} of {total:,} passages." if missing else ""
    if notices := vectors.notices[old_notices:]:
        fault = f"{_cause(notices[0])} {fault}".strip()
    for start in range(0, 0 if mode == "check" else len(missing), _ENCODED_AT_ONCE):
        progress(f"Embedding: {start:,} of {len(missing):,}")
        keys = missing[start : start + _ENCODED_AT_ONCE]
        encoded = encoder.encode([wanted[key] for key in keys])
        with lock():
            rows = [keys.index(key) for key in lacking(keys)]
            vectors.add([keys[row] for row in rows], encoded[rows])
            if index:
                index.drop_cache()
    waiting = f" The service has {index.backlog:,} still to embed." if index and index.backlog else ""
    return _finding("vectors", fault, mode, f"They cover the journal's passages ({total:,}).{waiting}")


def _finding(check: Subject, fault: str, mode: Mode, if_sound: str) -> Diagnosis:
    if not fault:
        return ok(check, if_sound)
    if mode == "check":
        return problem(check, _cause(fault), RUN_DOCTOR)
    return repaired(check, f"{_cause(fault)} It was rebuilt from the journal.")


def _cause(notice: str) -> str:
    """Drops the part of an index's notice which says that it is rebuilt, since a mere check has not done that."""
    for ending in _REBUILT:
        notice = notice.replace(ending, "")
    return notice
