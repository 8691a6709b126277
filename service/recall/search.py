"""Hybrid search."""

from __future__ import annotations

from itertools import islice

from treering.graph.model import Event, Memory
from treering.service import views
from treering.service.catalog import body
from treering.service.core import Treering
from treering.service.knowledge.memories import passes
from treering.service.recall.ranking import Candidate, Question, Ranking
from treering.service.recall.recipe import Recipe, recipe_of
from treering.service.recall.variety import varied
from treering.service.replies import Hit, SearchResult
from treering.service.requests import MemoryFilter, SearchQuery

# Room for diversity to bring up what a run of repeats would hide.
_SPARE_CANDIDATES = 40
_MEMORY_FILTERS = set(MemoryFilter.model_fields) - {"project"}


def ask(core: Treering, text: str, recipe: Recipe) -> Question:
    """Encodes a question. Call it outside the store's lock."""
    encoder = core.indexer.encoder
    vector = core.indexer.encode_query(text) if recipe.vector else None
    return Question(text, vector, encoder.calibration if encoder and vector is not None else None)


def search(core: Treering, query: SearchQuery) -> SearchResult:
    recipe = recipe_of(query)
    question = ask(core, query.q, recipe)
    filtered = any(getattr(query, name) is not None for name in _MEMORY_FILTERS)

    def wanted(node: Event | Memory) -> bool:
        if isinstance(node, Event):
            return query.type != "memory" and not filtered
        return query.type != "event" and (not filtered or passes(node, query))

    with core.store.lock:
        scope = core.catalog.scope(query.project, query.scope)
        ranking = Ranking(core.store.state, core.catalog, question, scope, recipe)
        found = ranking.candidates(as_stored=query.superseded or query.type == "event")
        candidates = list(islice((c for c in found if wanted(c.node)), query.limit + _SPARE_CANDIDATES))
        ordered, repeats = varied(ranking, candidates)
        # A search is also how repeats are found, so they come last instead of going.
        shown = [*ordered, *(c for c in candidates if c.node.id in repeats)][: query.limit]
        hits = [_hit(core, ranking, candidate) for candidate in shown]
        if not query.peek:
            core.usage.hit(c.node.id for c in shown if ranking.relevant(c.slot))
    return SearchResult(hits=hits, warnings=core.indexer.warnings())


def _hit(core: Treering, ranking: Ranking, candidate: Candidate) -> Hit:
    state, node = core.store.state, candidate.node
    memory = node if isinstance(node, Memory) else None
    event = state.events.get(memory.event or "") if memory else state.events[node.id]
    edge = state.supersession(node.id)
    return Hit(
        id=node.id,
        type="memory" if memory else "event",
        text=body(node),
        score=round(candidate.score, 3),
        project=node.project,
        ref=node.ref,
        title=event.title if event else None,
        kind=memory.kind if memory else None,
        created_at=node.created_at,
        superseded_by=edge.source if edge else None,
        replaces=views.replaced(state, list(core.store.walks.older(node.id))[:10]) if memory else [],
        why=ranking.why(candidate),
    )
