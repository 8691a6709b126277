"""Resolves what a person types (an id, a prefix, a `ref` or a title) to the event or memory that they mean."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, cast

from treering.errors import Conflict, NotFound
from treering.graph.commits import SHORT_HASH_CHARS
from treering.graph.keys import title_key
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reader import Reader

NodeType = Literal["event", "memory"]
SHORT_ID_CHARS = 7  # what a pack shows of an id
_ID_PREFIX = re.compile(r"[em]\d{1,11}")
_HASH_PREFIX = re.compile(r"[0-9a-f]{7,63}")
_WHOLE_ID = re.compile(r"[em]\d{12}")


def is_whole_id(name: str) -> bool:
    """Tells whether a name has the form of a complete id."""
    return bool(_WHOLE_ID.fullmatch(name.lower()))


def looks_like_id(name: str) -> bool:
    """Tells whether a name has the form of an id or of the start of one."""
    return is_whole_id(name) or bool(_ID_PREFIX.fullmatch(name.lower()))


def find_exact(reader: Reader, name: str, project: str | None, only: NodeType | None = None) -> list[Event | Memory]:
    """Returns the nodes that match by id, else by `ref`, else by whole title, else by the start of an id or a hash."""
    lower = name.strip().lower()

    def prefixed() -> Iterator[Event | Memory | None]:
        if _ID_PREFIX.fullmatch(lower):
            yield from map(reader.node, reader.node_ids(lower))

    def short_hash() -> Iterator[Memory]:
        commits = reader.members("hash", lower[:SHORT_HASH_CHARS]) if _HASH_PREFIX.fullmatch(lower) else ()
        return (commit for commit in commits if project in (None, commit.project) and str(commit.ref).startswith(lower))

    if found := _fitting([reader.node(lower)], None, only):
        return found
    ways: Sequence[Callable[[], Iterable[Event | Memory | None]]] = (
        lambda: [node for node in reader.with_ref(name) if isinstance(node, Event)],
        lambda: reader.with_ref(name),
        lambda: reader.with_title(name),
        prefixed,
        short_hash,
    )
    found = next((found for way in ways if (found := _fitting(way(), project, only))), [])
    # A short id, like a whole one, also names a node of another project.
    return found or (_fitting(prefixed(), None, only) if project and len(lower) >= SHORT_ID_CHARS else [])


def resolve(
    reader: Reader, name: str, project: str | None, only: NodeType | None = None, *, partial: bool = False
) -> Event | Memory:
    """Returns the one node that a name means, or raises. With `partial`, a part of a title or text will do too."""
    found = find_exact(reader, name, project, only)
    if not found and partial and not is_whole_id(name):
        part = title_key(name)
        events = reader.scan(("events",) if project is None else ("events", project)) if only != "memory" else ()
        found = _fitting((e for e in events if part in title_key(e.title)), project, only)
        if not found and only != "event":
            groups = [("memories",)] if project is None else [("memories", name) for name in {project, GLOBAL}]
            found = [m for group in sorted(groups) for m in reader.scan(group) if part in title_key(m.text)]
    if len(found) > 1 and not looks_like_id(name):
        # Among namesakes, the one that is still alive is meant.
        found = [n for n in found if (n.open if isinstance(n, Event) else reader.is_current(n.id))] or found
    if not found:
        where = f" in the project {project!r}" if project and not is_whole_id(name) else ""
        raise NotFound(
            f"No {only or 'event or memory'}{where} is called {name[:80]!r}.",
            "Find its id with `treering list` or `treering search`.",
        )
    if len(found) > 1:
        shown = "; ".join(f'{n.id} "{(n.title if isinstance(n, Event) else n.text)[:50]}"' for n in found[:8])
        raise Conflict(
            f"{name[:80]!r} could mean {len(found)} things: {shown}.",
            "Give one of the ids.",
            candidates=[node.id for node in found[:50]],
        )
    return found[0]


def event(reader: Reader, name: str, project: str | None = None) -> Event:
    """Returns the one event that a name means, or raises."""
    return cast(Event, resolve(reader, name, project, "event"))


def memory(reader: Reader, name: str, project: str | None = None) -> Memory:
    """Returns the one memory that a name means, or raises."""
    return cast(Memory, resolve(reader, name, project, "memory"))


def _fitting(
    nodes: Iterable[Event | Memory | None], project: str | None, only: NodeType | None
) -> list[Event | Memory]:
    kind = {"event": Event, "memory": Memory, None: object}[only]
    return [n for n in nodes if n and isinstance(n, kind) and (project is None or n.project in (project, GLOBAL))]
