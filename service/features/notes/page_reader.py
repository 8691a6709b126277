"""Reads a page that someone has saved, and applies its edits to the store."""

from __future__ import annotations

import codecs
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from treering.errors import InvalidInput, TreeringError
from treering.service.base import limits
from treering.service.base.home import Home
from treering.service.base.text_files import decode
from treering.service.features.notes import disk, markup
from treering.service.features.notes.event_edits import EventEdits, named_event
from treering.service.features.notes.layout import path_of
from treering.service.features.notes.markup import PageBlock, PageDocument
from treering.service.features.notes.memory_edits import SOURCE, MemoryEdits, revision_of
from treering.service.features.notes.page_index import INDEX_PAGE, NotePage, PageIndex
from treering.service.features.notes.page_renderer import PageRenderer
from treering.service.memories.auto_link import AutoLinker
from treering.service.schemas.fields import describe
from treering.service.store.store import Store
from treering.service.text.conflict_markers import refuse_conflict_markers
from treering.service.text.sanitize import clean

log = logging.getLogger("treering")

REFUSED_SUFFIX = ".refused.txt"


class PageReader:
    """Decodes and parses a saved page, and hands it to `EventEdits` and `MemoryEdits`."""

    def __init__(
        self,
        store: Store,
        home: Home,
        linker: AutoLinker,
        index: PageIndex,
        renderer: PageRenderer,
        event_edits: Callable[[NotePage, PageDocument], EventEdits],
    ) -> None:
        self._store, self._home, self._linker = store, home, linker
        self._index, self._renderer, self._event_edits = index, renderer, event_edits
        # By project and name, why a page with conflict markers is neither read nor written.
        self.conflicted: dict[tuple[str, str], str] = {}

    def read(self, page: NotePage, signature: str, wait_if_incomplete: bool) -> list[NotePage]:
        """Applies a page's edits and returns the pages to write again, or none if the save may still be going on.

        An empty `signature` means that the file is gone, which removes nothing from the store.
        """
        path, touched = path_of(self._home, page), [page]
        if not signature:
            self.conflicted.pop((page.project, page.name), None)
        if signature:
            self._store.catch_up()  # an edit is weighed against what other nodes have written
            with path.open("rb") as file:
                data = file.read(limits.BODY_BYTES)
            if disk.signature(path) != signature:
                return []
            text = data.decode(errors="replace")
            try:
                text, encoding = self._decode(data, page)
                if self._is_conflicted(page, text):
                    return []
                document = markup.parse(text)
                if wait_if_incomplete and document.stamp is None and page.signature:
                    return []
                touched += self._apply(page, text, document, encoding)
            except (TreeringError, ValidationError) as error:
                if isinstance(error, TreeringError) and error.status >= 500:  # the store's fault, so it is read again
                    raise
                cause = describe(error.errors()) if isinstance(error, ValidationError) else str(error)
                if not (page.entries or page.event or page.name == INDEX_PAGE):
                    log.warning("In the notes, %s was not taken in: %s", str(page), error)
                    page.signature = signature
                    self._index.mark_unsaved(page)
                    return []
                self._set_aside(path, text, cause)
                log.warning("An edit of %s was refused, and is kept beside it as *%s.", str(page), REFUSED_SUFFIX)
        page.signature = signature
        return touched

    def _is_conflicted(self, page: NotePage, text: str) -> bool:
        """Such a page keeps its old signature, so it counts as an unread edit, which is never overwritten."""
        key = page.project, page.name
        try:
            refuse_conflict_markers(text, page.name)
        except InvalidInput as error:
            if key not in self.conflicted:
                log.warning("In the notes, %s has merge conflict markers, and is left alone.", str(page))
            self.conflicted[key] = str(error)
            return True
        self.conflicted.pop(key, None)
        return False

    def _decode(self, data: bytes, page: NotePage) -> tuple[str, str]:
        """Returns a page's text, and the encoding that may have lost characters from it.

        The detector misreads a page that has few non-ASCII words or one damaged byte, and every entry with such a word
        would then be superseded by nonsense. So a legacy encoding is checked against the text that the page was given.
        """
        with suppress(UnicodeDecodeError):
            # This decoder holds back a last character that an unfinished save has cut in two.
            data = codecs.getincrementaldecoder("utf-8")().decode(data).encode()
        readings = [(data.decode(name, "replace").replace("\r\n", "\n"), name) for name in ("utf-8", "gbk", "cp1252")]
        try:
            decoded = decode(data, page.name)
            if not decoded.warning:
                return decoded.text, "utf-8"
            readings.insert(0, (decoded.text, "gbk" if "gb18030" in decoded.warning else "utf-8"))
        except InvalidInput:
            if b"\0" in data:
                raise
        written = _lines_and_ideographs(self._renderer.render(page).text)
        return max(readings, key=lambda reading: len(written & _lines_and_ideographs(reading[0])))

    def _apply(self, page: NotePage, text: str, document: PageDocument, encoding: str) -> list[NotePage]:
        index = self._index
        if page.name == INDEX_PAGE:
            added = [section for block in document.blocks for section in block.sections if section.appended]
            page, document = NotePage(page.project, "facts.md"), PageDocument("", [PageBlock(added)], [])
        touched = self._adopt_event(page, document)
        with self._store.read() as reader:
            if page.event and not reader.node(page.event):
                return touched
        if page.event and document.stamp is None:
            if self._renderer.render(page).text.startswith(text.rstrip()):
                return touched
            if named_event(document.front):
                raise InvalidInput("Its last line is missing, so it may have been cut short.")
        copied = not page.event and index.page_of(named_event(document.front))
        if copied and document.stamp:
            document = replace(document, blocks=[block for block in document.blocks if not block.id])
        if text.strip() and (page.event or page.name.startswith("events/")):
            event = self._event_edits(page, document)
            event.apply()
            document = event.rest
        elsewhere = self._held_elsewhere(page, document)
        with self._store.transaction("edit notes", SOURCE) as tx:
            edits = MemoryEdits(tx, page, document, encoding, elsewhere)
            edits.apply()
            movable = [key for key in edits.on_page if not tx.reader.memory(key).event]
        if index.find(page.project, page.name) is page:
            page.revision = max(page.revision, revision_of(document))
            for memory_id in edits.retracted:
                index.remove(memory_id)
            for memory_id in movable:
                if (old := index.page_of(memory_id)) is not page:
                    index.put(memory_id, page)
                    touched += [old] if old else []
            page.entries = {key: page.entries[key] for key in edits.on_page if key in page.entries} | page.entries
        self._linker.index_and_link(edits.added)
        return touched

    def _adopt_event(self, page: NotePage, document: PageDocument) -> list[NotePage]:
        """Follows an event's page that was renamed or moved. Returns the pages that this changes."""
        index, event_id = self._index, named_event(document.front)
        with self._store.read() as reader:
            event, old = reader.find_event(event_id), index.page_of(event_id)
        if page.event or event is None or event.project != page.project or (old and self._holds(old, event_id)):
            return []
        index.show_event(event_id, page)
        if old is None:
            return []
        old.event = ""
        for memory_id in list(old.entries):
            index.put(memory_id, page)
        with self._store.read() as reader:
            return [old, *index.pages_linking_to(reader, event_id)]

    def _held_elsewhere(self, page: NotePage, document: PageDocument) -> set[str]:
        places = ((block.id, self._index.page_of(block.id)) for block in document.blocks)
        return {key for key, other in places if other and other is not page and self._holds(other, key)}

    def _holds(self, page: NotePage, node_id: str) -> bool:
        with suppress(OSError):
            return node_id.encode() in path_of(self._home, page).read_bytes()
        return False

    def _set_aside(self, path: Path, text: str, cause: str) -> None:
        """Saves a refused edit beside its page, which is about to be written again."""
        aside = path.with_name(path.stem + REFUSED_SUFFIX)
        earlier = aside.read_text("utf-8", "replace") if aside.exists() else ""
        note = clean(f"This version of {path.name} was not taken in whole. {cause}\n\n{text}")
        disk.replace(aside, f"{note}\n\n{earlier}", disk.signature(aside))


def _lines_and_ideographs(text: str) -> set[str]:
    """Returns the pieces of a text that a wrong decoding is unlikely to produce by chance."""
    return {*text.split("\n"), *re.findall(r"[\u4e00-\u9fff]", text)}
