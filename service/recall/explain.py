"""Says why each item is in a pack, and what was left out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from treering.graph.commits import is_commit, subject_of
from treering.graph.model import Event, Memory
from treering.graph.reach import is_turn
from treering.graph.reader import Reader
from treering.service.recall.candidates import Candidate, Ranking
from treering.service.recall.reasons import in_words
from treering.service.recall.relevance import relevant
from treering.service.recall.render import DETAIL_NAMES, PackEntry
from treering.service.recall.resolve import resolve_hits, rivals_of
from treering.service.recall.sections import Sections
from treering.service.schemas.recall import Cause, LeftOut, PackItem
from treering.service.store.search_index import searchable_text
from treering.service.text.excerpts import truncate

_LISTED: dict[Cause, int] = {"budget": 50, "repeat": 20, "superseded": 10, "archived": 5, "irrelevant": 5}
_LEADING_MATCHES = 20
_TEXT_SIZE = 120
_CAUSE = re.compile(r"^(?:no room in \w+;|too weak a match:) ")


def pack_items(ranking: Ranking, entries: list[PackEntry], task: str | None) -> list[PackItem]:
    """Returns the packed entries as the reply's items, each with the reason that it is there.

    That is also put into words if the `task` is given.
    """
    return [
        PackItem(
            id=entry.node.id,
            section=entry.section,
            text=entry.text,
            ref=entry.node.ref,
            why=(why := _why(ranking, entry)),
            project=entry.node.project,
            reason=_in_words(why, task, entry.node) if task else "",
            detail=DETAIL_NAMES[entry.detail or 0],
            contested=not entry.elsewhere and bool(rivals_of(ranking, entry.node)),
        )
        for entry in entries
        if entry.node and entry.section != "files"
    ]


def left_out(
    ranking: Ranking,
    task: str,
    sections: Sections,
    hits: list[Candidate],
    kept: list[Candidate],
    repeats: dict[str, str],
) -> list[LeftOut]:
    """Returns the nearest misses. Of `hits`, `kept` were relevant, and `repeats` were dropped as duplicates."""
    reader, passed = ranking.reader, {candidate.node.id for candidate in kept}
    leading = [ranking.index.ids[slot] for slot in ranking.best(_LEADING_MATCHES)]
    found: dict[Cause, Iterator[tuple[str, str]]] = {
        "budget": (
            (entry.node.id, f"no room in {entry.section}; {_why(ranking, entry)}")
            for entry in sections.entries
            if entry.node and entry.detail is None
        ),
        "repeat": ((dropped, f"repeats {shown}") for dropped, shown in repeats.items()),
        "superseded": ((old, f"superseded by {edge.source}") for old in leading if (edge := reader.supersession(old))),
        "archived": ((m.id, "archived") for m in map(reader.find_memory, leading) if m and m.archived),
        "irrelevant": ((c.node.id, f"too weak a match: {ranking.why(c)}") for c in hits if c.node.id not in passed),
    }
    return [
        LeftOut(
            id=node.id,
            text=truncate(searchable_text(node), _TEXT_SIZE),
            ref=node.ref,
            cause=cause,
            why=reason,
            project=node.project,
            title=truncate(_title(reader, node), _TEXT_SIZE),
            reason=_in_words(_CAUSE.sub("", reason), task, node),
        )
        for cause, misses in found.items()
        for node_id, reason in islice(misses, _LISTED[cause])
        if (node := reader.node(node_id))
    ]


def warnings(ranking: Ranking) -> list[str]:
    """Returns the reasons that a pack may be emptier than expected: an archived answer, or an unknown project."""
    found, best, project = [], next(resolve_hits(ranking, 4), None), ranking.query.request.project
    if best and isinstance(best.node, Memory) and best.node.archived and relevant(ranking, [best]).candidates:
        found.append(
            f"The best match, {best.node.id}, is archived. A search shows it, and `treering restore` revives it."
        )
    if project and not ranking.reader.find_project(project):
        found.append(f"Nothing has been written to the project {project!r} yet.")
    return found


def _title(reader: Reader, node: Event | Memory) -> str:
    if isinstance(node, Event):
        return node.title
    if is_commit(node):
        return subject_of(node)
    if is_turn(node):
        return "Said in a session"
    return reader.event(node.event).title if node.event else node.heading


def _in_words(why: str, task: str, node: Event | Memory) -> str:
    return in_words(why, task, searchable_text(node), called="task")


def _why(ranking: Ranking, entry: PackEntry) -> str:
    return entry.why if isinstance(entry.why, str) else ranking.why(entry.why)
