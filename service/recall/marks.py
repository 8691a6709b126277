"""Applies a person's marks to a ranking: what is noisy comes later and seldom unasked, and what is useful sooner."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from treering.embeddings.encoder import Vectors
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.service.base import limits
from treering.service.recall import weights
from treering.service.recall.candidates import Candidate, Ranking, Reason
from treering.service.recall.history.ranking import EarlierChange, HistoryHits
from treering.service.recall.query import ParsedQuery
from treering.service.recall.relevance import evidence
from treering.service.schemas.activity import Verdict
from treering.service.schemas.recall import RecallQuery
from treering.service.text.excerpts import truncate

_VERY_SAME = 2.0  # more than any other likeness


class MarkedPrompt(NamedTuple):
    """A prompt for which an item was marked, in the forms in which it is compared with a query."""

    start: str
    terms: frozenset[str]
    vector: Vectors | None


class RankingMark(NamedTuple):
    """A verdict on one item, with the prompts and the number of times for which it was given."""

    verdict: Verdict
    prompts: Sequence[MarkedPrompt]
    times: int
    retracted: bool = False  # the mark took it out of the store, and so has lapsed if it is back


@dataclass
class AppliedMarks:
    """What a person's marks mean for one query. Each field is empty if they have marked nothing."""

    wanted: set[str] = field(default_factory=set)  # useful for a prompt like this one
    unwanted: set[str] = field(default_factory=set)  # wrong, or noisy and not clearly what this query is about
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    unwanted_turns: set[tuple[str | None, str | None]] = field(default_factory=set)  # by source and author

    def mutes(self, node: Event | Memory, *, unasked: bool) -> bool:
        """Tells whether a node is kept out of a pack. The turn in which it was said must not take its place."""
        if not unasked:
            return self.verdicts.get(node.id) == "wrong"
        is_turn = isinstance(node, Memory) and node.thread and (node.source, node.author) in self.unwanted_turns
        return node.id in self.unwanted or (bool(is_turn) and node.id not in self.wanted)

    def with_wanted(self, chosen: list[Candidate], hits: list[Candidate]) -> list[Candidate]:
        """Returns the chosen hits, after any others that were useful for a prompt like this one."""
        return [hit for hit in hits if hit.node.id in self.wanted and hit not in chosen] + chosen

    def reorder(self, history: HistoryHits, muted: Callable[[Memory], bool] = lambda _: False) -> HistoryHits:
        """Drops the muted commits and weighs the other marked ones anew, since the history has a ranking of its own."""
        if not any(change.commit.id in self.verdicts for change in history.changes):
            return history
        changes = (self._weighed(change) for change in history.changes if not muted(change.commit))
        return replace(history, changes=sorted(changes, key=lambda change: (not change.relevant, -change.share)))

    def _weighed(self, change: EarlierChange) -> EarlierChange:
        if not (verdict := self.verdicts.get(change.commit.id)):
            return change
        factor = weights.MARKED_COMMIT_FACTOR if verdict == "useful" else 1 / weights.MARKED_COMMIT_FACTOR
        change = change._replace(share=min(change.share * factor, 1.0), why=f"{change.why}, marked {verdict}")
        if change.commit.id not in self.wanted:
            return change
        return change._replace(share=max(change.share, weights.UNASKED_FULL_COMMIT_SHARE), related=1.0, relevant=True)


def start_of(prompt: str) -> str:
    """Returns as much of a prompt as a mark, or the activity log, keeps."""
    return truncate(prompt, limits.LOGGED_PROMPT_CHARS)


def apply_marks(ranking: Ranking, marks: Mapping[str, RankingMark]) -> AppliedMarks:
    """Moves the marked items' scores, and says which of them this query should and should not bring."""
    reader, request = ranking.reader, ranking.query.request
    start = start_of(request.task if isinstance(request, RecallQuery) else getattr(request, "q", ""))
    nodes = [
        node for node in map(reader.node, marks) if node and not (marks[node.id].retracted and _holds(reader, node))
    ]
    slots = {node.id: _slots_that_yield(ranking, node) for node in nodes}
    alike = {key: max((_likeness(ranking.query, start, p) for p in marks[key].prompts), default=0.0) for key in slots}
    # Of several like prompts, only the nearest bring their useful items whatever the scores.
    nearest = max(max(alike.values(), default=0.0) - weights.NEAREST_PROMPT_MARGIN, weights.SAME_PROMPT)
    subjects = _subjects(ranking, [slot for each in slots.values() for slot in each])
    applied = AppliedMarks(verdicts={key: marks[key].verdict for key in slots})
    moves: defaultdict[float, list[int]] = defaultdict(list)
    for node in nodes:
        mark, own = marks[node.id], slots[node.id]
        if mark.verdict == "useful":
            wanted = alike[node.id] >= nearest
            moves[weights.MARKED_FOR_A_LIKE_PROMPT if wanted else weights.MARKED] += own
            applied.wanted.update([node.id] if wanted else [])
            continue
        settled = alike[node.id] >= weights.LIKE_PROMPT or mark.verdict == "wrong"
        moves[-weights.MARKED_FOR_A_LIKE_PROMPT if settled else -weights.MARKED] += own
        if settled or mark.times >= weights.NOISY_FOR_GOOD or subjects.isdisjoint(own):
            applied.unwanted.add(node.id)
            if isinstance(node, Memory) and node.source and not node.thread:
                applied.unwanted_turns.add((node.source, node.author))
    for score, moved in moves.items():
        ranking.boost(np.array(moved, np.intp), score, Reason.USEFUL if score > 0 else Reason.NOISY)
    return applied


def _likeness(query: ParsedQuery, start: str, prompt: MarkedPrompt) -> float:
    """Returns 0 for unrelated prompts and about 1 for two wordings of one: by meaning, or else by shared terms."""
    if start == prompt.start:  # a query is encoded without its speakers' names, and with more than its start
        return _VERY_SAME
    if query.vector is not None and prompt.vector is not None and query.calibration:
        return float(query.calibration.scale(query.vector @ prompt.vector))
    return len(prompt.terms.intersection(query.terms)) / (len(prompt.terms.union(query.terms)) or 1)


def _subjects(ranking: Ranking, among: list[int]) -> set[int]:
    """Returns the slots that a query is clearly about: they match strongly, or fairly and better than all else."""
    if not among or ranking.query.vector is None:
        return set()
    slots = np.array(among, np.intp)
    needed = np.where(np.isin(slots, ranking.best(1)), weights.NOISY_BEST_HIT_EVIDENCE, weights.NOISY_HIT_EVIDENCE)
    return set(slots[evidence(ranking, slots) >= needed].tolist())


def _holds(reader: Reader, node: Event | Memory) -> bool:
    return isinstance(node, Event) or reader.is_current(node.id)


def _slots_that_yield(ranking: Ranking, node: Event | Memory) -> list[int]:
    """A hit on an older version gives the memory too, and so does one on the event whose result it is."""
    reader, ids = ranking.reader, [node.id] if _holds(ranking.reader, node) else []
    for node_id in ids:
        ids += reader.targets("supersedes", node_id)
    if isinstance(node, Memory) and (event := reader.find_event(node.event or "")) and event.result_id in ids:
        ids.append(event.id)
    return [slot for slot in map(ranking.index.slots.get, ids) if slot is not None and ranking.scope.mask[slot]]
