"""Reads CLAUDE.md, AGENTS.md and similar rules files, as one entry for each rule."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from treering.service.features.importers.entries import ImportEntry, guess_kind, heading_day, parse_tags
from treering.service.text.markdown import MarkdownBlock, MarkdownDocument, MarkdownSection, without_code

_PATH = re.compile(
    r"(?:^|[/.])(?:memory|conventions|rules|(?:copilot-)?instructions)(?:\.\w{1,20})?\.md$"
    r"|(?-i:CLAUDE|AGENTS|GEMINI|QWEN|MEMORY)[^/]{0,40}\.md$"
    r"|\.mdc$|\.\w{1,20}rules(?:$|/)|/(?:rules|steering)/[^/]{1,255}$",
    re.IGNORECASE,
)
_EMPTY_TITLE = re.compile(r"(?:claude|agents?|gemini|memory)(?:\.md)?", re.IGNORECASE)
_MARKER = re.compile(r" {0,3}(?:[-*+]|\d{1,9}[.)])(?:[ \t]+|$)")
_TYPED_BULLET = re.compile(r"^(?:[•·●▪]|\d{1,3}、)[ \t]*", re.MULTILINE)
_STEPS = re.compile(r"\b(?:steps?|workflow|process|flow|order|how to|releas\w+)\b|步骤|流程|顺序", re.IGNORECASE)
_EMPHATIC = re.compile(r"[^\w`~\"]{0,8}(?:\[P0\]|CRITICAL\b|NEVER\b|严禁|绝对禁止)")
_INCLUDES = re.compile(r"(?:@\S+\s*)+")
# A line that stands for a heading, and front matter that has slipped into the text.
_LABEL = re.compile(r"[^\W\d][\w/&-]*(?: [A-Z&][\w/&-]*){0,3}", re.ASCII)
_STRAY_FRONT = re.compile(r"(?:description:.*\s)?(?:globs|alwaysApply):")
# The lines that open and close a bracket or a template string, in code that has no fence.
_OPENS, _CLOSES = re.compile(r"(?:[{\[(]|= ?`)$", re.MULTILINE), re.compile(r"^\s*(?:[}\])]|`;?$)", re.MULTILINE)
# How a paragraph of such code begins: with a declaration, an assignment, a call or a decorator.
_STATEMENT = re.compile(
    r"(?:import|export|const|let|var|async|def|class|function|interface|type|return) [^\n]*[=({;]"
    r"|(?:from [\w.]+ )?import [\w.]+(?:(?:,| as) \w+)*$|[a-z_][\w.]* += |[a-z_][\w.]*\(.*[(){;,]$|@[\w.]+\(",
    re.MULTILINE,
)
_MARKUP = re.compile(r"</?[\w-]+(?: [^<>]*)?>|\[?!\[[^\]]*\]\([^)]*\)(?:\]\([^)]*\))?")
_CODE_CHARS = 4_000
_LEAD_CHARS = 140
_FRAGMENT_BYTES = 24
_TABLE_CHARS = 1_200
_P0_CHARS = 200
_MAX_P0_RULES = 3


def recognises(path: str) -> bool:
    """Tells whether a file is named like a list of rules, whether or not an agent loads it."""
    return bool(_PATH.search(path))


def read(document: MarkdownDocument) -> list[ImportEntry]:
    """Splits a file into rules, of which the first few emphatic ones are P0."""
    tags, entries, p0_left = parse_tags(document.front.get("tags", "")), [], _MAX_P0_RULES
    for section in (part for whole in document.sections for part in _split_at_labels(whole)):
        path = " > ".join(title for title in section.path if not _says_nothing(title))
        for text in filter(_has_words, _rules(section)):
            fields: dict[str, object] = {"kind": guess_kind(text, section.title), "tags": tags}
            fields["created_at"] = heading_day(*section.path)
            if _INCLUDES.fullmatch(text):
                fields |= {"kind": "note", "priority": "P2"}
            elif p0_left and len(text) <= _P0_CHARS and _EMPHATIC.match(text):
                fields |= {"kind": "constraint", "priority": "P0"}
                p0_left -= 1
            heading = path or document.front.get("description", "")[:_LEAD_CHARS]
            entries.append(ImportEntry(text, heading, section.title, owns_heading=False, fields=fields))
    return entries


def _has_words(text: str) -> bool:
    return bool(re.search(r"\w", _MARKUP.sub("", text)))


def _says_nothing(title: str) -> bool:
    return bool(not title or _EMPTY_TITLE.fullmatch(title) or _STRAY_FRONT.match(title))


def _split_at_labels(section: MarkdownSection) -> list[MarkdownSection]:
    parts = [replace(section, blocks=[])]
    for block in section.blocks:
        if block is not section.blocks[-1] and _LABEL.fullmatch(block.text):
            parts[-1].has_subsections |= len(parts) == 1
            parts.append(MarkdownSection(section.level + 1, (*section.path, block.text)))
        elif not _STRAY_FRONT.match(block.text):
            parts[-1].blocks.append(block)
    return parts


def _rules(section: MarkdownSection) -> list[str]:
    if not section.blocks:
        return [] if section.has_subsections or _says_nothing(section.title) else [section.title]
    rules: list[str] = []
    leads = False  # the last rule announces what follows it
    for block in section.blocks:
        if rules and _continues(rules[-1], block.text):
            rules[-1] += f"\n\n{block.text}"
        elif block.items:
            rules += _list_rules(block, rules.pop() if leads else "", section.title)
        elif block.type == "table" and len(block.text) > _TABLE_CHARS:
            header, line, *rows = block.text.split("\n")
            rules += [f"{header}\n{line}\n{row}" for row in rows] or [block.text]
        elif rules and (leads or block.type in ("fence", "code_block", "definition")):
            rules[-1] += f"\n\n{block.text}"
        elif block.type == "paragraph":
            rules += filter(None, map(str.strip, _TYPED_BULLET.split(block.text)))
        else:
            rules.append(block.text)
        leads = bool(rules) and block.type == "paragraph" and _introduces_next(block.text)
    return rules


def _continues(rule: str, text: str) -> bool:
    """Tells whether a block is code without a fence, which belongs to the rule before it."""
    if len(rule) >= _CODE_CHARS:
        return bool(_CLOSES.match(text))
    prose = without_code(rule, shortest_span=3)
    is_open = len(_OPENS.findall(prose)) > len(_CLOSES.findall(prose))
    return is_open or bool(_CLOSES.match(text) or (_STATEMENT.match(text) and _has_words(rule)))


def _introduces_next(text: str) -> bool:
    label = text.startswith("**") and text.endswith("**") and text.count("**") == 2 and text[-3] not in ".!。！"
    return (label and len(text) < 60) or text.rstrip("*_ ").endswith((":", "："))


def _list_rules(block: MarkdownBlock, lead: str, title: str) -> Iterator[str]:
    """Makes each item of a list a rule. Steps, and fragments that say nothing alone, stay together."""
    items = [item for item in map(_without_marker, block.items) if item]
    steps = block.type == "ordered_list" and _STEPS.search(f"{title} {lead}")
    fragments = lead and all(len(item.encode()) < _FRAGMENT_BYTES for item in items)
    if steps or fragments:
        yield f"{lead}\n{block.text}".strip()
    elif len(lead) > _LEAD_CHARS:
        yield from (lead, *items)
    else:
        yield from (f"{lead}\n{item}".strip() for item in items)


def _without_marker(item: str) -> str:
    first, _, rest = item.partition("\n")
    return f"{_MARKER.sub('', first, count=1)}\n{textwrap.dedent(rest)}".strip()
