"""Ranks everything in scope: the base scores, then the task's event, then the boosts from structure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reader import Reader
from treering.service.memories import file_refs
from treering.service.memories.lifecycle import Lifecycle
from treering.service.recall import graph_boost, large_scope, thread_boost, weights
from treering.service.recall.candidates import Ranking
from treering.service.recall.marks import AppliedMarks, RankingMark, apply_marks
from treering.service.recall.query import ParsedQuery
from treering.service.recall.relevance import evidence, probabilities
from treering.service.schemas.recall import RecallQuery, ScopedRead
from treering.service.store.shortlist import Shortlist
from treering.service.store.snapshots import Snapshot
from treering.service.store.working_set import SearchScope

_HITS_SEARCHED_FOR_AN_EVENT = 20


@dataclass(frozen=True)
class QueryTarget:
    """What a query turned out to be about."""

    event: Event | None
    named: bool  # the query names the event by id, `ref` or title
    certain: bool  # it is named, or so like the query that it is as good as named
    project: str | None
    path: str | None = None  # the file or folder that is asked about, relative to the project
    marks: AppliedMarks = field(default_factory=AppliedMarks)


def rank(
    snapshot: Snapshot,
    query: ParsedQuery,
    wanted: int,
    marks: Mapping[str, RankingMark] | None = None,
    lifecycle: Lifecycle | None = None,
) -> tuple[Ranking, QueryTarget]:
    """`wanted` is how many hits the caller will look at. Only a recall lets a merely likely event boost others."""
    reader, recipe, request = snapshot.reader, query.recipe, query.request
    is_recall = isinstance(request, RecallQuery)
    # The event is read again, since it may have changed while the encoder ran.
    node = reader.node(query.event_id) if query.event_id and recipe.graph else None
    event = node if isinstance(node, Event) else None
    project = request.project or (event.project if event and is_recall else None)

    scope = snapshot.index.scope(project, request.scope)
    if isinstance(scope, Shortlist):
        shortlist, naming = scope, _naming_the_file(reader, request, project)[1]
        named = [event.id] if event else []
        named += [memory.id for memory in (*reader.rules(), *naming)]
        large_scope.add_matches(shortlist, query, wanted, chain(named, marks or ()))
        ranking, task = _scored(snapshot, query, shortlist.scope(), event, project)
        large_scope.add_neighbours(shortlist, ranking, snapshot.links, task.event, wanted)
        scope = shortlist.scope()
    ranking, task = _scored(snapshot, query, scope, event, project)
    if recipe.structure and (recipe.keyword or recipe.vector):
        thread_boost.boost_thread_neighbours(ranking, wanted)
        graph_boost.boost_linked(ranking, snapshot.links)
    if lifecycle:  # only a cached scope remembers what is looked up
        ranking.break_ties(lifecycle, 2 * wanted if scope.stands_for is None else wanted)

    path, naming = _naming_the_file(reader, request, task.project)
    if path is not None:
        graph_boost.boost_file_mentions(ranking, naming)
        task = replace(task, event=event, path=path)
    return ranking, replace(task, marks=apply_marks(ranking, marks)) if marks else task


def _scored(
    snapshot: Snapshot, query: ParsedQuery, scope: SearchScope, event: Event | None, project: str | None
) -> tuple[Ranking, QueryTarget]:
    """Scores a scope, finds the task's event unless the query names one, and boosts what either points to."""
    recipe, ranking = query.recipe, Ranking(snapshot.reader, snapshot.index, query, scope)
    named = certain = event is not None
    if event is None and recipe.graph:
        event, certain = _described_event(ranking)
    if recipe.structure and (recipe.keyword or recipe.vector):
        thread_boost.boost_named_authors_and_dates(ranking)
        if event and (certain or isinstance(query.request, RecallQuery)):
            graph_boost.boost_task_neighbours(ranking, event, 1.0 if certain else weights.LIKELY_EVENT_STRENGTH)
    return ranking, QueryTarget(event, named, certain, project or (event.project if event else None))


def _naming_the_file(reader: Reader, request: ScopedRead, project: str | None) -> tuple[str | None, list[Memory]]:
    """Returns the path that a recall asks about, if any, and the memories that name it."""
    if not (isinstance(request, RecallQuery) and request.file):
        return None, []
    path = file_refs.relative_path(request.file, file_refs.root_of(reader, project or "", request.root))
    owners = reader.project_names() if project is None or request.scope == "all" else [project, GLOBAL]
    return path, list(file_refs.memories_naming(reader, path, owners))


def _described_event(ranking: Ranking) -> tuple[Event | None, bool]:
    """Returns the event among the best hits that the query describes, and whether that is certain.

    A query may describe an event by what came of it, so a hit on its outcome counts too.
    """
    if not len(ranking.scope.events):
        return None, False
    best = ranking.best(_HITS_SEARCHED_FOR_AN_EVENT).tolist()
    for slot in best:
        if ranking.base.item(slot) < ranking.base.item(best[0]) - weights.EVENT_MAX_SCORE_BEHIND:
            break
        node = ranking.reader.node(ranking.index.ids[slot])
        if event := ranking.reader.find_event(node.event or "") if isinstance(node, Memory) else node:
            if ranking.query.request.project not in (None, event.project) and event.project != GLOBAL:
                continue  # another project's work may be related, but is not the task
            strength = float(evidence(ranking, alone := np.array([slot]))[0])
            if strength < weights.EVENT_LIKELY_EVIDENCE or probabilities(ranking, alone)[0] < weights.ON_TOPIC:
                break
            return event, event is node and strength >= weights.EVENT_CERTAIN_EVIDENCE
    return None, False
