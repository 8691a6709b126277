"""Turns what matched into what may be shown, so that nothing stale appears as current."""

from __future__ import annotations

from collections.abc import Iterator

from treering.graph.commits import is_commit
from treering.graph.model import Event, Memory
from treering.service.recall.candidates import Candidate, Ranking


def resolve_hits(ranking: Ranking, batch: int, *, as_stored: bool = False) -> Iterator[Candidate]:
    """Yields the hits, best first and each once. An old version gives the newest, and a finished event its result.

    The best `batch` slots are sorted first, and more only if the caller reads on. `as_stored` substitutes nothing.
    """
    seen: set[str] = set()
    done = 0
    while len(slots := ranking.best(batch)[done:]):
        for slot, score in zip(slots.tolist(), ranking.scores[slots].tolist(), strict=True):
            node = _shown_for(ranking, ranking.index.ids[slot], as_stored)
            if node and node.id not in seen:
                seen.add(node.id)
                yield Candidate(node, slot, score)
        done += len(slots)
        batch = done * 8


def rivals_of(ranking: Ranking, node: Event | Memory | None) -> list[Memory]:
    """Returns the memories in the query's scope that a node may conflict with, newest first."""
    if not isinstance(node, Memory):
        return []
    if node.id not in ranking.rivals:
        projects, others = ranking.scope.projects, map(ranking.reader.memory, ranking.reader.conflicts(node.id))
        rivals = (other for other in others if (projects is None or other.project in projects) and not is_commit(other))
        ranking.rivals[node.id] = sorted(rivals, key=lambda rival: recency(ranking, rival), reverse=True)
    return ranking.rivals[node.id]


def recency(ranking: Ranking, node: Event | Memory) -> tuple[float, int]:
    """Returns a key that orders nodes by time, and those of one moment as they were stored."""
    if (slot := ranking.index.slots.get(node.id)) is not None:
        return node.created_at.timestamp(), ranking.index.number.values.item(slot)
    return node.created_at.timestamp(), int(ranking.source.tables.numbers([node.id]).sum())


def _shown_for(ranking: Ranking, node_id: str, as_stored: bool) -> Event | Memory | None:
    reader = ranking.reader
    if event := reader.find_event(node_id):
        return event if as_stored else reader.result(event) or event
    return reader.newest(node_id) if ranking.query.recipe.supersede and not as_stored else reader.memory(node_id)
