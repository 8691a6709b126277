"""Makes supersede links between imported entries. They are read from stored text, so either side may come first."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from treering.errors import Conflict
from treering.graph import rules
from treering.graph.model import Memory
from treering.graph.state import title_key
from treering.graph.transaction import Transaction
from treering.service.features.importers import adr, adr_status, memory_files
from treering.service.features.importers.local_changes import was_superseded_or_restored_here
from treering.service.memories.file_sources import STATUS_MARK, document_of, from_files, source_keys
from treering.service.schemas.imports import ImportProblem
from treering.service.store.link_index import links_in
from treering.service.store.store import Store
from treering.service.text.sanitize import clean

_VERB = r"(?:super[sc]ed|replac|overrid|obsolet|deprecat)"
_ASIDE = r"(?: ?\([^()\n]{0,80}\))?(?: on [\d-]{8,10})?"
_PASSIVE = rf"{_VERB}(?:ed|den)\**{_ASIDE}[ _-](?:by|in favou?r of)"
_IN_STATUS = re.compile(
    rf"(?P<old>{_PASSIVE}|被(?=.{{1,200}}(?:取代|替代)))|(?P<new>{_VERB}es\b|(?:取代|替代)了?(?=[ :：\[Aa\d]))"
    r"|\b(?:amend|extend|complement|complet|clarifi|refin|relat)(?:e?s|ed)\b",
    re.IGNORECASE,
)
# Elsewhere the record must be the subject: "B supersedes A" may be said in C.
_IN_BODY = re.compile(
    r"(?:^[-*> ]{0,6}|\bwe |\bthis (?:(?:adr|decision|record|proposal|document) )?)(?:hereby |is )?"
    rf"(?:(?P<old>{_PASSIVE})|(?P<new>super[sc]edes?\b|(?:replaces|overrides)(?= \[?ADR)))",
    re.IGNORECASE | re.MULTILINE,
)
_HEDGED = re.compile(
    r"\b(?:not|partial?ly|partially|partly|in part|may|might|will|would)\b[\w *]{0,15}$|部分$", re.IGNORECASE
)
_REFERENCE = re.compile(
    r"\[(?P<label>[^\[\]]{0,200})\](?:\((?P<target>[^()\s]{1,300})\))?|(?P<file>[\w.-]{1,200}\.md)\b"
    rf"|(?:{adr.PREFIX}|#)?(?P<number>\d{{1,8}})(?!-?\d)",
    re.IGNORECASE,
)
_GAP = re.compile(r"(?:[\s,:：、&*`|和与-]|and\b|the\b|decision\b|ADRs\b){0,40}", re.IGNORECASE)
_LABEL_NUMBER = re.compile(rf"\W?(?:{adr.PREFIX})?(\d{{1,8}})\b", re.IGNORECASE)


class SupersedeClaim(NamedTuple):
    """What a memory's text says about its relation to another memory."""

    other: Memory
    role: str | None  # the claimant is the "old" or the "new" one, or they are only related
    reason: str = ""


class SupersedeLinker:
    """Finds what a project's imported memories say they replace or are replaced by, and links them."""

    def __init__(self, store: Store, tx: Transaction, project: str) -> None:
        self._store, self._tx = store, tx
        # In the order of the files, so that the result does not depend on the order of imports.
        self._imported = sorted(from_files(tx.reader, project), key=lambda memory: memory.ref or "")
        self._named: dict[tuple[str, str | int | None], list[Memory]] = {}
        for memory in self._imported:
            for title in {memory.heading, (memory.ref or "").partition("#")[2]}:
                self._named.setdefault(("#", title_key(title)), []).append(memory)
            for key in source_keys(memory) if adr.TAG in memory.tags else ():
                folder, name = posixpath.split(adr.record_path(key))
                handles = [(folder, name), (folder, adr.record_number(name)), ("*", name)]
                if "#" in (memory.ref or ""):  # one of several records in its file
                    handles = [(folder, adr.record_number(memory.heading.partition("/")[0]))]
                for handle in handles:
                    self._named.setdefault(handle, []).append(memory)

    def link(self, added: set[str]) -> list[ImportProblem]:
        """Makes the supersessions those that the files state, and returns the ones that would close a cycle."""
        tx, problems = self._tx, []
        claims = [(memory, claim) for memory in self._imported for claim in self._claims(memory)]
        stated: dict[str, tuple[Memory, str]] = {}
        # A record knows best what replaced it.
        for memory, (other, role, reason) in sorted(claims, key=lambda pair: pair[1].role != "old"):
            old, new = (memory, other) if role == "old" else (other, memory)
            last = new
            while last.id in stated:
                last = stated[last.id][0]
            replaces = role == "old" or (role == "new" and not {"proposed", "rejected"} & set(new.tags))
            # Of several successors one takes its place, and leads to the others.
            source, target = (stated[old.id][0], new) if replaces and old.id in stated else (memory, other)
            if not replaces or old.id in stated:
                if source.id != target.id and {source.id, target.id} & added:
                    tx.link("links_to", source.id, target.id)
            elif last.id != old.id:
                stated[old.id] = new, clean(reason or f"{posixpath.basename(document_of(memory))} says so")
            elif old.id != new.id:
                message = f"its supersede link to {other.ref} would close a cycle"
                problems.append(ImportProblem(file=document_of(memory), line=None, message=message))
        changed = [old for old in self._imported if self._has_to_change(old, stated.get(old.id, (None,))[0])]
        for old in changed:
            if edge := tx.reader.supersession(old.id):
                tx.unlink("supersedes", edge.source, old.id)
                tx.memory(old.id, retracted=_says_it_has_ended(old))
        for old in (old for old in changed if old.id in stated):
            with suppress(Conflict):  # it was reversed in Treering
                rules.supersede(tx, old, *stated[old.id])
                tx.memory(old.id, retracted=False)
        return problems

    def _has_to_change(self, old: Memory, wanted: Memory | None) -> bool:
        """Tells whether a memory has another successor than its files say. Edits of the successor are passed over."""
        reader, found = self._tx.reader, None
        while edge := reader.supersession((found or old).id):
            if (found := reader.memory(edge.source)).forgotten:
                return False
            if source_keys(found):
                break
        is_same = (found and found.id) == (wanted and wanted.id)
        return not (is_same or was_superseded_or_restored_here(self._store, old.id))

    def _claims(self, memory: Memory) -> Iterator[SupersedeClaim]:
        if adr.TAG in memory.tags:
            body, _, status = memory.text.replace("\xa0", " ").rpartition(STATUS_MARK)
            for text, cue in (status, _IN_STATUS), (body, _IN_BODY):
                for found in cue.finditer(text):
                    role = None if _HEDGED.search(text[max(found.start() - 30, 0) : found.start()]) else found.lastgroup
                    yield from (SupersedeClaim(other, role) for other in self._referenced(memory, text, found.end()))
        elif "[[" in memory.text:
            for line in filter(memory_files.SUPERSEDED.match, memory.text.split("\n")):
                for link in links_in(line)[:1]:
                    named = [m for m in self._named.get(("#", link.name), []) if m.id != memory.id]
                    in_file = [m for m in named if title_key(posixpath.basename(document_of(m))) == f"{link.file}.md"]
                    reason = re.sub(r"^\W*\d{4}-\d\d-\d\d", "", line.partition("]]")[2]).strip(" )）—–-:：*")
                    yield from (SupersedeClaim(other, "old", reason) for other in (in_file or named)[-1:])

    def _referenced(self, memory: Memory, text: str, at: int) -> Iterator[Memory]:
        """Yields the records that the text lists from `at` on. A number means one in the same folder."""
        folders = [posixpath.dirname(adr.record_path(key)) for key in source_keys(memory)]
        while (gap := _GAP.match(text, at)) and (found := _REFERENCE.match(text, gap.end())):
            at = found.end()
            target = unquote(found["target"] or found["file"] or "").partition("#")[0].rstrip("/")
            name, label = posixpath.basename(target), _LABEL_NUMBER.match(found["label"] or found["number"] or "")
            numbers = [n for n in (adr.record_number(name), int(label[1]) if label else None) if n is not None]
            handles: list[tuple[str, str | int]] = [(folder, name) for folder in (*folders, "*")]
            handles += [(folder, number) for number in numbers for folder in folders]
            yield from next((self._named[handle][-1:] for handle in handles if handle in self._named), ())


def _says_it_has_ended(memory: Memory) -> bool:
    if adr.TAG in memory.tags:
        return not set(adr_status.ENDED).isdisjoint(memory.tags)
    return any(map(memory_files.SUPERSEDED.match, memory.text.split("\n")))
