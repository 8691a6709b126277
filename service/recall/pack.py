"""Recall: what must be known to do a task, within a token budget."""

from __future__ import annotations

from collections.abc import Callable, Container
from itertools import islice

from treering.graph.model import GLOBAL, Event, Memory
from treering.service.core import Treering
from treering.service.recall import explanation
from treering.service.recall.focus import focused
from treering.service.recall.packing import Packer
from treering.service.recall.relevance import relevant
from treering.service.recall.sections import Sections
from treering.service.recall.variety import varied
from treering.service.recall.wording import Detail
from treering.service.replies import Pack
from treering.service.requests import RecallQuery

# Hits are weighed for as long as the budget could hold them at this size, within bounds.
_TOKENS_PER_HIT = 32
_FEWEST_HITS, _MOST_HITS = 40, 600


def recall(
    core: Treering,
    query: RecallQuery,
    *,
    skip: Callable[[Event | Memory], bool] = lambda node: False,
    shown: Container[str] | None = None,
) -> Pack:
    """Hits that `skip` accepts give way to others. Items in `shown` are taken out, and leave their room empty."""
    state = core.store.state
    wanted = min(max(query.budget // _TOKENS_PER_HIT, _FEWEST_HITS), _MOST_HITS)
    with focused(core, query.task, query, wanted, guess=True) as focus:
        ranking, event, project = focus.ranking, focus.event, focus.project
        sections = Sections(core.store, ranking, project)
        binding = (GLOBAL,) if query.scope == "global" else (GLOBAL, project)
        sections.add_rules(rule for rule in state.rules() if rule.project in binding or None in binding)
        if event:
            why = "named by the question" if focus.named else "the event closest to the question"
            sections.add_event(event, why, sure=focus.sure)
        fresh = (c for c in ranking.candidates(2 * wanted) if c.node.id not in sections.taken and not skip(c.node))
        hits = list(islice(fresh, wanted))
        kept, weak = relevant(ranking, hits, beside_a_task=focus.sure) if ranking.recipe.gate else (hits, False)
        sections.weak = weak
        ordered, repeats = varied(ranking, kept)
        sections.add_hits(ordered)
        owner = state.projects.get(event.project if event else project or "")
        if owner and owner.goal and (event or sections.related):
            sections.add_goal(owner.goal)

        packer = _fill(sections, query.budget)
        if shown is not None:
            packer.take_out(shown)
        text, tokens, items, omitted = packer.print()
        if not query.peek:
            core.usage.hit(item.id for item in items)
        warnings = core.indexer.warnings()
        if query.project and query.project not in state.projects:
            warnings.append(f"Nothing has been written to the project {query.project!r} yet.")
        return Pack(
            text=text,
            tokens=tokens,
            budget=query.budget,
            event=event.id if event else None,
            items=items,
            omitted=omitted,
            left_out=explanation.left_out(ranking, sections, hits, kept, repeats) if query.explain else [],
            warnings=warnings,
        )


def _fill(sections: Sections, budget: int) -> Packer:
    """Hands out the budget: first a little for all that matters most, then more detail, then the rest."""
    s, packer = sections, Packer(budget, sections.entries, weak=sections.weak)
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
    packer.offer(sorted(s.related, key=lambda entry: -entry.worth), Detail.GIST, shrink=True)
    packer.offer([*s.rejected, *s.waiting], Detail.TITLE)
    packer.offer([*s.path[:1], *s.blockers, *s.rejected], Detail.GIST)
    whole = (*s.rules, *s.task, *s.goal, *s.direct, *s.further, *s.rejected, *s.related)
    packer.offer([entry for entry in whole if entry.detail is not None], Detail.FULL)
    return packer
