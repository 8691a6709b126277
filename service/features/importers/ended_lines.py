"""Finds the lines of an imported Markdown file that no longer hold in the store, though the file still has them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.service.features.importers.entries import ImportEntry
from treering.service.features.importers.markdown_import import entries_of
from treering.service.features.importers.reconcile import derived_ids
from treering.service.memories.file_sources import source_keys
from treering.service.schemas.notes import EndedLines
from treering.service.text.markdown import without_comments
from treering.service.text.sanitize import clean

_NO_WORDS = re.compile(r"^\s*\d{1,9}[.)、]|[\W_]")


def find_ended_lines(reader: Reader, project: str, path: str, text: str) -> list[EndedLines]:
    """Returns the runs of lines whose entry was superseded, retracted or forgotten here.

    An entry's text is its lines without their markup, so the two are matched by their words. A line that is also part
    of an entry that holds is left alone.
    """
    seeds, lines = reader.id_seeds(project), text.split("\n")
    entries = [(entry, _ended_memory(reader, seeds, entry)) for entry in entries_of(reader, project, path, text)]
    if not any(memory for _, memory in entries):
        return []
    words = [_words(clean(line)) for line in lines]
    headings = [each for each, line in zip(words, lines, strict=True) if line.startswith("#")]
    ended: dict[str, Memory | None] = {}
    for entry, memory in entries:
        for line in filter(None, _words_of_lines(entry, headings if memory and memory.forgotten else [])):
            ended[line] = ended.get(line, memory) if memory else None
    runs: list[EndedLines] = []
    previous: Memory | None = None
    for number, line in enumerate(words, 1):
        if (memory := ended.get(line)) and previous and memory.id == previous.id:
            runs[-1].last = number
        elif memory:
            successor = None if memory.forgotten else reader.newest(memory.id)
            by = successor.id if successor else None
            runs.append(EndedLines(first=number, last=number, forgotten=memory.forgotten, superseded_by=by))
        if line in ended:
            previous = memory
    return runs


def _ended_memory(reader: Reader, seeds: Sequence[str], entry: ImportEntry) -> Memory | None:
    """Returns an entry's memory if that has ended, unless the file itself says so."""
    known = [reader.memory(each) for each in derived_ids(reader, seeds, entry)]
    own = [memory for memory in known if source_keys(memory) and memory.heading == entry.heading]
    if own:
        return None if entry.fields.get("retracted") or any(reader.is_current(each.id) for each in own) else own[0]
    return next((memory for memory in known if memory.forgotten), None)


def _words_of_lines(entry: ImportEntry, headings: list[str]) -> Iterator[str]:
    """Yields the words of each of an entry's lines, and of the one among `headings` that is its alone."""
    yield from map(_words, entry.text.split("\n"))
    if entry.owns_heading and (title := _words(entry.section)):
        yield min((heading for heading in headings if title in heading), key=len, default="")


def _words(line: str) -> str:
    return _NO_WORDS.sub("", without_comments(line) if "<!--" in line else line)
