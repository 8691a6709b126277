"""Chooses what is ranked in a scope that is too large to rank whole: what matches, and then what lies near that."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice

import numpy as np

from treering.graph.chain import abandoned_neighbours, decision_chain
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.service.recall import graph_boost, thread_boost, weights
from treering.service.recall.candidates import Ranking
from treering.service.recall.query import ParsedQuery
from treering.service.schemas.memories import MemoryFilter
from treering.service.store.link_index import LinkIndex
from treering.service.store.shortlist import Shortlist

# From the keywords and from the vectors each, or more if more hits are wanted.
CANDIDATES = 128
# How many times as far down the matches are read if only some of them will do.
_DEEPER = 16
_EVENTS = 32
_LINKING_HITS = 8
_MOST_NAMED = 2_000
_DAY_SECONDS = 86_400
_FIRST_DAY = datetime.fromtimestamp(0, UTC).toordinal()
_FILTERS = (*(set(MemoryFilter.model_fields) - {"project"}), "type")


def add_matches(shortlist: Shortlist, query: ParsedQuery, wanted: int, named: Iterable[str]) -> None:
    """Adds the best matches, what is by the authors or from the days that the query names, and the `named` nodes."""
    tables, partitions, request = shortlist.tables, shortlist.partitions, query.request
    count = max(CANDIDATES, 2 * wanted)
    if shortlist.is_past or any(getattr(request, name, None) is not None for name in _FILTERS):
        count *= _DEEPER
    # A day is that of the writer's time zone, so a span reaches a day further on both sides.
    spans = [(_start_of(first - 1), _start_of(last + 2)) for first, last in query.periods]
    depth = max(count, _DEEPER * CANDIDATES // 2) if query.authors or spans else count
    found = [shortlist.by_terms(query.terms, depth)]
    if query.vector is not None:
        found.append(shortlist.by_vector(query.vector, depth))
    for numbers in found:
        shortlist.add(numbers[:count])
        if query.authors or spans:
            later = [(start, end + weights.SOON_AFTER_DAYS * _DAY_SECONDS) for start, end in spans]
            shortlist.add(numbers[np.isin(numbers, tables.among(numbers, list(query.authors), later))][:count])
    for author in islice(query.authors, 4):
        shortlist.add(tables.newest(partitions, count // 2, author=author))
    for start, end in spans[:4]:
        shortlist.add(tables.near(partitions, end, start, 2 * count))
    if not (query.recipe.keyword or query.recipe.vector):
        shortlist.add(tables.newest(partitions, count))
    if getattr(request, "type", None) == "event":
        shortlist.add(tables.near(partitions, math.inf, -math.inf, count, events=True))
    shortlist.add_ids(list(islice(named, _MOST_NAMED)))


def add_neighbours(shortlist: Shortlist, ranking: Ranking, links: LinkIndex, task: Event | None, wanted: int) -> None:
    """Adds what a boost may lift beside the best hits or the task, and what would be shown in a hit's place."""
    reader, index = ranking.reader, ranking.index
    best = ranking.best(max(thread_boost.SEEDS, wanted))
    ids = [index.ids[slot] for slot in best.tolist()]
    turns = best[index.thread.values[best] >= 0]
    if len(turns):
        # A turn beside a hit is scored by the two on each side of itself.
        shortlist.add(shortlist.tables.in_thread(index.number.values[turns], 4))
    near = [shown.id for node_id in ids if (shown := _in_place_of(reader, node_id))]
    for hit in ids[:_LINKING_HITS]:
        near += [*links.outgoing(hit), *links.incoming(hit), *links.related(hit)]
    if task:
        near += [task.id, *(other for group, *_ in graph_boost.task_neighbours(ranking, task) for other in group)]
        near += reader.sources("about", task.id)
        planned = [*decision_chain(reader, task), *abandoned_neighbours(reader, task)]
        near += [*planned, *filter(None, (reader.event(event).result_id for event in planned))]
        for until in -math.inf, math.inf:
            moment = task.created_at.timestamp()
            shortlist.add(shortlist.tables.near(shortlist.partitions, moment, until, _EVENTS, events=True))
        shortlist.add(shortlist.tables.most_depended_on(shortlist.partitions, _EVENTS))
    shortlist.add_ids(near[:_MOST_NAMED])


def _in_place_of(reader: Reader, node_id: str) -> Memory | None:
    if (node := reader.node(node_id)) is None:
        return None
    return reader.result(node) if isinstance(node, Event) else reader.newest(node_id)


def _start_of(day: int) -> float:
    return (day - _FIRST_DAY) * _DAY_SECONDS
