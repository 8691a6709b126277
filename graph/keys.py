"""The keys by which titles, texts, `[[wiki links]]` and paths are looked up."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from treering.graph.model import Event, Memory

_LINK = re.compile(r"\[\[(?! )([^\[\]|\n]{1,300})(?:\|[^\[\]\n]{0,300})?\]\]")
_CODE_IN_LINK = re.compile(r"\[\[[^\[\]]{0,600}`")
_HEADING_MARKS = re.compile(r"^#+ +(?:\[P[012]\] *)?")
_TITLE_CHARS = 120
# Stands for the name of a link with code inside it, which only a Markdown parser can tell.
ANY_NAME = "`"


class WikiLink(NamedTuple):
    """A wiki link as it was written, and the file and name that it is looked up by."""

    written: str
    file: str  # as a key; empty if none is named
    name: str  # the section or the title, as a key


def title_key(title: str) -> str:
    """Returns a key that is equal for titles that differ only in case or spacing."""
    return " ".join(title.casefold().split())


def text_key(text: str) -> str:
    """Returns a key that is equal for texts that differ only in case, spacing or a final full stop."""
    return title_key(unicodedata.normalize("NFKC", text)).rstrip(".!。 ")


def wiki_links(text: str) -> Iterator[WikiLink]:
    """Yields the distinct wiki links in a text, even those in its code."""
    for written in dict.fromkeys(_LINK.findall(text)):
        file, mark, section = written.partition("#")
        yield (
            WikiLink(written, _stem(file), _key(section.lstrip("^"))) if mark else WikiLink(written, "", _key(written))
        )


def linked_names(text: str) -> set[str]:
    """Returns the names that a text may link to."""
    if "[[" not in text:
        return set()
    return {link.name or link.file for link in wiki_links(text)} | ({ANY_NAME} if _CODE_IN_LINK.search(text) else set())


def names_of(node: Event | Memory) -> Iterator[str]:
    """Yields the keys under which a link may name a node."""
    if isinstance(node, Event):
        yield _key(node.title)
        return
    if node.heading:
        yield _key(node.heading)
    first = node.text[: _TITLE_CHARS + 1].partition("\n")[0]
    if 0 < len(first) <= _TITLE_CHARS:
        yield _key(_HEADING_MARKS.sub("", first))
    if node.ref:
        yield from (_key(node.ref), _key(node.ref.partition("#")[2]) or file_of(node))


def file_of(node: Event | Memory) -> str:
    """Returns the key of the file that a node's `ref` names."""
    return _stem((node.ref or "").partition("#")[0])


def _stem(path: str) -> str:
    return _key(path.replace("\\", "/").rpartition("/")[2])


def _key(name: str) -> str:
    return title_key(name).removesuffix(".md").rstrip(".。:：")
