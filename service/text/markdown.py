"""Reads Markdown with a CommonMark parser: where a text has code, and a file's front matter, sections and blocks."""

from __future__ import annotations

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import yaml
from markdown_it import MarkdownIt

_FRONT_LINE = re.compile(r"([\w-]{1,60}) ?[:：](.*)")
# Pasted text has no-break spaces where Markdown needs plain ones.
_LINE_START = re.compile(r"^[ \xa0]*(?:(?:#{1,6}|[-*+]|\d{1,9}\.)\xa0)?", re.MULTILINE)
# `Name: value` as a paragraph, a list item or a row of a table writes it, with or without emphasis.
_PROPERTY = re.compile(
    r"^(?:[^\w\n]|_){0,8}(\w[\w /-]{0,24}?)[*_ ]*+(?:[:：][*_ ]*+\|?|\|)[*_ ]*+([^|\n]+)", re.MULTILINE
)
_NEXT_PROPERTY = re.compile(r" [|·•] (?=[*_]*\w[\w ]{0,24}[*_]*[:：])")  # on the same line
_COMMENT_OR_CODE = re.compile(
    r"(`+)[^`\n]+\1|<!--(?:(?!<!--).)*?-->|^\[(?://|comment)\]: (?:#|<>)[^\n]*", re.DOTALL | re.MULTILINE
)
_FRONT_CHARS = 20_000
_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
# Typed and pasted text is indented at random, so this parser knows no lists, quotes, HTML or indented code.
_CODE_PARSER = MarkdownIt("zero").enable(["fence", "backticks"]).disable(["normalize", "inline"])


class FencedBlock(NamedTuple):
    """A fenced code block. `text[start:end]` is its whole lines, both fences included, less the last line break."""

    start: int
    end: int
    lines: range  # indexes into `text.split("\n")`, both fences included
    marker: str  # the backticks or tildes that open it
    info: str  # what follows them, usually a language
    content: str
    closed: bool  # a block that is never closed runs to the end of the text


def fenced_blocks(text: str) -> list[FencedBlock]:
    """Finds the fenced code blocks of a text. As in CommonMark, but a fence may be indented by any amount."""
    if "```" not in text and "~~~" not in text:
        return []
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    blocks = []
    for token in _CODE_PARSER.parse("".join(line.strip() + "\n" for line in lines)):
        if token.type == "fence" and token.map:
            first, after = token.map
            inside = lines[first + 1 : first + 1 + token.content.count("\n")]
            closed = len(inside) + 2 == after - first
            start, end = starts[first], starts[after] - 1
            info, content = token.info.strip(), "\n".join(inside)
            blocks.append(FencedBlock(start, end, range(first, after), token.markup, info, content, closed))
    return blocks


def fenced_lines(text: str) -> set[int]:
    """Returns the indexes into `text.split("\\n")` of the lines of fenced code blocks, the fences included."""
    return {line for block in fenced_blocks(text) for line in block.lines}


def without_code(text: str, replacement: str = " ", *, shortest_span: int = 1) -> str:
    """Replaces each fenced block, and each inline code span that is quoted by at least `shortest_span` backticks."""
    blocks = fenced_blocks(text)
    starts, ends = [0, *(block.end for block in blocks)], [*(block.start for block in blocks), len(text)]
    prose = (text[start:end] for start, end in zip(starts, ends, strict=True))
    return replacement.join(_without_spans(piece, replacement, shortest_span) for piece in prose)


def without_comments(text: str) -> str:
    """Removes the comments that are not in code: HTML's, and those written as `[//]: # (text)`."""
    code = [range(block.start, block.end) for block in fenced_blocks(text)]
    return _COMMENT_OR_CODE.sub(lambda at: at[0] if at[1] or any(at.start() in each for each in code) else "", text)


def _without_spans(prose: str, replacement: str, shortest: int) -> str:
    if "`" * shortest not in prose:
        return prose
    return "".join(
        replacement if len(token.markup) >= shortest else token.markup + token.content + token.markup
        for token in _CODE_PARSER.inline.parse(prose, _CODE_PARSER, {}, [])
    )


class MarkdownBlock(NamedTuple):
    """A top-level paragraph, list, table or code block, exactly as it was written."""

    type: str  # markdown-it's name for it
    text: str
    items: list[str]  # of a list


@dataclass
class MarkdownSection:
    """A heading and the blocks that stand directly under it."""

    level: int  # 0 for what precedes the first heading
    path: tuple[str, ...]  # the headings above it, then its own
    blocks: list[MarkdownBlock] = field(default_factory=list)
    has_subsections: bool = False

    @property
    def title(self) -> str:
        """The section's own heading."""
        return self.path[-1] if self.path else ""

    @property
    def body(self) -> str:
        """The section's blocks as one text."""
        return "\n\n".join(block.text for block in self.blocks)

    @property
    def with_heading(self) -> str:
        """The section as Markdown, with its heading."""
        return f"{'#' * self.level} {self.title}\n\n{self.body}".strip()


class MarkdownDocument(NamedTuple):
    """A file's front matter, with keys in lower case, and its sections in order."""

    front: dict[str, str]
    sections: list[MarkdownSection]

    def front_lines(self, *without: str) -> str:
        """Renders the front matter as `key: value` lines, except for the keys given."""
        return "\n".join(f"{key}: {value}" for key, value in self.front.items() if value and key not in without)

    def properties(self) -> dict[str, str]:
        """Returns what the front matter, and the lines, tables and one-line sections near the top, say of the file."""
        pairs = list(self.front.items())
        for section in self.sections[:4]:
            # Under the title, even a code block may be a header. Further down it is an example.
            for block in (b for b in section.blocks[:8] if section.level < 2 or b.type not in ("fence", "code_block")):
                text = _as_lines(block.text[:4_000])
                rows = [row.strip().strip("|").split("|") for row in text.split("\n")]
                if block.type == "table" and len(rows) == 3:  # the names may be its header
                    pairs += zip(rows[0], rows[2], strict=False)
                if block.type != "table" or len(rows[0]) == 2:
                    pairs += _PROPERTY.findall(_NEXT_PROPERTY.sub("\n", text))
            pairs += _PROPERTY.findall(section.title) if section.level > 1 else []
            pairs += [(section.title, section.body)] if "\n" not in section.body else []
        pairs = [(each, value) for name, value in pairs for each in re.split(r"[/(（]", name)]  # in two languages
        named = ((" ".join(re.findall(r"[^\W_]+", name.lower())), value.strip("*_ ")) for name, value in pairs)
        return dict(reversed([(name, value) for name, value in named if value]))


def _as_lines(block: str) -> str:
    """Writes the rows of an HTML table, and the terms of a definition list, as lines of `name: value`."""
    rows = re.sub(r"</t[dh]>\s*<t[dh][^<>]*>|\n: ", ": ", block).replace("</tr>", "\n")
    return re.sub(r"</?(?:table|tbody|t[rdh]|b|strong)\b[^<>]*>", "", rows)


def parse_markdown(text: str) -> MarkdownDocument:
    """Splits a Markdown text into its front matter and its sections."""
    text = _LINE_START.sub(lambda start: start[0].replace("\xa0", " "), text)
    front, lines = _front_matter([line.rstrip() for line in text.split("\n")])
    tokens = _PARSER.parse("\n".join(lines))
    sections = [MarkdownSection(0, ())]
    above: list[MarkdownSection] = []
    done = 0

    def keep_until(line: int) -> None:
        """Keeps the lines that gave no token, which are link definitions."""
        if passed := "\n".join(lines[done:line]).strip():
            sections[-1].blocks.append(MarkdownBlock("definition", passed, []))

    for position, token in enumerate(tokens):
        if token.map is None or token.level > 1 or (token.level and token.type != "list_item_open"):
            continue
        written = "\n".join(lines[slice(*token.map)]).strip("\n")
        if token.level:
            sections[-1].blocks[-1].items.append(written)
            continue
        keep_until(token.map[0])
        done = token.map[1]
        if token.type == "heading_open":
            level = int(token.tag[1])
            above = [section for section in above if section.level < level]
            for section in above:
                section.has_subsections = True
            title = " ".join(tokens[position + 1].content.split())
            above.append(MarkdownSection(level, (*(section.title for section in above), title)))
            sections.append(above[-1])
        elif token.type != "hr":
            sections[-1].blocks.append(MarkdownBlock(token.type.removesuffix("_open"), written, []))
    keep_until(len(lines))
    return MarkdownDocument(front, sections)


def _front_matter(lines: list[str]) -> tuple[dict[str, str], list[str]]:
    if lines[0] == "+++" and "+++" in lines[1:]:
        end = lines.index("+++", 1)
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            table = tomllib.loads("\n".join(lines[1:end]))
            listed = {key.lower(): value if isinstance(value, list) else [value] for key, value in table.items()}
            return {key: ", ".join(map(str, values)) for key, values in listed.items()}, lines[end + 1 :]
    end = next((n for n in range(1, len(lines)) if lines[n] in ("---", "...")), 0) if lines[0] == "---" else 0
    inside = [line for line in lines[1:end] if line and not line.startswith("#")]
    if not inside or not _FRONT_LINE.match(inside[0]) or sum(map(len, inside)) > _FRONT_CHARS:
        return {}, lines
    # Field by field, because one value that is not YAML (`globs: *.ts`) is common and must not cost the others.
    fields: list[tuple[str, list[str]]] = []
    for line in inside:
        if found := _FRONT_LINE.match(line):
            fields.append((found[1].lower(), [found[2]]))
        else:
            fields[-1][1].append(line)
    return {key: _value("\n".join(written)) for key, written in fields}, lines[end + 1 :]


def _value(written: str) -> str:
    try:
        value = yaml.load(f"value: {written}", yaml.BaseLoader)["value"]
    except (yaml.YAMLError, RecursionError):
        value = None
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    is_cut = re.search(r" #\S", written)  # YAML takes a tag or an issue's number for a comment
    return " ".join((value if isinstance(value, str) and not is_cut else written).split()).strip("{} ")
