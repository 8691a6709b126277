"""Makes the store agree with the entries of a saved page.

A memory's text never changes, so the id in an entry's closing line names the very text that the editor started from.

A save can put back what an earlier save of the same file changed. If it does nothing else, it is an undo. If it also
brings something new, it may come from a second editor that never saw the change, so both texts stay, as a conflict.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from treering.graph.model import Certainty, Kind, Memory, Priority
from treering.graph.transaction import Transaction
from treering.service.features.notes import markup
from treering.service.features.notes.layout import belongs, kind_of
from treering.service.features.notes.markup import PageBlock, PageDocument, PageSection
from treering.service.features.notes.page_index import NotePage
from treering.service.features.notes.page_renderer import ELLIPSIS, digest, heading_and_text, labels, title_of
from treering.service.memories import turn_quotes
from treering.service.memories.write import add_memory, relabel, revise
from treering.service.schemas.memories import MemoryEdit, NewMemory
from treering.service.text.redaction import is_redacted

SOURCE = "notes"
_REASON = "it was edited in the notes"
_REMARKS = re.compile(r"\((?:archived|may conflict).*?\) (?=\w+,)")
_LIMIT = re.compile(r"\b(in|on) `([^`]+)`")
_LABELS = {"kind": get_args(Kind), "priority": get_args(Priority), "certainty": get_args(Certainty)}


def revision_of(document: PageDocument) -> int:
    """Returns the revision in a page's end mark, or 0 if it has none."""
    return int(document.stamp[0]) if document.stamp and re.fullmatch(r"[0-9]{1,9}", document.stamp[0]) else 0


class MemoryEdits:
    """The changes that one saved page makes to memories, all in one transaction."""

    def __init__(
        self, tx: Transaction, page: NotePage, document: PageDocument, encoding: str, elsewhere: set[str]
    ) -> None:
        """`elsewhere` has the ids that another file still holds, of which this one has only copies."""
        self._tx, self._page, self._document = tx, page, document
        self._encoding, self._elsewhere = encoding, elsewhere
        self._revision = revision_of(document)
        self._brings_news = False
        self._undos: list[Callable[[], object]] = []  # run last, when `_brings_news` is known
        self.added: list[str] = []
        self.retracted: list[str] = []
        self.on_page: list[str] = []  # in the page's order

    def apply(self) -> None:
        """Adds, revises, relabels and retracts memories, and fills `added`, `retracted` and `on_page` with ids."""
        reader, page = self._tx.reader, self._page
        named = Counter(block.id for block in self._document.blocks)
        missing = [reader.memory(key) for key in page.entries if key not in named and reader.node(key)]
        for section, memory, line in self._entries():
            if memory is None:
                if self._is_fragment(section, missing):
                    continue
                if memory := next((other for other in missing if self._has_lost_id(section, other)), None):
                    missing.remove(memory)
            elif (named[memory.id] > 1 or memory.id in self._elsewhere) and not self._same(section, memory):
                named[memory.id] -= 1
                memory = None  # a copy that served as a template
            if memory is None:
                self._add(section, **_read_labels(line))
            elif not (section.text or (section.heading and not heading_and_text(memory)[1])):
                missing.append(memory)
            elif memory.id not in self._elsewhere:
                self._update(section, memory, line)
        # An editor that still shows an older revision has not removed what it never had.
        gone = [m for m in missing if self._document.stamp and m.id in page.entries and m.id not in self.on_page]
        for memory in gone:
            if page.entries[memory.id][0] <= self._revision:
                self._brings_news |= self._retract(memory)
        for undo in self._undos:
            undo()
        for memory in gone:
            if page.typed_at.get(memory.id) == self._revision and not self._brings_news:
                self._retract(memory)
        page.typed_at |= dict.fromkeys(self.added, self._revision)
        page.drop_old_edits()

    def _retract(self, memory: Memory) -> bool:
        if memory.event or not self._tx.reader.is_current(memory.id):
            return False
        turn_quotes.update(self._tx, self._tx.memory(memory.id, retracted=True))
        self.retracted.append(memory.id)
        self._page.successors[memory.id] = ""
        return True

    def _entries(self) -> Iterator[tuple[PageSection, Memory | None, str]]:
        """Yields each section, with the memory and the labels of its closing line if it has one."""
        title = title_of(self._page)
        for block in self._document.blocks:
            sections = [s for s in block.sections if s.text or s.level != 1]
            memory = self._tx.reader.find_memory(block.id)
            if memory and not memory.forgotten and memory.project != self._page.project:
                memory = None
            own = self._own_section(replace(block, sections=sections), memory)
            for section in sections:
                if section is not own:
                    plain = section.level == 1 and section.heading == title and kind_of(self._page)
                    yield replace(section, heading="") if plain else section, None, ""
                elif not (memory and memory.forgotten):
                    yield replace(section, heading="") if section.level == 1 else section, memory, block.labels
            if memory and not memory.forgotten and own is None:
                yield PageSection(), memory, block.labels

    def _own_section(self, block: PageBlock, memory: Memory | None) -> PageSection | None:
        """Returns the section that a block's closing line belongs to. The others were typed around it."""
        if not (block.id and block.sections):
            return None
        heading, text = heading_and_text(memory) if memory and not memory.forgotten else ("", "")
        return max(reversed(block.sections), key=lambda s: (bool(text) and s.text == text, s.heading == heading != ""))

    def _is_fragment(self, section: PageSection, missing: list[Memory]) -> bool:
        """Tells whether a section is what an interrupted save left of an entry, or of the page's own lines."""
        if self._document.stamp is not None or section not in self._document.blocks[-1].sections[-1:]:
            return False
        left = _without_spaces(f"{section.heading}{section.text}").rstrip("\ufffd#")
        wholes = ("".join(heading_and_text(memory)) for memory in missing)
        before_closing = _without_spaces(section.heading + re.split(r"(?:^|\n)>[^\n]*\Z", section.text)[0]).rstrip(
            "\ufffd#"
        )
        own_line = "Addbelow<!--treering".startswith(left[:20])
        return own_line or any(_without_spaces(whole).startswith(before_closing) for whole in wholes)

    def _has_lost_id(self, section: PageSection, memory: Memory) -> bool:
        if self._same(section, memory):
            return True
        # Typed here earlier, in an editor that has not loaded the closing line that it was given.
        known = self._page.entries[memory.id][0] <= self._revision or memory.source == SOURCE
        return known and self._document.stamp is not None and section.heading == heading_and_text(memory)[0]

    def _same(self, section: PageSection, memory: Memory) -> bool:
        forms = (
            heading_and_text(replace(memory, archived=archived)) for archived in (memory.archived, not memory.archived)
        )
        return any(
            section.heading in (heading, self._as_saved(heading), "" if text else None)
            and _trimmed(section.text) in (_trimmed(text), _trimmed(self._as_saved(text)))
            for heading, text in forms
        )

    def _as_saved(self, text: str) -> str:
        """Returns a text as the page's encoding holds it. A legacy encoding loses characters, which is no edit."""
        return text.encode(self._encoding, errors="replace").decode(self._encoding)

    def _update(self, section: PageSection, memory: Memory, line: str) -> None:
        tx, page = self._tx, self._page
        versions = self._own_versions(memory)
        last = versions[-1]
        if last.retracted and not last.event and (page.successors.get(last.id) == "" or self._is_pasted(memory)):
            page.successors.pop(last.id, None)
            page.typed_at[last.id] = self._revision
            turn_quotes.update(tx, tx.memory(last.id, retracted=False))
        unchanged = self._same(section, memory)
        new = None if unchanged else self._draft(_reworded(section, memory))
        wording = (new.text, new.heading or "") if new else (memory.text, memory.heading)
        newest = tx.reader.newest(last.id)
        if wording != (last.text, last.heading):
            if unchanged:
                self._undos.append(partial(self._undo_text, memory, last))
            else:
                self._brings_news |= wording not in [(each.text, each.heading) for each in versions]
                newest = self._revise(wording, memory, last)
        if newest is None or newest.project != page.project:
            return
        if newest.id in (memory.id, *self.added[-1:]) or newest.id in page.entries:
            self.on_page.append(newest.id)
        since, before = page.entries.get(memory.id, (0, ""))
        line = _REMARKS.sub("", line, 1) if line.startswith("(") else line
        if before and line and since <= self._revision and digest(line) != before and line != labels(newest):
            self._brings_news = True
            self._relabel(memory, newest, line)
        elif (
            line
            and page.typed_values.get(memory.id, digest(line)) != digest(line)
            and not (before and since <= self._revision)
        ):
            self._undos.append(partial(self._relabel, memory, newest, line))
        elif newest.id == memory.id and not before and not newest.event and not belongs(newest, page):
            tx.memory(newest.id, kind=kind_of(page))
        if newest.id != memory.id and line:
            page.typed_values[memory.id] = digest(line)

    def _own_versions(self, memory: Memory) -> list[Memory]:
        """Returns a memory, and the versions that saves of this file have made of it since."""
        versions = {memory.id: memory}
        while (key := self._page.successors.get(memory.id)) and key not in versions and self._tx.reader.node(key):
            versions[key] = memory = self._tx.reader.memory(key)
        return list(versions.values())

    def _relabel(self, shown: Memory, version: Memory, line: str) -> None:
        """Gives an entry the labels of its closing line, which has the id of the version that is `shown`."""
        newest = self._tx.reader.newest(version.id) or version
        given: dict[str, Any] = {"paths": [], "branch": "", "personal": False} | _read_labels(line)
        # Only a word makes a preference shared, since a line from an older release has neither.
        given["personal"] |= newest.personal and newest.kind == "preference" and "shared" not in line
        relabel(self._tx, newest, MemoryEdit(**given))
        self._page.typed_values[shown.id] = digest(line)

    def _undo_text(self, shown: Memory, last: Memory) -> None:
        self._revise((shown.text, shown.heading), shown, last, certain=not self._brings_news)

    def _is_pasted(self, memory: Memory) -> bool:
        """Tells whether a retracted entry was pasted back, and is not just on a page from before its retraction."""
        page = self._page
        adopted = self._document.stamp and not page.signature
        return self._revision >= page.revision and memory.id not in page.entries and not adopted

    def _revise(self, wording: tuple[str, str], shown: Memory, last: Memory, *, certain: bool = True) -> Memory | None:
        """Gives an entry a new text and heading, and returns that version, or None if it was stored beside another.

        `last` is the latest version that this file has had. If someone else has replaced that, or it is not `certain`
        that the editor knew it, both stay as a conflict.
        """
        tx, (text, heading) = self._tx, wording
        newest = tx.reader.newest(last.id)
        if newest and (newest.text, newest.heading) == wording:
            self._page.successors[last.id] = newest.id
            return newest
        if newest and newest.id == last.id and certain:
            rivals = tx.reader.conflicts(last.id) if shown.id != last.id else []
            # A rules file finds its entry by the `ref`, and links do too.
            fields = {"heading": heading, "certainty": newest.certainty, "ref": newest.ref, "source": SOURCE}
            made = revised = revise(tx, newest, _REASON, carried=(), text=text, **fields)
            self.added.append(made.id)
            # An editor that has not reloaded has not seen the other side of a conflict, so its edit settles nothing.
            theirs = tx.reader.newest(shown.id)
            newest = theirs if theirs and theirs.id in rivals else None
        else:
            new = self._draft(PageSection(heading, text), kind=last.kind, priority=last.priority, tags=list(last.tags))
            new.paths, new.branch, new.personal = list(last.paths), last.branch, last.personal
            made, revised = self._find_or_add(new), None
        self._page.successors[last.id] = made.id
        if newest and newest.id != made.id and newest.id not in tx.reader.conflicts(made.id):
            tx.link("conflicts_with", made.id, newest.id)
        return revised

    def _add(self, section: PageSection, **given: Any) -> None:
        about = [self._page.event] if self._tx.reader.node(self._page.event) else []
        for part in _items(section):
            self._find_or_add(self._draft(part, **{"kind": kind_of(self._page) or "note", "about": about} | given))

    def _draft(self, section: PageSection, **given: Any) -> NewMemory:
        heading = section.heading if section.text and section.heading else None
        text = section.text or section.heading
        return NewMemory(project=self._page.project, text=text, heading=heading, source=SOURCE, **given)

    def _find_or_add(self, new: NewMemory) -> Memory:
        duplicates = (m for m in self._tx.reader.with_text(new.project, new.text) if new.heading in (None, m.heading))
        # Two entries that differed only in a secret are still two.
        free = (m for m in duplicates if not (m.id in self.on_page and is_redacted(m.text)))
        if (memory := next(free, None)) is None:
            memory, self._brings_news = add_memory(self._tx, new), True
            self.added.append(memory.id)
        if memory.id in self.added or memory.id in self._page.entries:
            self.on_page.append(memory.id)
        return memory


def _reworded(section: PageSection, memory: Memory) -> PageSection:
    """Returns an edited entry without the heading that was only made up for the page."""
    heading, text = heading_and_text(memory)
    if memory.role or not section.heading:
        return PageSection(memory.heading, section.text)
    if memory.heading:
        return section
    if not text:
        return PageSection("", f"{section.heading}\n\n{section.text}".strip())
    if not section.heading.endswith(ELLIPSIS):
        return section
    before, after = heading.removesuffix(ELLIPSIS), section.heading.removesuffix(ELLIPSIS)
    return PageSection("", text.replace(before, after, 1) if section.text == text else section.text)


def _items(section: PageSection) -> list[PageSection]:
    """Splits a section into new memories. A plain list under no heading gives one for each line."""
    lines = [line for line in section.text.split("\n") if line.strip()]
    if not section.heading and all(line.startswith(("- ", "* ")) for line in lines):
        return [PageSection("", line[2:]) for line in lines if line[2:].strip()]
    return [section] if re.search(r"\w", section.heading + section.text) else []


def _read_labels(line: str) -> dict[str, Any]:
    if not line:
        return {}
    first, *tags = markup.one_line(line).split(" #")
    limits, first = _LIMIT.findall(first), _LIMIT.sub("", first)
    words = {word.casefold() for word in re.findall(r"\w+", first.rpartition(") ")[2])}
    found = {name: value for name, values in _LABELS.items() for value in values if value.casefold() in words}
    reach: dict[str, Any] = {"branch": named} if (named := dict(limits).get("on")) else {}
    reach |= {"paths": paths} if (paths := [path for word, path in limits if word == "in"]) else {}
    reach |= {"personal": "personal" in words} if words & {"personal", "shared"} else {}
    return {**found, **reach, "tags": [tag for tag in tags if tag.strip()]}


def _trimmed(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n")]


def _without_spaces(text: str) -> str:
    return "".join(text.split())
