"""Reads files whose entries are sections: the Pi Memory System's, Memory-Like-A-Tree's, and plain Markdown."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from treering.embeddings.terms import terms
from treering.graph.model import Kind
from treering.service.features.importers.entries import (
    ImportEntry,
    day_of,
    guess_kind,
    heading_day,
    parse_day,
    parse_tags,
)
from treering.service.text.markdown import (
    MarkdownDocument,
    MarkdownSection,
    fenced_lines,
    without_code,
    without_comments,
)

SUPERSEDED = re.compile(
    r"[-*> ]{0,4}(?:↗\ufe0f? ?\**(?:superseded|已?被取代)|\+ ?superseded by|\**superseded\**[:：]\** ?true)",
    re.IGNORECASE,
)

_FIELD = re.compile(r"[-*+ ]{0,6}(?:[^\W\d]{2,4}/)?([^\W\d]{2,12})\*{0,2} ?[:：]\*{0,2} *(.*)")
_FIELDS = {
    **dict.fromkeys(("置信度", "confidence", "certainty"), "certainty"),
    **dict.fromkeys(("标签", "tags"), "tags"),
    **dict.fromkeys(("日期", "date"), "created_at"),
    **dict.fromkeys(("触发器", "trigger"), "trigger"),
}
_CERTAINTY = re.compile(r"\W*(confirmed|inferred|intuition)\W*", re.IGNORECASE)
_PRIORITY = re.compile(r"\[?(P[012])(?:\] *| +)", re.IGNORECASE)
_TTL = re.compile(r"<!-- ?TTL ?[:：] ?(\w{1,12}) ?(?:\| ?added: ?([\d-]+))?[^<>]{0,100}-->", re.IGNORECASE)
_PI_KINDS: dict[str, Kind] = {"facts": "fact", "preferences": "preference", "decisions": "decision", "events": "note"}
_PARTS = re.compile(r"\W*(?:rejected alternatives|falsification condition)", re.IGNORECASE)
# Front matter that tells a site generator how to show a page, or that the memory has as a field of its own.
_NO_KNOWLEDGE = re.compile(
    r"title|tags|date|created|id|slug|layout|weight|draft|permalink|order|(?:sidebar|nav|toc|hide).*"
)
_EMBED = re.compile(r"!\[\[[^\]]*\]\]")  # which shows another file in Obsidian

ConfidenceRecord = dict[str, Any]


def is_memory_tree(document: MarkdownDocument) -> bool:
    """Tells whether a file has Memory-Like-A-Tree's headings, such as `## [P0] Title`."""
    return any(section.level == 2 and _priority(section.title, section.body) for section in document.sections)


def is_pi(path: str, document: MarkdownDocument) -> bool:
    """Tells whether a file is the Pi Memory System's, by its name or by the fields under its headings."""
    entries = [section for section in document.sections if section.level == 2]
    lines = [
        line for section in entries for line in without_code(section.body[:2_000], "", shortest_span=3).split("\n")[:8]
    ]
    fields = {
        _FIELDS.get(found[1].lower()) for line in lines if line.startswith("- ") and (found := _FIELD.match(line))
    }
    named = posixpath.basename(path).lower() in ("facts.md", "preferences.md")
    marked = "certainty" in fields or {"tags", "created_at"} <= fields or any(map(SUPERSEDED.match, lines))
    return bool(entries) and (named or marked or ("created_at" in fields and _pi_kind(path) is not None))


def parse_confidences(text: str) -> list[ConfidenceRecord]:
    """Parses the records of a confidence-db.json. Raises ValueError if the text is not one."""
    try:
        memories = json.loads(text)["memories"].items()
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise ValueError("it has no `memories`") from None
    named = ((key.partition(":"), record) for key, record in memories if isinstance(record, dict))
    return [{"agent": agent, "title": title} | record for (agent, _, title), record in named]


def read_entries(path: str, document: MarkdownDocument, records: Sequence[ConfidenceRecord] = ()) -> list[ImportEntry]:
    """Reads a Pi or Memory-Like-A-Tree file as one entry for each `##` section with its subsections."""
    grouped: list[tuple[MarkdownSection, list[str]]] = []
    for section in document.sections:
        if grouped and grouped[-1][0].level == 2 and (section.level > 2 or _PARTS.match(section.title)):
            grouped[-1][1].append(section.with_heading)
        else:
            grouped.append((section, [section.body]))
    by_title: dict[str, list[ConfidenceRecord]] = {}
    for record in records:
        by_title.setdefault(_PRIORITY.sub("", str(record["title"])).strip(), []).append(record)
    entries = []
    for section, parts in grouped:
        if section.level == 2 or any(parts):
            entry = _entry(path, section.title, "\n\n".join(parts), document)
            _apply_record(entry, path, by_title.get(entry.heading, []))
            entries.append(entry)
    return entries


def read_sections(path: str, document: MarkdownDocument) -> Iterator[ImportEntry]:
    """Reads plain Markdown as one note for its front matter and one for each section, all under the note's name."""
    front, stem = document.front, posixpath.splitext(posixpath.basename(path))[0]
    fields = _file_fields(path, front)

    def heading(*above: str) -> str:
        for name in front.get("title", ""), "" if stem.lower() in ("readme", "index", "_index") else stem:
            above = above if set(terms(name)) <= set(terms(" ".join(above))) else (name, *above)
        return " > ".join(above)

    if any(value and not _NO_KNOWLEDGE.fullmatch(key) for key, value in front.items()):
        about = document.front_lines("tags", "date")
        yield ImportEntry(about, heading(), owns_heading=False, fields=fields | {"priority": "P2"})
    for section in document.sections:
        if _EMBED.sub("", without_comments(section.body)).strip() or (
            section.title and not (section.blocks or section.has_subsections)
        ):
            dated = fields | {"created_at": heading_day(*section.path) or fields["created_at"]}
            yield ImportEntry(section.body or section.title, heading(*section.path), section.title, fields=dated)


def _file_fields(path: str, front: dict[str, str]) -> dict[str, Any]:
    """Returns what a file's name and front matter say of all its entries."""
    status, flag = (front.get(key, "").lower() for key in ("status", "superseded"))
    ended = status.startswith(("superseded", "rejected")) or flag == "true"
    return {"tags": parse_tags(front.get("tags", "")), "created_at": day_of(front, path), "retracted": ended}


def _priority(title: str, body: str) -> re.Match[str] | None:
    """Without its brackets, `P0` is a priority only above a TTL, and else a word of the title."""
    return _PRIORITY.match(title) if title.startswith("[") or _TTL.match(body) else None


def _pi_kind(path: str) -> Kind | None:
    return next(
        (_PI_KINDS[part] for part in path.lower().removesuffix(".md").split("/")[:-3:-1] if part in _PI_KINDS), None
    )


def _entry(path: str, title: str, body: str, document: MarkdownDocument) -> ImportEntry:
    fields = _file_fields(path, document.front)
    tags, day = fields["tags"], fields["created_at"]
    if priority := _priority(title, body):
        fields["priority"], title = priority[1].upper(), title[priority.end() :]
    tags += [f"ttl:{ttl[1].lower()}" for ttl in _TTL.finditer(title)]
    title = _TTL.sub("", title).strip()
    day = heading_day(title) or day
    kept: list[str] = []
    footer, code = [], fenced_lines(body)
    for number, line in enumerate(body.split("\n")):
        found = _FIELD.match(line)
        name, value = (_FIELDS.get(found[1].lower()), found[2]) if found else (None, "")
        if number in code:
            kept.append(line)
        elif SUPERSEDED.match(line):
            fields["retracted"] = True
            footer.append(line)
        elif ttl := _TTL.fullmatch(line.strip()):
            tags.append(f"ttl:{ttl[1].lower()}")
            day = parse_day(ttl[2] or "") or day
        elif name == "certainty" and (certainty := _CERTAINTY.match(value)):
            fields[name] = certainty[1].lower()
            footer += [line] if value[certainty.end() :] else []
        elif name == "tags":
            tags += parse_tags(value)
        elif name == "created_at" and not any(kept) and (dated := parse_day(value)):
            day = dated
        elif name == "trigger":
            footer.append(line)
        else:
            kept.append(line)
    prose = "\n".join(kept).strip()
    text = "\n\n".join(filter(None, (f"{title}:\n{prose}" if title and prose else title or prose, "\n".join(footer))))
    fields |= {"kind": _pi_kind(path) or guess_kind(prose, title), "created_at": day, "tags": tags}
    return ImportEntry(text, title, title, fields=fields)


def _apply_record(entry: ImportEntry, path: str, records: list[ConfidenceRecord]) -> None:
    """Copies the author, confidence, priority and TTL from the entry's record in confidence-db.json.

    Several agents may have entries of one title, so a record must name this file's folder unless it is the only one.
    """
    folder = posixpath.basename(posixpath.dirname(path))

    def is_own(record: ConfidenceRecord) -> bool:
        return folder in (record["agent"], *str(record.get("file")).replace("\\", "/").split("/")[-2:-1])

    record = next(filter(is_own, records), records[0] if len(records) == 1 else None)
    if record is None:
        return
    entry.fields["author"] = str(record["agent"])
    entry.fields["created_at"] = entry.fields["created_at"] or parse_day(str(record.get("last_accessed")))
    if isinstance(confidence := record.get("confidence"), int | float) and 0 <= confidence <= 1:
        entry.fields["confidence"] = float(confidence)
    if record.get("priority") in ("P0", "P1", "P2"):
        entry.fields.setdefault("priority", record["priority"])
    tags = entry.fields["tags"]
    if record.get("ttl") and not any(tag.startswith("ttl:") for tag in tags):
        entry.fields["tags"] = [*tags, f"ttl:{record['ttl']}"]
