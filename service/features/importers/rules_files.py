"""Reads CLAUDE.md, AGENTS.md and similar rules files, as one entry for each rule."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from pydantic import TypeAdapter, ValidationError

from treering.service.features.importers.entries import ImportEntry, guess_kind, parse_tags
from treering.service.schemas.fields import Paths
from treering.service.text.markdown import MarkdownBlock, MarkdownDocument, MarkdownSection

_PATH = re.compile(
    r"(?:^|[/.])(?:claude|agents?|gemini|qwen|memory|conventions|rules|(?:copilot-)?instructions)(?:\.\w{1,20})?\.md$"
    r"|(?-i:CLAUDE|AGENTS|GEMINI|MEMORY)[^/]{0,40}\.md$"
    r"|\.mdc$|\.\w{1,20}rules(?:$|/)|/(?:rules|steering)/[^/]{1,255}$",
    re.IGNORECASE,
)
# The folder that a file governs: the one that holds a file of the usual names, or an agent's own folder of rules.
_NESTED = re.compile(r"([^./][^/]*(?:/[^./][^/]*)*)/(?:(?:CLAUDE|AGENTS|GEMINI)[.\w]*\.md|\.\w+rules|\.\w+/.+)")
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,\n])+")
_PATHS: TypeAdapter[list[str]] = TypeAdapter(Paths)
_EMPTY_TITLE = re.compile(r"(?:claude|agents?|gemini|memory)(?:\.md)?", re.IGNORECASE)
_MARKER = re.compile(r" {0,3}(?:[-*+]|\d{1,9}[.)])(?:[ \t]+|$)")
_TYPED_BULLET = re.compile(r"^(?:[•·●▪]|\d{1,3}、)[ \t]*", re.MULTILINE)
_STEPS = re.compile(r"\b(?:steps?|workflow|process|flow|order|how to|releas\w+)\b|步骤|流程|顺序", re.IGNORECASE)
_EMPHATIC = re.compile(r"\W{0,8}(?:\[P0\]|CRITICAL\b|NEVER\b|严禁|绝对禁止)")
_INCLUDES = re.compile(r"(?:@\S+\s*)+")
_LEAD_CHARS = 140
_FRAGMENT_BYTES = 24
_TABLE_CHARS = 1_200
_P0_CHARS = 200
_MAX_P0_RULES = 3


def recognises(path: str) -> bool:
    """Tells whether a path is one that coding agents read rules from."""
    return bool(_PATH.search(path))


def read(document: MarkdownDocument, name: str) -> list[ImportEntry]:
    """Splits a file into rules. The first few emphatic ones become P0, if the file applies to the whole repository.

    `name` is the file's path in its repository. Its globs, or else the folder that it governs, limit its rules.
    """
    front = document.front
    scope = next((front[key] for key in ("globs", "paths", "applyto") if front.get(key)), "")
    scope = "" if front.get("alwaysapply", "").lower() == "true" else scope
    everywhere = "/" not in name or name.startswith(".")
    stated = {"paths": _paths(scope, nested[1] if (nested := _NESTED.fullmatch(name)) else "")}
    tags = parse_tags(front.get("tags", ""))
    entries = []
    if about := document.front_lines("alwaysapply", "tags"):
        entries.append(
            ImportEntry(about, owns_heading=False, initial={"kind": "note", "priority": "P2"}, stated=stated)
        )
    p0_left = _MAX_P0_RULES if everywhere and not scope and front.get("alwaysapply", "").lower() != "false" else 0
    for section in document.sections:
        path = " > ".join(filter(None, section.path[bool(section.path and _EMPTY_TITLE.fullmatch(section.path[0])) :]))
        for text in _rules(section):
            initial: dict[str, object] = {"kind": guess_kind(text, section.title), "tags": tags}
            if _INCLUDES.fullmatch(text):
                initial |= {"kind": "note", "priority": "P2"}
            elif p0_left and len(text) <= _P0_CHARS and _EMPHATIC.match(text):
                initial |= {"kind": "constraint", "priority": "P0"}
                p0_left -= 1
            entries.append(ImportEntry(text, path, section.title, owns_heading=False, initial=initial, stated=stated))
    for entry in entries if name.endswith(".local.md") else ():  # as in CLAUDE.local.md, which is one person's
        entry.initial["personal"] = True
    return entries


def _paths(scope: str, folder: str) -> list[str]:
    """Returns a file's globs from the root. Those of a file in a subfolder count from that folder."""
    globs = [glob.strip(" \t\"'").removeprefix("/") for glob in _GLOB.findall(scope.strip("[]"))]
    globs = [glob for glob in globs if glob and not glob.startswith("!")]
    inside = [f"{folder}/{'' if '/' in glob else '**/'}{glob}" for glob in globs] or [folder] if folder else globs
    try:
        return _PATHS.validate_python(inside)
    except ValidationError:  # too many, or outside the repository
        return []


def _rules(section: MarkdownSection) -> list[str]:
    if not section.blocks:
        return (
            []
            if section.has_subsections or not section.title or _EMPTY_TITLE.fullmatch(section.title)
            else [section.title]
        )
    rules: list[str] = []
    leads = False  # the last rule announces what follows it
    for block in section.blocks:
        if block.items:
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
