"""Parses a query into what the ranking needs: the event that it names, its terms, its vector, its authors and dates."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

from treering.embeddings import chunker
from treering.embeddings.encoder import Calibration, Vectors
from treering.embeddings.terms import CJK, is_cjk, terms
from treering.graph import lookup
from treering.graph.model import Event
from treering.graph.reader import Reader
from treering.service.base import limits
from treering.service.recall.recipe import Recipe, recipe_of
from treering.service.schemas.recall import ScopedRead
from treering.service.store.indexer import Indexer
from treering.service.store.search_index import searchable_text
from treering.service.store.snapshots import Snapshot, Snapshots
from treering.service.text.date_ranges import DateRange, date_ranges_in

# These authors are also everyday words of the trade: "the user table" is not about who wrote it.
_ROLES = frozenset(
    ("user", "assistant", "agent", "system", "human", "bot", "ai", "me", "tool", "admin", "root", "用户")
)
_ASKS_WHEN = re.compile(
    r"^\W*(?:when|since when|how long|(?:[io]n |around )?wh(?:at|ich) (?:year|month|week|day|date))\b"
    r"|什么时候|何时|哪一?[天年]|几月|多久",
    re.IGNORECASE,
)
# A capital inside a sentence or inside a word marks a name. In Chinese, any word in Latin letters is one.
_NAME = re.compile(r"(?<=[^.?!:\s] )[A-Z]\w+|\b[A-Za-z][a-z]*[A-Z0-9_]\w*", re.ASCII)
_LATIN_WORD = re.compile(r"[A-Za-z]\w+", re.ASCII)
_KEYWORD_CHARS = 8_000


@dataclass
class ParsedQuery:
    """A query as the ranking reads it."""

    request: ScopedRead
    recipe: Recipe
    event_id: str | None = None  # the event that it names by id, `ref` or title
    terms: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # the terms that are written as a name or an identifier
    is_cjk: bool = False
    vector: Vectors | None = None
    calibration: Calibration | None = None
    # In the order named. True for a speaker who is clearly meant, False for a name that may be just a word.
    authors: dict[str, bool] = field(default_factory=dict)
    periods: list[DateRange] = field(default_factory=list)
    asks_when: bool = False


def parse_query(
    source: Snapshots, indexer: Indexer, text: str, request: ScopedRead, *, ids_must_exist: bool = False
) -> ParsedQuery:
    """Runs the encoder, so it must be called outside a read of the store."""
    query = ParsedQuery(request, recipe := recipe_of(request))
    project = None if request.scope == "all" else request.project
    with source.read() as snapshot:
        if ids_must_exist and lookup.is_whole_id(text):
            lookup.resolve(snapshot.reader, text, project)
        event, text = _named_event(snapshot.reader, text, project, request.project)
        if event:
            query.event_id = event.id
            if recipe.vector and (stored := snapshot.index.first_vectors([event.id])) is not None and stored.any():
                query.vector = stored[0]  # which saves running the encoder
        elif recipe.structure:
            query.authors = _named_authors(snapshot, text[: chunker.PASSAGE_SIZE], project)
    if recipe.structure and not event:
        query.periods = date_ranges_in(text[: chunker.PASSAGE_SIZE], source.store.clock().astimezone().date())
        query.asks_when = bool(_ASKS_WHEN.search(text[: chunker.PASSAGE_SIZE]))
        text = _without_speakers(text, query.authors)
    if recipe.vector and query.vector is None and not lookup.is_whole_id(text):  # an id has no meaning to compare
        query.vector = indexer.encode_query(text)
    if query.vector is not None and indexer.encoder:
        query.calibration = indexer.encoder.calibration
    # Of a pasted log, the start and the end say the most.
    ends = text if len(text) <= _KEYWORD_CHARS else f"{text[: _KEYWORD_CHARS // 2]} {text[-_KEYWORD_CHARS // 2 :]}"
    query.terms = terms(ends) if recipe.keyword else []
    query.is_cjk = is_cjk(start := text[: chunker.PASSAGE_SIZE])
    names = (_LATIN_WORD if query.is_cjk else _NAME).findall(start)
    query.names = {term for name in names for term in terms(name)[:1]}
    return query


def _named_event(reader: Reader, text: str, within: str | None, preferred: str | None) -> tuple[Event | None, str]:
    """Returns the event that the text names, if any, and the text to search with: that of a named node, or its own."""
    found = lookup.find_exact(reader, text, within) if len(text) <= limits.TITLE_CHARS else []
    events = [node for node in found if isinstance(node, Event)]
    if events and (len(events) == 1 or not lookup.looks_like_id(text)):
        event = max(events, key=lambda e: (e.project == preferred, e.open, e.created_at))
        return event, searchable_text(event)
    return None, searchable_text(found[0]) if len(found) == 1 and lookup.looks_like_id(text) else text


def _named_authors(snapshot: Snapshot, text: str, project: str | None) -> dict[str, bool]:
    lower = text.lower()
    named: dict[str, tuple[int, bool]] = {}
    for name, speaks in snapshot.index.authors(project).items():
        first = name.partition(" ")[0].lower()
        if first in lower and len(first) > 1 and first not in _ROLES and (found := _mention(name).search(text)):
            named[name] = found.start(), speaks and not found[0][0].islower()
    return {name: named[name][1] for name in sorted(named, key=named.__getitem__)}


def _without_speakers(text: str, authors: dict[str, bool]) -> str:
    """A speaker's name is in every one of their turns, where it would drown the rest of the query."""
    rest = text
    for name in (name for name, clear in authors.items() if clear):
        rest = _mention(name).sub("", rest)
    return rest if rest is not text and terms(rest[:_KEYWORD_CHARS]) else text


@lru_cache(maxsize=1024)
def _mention(name: str) -> re.Pattern[str]:
    """Returns a pattern for the whole name or its first word, with any possessive."""
    first, letter = name.partition(" ")[0], rf"[^\W{CJK}]"
    return re.compile(rf"(?<!{letter})(?:{re.escape(name)}|{re.escape(first)})(?:['’]s)?(?!{letter})", re.IGNORECASE)
