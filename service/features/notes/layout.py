"""Decides which page shows a memory or an event. A record stays on its page, so a write changes a page or two."""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path

from treering.graph.commits import is_commit
from treering.graph.model import Event, Kind, Memory
from treering.graph.reader import Reader
from treering.service.base.home import Home, file_name
from treering.service.features.notes.page_index import NotePage, PageIndex

# These pages exist even when they are empty, so that there is somewhere to type.
DEFAULT_PAGES = ("facts.md", "preferences.md")
PAGE_ENTRIES = 200
_PAGE_CHARS = 200_000
_FAMILIES: dict[str, Kind] = {"facts": "fact", "preferences": "preference", "decisions": "decision"}


def folder_of(home: Home, project: str) -> Path:
    """Returns a project's notes folder."""
    return home.notes / file_name(project)


def path_of(home: Home, page: NotePage) -> Path:
    """Returns a page's file."""
    return folder_of(home, page.project) / page.name


def kind_of(page: NotePage) -> Kind | None:
    """Returns the kind of memory that is typed into a page, or None for a page outside the usual places."""
    return _FAMILIES.get(page.name.partition("/")[0].removesuffix(".md"))


def belongs(memory: Memory, page: NotePage) -> bool:
    """Tells whether a memory's kind allows it to stay on a page."""
    return kind_of(page) in (None, _FAMILIES[_family(memory)])


class PageLayout:
    """Assigns records to pages, and notes that in the page index."""

    def __init__(self, index: PageIndex, home: Home) -> None:
        self._index, self._home = index, home
        self._last_page: dict[tuple[str, str], int] = {}  # by project and stem, the number of the page being filled

    def place(self, reader: Reader, node_id: str) -> list[NotePage]:
        """Puts a node on the page where it now belongs, and returns the pages that have to be written again."""
        index = self._index
        if event := reader.find_event(node_id):
            if event.forgotten:
                return list(filter(None, [index.page_of(node_id)]))
            return [self.event_page(event), *index.pages_linking_to(reader, node_id)]
        memory, old = reader.find_memory(node_id), index.page_of(node_id)
        if old and memory and not reader.is_current(node_id):
            newest = reader.newest(node_id)
            if newest and not index.page_of(newest.id) and newest.project == old.project:
                index.put(newest.id, old, instead_of=node_id)
                return [old, *self.place(reader, newest.id)]
        if not (memory and reader.is_current(node_id)) or memory.thread or is_commit(memory):
            index.remove(node_id)
            if old and not old.event and memory and memory.retracted:
                old.revision += 1  # so that saving the page as it was does not count as pasting the entry back
            return [old] if old else []
        if isinstance(producer := reader.node(memory.event or ""), Event):
            new = self.event_page(producer)
        else:
            new = old if old and not old.event and belongs(memory, old) else self._page_with_room(reader, memory)
        if new is not old:
            index.put(node_id, new)
        return [new, old] if old else [new]

    def event_page(self, event: Event) -> NotePage:
        """Returns an event's page. A new page is named after the title, with the id added if that name is taken."""
        if page := self._index.page_of(event.id):
            return page
        stem = re.sub(r"\W+", "-", event.title.casefold())[:50].strip("-")
        name = f"events/{stem}.md"
        taken = self._index.find(event.project, name) or (folder_of(self._home, event.project) / name).exists()
        page = self._index.page(event.project, f"events/{stem}-{event.id}.md" if taken or not stem else name)
        self._index.show_event(event.id, page)
        return page

    def _page_with_room(self, reader: Reader, memory: Memory) -> NotePage:
        family = _family(memory)
        stem = f"decisions/{memory.created_at:%Y-%m}" if family == "decisions" else family
        # Full pages are passed over without being loaded.
        sizes = {} if (memory.project, stem) in self._last_page else self._index.sizes(memory.project)
        for number in count(self._last_page.get((memory.project, stem), 1)):
            further = f"{stem}-{number}" if family == "decisions" else f"{stem}/{stem}-{number}"
            if sizes.get(name := f"{stem if number == 1 else further}.md", 0) < PAGE_ENTRIES:
                page = self._index.page(memory.project, name)
                if len(page.entries) < PAGE_ENTRIES and _chars(reader, page) < _PAGE_CHARS:
                    break
        self._last_page[memory.project, stem] = number
        return page


def _family(memory: Memory) -> str:
    return {"decision": "decisions", "preference": "preferences"}.get(memory.kind, "facts")


def _chars(reader: Reader, page: NotePage) -> int:
    return sum(len(memory.text) for memory in map(reader.find_memory, page.entries) if memory)
