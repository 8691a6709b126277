"""Recall: what must be known to do a task, within a token budget."""

from __future__ import annotations

from itertools import islice
from typing import cast

from treering.graph import lookup
from treering.graph.model import Event
from treering.graph.state import State
from treering.service.catalog import body
from treering.service.core import Treering
from treering.service.recall.packing import Packer
from treering.service.recall.ranking import Ranking
from treering.service.recall.recipe import recipe_of
from treering.service.recall.search import ask
from treering.service.recall.sections import Sections
from treering.service.recall.variety import varied
from treering.service.recall.wording import Detail
from treering.service.replies import Pack
from treering.service.requests import RecallQuery

# Hits are weighed for as long as the budget could hold them at this size, within bounds.
_TOKENS_PER_HIT = 25
_FEWEST_HITS, _MOST_HITS = 40, 600


def recall(core: Treering, query: RecallQuery) -> Pack:
    store, state, recipe = core.store, core.store.state, recipe_of(query)
    with store.lock:
        event, text = _named(state, query)
    question = ask(core, text, recipe)

    with store.lock:
        event = cast(Event | None, event and recipe.graph and state.node(event.id)) or None
        project = query.project or (event.project if event else None)
        scope = core.catalog.scope(project, query.scope)
        ranking = Ranking(state, core.catalog, question, scope, recipe)
        why = "named by the question"
        if event is None and recipe.graph:
            event, why = _described(ranking), "the event closest to the question"
        project = project or (event.project if event else None)

        sections = Sections(store, ranking, project)
        binding = core.catalog.scope(project, "project" if query.scope == "all" else query.scope)
        sections.add_rules(rule for rule in state.rules() if binding[core.catalog.slots[rule.id]])
        if event:
            sections.add_event(event, why)
        wanted = min(max(query.budget // _TOKENS_PER_HIT, _FEWEST_HITS), _MOST_HITS)
        hits = islice((c for c in ranking.candidates() if c.node.id not in sections.taken), wanted)
        for candidate in varied(ranking, [c for c in hits if not recipe.gate or ranking.relevant(c.slot)])[0]:
            sections.add_hit(candidate)
        owner = state.projects.get(event.project if event else project or "")
        if owner and owner.goal and (event or sections.related):
            sections.add_goal(owner.goal)

        text, tokens, items, omitted = _fill(sections, query.budget).print()
        if not query.peek:
            core.usage.hit(item.id for item in items)
        warnings = core.indexer.warnings()
        if query.project and query.project not in state.projects:
            warnings.append(f"Nothing has been written to the project {query.project!r} yet.")
    event_id = event.id if event else None
    return Pack(
        text=text, tokens=tokens, budget=query.budget, event=event_id, items=items, omitted=omitted, warnings=warnings
    )


def _named(state: State, query: RecallQuery) -> tuple[Event | None, str]:
    """The event that the task names by id, `ref` or title, and the text to search with."""
    project = None if query.scope == "all" else query.project
    found = lookup.exact(state, query.task, project) if len(query.task) <= 2_000 else []
    events = [node for node in found if isinstance(node, Event)]
    if events and (len(events) == 1 or not lookup.looks_like_id(query.task)):
        event = max(events, key=lambda e: (e.project == query.project, e.open, e.created_at))
        return event, body(event)
    if len(found) == 1 and lookup.looks_like_id(query.task):
        return None, body(found[0])
    if lookup.is_whole_id(query.task):
        lookup.resolve(state, query.task, project)
    return None, query.task


def _described(ranking: Ranking) -> Event | None:
    best = next(ranking.slots(ranking.catalog.is_event.values, first=4), None)
    if best is None or ranking.similarity[best] < 0.5:
        return None
    return ranking.state.events[ranking.catalog.ids[best]]


def _fill(sections: Sections, budget: int) -> Packer:
    """Hands out the budget: first a little for all that matters most, then more detail, then the rest."""
    s, packer = sections, Packer(budget, sections.entries)
    packer.offer(s.rules[:1], Detail.GIST, shrink=True)
    packer.offer(s.task, Detail.TITLE)
    packer.offer(s.rules, Detail.GIST, 0.3, shrink=True)
    packer.offer(s.direct, Detail.TITLE, 0.75)
    packer.offer(s.goal, Detail.GIST, 0.15, shrink=True)
    packer.offer(s.blockers, Detail.TITLE, 0.12)
    packer.offer(s.path, Detail.TITLE, 0.1)
    packer.offer(s.direct, Detail.GIST, 0.75)
    packer.offer(s.task, Detail.GIST, 0.3)
    packer.offer(s.rules, Detail.FULL, 0.35)
    packer.offer(s.rejected, Detail.GIST, 0.15, shrink=True)
    packer.offer(s.further[:6], Detail.GIST, 0.3, shrink=True)
    packer.offer(s.related[:5], Detail.GIST, 0.25, shrink=True)
    packer.offer(s.waiting, Detail.TITLE, 0.06)
    packer.offer(s.direct, Detail.FULL, 0.5)
    packer.offer([*s.rules, *s.direct, *s.blockers, *s.path, *s.further], Detail.TITLE)
    packer.offer([*s.rules, *s.direct, *s.further], Detail.GIST)
    packer.offer(s.task, Detail.FULL, 0.25)
    packer.offer(s.related[:1], Detail.FULL, 0.4)
    packer.offer(s.rejected, Detail.GIST, 0.3, shrink=True)
    packer.offer(s.related, Detail.GIST, shrink=True)
    packer.offer([*s.rejected, *s.waiting], Detail.TITLE)
    packer.offer([*s.path[:1], *s.blockers, *s.rejected], Detail.GIST)
    whole = (*s.rules, *s.task, *s.goal, *s.direct, *s.further, *s.rejected, *s.related)
    packer.offer([entry for entry in whole if entry.detail is not None], Detail.FULL)
    return packer
