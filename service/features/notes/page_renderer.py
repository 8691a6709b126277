"""Renders memories, events and a project's table of contents as Markdown pages."""

from __future__ import annotations

import json
import re
import zlib
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.graph.selection import Selection
from treering.service.features.notes import markup
from treering.service.features.notes.layout import DEFAULT_PAGES, PageLayout
from treering.service.features.notes.page_index import INDEX_PAGE, NotePage, PageIndex
from treering.service.memories.garden import archived_summary
from treering.service.store.store import Store

ROLES = {"outcome": "Outcome", "abandonment": "Abandoned", "constraint": "Constraint", "rejected": "Rejected"}
EVENT_FIELDS = ("title", "description", "acceptance", "depends_on", "parent", "priority", "tags", "status")
ELLIPSIS = "..."
_HEADING_CHARS = 100
_OPENING_CHARS = 50
_LISTED_EVENTS = 100


class RenderedPage(NamedTuple):
    """A page's text, with the revision and the entries that its `NotePage` takes once the text is written."""

    text: str
    revision: int
    entries: dict[str, tuple[int, str]]


def digest(value: object) -> str:
    """Returns a short checksum, by which a later edit of a value is recognised."""
    return f"{zlib.crc32(json.dumps(value).encode()):x}"


def title_of(page: NotePage) -> str:
    """Returns the top heading of a page of memories."""
    stem = PurePosixPath(page.name).stem
    return stem.capitalize() if page.name in DEFAULT_PAGES else markup.one_line(stem)


def heading_and_text(memory: Memory) -> tuple[str, str]:
    """Returns a memory's heading and text as a page shows them. A short line with no heading becomes the heading."""
    text = archived_summary(memory) if memory.archived else memory.text
    if heading := ROLES.get(memory.role or "") or markup.one_line(memory.heading):
        return heading, text
    line = markup.one_line(text[: _HEADING_CHARS + 1])
    if line == text and len(line) <= _HEADING_CHARS:
        return line, ""
    opening = markup.one_line(text[:_OPENING_CHARS].partition("\n")[0]).lstrip("#`~ ")
    if len(text.partition("\n")[0]) > _OPENING_CHARS and " " in opening[_OPENING_CHARS // 2 :]:
        opening = opening.rpartition(" ")[0]
    return (opening or memory.kind.capitalize()) + ELLIPSIS, text


def labels(memory: Memory) -> str:
    """Returns the kind, priority, certainty, date, reach and tags for an entry's closing line."""
    tags = "".join(f" #{tag}" for tag in memory.tags)
    reach = ", personal" if memory.personal else ", shared" if memory.kind == "preference" else ""
    reach += "".join(f", in `{path}`" for path in memory.paths) + (f", on `{memory.branch}`" if memory.branch else "")
    return f"{memory.kind}, {memory.priority}, {memory.certainty}, {memory.created_at:%Y-%m-%d}{reach}{tags}"


def label_of(event: Event) -> str:
    """Returns the text of a link to an event's page."""
    return re.sub(r"[\[\]|]", " ", markup.one_line(event.title))[:120]


def event_fields(reader: Reader, event: Event) -> dict[str, Any]:
    """Returns an event's editable fields, in the form in which they are read back from a page."""
    return {
        "title": markup.one_line(event.title),
        "description": event.description,
        "acceptance": [" ".join(item.split()) for item in event.acceptance],
        "depends_on": sorted(reader.targets("depends_on", event.id)),
        "parent": reader.parent(event.id),
        "priority": str(event.priority),
        "tags": list(event.tags),
        "status": event.status,
    }


class PageRenderer:
    """Renders pages. It takes values under the store's lock, and makes text of them outside it."""

    def __init__(self, store: Store, index: PageIndex, layout: PageLayout) -> None:
        self._store, self._index, self._layout = store, index, layout

    def render(self, page: NotePage, front: str = "") -> RenderedPage:
        """Returns a page's new text. `front` is the user's own front matter, which a page of memories keeps."""
        if page.name == INDEX_PAGE:
            return RenderedPage(self._contents_page(page.project), 0, {})
        with self._store.read() as reader:
            memories = [reader.memory(key) for key in page.entries if reader.node(key)]
            conflicts = [[self._link(reader, key) for key in reader.conflicts(memory.id)] for memory in memories]
            event = reader.node(page.event)
            parts, stamp = (
                self._event(reader, event) if isinstance(event, Event) else ([front, f"# {title_of(page)}"], [])
            )
        entries = {}
        for memory, others in zip(memories, conflicts, strict=True):
            line = labels(memory)
            since, before = page.entries[memory.id]
            entries[memory.id] = since if before == digest(line) else page.revision + 1, digest(line)
            remarks = ["archived"] * memory.archived + [f"may conflict with {other}" for other in others]
            remarked = f"({'; '.join(remarks)}) {line}" if remarks else line
            parts.append(markup.entry(*heading_and_text(memory), remarked, memory.id))
        changed = entries.keys() != page.entries.keys() or any(since > page.revision for since, _ in entries.values())
        revision = page.revision + changed
        return RenderedPage(markup.page(parts, [str(revision), *stamp]), revision, entries)

    def _event(self, reader: Reader, event: Event) -> tuple[list[str], list[str]]:
        fields = event_fields(reader, event)
        front = [f"id: {event.id}", f"status: {event.status}", f"priority: {event.priority}"]
        optional = {
            "tags": fields["tags"],
            "agent": event.agent,
            "part_of": fields["parent"] and self._link(reader, fields["parent"]),
        }
        front += [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in optional.items() if value]
        parts = ["\n".join(["---", *front, "---"]), f"# {fields['title']}", markup.escape(event.description)]
        lists = {
            "Acceptance": fields["acceptance"],
            "Depends on": [self._link(reader, key) for key in fields["depends_on"]],
        }
        parts += [f"## {name}\n\n- " + "\n- ".join(items) for name, items in lists.items() if items]
        # Each field as it was written, so that a saved page tells by itself which ones were edited.
        return parts, [digest(fields[name]) for name in EVENT_FIELDS]

    def _link(self, reader: Reader, node_id: str) -> str:
        if event := reader.find_event(node_id):
            return f"[[{self._layout.event_page(event).name.removesuffix('.md')}|{label_of(event)}]]"
        page = self._index.page_of(node_id)
        return f"[[{page.name.removesuffix('.md')}#^{node_id}]]" if page else node_id

    def _contents_page(self, project: str) -> str:
        with self._store.read() as reader:
            goal = reader.project(project).goal
        parts = [f"# {markup.one_line(project)}", markup.escape(goal), "## Memories"]
        sizes = self._index.sizes(project)
        names = sorted((name for name, size in sizes.items() if size or name in DEFAULT_PAGES), key=_natural_order)
        parts.append("\n".join(f"- [[{name.removesuffix('.md')}]] ({sizes[name]})" for name in names))
        parts.append("[[essence]] has the last session's hand-off, once there is one.")
        with self._store.snapshot() as reader:
            for status, heading in ("doing", "Doing"), ("todo", "To do"), ("done", "Done"), ("abandoned", "Abandoned"):
                wanted = Selection("events", project, status=status)
                newest = islice(reader.select(wanted, newest_first=True), _LISTED_EVENTS)
                lines = [f"- {self._link(reader, event.id)}" for event in newest]
                more = reader.count(wanted) - len(lines)
                lines += [f"- and {more:,} older ones in `events/`"] if more else []
                parts += [f"## {heading}", "\n".join(lines)] if lines else []
        return markup.page([*parts, "*This page is generated. Only what is added below is kept.*"], ["0"])


def _natural_order(name: str) -> tuple[bool, str]:
    return name not in DEFAULT_PAGES, re.sub(r"\d+", lambda digits: digits[0].zfill(9), name.removesuffix(".md"))
