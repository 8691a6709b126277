"""How each thing reads in a pack, at each of the three sizes."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum

from treering.graph import rules
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.store import Store
from treering.service import staleness, views
from treering.service.recall.excerpts import excerpt, opening


class Detail(IntEnum):
    TITLE = 0
    GIST = 1
    FULL = 2


# Sizes in characters of English, by detail. A full item still ends somewhere: `show` has the rest.
GIST_SIZE = 440
_BODY = (70, GIST_SIZE, 12_000)
_HEADING = (60, 120, 2_000)
_ASIDE = (30, 110, 400)
_NAMED = (1, 3, 8)


class Wording:
    """Used under the store's lock."""

    def __init__(self, store: Store, project: str | None, weights: Mapping[str, float]) -> None:
        self._store = store
        self._state = store.state
        self._project = project
        self._weights = weights

    def label(self, node: Event | Memory) -> str:
        """The id, the date, and a memory's certainty or an event's status; the project too, if it is another."""
        if isinstance(node, Memory):
            day, standing = node.created_at, str(node.certainty)
        else:
            day = node.finished_at or node.created_at
            standing = "blocked" if node.status == "todo" and rules.blockers(self._state, node) else node.status
        alone = self._project is None and len(self._state.projects.keys() - {GLOBAL}) < 2 and node.project != GLOBAL
        where = "" if alone or node.project == self._project else f" @{opening(node.project, 40).replace(']', ')')}"
        return f"[{node.id} {day.date().isoformat()} {standing}{where}]"

    def memory(self, memory: Memory, detail: Detail, passage: int = 0, matched: str | None = None) -> str:
        """`matched` is the older version that the question hit, if any; it is named however long the chain is."""
        text = excerpt(memory.text, _BODY[detail], self._weights, passage)
        if memory.event:
            title = opening(self._state.events[memory.event].title, _HEADING[detail])
            text = {
                "constraint": f"Constraint from {title}: {text}",
                "rejected": f"{text} (rejected in: {title})",
            }.get(str(memory.role), f"{title} → {text}")
        elif memory.thread and memory.author and not memory.text.startswith(memory.author):
            text = f"{opening(memory.author, 40)}: {text}"
        if self._state.targets("supersedes", memory.id):
            text += self._replaces(memory, detail, matched) + self._built_on(memory, detail)
        return text

    def abandoned(self, event: Event, detail: Detail) -> str:
        reason = views.abandonment(self._state, event)
        because = f" ✗ {excerpt(reason.text, _BODY[detail], self._weights)}" if reason else ""
        return opening(event.title, _HEADING[detail]) + because

    def event(self, event: Event, detail: Detail, passage: int = 0) -> str:
        title = opening(event.title, _HEADING[max(detail, Detail.GIST)])
        if detail is Detail.TITLE or not event.description:
            return title
        return f"{title} — {excerpt(event.description, _BODY[detail] // (3 - detail), self._weights, passage)}"

    def task(self, event: Event, detail: Detail) -> str:
        text = opening(event.title, _HEADING[min(detail + 1, Detail.FULL)])
        if event.status == "doing" and event.agent:
            text += f" (held by {opening(event.agent, 40)})"
        if detail and event.description:
            text += f" — {opening(event.description, _BODY[detail])}"
        if detail and event.acceptance:
            text += f" | Done when: {opening('; '.join(event.acceptance), 2 * _BODY[detail])}"
        if detail and event.reopened_because:
            text += f" | Reopened because: {opening(event.reopened_because, _BODY[detail])}"
        if stale := staleness.superseded_basis(self._store, event):
            newest = dict.fromkeys(new.id for old in stale if (new := self._state.newest(old.id)))
            text += " ⚠ built on a superseded decision"
            text += f"; now see {', '.join(list(newest)[: _NAMED[detail]])}" if newest and detail else ""
        return text

    def _replaces(self, memory: Memory, detail: Detail, matched: str | None) -> str:
        older = [old for old in self._store.walks.older(memory.id) if self._state.node(old)]
        named = older[: _NAMED[detail]]
        if matched in older and matched not in named:
            named[-1] = str(matched)
        clauses = []
        for old in views.replaced(self._state, named):
            event = self._state.memories[old.id].event
            what = self._state.events[event].title if event and event != memory.event else old.text
            because = f" because {opening(old.reason, _ASIDE[detail])}" if old.reason else ""
            clauses.append(f'replaces "{opening(what, _ASIDE[min(detail, Detail.GIST)])}"{because}')
        if len(older) > len(named):
            clauses.append(f"{len(older) - len(named)} more replaced")
        return f" ({'; '.join(clauses)})" if clauses else ""

    def _built_on(self, memory: Memory, detail: Detail) -> str:
        events = staleness.built_on(self._store, memory) if detail else []
        named = [f"{e.id} {opening(e.title, _ASIDE[1])} ({e.status})" for e in events[: _NAMED[detail]]]
        if len(events) > len(named):
            named.append(f"{len(events) - len(named)} more")
        return f" ⚠ built on the superseded one: {', '.join(named)}" if named else ""
