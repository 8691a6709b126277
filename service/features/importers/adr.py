"""Reads architecture decision records in the styles of Nygard, MADR and Docusaurus, as one entry for each."""

from __future__ import annotations

import posixpath
import re

from treering.service.features.importers.entries import ImportEntry, day_of, parse_day, parse_tags
from treering.service.memories.file_sources import STATUS_MARK
from treering.service.text.markdown import MarkdownDocument, MarkdownSection

TAG = "adr"
ENDED = ("superseded", "rejected", "deprecated")
# What may stand before a record's number, as in `SHOP-ADR-0001` or `ADR-Search-12`.
PREFIX = r"(?:[a-z]{1,20}[-_]){0,3}adr[-_ #]{0,2}(?:[a-z]{1,20}[-_])?"

_NUMBER = re.compile(rf"(?:\d{{4}}-\d\d-\d\d[-_])?(?:{PREFIX})?(\d{{1,8}})(?![^\W_])", re.IGNORECASE)
_DATED = re.compile(r"\d{4}-\d\d-\d\d[-_](?!\d)")
_FOLDER = re.compile(r"adrs?|decisions?|(?:architecture[-_])?decision[-_](?:records|log)", re.IGNORECASE)
_TEMPLATE_OR_INDEX = re.compile(
    r"(?:readme|index|toc)(?:[._-]\w+)?|(?:\D{0,30}0+[-_])?\D{0,40}(?:template|模板)", re.IGNORECASE
)
_STATUS = re.compile(r"[\W\d]*(?:status|状态)\W*", re.IGNORECASE)
_CONTEXT = re.compile(r"context|背景|上下文", re.IGNORECASE)
_DECISIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"[\W\d]*(?:decision outcome|决策结果)\W*$",
        r"[\W\d]*(?:(?:final )?decisions?|决[定策])\W*$",
        r"[\W\d]*(?:decisions?\b(?! drivers)|proposal|(?:proposed )?solution|conclusion|结论)",
    )
]
_FIELD = re.compile(r"^[-*| ]{0,6}(?:status|date|状态|日期)[* ]{0,60}[:：|]", re.IGNORECASE | re.MULTILINE)
_TEMPLATE_HINT = re.compile(r"^<!-- This is an optional element[^\n]{0,100}-->$", re.MULTILINE)
_STATES = {
    "superseded": r"^\W{0,8}(?:super[sc]eded|replaced|overridden)"
    r"|^\W{0,8}已?被?(?:取代|替代)|^\W{0,8}已?被.{1,80}(?:取代|替代)",
    "rejected": r"^\W{0,8}(?:rejected|declined|not (?:accepted|approved|adopted)|cancell?ed|withdrawn|abandoned"
    r"|已?(?:拒绝|否决|撤回))",
    "deprecated": r"(?:^\W{0,8}|[&,] |and |now )(?:deprecated|obsoleted?|retired|reverted|已?(?:废弃|弃用|过时))"
    r"(?= ?(?:$|[^\w ]|by|in|on|as|since|\d))",
    "proposed": r"\A\W{0,8}(?:proposed|draft|pending|in.progress|(?:in.|under.)?review|experimental|提议|草[案稿])",
    "accepted": r"^\W{0,8}(?:accepted|approved|adopted|(?:partially )?implemented|已?(?:接受|采纳|通过|批准))",
}
_STATE_CUES = {name: re.compile(cue, re.IGNORECASE | re.MULTILINE) for name, cue in _STATES.items()}


def record_number(path: str) -> int | None:
    """Returns the number that a record's file name begins with, if it has one that is not a date."""
    name = posixpath.basename(path)
    found = None if _DATED.match(name) else _NUMBER.match(name)
    return int(found[1]) if found else None


def in_adr_folder(path: str) -> bool:
    """Tells whether a file's folder has a name such as `adr` or `decisions`."""
    return bool(_FOLDER.fullmatch(posixpath.basename(posixpath.dirname(path))))


def is_template_or_index(path: str) -> bool:
    """Tells whether a file is named like a template or a table of contents."""
    return bool(_TEMPLATE_OR_INDEX.fullmatch(posixpath.splitext(posixpath.basename(path))[0]))


def recognises(path: str, document: MarkdownDocument) -> bool:
    """Tells whether a file is a decision record, by its name, its folder and its sections."""
    numbered, filed, has_status, decides, _ = signs = (
        record_number(path) is not None,
        in_adr_folder(path),
        bool(_status(document)),
        _decision(document) is not None,
        any(_CONTEXT.match(section.title) for section in document.sections),
    )
    return sum(signs) >= 3 or (numbered and (filed or has_status)) or (has_status and decides)


def read(path: str, document: MarkdownDocument) -> list[ImportEntry]:
    """Turns a record into one entry. The decision comes first, because that is what a short pack shows."""
    front, name = document.front, posixpath.basename(path)
    top = next((section for section in document.sections[:2] if section.level == 1), None)
    title = front.get("title") or (top.title if top else "") or posixpath.splitext(name)[0]
    tags, chosen = parse_tags(front.get("tags", "")), _decision(document)
    status_text = "\n".join((_status(document), *tags))[:5_000].strip()
    state = next((name for name, cue in _STATE_CUES.items() if cue.search(status_text)), "")
    decision, rest, footer = [], [], [f"Title: {title}", document.front_lines("title", "slug", "tags")]
    for section in document.sections:
        if section is chosen:
            plain = any(cue.match(section.title[:200]) for cue in _DECISIONS[:2])
            decision.append(section.body if plain else f"{section.title}: {section.body}")
        elif chosen and section.path[: len(chosen.path)] == chosen.path:
            decision.append(section.with_heading)
        elif _STATUS.fullmatch(section.title):
            footer.append(section.body)
        elif section is top or not section.level:
            rest += [section.title] if section.title != title else []
            for block in section.blocks:
                (footer if _FIELD.search(block.text) or len(block.text) < 200 else rest).append(block.text)
        else:
            rest.append(section.with_heading)
    body = _TEMPLATE_HINT.sub("", "\n\n".join(filter(None, (*decision, *rest)))).strip() or title
    label = f"({state.capitalize()}) " if state in ("proposed", "rejected", "deprecated") else ""
    fields = {
        "kind": "decision",
        "certainty": "confirmed" if state in ("accepted", "superseded") else "inferred",
        "created_at": day_of(document.properties(), path) or parse_day(status_text),
        "tags": [TAG, *filter(None, [state]), *map(str.lower, tags)],
        "retracted": state in ENDED,
    }
    return [ImportEntry(label + body + STATUS_MARK + "\n\n".join(filter(None, footer)), title, fields=fields)]


def _status(document: MarkdownDocument) -> str:
    section = next((section.body for section in document.sections if _STATUS.fullmatch(section.title)), "")
    properties = document.properties()
    stated = properties.get("status") or properties.get("状态", "")
    # A section's other lines may say that the record was superseded later.
    return document.front.get("status") or f"{stated}\n{section}".strip()


def _decision(document: MarkdownDocument) -> MarkdownSection | None:
    parts = sorted((section for section in document.sections if section.level), key=lambda section: section.level)
    top = document.sections[1] if parts and document.sections[1].level == 1 else None
    return next((s for cue in _DECISIONS for s in parts if s is not top and cue.match(s.title[:200])), None)
