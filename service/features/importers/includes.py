"""Finds the files that an agent loads because a rules file names them with `@path`."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from treering.graph.reader import Reader
from treering.service.features.importers.rules_scope import place_of
from treering.service.features.importers.source_paths import SourcePath
from treering.service.memories.file_sources import file_names, included_keys
from treering.service.text.markdown import without_comments

_FOLLOWS_INCLUDES = re.compile(r"(?:CLAUDE(?:\.local)?|GEMINI|QWEN)\.md")

FileText = tuple[SourcePath, str]  # a file, and all or part of its text


def find(reader: Reader, project: str, files: dict[SourcePath, str]) -> tuple[dict[str, SourcePath], list[str]]:
    """Maps the key of each included file to the rules file with which it is loaded, once `files` are imported.

    Also returns the keys of the files, other than these, that are no longer included by the same rules file.
    """
    stored, read = list(_stored_texts(reader, project)), {source.key for source in files}
    texts = [(source, without_comments(text)) for source, text in files.items() if "@" in text]
    found = _includers([*texts, *((source, text) for source, text in stored if source.key not in read)])
    kept = {(key, root.key) for key, root in found.items()}
    return found, [key for key, root in _includers(stored).items() if key not in read and (key, root.key) not in kept]


def _stored_texts(reader: Reader, project: str) -> Iterator[FileText]:
    """Yields the imported entries that may name another file, since an import may bring only that other file."""
    for memory in reader.members("with @", project):
        yield from ((SourcePath(key, name, key), memory.text) for key, name in file_names(memory).items())


def _includers(texts: Iterable[FileText]) -> dict[str, SourcePath]:
    """Follows the includes of each rules file. Of several that include a file, the one with the widest scope wins."""
    named: defaultdict[str, set[str]] = defaultdict(set)
    roots: set[tuple[str, bool, SourcePath]] = set()
    for source, text in texts:
        named[source.key] |= included_keys(source.key, text)
        if _FOLLOWS_INCLUDES.fullmatch(posixpath.basename(source.path)) and (place := place_of(source)):
            roots.add((place[0], source.name.endswith(".local.md"), source))
    found: dict[str, SourcePath] = {}
    for *_, root in sorted(roots):
        waiting = [root.key]
        while waiting:
            new = named[waiting.pop()] - found.keys()
            found |= dict.fromkeys(new, root)
            waiting += new
    return found
