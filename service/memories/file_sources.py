"""Says which imported files a memory comes from."""

from __future__ import annotations

import posixpath
import re

from treering.graph.model import Event, Memory
from treering.graph.reader import Reader

# A memory's `source` lists the files that hold it now, so that one file cannot retract what another still says.
SOURCE_PREFIX = "file:"
SOURCE_SEPARATOR = " | "
# The last part of a decision record's text. Supersede links are read from it again when other records arrive.
STATUS_MARK = "\n\n## Status\n\n"
_INCLUDE = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@([\w./-]*\w)", re.DOTALL)


def source_keys(memory: Memory) -> list[str]:
    """Returns the keys of the files that hold a memory now."""
    source = memory.source or ""
    return source.removeprefix(SOURCE_PREFIX).split(SOURCE_SEPARATOR) if source.startswith(SOURCE_PREFIX) else []


def from_files(reader: Reader, project: str) -> list[Memory]:
    """Returns a project's memories that some file holds now."""
    return reader.members("from", project, SOURCE_PREFIX.removesuffix(":"))


def file_names(memory: Memory) -> dict[str, str]:
    """Maps the key of each file that holds a memory to its path in its repository, which the key has after a prefix."""
    keys, name = source_keys(memory), document_of(memory)
    prefix = next((key.removesuffix(name) for key in keys if key.endswith(name)), "")
    return {key: key.removeprefix(prefix) for key in keys}


def included_keys(key: str, text: str) -> set[str]:
    """Returns the keys of the files that a file's text names with `@path`, outside code."""
    folder = posixpath.dirname(key)
    return {posixpath.normpath(posixpath.join(folder, path)) for path in _INCLUDE.findall(text) if path}


def document_of(node: Event | Memory | None) -> str:
    """Returns the name of the file that a node is a passage of, or "" if it is none."""
    if not (isinstance(node, Memory) and (keys := source_keys(node))):
        return ""
    return (node.ref or keys[0]).partition("#")[0]
