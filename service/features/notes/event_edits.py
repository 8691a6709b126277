"""Changes an event to agree with its saved page."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import yaml

from treering.errors import InvalidInput
from treering.graph import lookup
from treering.graph.model import Event
from treering.graph.reader import Reader
from treering.service.base.home import Home
from treering.service.features.notes.layout import path_of
from treering.service.features.notes.markup import PageBlock, PageDocument, PageSection, front_matter
from treering.service.features.notes.page_index import NotePage, PageIndex
from treering.service.features.notes.page_renderer import EVENT_FIELDS, digest, event_fields, label_of
from treering.service.planning.events import Events
from treering.service.planning.transitions import Transitions
from treering.service.schemas.events import Abandonment, Claim, Completion, EventEdit, NewEvent, Reopening
from treering.service.store.store import Store

_BULLET = re.compile(r"^[-*+] +", re.MULTILINE)
_TARGET = re.compile(r"\[\[([^\[\]|#\n]{1,300})")
_HEAD_BYTES = 32_768
_STATUSES = ("todo", "doing", "done", "abandoned")
_RESULTS = {"outcome": "done", "abandoned": "abandoned"}


def named_event(front: str) -> str:
    """Returns the event id in a page's front matter, or an empty string."""
    found = re.search(r"^id: *\"?(e\d{12})\b", front, re.MULTILINE)
    return found[1] if found else ""


class EventEdits:
    """The changes that one saved page makes to its event. `rest` is the page without the event's own sections."""

    def __init__(
        self,
        store: Store,
        home: Home,
        events: Events,
        transitions: Transitions,
        index: PageIndex,
        page: NotePage,
        document: PageDocument,
    ) -> None:
        self._store, self._home, self._events, self._transitions = store, home, events, transitions
        self._index, self._page, self._document = index, page, document
        self._sections: dict[str, PageSection] = {}
        blocks = []
        for block in document.blocks:
            last = block.sections[-1:] if block.id else []
            others = [section for section in block.sections if section in last or not self._take_section(section)]
            blocks.append(replace(block, sections=others))
        self.rest = replace(document, blocks=blocks)  # the memories on the page

    def apply(self) -> None:
        """Applies the fields that were edited since the page was written. A page without an event creates one."""
        fields = self._fields()
        with self._store.read() as reader:
            event = reader.node(self._page.event)
            stored = event_fields(reader, event) if isinstance(event, Event) else {}
        written = dict(zip(EVENT_FIELDS, (self._document.stamp or [])[1:], strict=False))
        typed = self._page.typed_values if stored else {}
        # What an earlier save of this file set is this editor's to change again, even back to what was written.
        own = {name for name, value in stored.items() if typed.get(name) == digest(value)}
        if self._sections.keys() & _RESULTS:
            own.discard("status")
        changes = {
            name: value
            for name, value in fields.items()
            if not stored or (value != stored[name] and (digest(value) != written.get(name) or name in own))
        }
        # Fields that someone else has changed too.
        contested = [
            n for n in changes if n in written and n in stored and n not in own and digest(stored[n]) != written[n]
        ]
        status = changes.pop("status", None)
        if "description" in contested:
            theirs, ours = stored["description"], changes["description"]
            changes["description"] = theirs if ours in theirs else f"{ours}\n\n{theirs}"
        for name in contested:
            # Work that someone has only begun may well be finished here.
            if name != "description" and (name, stored[name]) != ("status", "doing"):
                self._note_conflict(name.replace("_", " "), fields[name], stored[name])
        if not stored:
            created = self._events.create(NewEvent(project=self._page.project, **changes))
            self._index.show_event(created.id, self._page)
        elif changes:
            self._events.edit(self._page.event, EventEdit(**changes))
        was = stored.get("status", "todo")
        self._change_status(status, was, seen=digest(was) in (written.get("status", digest(was)), typed.get("status")))
        with self._store.read() as reader:
            now = event_fields(reader, reader.event(self._page.event))
        edited = (name for name, value in stored.items() if value != now[name] and name not in contested)
        typed |= {name: digest(now[name]) for name in edited}

    def _note_conflict(self, name: str, ours: object, theirs: object) -> None:
        """An event's field holds one value, so the one that gives way is kept in a note about the event."""
        new, old = (json.dumps(value, ensure_ascii=False) for value in (ours, theirs))
        text = f"The {name} was changed in two places at once: {new} has replaced {old}. Check which is right."
        note = PageBlock([PageSection(f"Conflicting edits of the {name}", text, level=2, appended=True)])
        self.rest = replace(self.rest, blocks=[*self.rest.blocks, note])

    def _take_section(self, section: PageSection) -> bool:
        """Keeps a section if it is one of the event's fields, and tells whether it is."""
        name = section.heading.casefold()
        if section.level < 2 and not section.appended and not self._sections:
            name = "title"
        elif name not in ("acceptance", "depends on", *_RESULTS):
            return False
        if earlier := self._sections.get(name):
            section = replace(earlier, text=f"{earlier.text}\n{section.text}")
        self._sections[name] = section
        return True

    def _fields(self) -> dict[str, Any]:
        try:
            front = yaml.load(self._document.front.strip().removesuffix("---"), yaml.BaseLoader) or {}
        except (yaml.YAMLError, RecursionError):
            front = None
        if not isinstance(front, dict) or (status := str(front.get("status", "todo")).lower()) not in _STATUSES:
            raise InvalidInput(f"Its front matter must be YAML, with a status out of {', '.join(_STATUSES)}.")
        top, parent = self._sections.get("title", PageSection()), front.get("part_of")
        fields = {
            "title": top.heading or PurePosixPath(self._page.name).stem,
            "description": top.text,
            "acceptance": self._list("acceptance"),
            "depends_on": sorted(filter(None, map(self._linked_event, self._list("depends on")))),
            "parent": self._linked_event(parent) if isinstance(parent, str) and parent else None,
            "priority": front.get("priority", "2"),
            "tags": front.get("tags") or [],
            "status": status,
        }
        # With the front matter deleted, what it said stays as it is.
        return fields if front else {name: fields[name] for name in EVENT_FIELDS[:4]}

    def _list(self, name: str) -> list[str]:
        items = _BULLET.split(self._sections.get(name, PageSection()).text)
        return [" ".join(item.split()) for item in items if item.strip()]

    def _linked_event(self, link: str) -> str:
        """Returns the id of the event that a link, title or id names, or an empty string if that one is forgotten."""
        name = found[1].strip() if (found := _TARGET.search(link)) else link
        project = self._page.project
        page = self._index.find(project, f"{name}.md") or self._index.find(project, f"events/{name}.md")
        event_id = page and (page.event or self._named_in(page))
        with self._store.read() as reader:
            if event_id and (event := reader.find_event(event_id)) and event.project == self._page.project:
                return "" if event.forgotten else event_id
            # A link that was written here names a page, which may since have been renamed or lost.
            for label in re.findall(r"\|([^\[\]|]+)\]\]", link):
                if labelled := self._event_with_label(reader, label, name):
                    return labelled
            return lookup.event(reader, name, self._page.project).id

    def _named_in(self, page: NotePage) -> str:
        """Returns the event of a page that has not been read yet, as is the case after the page index was lost."""
        with suppress(OSError), path_of(self._home, page).open("rb") as file:
            text = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace").replace("\r\n", "\n")
            return named_event(front_matter(text))
        return ""

    def _event_with_label(self, reader: Reader, label: str, name: str) -> str:
        """Finds an event by a link's text. Of namesakes it takes the one already linked: a guess moves an edge."""
        own = self._page.event
        linked = (reader.event(key) for key in (*reader.targets("depends_on", own), *reader.targets("part_of", own)))
        found = [event.id for event in linked if label_of(event).strip() == label.strip()]
        found = found or [event.id for event in reader.with_title(label) if event.project == self._page.project]
        found = [key for key in found if name.endswith(key)] or found
        if len(set(found)) > 1:
            raise InvalidInput(f"The page {name} is gone, and several events have its title.", "Give the event's id.")
        return found[0] if found else ""

    def _change_status(self, status: str | None, was: str, *, seen: bool) -> None:
        """`seen` says whether the editor knew of the status `was`."""
        event_id = self._page.event
        results = {_RESULTS[name]: section.text for name, section in self._sections.items() if name in _RESULTS}
        if was in results and status in (None, was):
            with self._store.read() as reader:
                result = reader.result(reader.event(event_id))
            if result and result.text == results[was]:
                return
            if result and not seen:
                self._note_conflict("result", results[was], result.text)
        if results and status not in results:
            status = next(iter(results))
        if status is None or (status == was and not results):
            return
        if status == "todo" or was in ("done", "abandoned"):
            self._transitions.reopen(event_id, Reopening(reason="it was changed in the notes"))
        text = results.get(status) or f"Marked {status} in the notes."
        if status == "doing":
            self._transitions.claim(event_id, Claim(agent="notes"))
        elif status == "done":
            self._transitions.complete(event_id, Completion(outcome=text))
        elif status == "abandoned":
            self._transitions.abandon(event_id, Abandonment(reason=text))
