"""Chooses what to do next: the ready event that unblocks the most."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from treering.graph import rules
from treering.graph.model import Event, Relation
from treering.graph.reader import Reader
from treering.graph.rules import Moment
from treering.service.base.config import Config
from treering.service.base.llm_errors import LlmError
from treering.service.memories import views
from treering.service.planning.leases import Leases
from treering.service.recall.pipeline import Retriever
from treering.service.schemas.recall import Alternative, Next, NextQuery, RecallQuery
from treering.service.store.store import Store

_ALTERNATIVES = 10


@dataclass(frozen=True)
class Scheduler:
    """Picks the next event. `rank_with_llm` returns ids, best first, or raises `LlmError`."""

    store: Store
    config: Config
    leases: Leases
    retriever: Retriever
    rank_with_llm: Callable[[Sequence[Event], Mapping[str, int]], list[str]]

    def next_event(self, query: NextQuery) -> Next:
        """Returns the best ready event with its pack. An LLM, if one is configured for it, reorders the best few."""
        self.leases.expire()
        places, note = self._llm_places(query.project)
        with self.store.read() as reader:
            # Read after the LLM has answered, since events may have been claimed meanwhile.
            ready, unblocks = ready_events(reader, query.project)
            if not ready:
                unfinished = reader.open_events(query.project)
                doing = sum(event.status == "doing" for event in unfinished)
                note = f"Nothing is ready: {doing} in progress, {len(unfinished) - doing} waiting."
                if deferred := sum(rules.deferred_with(reader, event) is not None for event in unfinished):
                    note += f" {deferred} deferred: see `treering list --status deferred`."
                if people := sum(rules.waits_for_person(reader, event) for event in unfinished):
                    note += f" {people} {'needs' if people == 1 else 'need'} a person: see `treering inbox`."
                return Next(
                    event=None, pack=None, alternatives=[], note=note if unfinished else "There are no open events."
                )
            best, *others = sorted(ready, key=lambda event: places.get(event.id, len(places)))
            view = views.event_view(reader, best, deep=True)
            if any(query.project in (None, event.project) for event in reader.open_questions()):
                note = f"{note} Other work waits for a person: see `treering inbox`.".lstrip()
            alternatives = [
                Alternative(**views.event_brief(reader, event).model_dump(), unblocks=unblocks[event.id])
                for event in others[:_ALTERNATIVES]
            ]
        asked = query.model_dump(include={"budget", "peek", "folder", "branch", "superproject"})
        pack = self.retriever.recall(RecallQuery(task=best.id, project=best.project, **asked))
        return Next(event=view, unblocks=unblocks[best.id], pack=pack, alternatives=alternatives, note=note)

    def _llm_places(self, project: str | None) -> tuple[dict[str, int], str]:
        """Returns the place that the LLM gives each event, and a note on whose order is used."""
        if not self.config.llm_next:
            return {}, ""
        with self.store.read() as reader:
            ready, unblocks = ready_events(reader, project)
        if len(ready) < 2:
            return {}, "Ranked by the graph: only one event is ready."
        try:
            order = self.rank_with_llm(ready[: _ALTERNATIVES + 1], unblocks)
        except LlmError as failure:
            return {}, f"Ranked by the graph: the LLM {failure}."
        return {event_id: place for place, event_id in enumerate(order)}, "Ranked by the LLM."


def ready_events(reader: Reader, project: str | None) -> tuple[list[Event], dict[str, int]]:
    """Returns the ready events, best first, and how many each unblocks. Ties go to the more urgent, then the older."""
    ready = [event for event in reader.open_events(project) if rules.is_ready(reader, event)]
    unblocks = _unblocked_by(reader, project, [event.id for event in ready]) if ready else {}
    return sorted(ready, key=lambda event: (-unblocks[event.id], event.priority, event.created_at)), unblocks


def _open_edges(reader: Reader, project: str | None, relation: Relation) -> list[tuple[str, str]]:
    """The graph's walk goes through the whole store, so one project's edges are read from its open events."""
    if project is None:
        return reader.walks.open_edges(relation)
    pairs = ((event.id, other) for event in reader.open_events(project) for other in reader.targets(relation, event.id))
    return [(event_id, other) for event_id, other in pairs if reader.event(other).open]


def _unblocked_by(reader: Reader, project: str | None, event_ids: list[str]) -> dict[str, int]:
    """Counts the open events that cannot start until each of these is finished.

    It is one depth-first pass over the starts and finishes of events, with each set of later starts held as bits.
    """
    leads_to: defaultdict[Moment, list[Moment]] = defaultdict(list)
    for event, dependency in _open_edges(reader, project, "depends_on"):
        own_part = event in reader.ancestors(dependency)
        leads_to[dependency, True].append((event, own_part))
    for part, parent in _open_edges(reader, project, "part_of"):
        leads_to[parent, False].append((part, False))
        leads_to[part, True].append((parent, True))

    starts: dict[Moment, int] = {}
    stack: list[tuple[Moment, bool]] = [((event_id, True), False) for event_id in event_ids]
    bits = 0
    while stack:
        moment, leaving = stack.pop()
        following = leads_to[moment] + ([] if moment[1] else [(moment[0], True)])
        if leaving:
            for later in following:
                starts[moment] |= starts[later]
        elif moment not in starts:
            starts[moment] = 0 if moment[1] else 1 << (bits := bits + 1)
            stack += [(moment, True), *((later, False) for later in following)]
    return {event_id: starts[event_id, True].bit_count() for event_id in event_ids}
