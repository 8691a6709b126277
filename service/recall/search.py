"""Turns a ranking into the hits of a search."""

from __future__ import annotations

from itertools import islice

from treering.graph.model import Event, Memory
from treering.service.memories import views
from treering.service.memories.copies import rejection_id
from treering.service.memories.garden import archived_summary
from treering.service.memories.pagination import matches_filter
from treering.service.recall.candidates import Ranking
from treering.service.recall.diversify import diversify_hits
from treering.service.recall.history.ranking import EarlierChange
from treering.service.recall.relevance import relevant
from treering.service.recall.resolve import resolve_hits
from treering.service.schemas.memories import MemoryFilter
from treering.service.schemas.recall import Hit, SearchQuery
from treering.service.store.search_index import searchable_text

# Room for diversity to bring up what a run of repeats would hide.
SPARE_CANDIDATES = 40
_MEMORY_FILTERS = set(MemoryFilter.model_fields) - {"project"}


def search_hits(ranking: Ranking, query: SearchQuery, changes: list[EarlierChange]) -> list[Hit]:
    """Returns the best hits that pass the query's filters, in a diverse order.

    The scores of commits and of memories are on different scales, so the two take turns, with weak hits last.
    """
    filtered = any(getattr(query, name) is not None for name in _MEMORY_FILTERS)

    def wanted(node: Event | Memory) -> bool:
        if isinstance(node, Event):
            return query.type != "memory" and not filtered
        if not query.superseded and _is_replaced_choice(ranking, node):
            return False
        return query.type != "event" and (not filtered or matches_filter(node, query))

    weighed = query.limit + SPARE_CANDIDATES
    found = resolve_hits(ranking, 2 * weighed, as_stored=query.superseded or query.type == "event")
    candidates = list(islice((c for c in found if wanted(c.node)), weighed))
    ordered, repeats = diversify_hits(ranking, candidates)
    # A search is also how repeats are found, so they come last instead of being dropped.
    shown = [*ordered, *(c for c in candidates if c.node.id in repeats)][: query.limit]
    strong = {candidate.node.id for candidate in relevant(ranking, shown).candidates}
    hits = [_hit(ranking, c.node, c.score, ranking.why(c), weak=c.node.id not in strong) for c in shown]
    commits: dict[str, Hit] = {}
    for change in changes:
        commit = change.commit if query.superseded else ranking.reader.newest(change.commit.id)
        if commit and commit.id not in commits and len(commits) < query.limit and wanted(commit):
            commits[commit.id] = _hit(ranking, commit, change.share, change.why, weak=not change.relevant)
    if not commits:
        return hits
    turns = [(hit.weak, place, hit) for kind in (hits, commits.values()) for place, hit in enumerate(kind)]
    return [hit for _, _, hit in sorted(turns, key=lambda turn: turn[:2])[: query.limit]]


def _is_replaced_choice(ranking: Ranking, memory: Memory) -> bool:
    """Tells whether a rejected option is a former outcome. A search gives the current one, with what that replaced."""
    results = ranking.reader.produced_by(memory.event) if memory.event and memory.role == "rejected" else ()
    return memory.id in map(rejection_id, results)


def _hit(ranking: Ranking, node: Event | Memory, score: float, why: str, *, weak: bool) -> Hit:
    reader = ranking.reader
    memory = node if isinstance(node, Memory) else None
    event = reader.find_event(memory.event or "") if memory else reader.event(node.id)
    edge = reader.supersession(node.id)
    return Hit(
        id=node.id,
        type="memory" if memory else "event",
        text=archived_summary(memory) if memory and memory.archived else searchable_text(node),
        archived=bool(memory and memory.archived),
        score=round(score, 3),
        project=node.project,
        ref=node.ref,
        title=event.title if event else None,
        kind=memory.kind if memory else None,
        created_at=node.created_at,
        superseded_by=edge.source if edge else None,
        replaces=views.replaced_versions(reader, list(reader.walks.older(node.id))[:10]) if memory else [],
        paths=list(memory.paths) if memory else [],
        branch=memory.branch if memory else None,
        personal=bool(memory and memory.personal),
        why=why,
        weak=weak,
    )
