"""The syntax of a page. An entry is a `##` heading, a text and a closing line that ends in the memory's id.

The closing line shows that an entry is whole, and that what follows it is another one. Stored text that looks like
structure is escaped with a backslash.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from treering.service.text.conflict_markers import is_marker
from treering.service.text.markdown import fenced_blocks

_FENCE_START = re.compile(r" {0,3}(?:```|~~~)")
_STRUCTURE = re.compile(r"\\*+ {0,3}(?:#{1,2}(?:[ \t]|$)|```|~~~|<!--)")
_HEADING = re.compile(r"(#{1,2})(?:[ \t]+(.*))?")
_CLOSING = re.compile(r"> (.*) \^(m\d{12})[ \t]*")
_END = re.compile(r"## Add below <!-- treering ([\w ]*) -->[ \t]*")
_FRONT = re.compile(r"---[ \t]*\n(.{0,20000}?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
# Each fence that is never closed costs another parse. After this many, the rest of a text counts as prose.
_UNCLOSED_FENCES = 8


@dataclass(frozen=True)
class PageSection:
    """A heading and the text below it."""

    heading: str = ""
    text: str = ""
    level: int = 0  # 0 for text that stands under no heading
    appended: bool = False  # it follows the page's end mark


@dataclass(frozen=True)
class PageBlock:
    """All that stands between two closing lines: an entry, and whatever was typed around it."""

    sections: list[PageSection]
    id: str = ""  # empty if no closing line follows
    labels: str = ""


@dataclass(frozen=True)
class PageDocument:
    """A parsed page: its front matter, its blocks and its end mark."""

    front: str
    blocks: list[PageBlock]
    stamp: list[str] | None  # the words of the end mark; None if the page lacks it, and so may be cut short


def entry(heading: str, text: str, labels: str, memory_id: str) -> str:
    """Returns the Markdown of one memory."""
    return "\n\n".join(filter(None, (f"## {heading}", escape(text), f"> {labels} ^{memory_id}")))


def page(parts: list[str], stamp: list[str]) -> str:
    """Joins the parts of a page and adds the end mark. As a heading, the mark survives deleting the last section."""
    return "\n\n".join([*filter(None, parts), f"## Add below <!-- treering {' '.join(stamp)} -->"]) + "\n"


def one_line(text: str) -> str:
    """Returns a text on one line, where it cannot pass for the end mark."""
    return " ".join(text.split()).replace("<!-- treering", "<!--treering")


def escape(text: str) -> str:
    """Puts a backslash before each line that would be read as a page's structure."""
    return "\n".join(
        f"\\{line}" if _is_special(line, fenced) else line for line, fenced in _with_fences(text.split("\n"))
    )


def front_matter(text: str) -> str:
    """Returns a page's front matter with its dashes, if any. Prose between two rules has no key, so it is not."""
    found = _FRONT.match(text)
    return found[0] if found and re.match(r"[\w -]+:|$", found[1] or "") else ""


def parse(text: str) -> PageDocument:
    """Splits a page into blocks and sections, and undoes `escape`."""
    front = front_matter(text)
    blocks: list[PageBlock] = []
    stamp: list[str] | None = None
    lines: list[str] = []
    for line in text[len(front) :].split("\n"):
        if closing := _CLOSING.fullmatch(line):
            blocks.append(PageBlock(_sections(lines, stamp is not None), closing[2], closing[1]))
        elif end := _END.fullmatch(line):
            blocks.append(PageBlock(_sections(lines, stamp is not None)))
            stamp = end[1].split()
        else:
            lines.append(line)
            continue
        lines = []
    return PageDocument(front, [*blocks, PageBlock(_sections(lines, stamp is not None))], stamp)


def _sections(lines: list[str], appended: bool) -> list[PageSection]:
    found: list[tuple[str, int, list[str]]] = [("", 0, [])]
    for line, fenced in _with_fences(lines):
        if not fenced and (heading := _HEADING.fullmatch(line)):
            found.append(((heading[2] or "").strip(), len(heading[1]), []))
        else:
            found[-1][2].append(line[1:] if line.startswith("\\") and _is_special(line, fenced) else line)
    sections = (PageSection(heading, "\n".join(body).strip(), level, appended) for heading, level, body in found)
    return [section for section in sections if section.heading or section.text]


def _is_special(line: str, fenced: bool) -> bool:
    bare = line.lstrip("\\")
    anywhere = _CLOSING.fullmatch(bare) or _END.fullmatch(bare) or is_marker(bare)
    return bool(anywhere or (not fenced and _STRUCTURE.match(line)))


def _with_fences(lines: list[str]) -> Iterator[tuple[str, bool]]:
    """Yields each line, and whether it belongs to a fenced code block.

    In a page, a fence is indented by three spaces at most, and one that is never closed is prose, or it would swallow
    the entries after it.
    """
    numbers = [number for number, line in enumerate(lines) if _FENCE_START.match(line)]
    fenced: set[int] = set()
    for _ in range(_UNCLOSED_FENCES):
        blocks = fenced_blocks("\n".join(lines[number] for number in numbers))
        for block in blocks:
            if block.closed:
                fenced.update(range(numbers[block.lines[0]], numbers[block.lines[-1]] + 1))
        if not blocks or blocks[-1].closed:
            break
        numbers = numbers[blocks[-1].lines[0] + 1 :]
    return ((line, number in fenced) for number, line in enumerate(lines))
