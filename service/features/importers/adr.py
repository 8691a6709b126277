"""Reads architecture decision records in the styles of Nygard, MADR and Docusaurus, as one entry for each."""

from __future__ import annotations

import posixpath
import re
from dataclasses import replace

from treering.service.features.importers.adr_status import ENDED, state_of
from treering.service.features.importers.entries import (
    DATE_KEYS,
    ImportEntry,
    day_of,
    heading_day,
    parse_day,
    parse_tags,
)
from treering.service.memories.file_sources import STATUS_MARK
from treering.service.text.markdown import MarkdownBlock, MarkdownDocument, MarkdownSection

TAG = "adr"
# What may stand before a record's number, as in `SHOP-ADR-0001` or `ADR-Search-12`.
PREFIX = r"(?:[a-z]{1,20}[-_]){0,3}adr[-_ #]{0,2}(?:[a-z]{1,20}[-_])?"

_NUMBER = re.compile(rf"(?:\d{{4}}-\d\d-\d\d[-_])?(?:{PREFIX})?(\d{{1,8}})(?![^\W_])", re.IGNORECASE)
_DATED = re.compile(r"\d{4}-\d\d-\d\d[-_](?!\d)")
_FOLDER = re.compile(
    r"adrs?|(?:architecture[-_])?decision(?:s?|[-_]records|[-_]log)|(?:架构)?决策(?:记录)?", re.IGNORECASE
)
_TEMPLATE_OR_INDEX = re.compile(
    r"(?:readme|index|toc)(?:[._-]\w\w(?:[_-]\w+)?)?|(?:\D{0,30}0+[-_])?\D{0,40}(?:template|模板)", re.IGNORECASE
)
_NUMBERING = r"[\W\d一二三四五六七八九十]*"
_STATUS_KEYS = (
    "status",
    "decision status",
    "state",
    "statut",
    "estado",
    "статус",
    "状态",
    "狀態",
    "ステータス",
    "상태",
)
_STATUS = re.compile(rf"{_NUMBERING}(?:(?:{'|'.join(_STATUS_KEYS)})\W*){{1,2}}", re.IGNORECASE)
_CONTEXT = re.compile(r"context|背景|上下文", re.IGNORECASE)
_OTHER = re.compile(r"\b(?:options?|alternatives?|related)\b|方案|相关", re.IGNORECASE)
_HISTORY = re.compile(r"history|change ?log|revisions?|历史|变更", re.IGNORECASE)
_DECISIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_NUMBERING}(?:decision outcome|决策结果)\W*$",
        rf"{_NUMBERING}(?:(?:final )?decisions?|[决決][定策](?:内容)?)\W*$",
        rf"{_NUMBERING}(?:decisions?\b(?! drivers| status| date)|proposal|(?:proposed )?solution|conclusion|结论)",
    )
]
_FIELD = re.compile(r"^[-*| ]{0,6}(?:status|date|状态|日期)[* ]{0,60}[:：|]", re.IGNORECASE | re.MULTILINE)
_TEMPLATE_HINT = re.compile(r"^<!-- This is an optional element[^\n]{0,100}-->$", re.MULTILINE)


def record_path(path: str) -> str:
    """Returns the path by which a record is named, which is its folder's if it is `adr/0001-queue/README.md`."""
    folder, name = posixpath.split(path)
    is_own_folder = in_adr_folder(folder) and record_number(folder) is not None
    return f"{folder}.md" if is_own_folder and name.lower() in ("readme.md", "index.md") else path


def record_number(path: str) -> int | None:
    """Returns the number that a record's file name begins with, if it has one that is not a date."""
    name = posixpath.basename(path)
    found = None if _DATED.match(name) else _NUMBER.match(name)
    return int(found[1]) if found else None


def in_adr_folder(path: str) -> bool:
    """Tells whether a file's folder has a name such as `adr` or `decisions`."""
    return bool(_FOLDER.fullmatch(posixpath.basename(posixpath.dirname(path))))


def is_template_or_index(path: str, document: MarkdownDocument) -> bool:
    """Tells whether a file is named like a template or a table of contents, or lacks both its number and its date."""
    is_blank = record_number(path) is None and "yyyy" in document.properties().get("date", "").lower()
    return is_blank or bool(_TEMPLATE_OR_INDEX.fullmatch(posixpath.splitext(posixpath.basename(path))[0]))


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


def split_log(path: str, document: MarkdownDocument) -> tuple[list[MarkdownDocument], MarkdownDocument]:
    """Splits a file such as DECISIONS.md into the records that it holds, if it holds several, and what is left."""
    is_named = _FOLDER.fullmatch(posixpath.splitext(posixpath.basename(path))[0])
    records: list[MarkdownDocument] = []
    rest, sections, at = [], document.sections, 0
    highest = 1 if sum(section.level == 1 for section in sections) > 1 else 2  # a lone `#` is the file's title
    while at < len(sections):
        top, end = sections[at], at + 1
        if top.level >= highest and (is_named or re.match(rf"{PREFIX}\d", top.title, re.IGNORECASE)):
            while end < len(sections) and sections[end].level > top.level:
                end += 1
            parts = [replace(part, level=part.level - top.level + 1) for part in sections[at:end]]
            own = [parts[0], *(part for part in parts if part.level == 2 and _STATUS.fullmatch(part.title))]
            if _status(MarkdownDocument({}, own)):
                records.append(MarkdownDocument({}, [MarkdownSection(0, ()), *parts]))
                at = end
                continue
        rest.append(top)
        at += 1
    return (records, MarkdownDocument(document.front, rest)) if len(records) > 1 else ([], document)


def read(path: str, document: MarkdownDocument) -> ImportEntry:
    """Turns a record into one entry. The decision comes first, because that is what a short pack shows."""
    front, name = document.front, posixpath.basename(path)
    top = next((section for section in document.sections[:2] if section.level == 1), None)
    title = front.get("title") or (top.title if top else "") or posixpath.splitext(name)[0]
    tags, chosen = parse_tags(front.get("tags", "")), _decision(document)
    elsewhere = MarkdownDocument(_log_of_states(document), [MarkdownSection(0, (), _footer(document))])
    status, properties = (_status(document) or _status(elsewhere))[:5_000], document.properties()
    at = day_of(properties, path) or heading_day(title) or day_of(elsewhere.properties(), path) or parse_day(status)
    # A record may be filed under its state, or have it in brackets in its title.
    labels = [posixpath.basename(posixpath.dirname(path)), *re.findall(r"[\[(](\w+)[\])]", title)]
    state = state_of("\n".join((status, *tags, *(label for label in labels if label.lower() in ENDED))))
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
                is_aside = len(block.text) < 200 and (chosen or top is None or re.search("[:：|]", block.text))
                (footer if is_aside or _FIELD.search(block.text) else rest).append(block.text)
        else:
            rest.append(section.with_heading)
    body = _TEMPLATE_HINT.sub("", "\n\n".join(filter(None, (*decision, *rest)))).strip() or title
    label = f"({state.capitalize()}) " if state in ("proposed", "rejected", "deprecated") else ""
    fields = {
        "kind": "decision",
        "certainty": "confirmed" if state in ("accepted", "superseded") else "inferred",
        "created_at": at,
        "tags": [TAG, *filter(None, [state]), *map(str.lower, tags)],
        "retracted": state in ENDED,
    }
    entry = ImportEntry(label + body + STATUS_MARK + "\n\n".join(filter(None, footer)), title, fields=fields)
    if status and not state:
        entry.warnings.append(f"the status {status.splitlines()[0][:40]!r} is not known, so the record is current.")
    for day in () if fields["created_at"] else filter(None, map(properties.get, DATE_KEYS)):
        entry.warnings.append(f"write the date {day[:40]!r} like 2026-03-02.")
    return entry


def _is_about_another(section: MarkdownSection) -> bool:
    """Tells whether a section is about an option or another record, which may have a status of its own."""
    return section.level > 1 and any(map(_OTHER.search, section.path[1:] or section.path))


def _status(document: MarkdownDocument) -> str:
    document = document._replace(sections=[each for each in document.sections if not _is_about_another(each)])
    section = next((section.body for section in document.sections if _STATUS.fullmatch(section.title)), "")
    stated = next(filter(None, map(document.properties().get, _STATUS_KEYS)), "")
    # A section's other lines may say that the record was superseded later.
    return document.front.get("status") or f"{stated}\n{section}".strip()


def _footer(document: MarkdownDocument) -> list[MarkdownBlock]:
    """Returns a record's last two blocks, unless they belong to a subsection or an option."""
    last = document.sections[-1]
    return [] if last.level > 2 or _is_about_another(last) else last.blocks[-2:]


def _log_of_states(document: MarkdownDocument) -> dict[str, str]:
    """Returns the columns of a table whose rows give the record's status on each date, with a line for each row."""
    own = (section for section in document.sections if section.level < 2 or _HISTORY.search(section.title))
    for table in (block.text for section in own for block in section.blocks if block.type == "table"):
        names, _, *rows = ([cell.strip("*_ ") for cell in row.strip("| ").split("|")] for row in table.split("\n"))
        columns = dict(zip(map(str.lower, names), map("\n".join, zip(*rows, strict=False)), strict=False))
        if columns.keys() & DATE_KEYS and columns.keys() & _STATUS_KEYS:
            return columns
    return {}


def _decision(document: MarkdownDocument) -> MarkdownSection | None:
    parts = sorted((section for section in document.sections if section.level), key=lambda section: section.level)
    top = document.sections[1] if parts and document.sections[1].level == 1 else None
    return next((s for cue in _DECISIONS for s in parts if s is not top and cue.match(s.title[:200])), None)
