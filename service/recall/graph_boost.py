"""Boosts what lies near the task or a hit in the graph.

People forget to record dependencies, and the shape of the plan shows most of them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from treering.graph.model import Event, Memory
from treering.service.recall import weights
from treering.service.recall.candidates import Ranking, Reason
from treering.service.recall.relevance import evidence
from treering.service.store.link_index import LinkIndex
from treering.service.store.search_index import Slots, searchable_text

_SIMILAR = 5
_LEADING_EVENTS = 10
_PLANNED_BEFORE = 8
_LINKING_HITS = 5
_DAY_SECONDS = 86_400
_NAME_LIKE = re.compile(r"[A-Za-z0-9]+(?:[-_.][A-Za-z0-9]+)+|\b[em]\d{12}\b")
_MENTION_CHARS = 4_000


def boost_task_neighbours(ranking: Ranking, task: Event, strength: float = 1.0) -> None:
    """Boosts the events around a task. `strength` is under 1 when the task is only a guess."""
    reader, index, events = ranking.reader, ranking.index, ranking.scope.events
    own = index.slots.get(task.id)
    if own is None or not ranking.scope.mask[own]:
        return
    before = ranking.scores.copy()

    def boost(ids: Iterable[str], score: float, reason: Reason, support: float) -> None:
        if len(slots := index.slots_of(other for other in dict.fromkeys(ids) if other != task.id)):
            ranking.boost(slots, strength * score, reason, strength * support)

    for group in task_neighbours(ranking, task):
        boost(*group)

    place = int(np.flatnonzero(events == own)[0])
    earlier: Slots = events[max(place - _PLANNED_BEFORE, 0) : place][::-1]
    nearness = strength / np.sqrt(np.arange(1, len(earlier) + 1))
    ranking.boost(earlier, weights.PLANNED_JUST_BEFORE * nearness, Reason.PLANNED_TOGETHER)
    ranking.support[earlier] += weights.PLANNED_JUST_BEFORE_EVIDENCE * nearness
    apart = np.abs(index.time.values[events] - index.time.values[own]).astype(np.float32)
    depended_on = np.log1p(index.dependants.values[events], dtype=np.float32)
    ranking.scores[events] += strength * (
        weights.SAME_DAY * np.exp(-apart / _DAY_SECONDS) + weights.DEPENDED_ON * depended_on
    )
    ranking.support[events] += strength * weights.DEPENDED_ON_EVIDENCE * depended_on

    # Other knowledge has no place in the plan to gain from. It gets what the leading events got, and competes evenly.
    leading = ranking.best(_LEADING_EVENTS, events)
    gains = sorted((ranking.scores[leading] - before[leading]).tolist()) or [0.0]
    ranking.scores += np.float32(max(gains[len(gains) // 2], 0)) * ranking.scope.knowledge
    about = (other for other in reader.sources("about", task.id) if reader.memory(other).event != task.id)
    boost(about, weights.ABOUT_THE_TASK, Reason.LINK, weights.DIRECT_EDGE_EVIDENCE)
    ranking.scores[own] = ranking.scores.max() + 1


def task_neighbours(ranking: Ranking, task: Event) -> list[tuple[Sequence[str], float, Reason, float]]:
    """Returns the groups of events that the graph ties to a task, each with its score, reason and evidence."""
    reader, ids = ranking.reader, ranking.index.ids
    similar = [ids[slot] for slot in ranking.best(_SIMILAR + 1, ranking.scope.events) if ids[slot] != task.id]
    siblings = reader.sources("part_of", reader.parent(task.id) or "")
    bases = [basis for other in similar for basis in reader.targets("depends_on", other)]
    return [
        (reader.targets("depends_on", task.id), weights.DEPENDENCY, Reason.DEPENDENCY, weights.DIRECT_EDGE_EVIDENCE),
        (siblings, weights.SIBLING, Reason.SIBLING, weights.SIBLING_EVIDENCE),
        (_mentioned(ranking, task), weights.MENTION, Reason.MENTION, weights.DIRECT_EDGE_EVIDENCE),
        (bases, weights.DEPENDENCY_OF_SIMILAR, Reason.BASIS_OF_SIMILAR, weights.DEPENDENCY_OF_SIMILAR_EVIDENCE),
        (reader.sources("depends_on", task.id), weights.DOWNSTREAM, Reason(0), 0),
    ]


def boost_linked(ranking: Ranking, links: LinkIndex) -> None:
    """Boosts what is one link from the best hits. A link that someone wrote counts more than an automatic one."""
    index = ranking.index
    hits = ranking.best(_LINKING_HITS)
    for hit, score in zip(hits.tolist(), ranking.scores[hits].tolist(), strict=True):
        source = index.ids[hit]
        written = (*links.outgoing(source), *links.incoming(source))
        for others, share in (written, weights.WRITTEN_LINK), (links.related(source), weights.AUTOMATIC_LINK):
            for slot in index.slots_of(others if score > 0 else ()).tolist():
                if ranking.scope.mask[slot] and share * score > ranking.scores[slot]:
                    ranking.scores[slot] = share * score
                    ranking.reasons[slot] |= Reason.LINK.value
                lead = float(evidence(ranking, np.array([hit, slot])) @ (1, -1)) if share == weights.WRITTEN_LINK else 0
                ranking.support[slot] = max(ranking.support[slot], lead)


def boost_file_mentions(ranking: Ranking, memories: Iterable[Memory]) -> None:
    """Puts the memories that name a file before everything that only resembles its name."""
    slots = ranking.index.slots_of(memory.id for memory in memories)
    if len(slots := slots[ranking.scope.mask[slots]]):
        ranking.scores[slots] = np.maximum(ranking.scores[slots], 0)
        ranking.boost(slots, float(ranking.scores.max()) + weights.NAMES_THE_FILE, Reason.FILE)


def _mentioned(ranking: Ranking, task: Event) -> list[str]:
    reader = ranking.reader
    names = set(_NAME_LIKE.findall(searchable_text(task)[:_MENTION_CHARS]))
    nodes = (node for name in names for node in (reader.node(name), *reader.with_ref(name)))
    return [node.id for node in nodes if isinstance(node, Event) and node.project == task.project]
