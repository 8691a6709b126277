"""Turns an event or a memory into a document: its passages, their hashed terms, and what it is ranked by.

Documents are stored, so a change to what they hold, or to how texts are cut or tokenised, needs a new `FORMAT`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from enum import IntFlag
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treering.embeddings import chunker
from treering.embeddings.bm25 import Entries, count_terms, term_hash
from treering.embeddings.hybrid_index import PASSAGE, passage_key
from treering.embeddings.terms import is_cjk, terms
from treering.graph.commits import is_commit
from treering.graph.model import Event, Memory
from treering.graph.reach import EVERYWHERE, FIELDS, Reach, reach_of
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.service.text import turn_features
from treering.service.text.times import local_day

FORMAT = 1
NONE = -1
# The audiences of a partition that are not one person.
EVERYONE, HISTORY = "everyone", "history"
FEATURES = np.dtype(
    [
        ("partition", "<i8"),
        ("author", "<i8"),
        ("thread", "<i8"),
        ("time", "<f8"),
        ("day", "<i4"),
        ("dependants", "<i4"),
        ("passages", "<i4"),
        ("traits", "u1"),
        ("is_event", "?"),
        ("is_produced", "?"),
        ("is_lesson", "?"),
        ("is_cjk", "?"),
    ]
)

_CONTEXT_SIZE = 160
_COMMIT_SIZE = 300
_COMMIT_PATHS = 50
# Changing any other field leaves a node's document as it is.
_WORDED = {"project", "text", "heading", "title", "description", "acceptance", "author", "thread", "event", "forgotten"}
_DESCRIBED = {*_WORDED, *FIELDS, "project", "created_at", "kind", "source"}


class TurnTrait(IntFlag):
    """The features of a turn's form that the ranking uses."""

    OPENS = 1
    ANSWERS = 2
    ASKS = 4
    TELLS_TIME = 8


class Partition(NamedTuple):
    """The documents of one project that have one audience. A search reads only the partitions that it may show."""

    project: str
    audience: str  # EVERYONE, HISTORY for the commits, or what `only_for` returns

    @property
    def code(self) -> int:
        """The number that it is stored under."""
        return name_code(*self)

    @property
    def label(self) -> str:
        """What a data folder files its vectors under. Commits are apart, so that no other search meets them."""
        return f"{self.project}\n{HISTORY}" if self.audience == HISTORY else self.project


class Document(NamedTuple):
    """What is stored of one node. It holds no text but the names of its author, branch and paths."""

    id: str
    partition: Partition
    author: str | None
    previous: str | None  # the turn that it follows
    reach: str  # as `reach_key` gives it
    features: NDArray[np.void]  # one row of FEATURES
    passages: NDArray[np.void]  # rows of PASSAGE
    entries: Entries  # the terms of each passage in turn
    spoken: list[int]  # of a turn, the hashes of the terms that it begins with


class Documents(NamedTuple):
    """Stored documents as columns, in the order of their numbers."""

    ids: list[str]
    previous: list[str | None]
    reaches: list[str]
    numbers: NDArray[np.int64]  # a document gets the next one whenever its passages change
    news: NDArray[np.int64]  # how many terms a turn is the first in its project to use
    features: NDArray[np.void]
    passages: NDArray[np.void]
    entries: Entries


def only_for(person: str) -> str:
    """Returns the audience of a person's personal memories."""
    return f"only {person}"


@lru_cache(maxsize=4096)
def name_code(*names: str) -> int:
    """Returns a number that stands for a name, and is never NONE."""
    return int.from_bytes(hashlib.blake2b("\0".join(names).encode(), digest_size=8).digest()) >> 1


@lru_cache(maxsize=4096)
def reach_key(reach: Reach) -> str:
    """Returns the text that a reach is stored as."""
    return "" if reach == EVERYWHERE else json.dumps(reach)


def searchable_text(node: Event | Memory) -> str:
    """Returns the text of a node that is cut into passages and searched."""
    if isinstance(node, Memory):
        return node.text
    return "\n".join(part for part in (node.title, node.description, *node.acceptance) if part)


def commit_passage(message: str) -> str:
    """Returns the part of a commit that is embedded. It is short, so that a long history is soon embedded."""
    return message[: chunker.cut(message, 0, _COMMIT_SIZE)]


def passages_of(reader: Reader, node: Event | Memory) -> list[str]:
    """Returns a node's passages, each after what a reader would know of it: its event's title, heading or speaker."""
    text = searchable_text(node)
    if is_commit(node):
        return [commit_passage(text)]
    parts = [text[start:end] for start, end in chunker.passages(text)]
    if isinstance(node, Event):
        return [parts[0], *(_with_context(node.title, part) for part in parts[1:])]
    context = reader.event(node.event).title if node.event else node.heading or (node.thread and node.author)
    parts = [_with_context(context, part) for part in parts] if context else parts
    if asked := _asked_before(reader, node):
        parts[0] = f"{asked} {parts[0]}"
    return parts


def keyed_passages(reader: Reader, node_ids: Iterable[str]) -> Iterator[tuple[int, str, str]]:
    """Yields the key, the project and the text of each passage of these nodes."""
    for node in filter(None, map(reader.node, node_ids)):
        yield from ((passage_key(text), node.project, text) for text in passages_of(reader, node))


def changed_by(reader: Reader, ops: Iterable[Op]) -> list[str]:
    """Returns the nodes whose documents these operations may have changed. The reader has them applied."""
    changed: list[str] = []
    for op in ops:
        if op["op"] != "put":
            changed += [op["source"]] if op["relation"] == "follows" else []
            changed += [op["target"]] if op["relation"] == "depends_on" else []
        elif op["type"] != "project" and not _DESCRIBED.isdisjoint(op["set"]):
            changed.append(op["id"])
            if op["type"] == "event":
                changed += [memory.id for memory in reader.produced_by(op["id"])]
            elif "text" in op["set"] and "created_at" not in op["set"]:
                changed += reader.sources("follows", op["id"])
    return list(dict.fromkeys(changed))


def describe(reader: Reader, node: Event | Memory) -> Document:
    """Returns a node's document. A commit's serves only to find candidates, since the history has its own ranking."""
    texts, memory = passages_of(reader, node), node if isinstance(node, Memory) else None
    commit = is_commit(node)
    words = [_commit_terms(memory)] if memory and commit else [terms(text) for text in texts]
    entries = [count_terms(each) for each in words]
    reach = reach_of(memory) if memory else EVERYWHERE
    audience = HISTORY if commit else EVERYONE if reach.only_for is None else only_for(reach.only_for)
    partition = Partition(node.project, audience)
    author = memory.author if memory and memory.author and not commit else None
    turn = memory if memory and memory.thread else None
    previous = next(reversed(reader.targets("follows", turn.id)), None) if turn else None
    features = (
        partition.code,
        name_code(author) if author else NONE,
        name_code(node.project, turn.thread or "") if turn else NONE,
        node.created_at.timestamp(),
        local_day(node.created_at).toordinal(),
        0 if memory else len(reader.sources("depends_on", node.id)),
        len(texts),
        _traits(reader, turn, opens=previous is None) if turn else 0,
        memory is None,
        bool(memory and memory.event),
        bool(memory and memory.kind == "lesson"),
        is_cjk(texts[0]),
    )
    return Document(
        node.id,
        partition,
        author,
        previous,
        reach_key(reach),
        np.array([features], FEATURES),
        np.array(list(zip(map(passage_key, texts), map(len, words), map(len, entries), strict=True)), PASSAGE),
        np.fromiter(chain.from_iterable(entries), "<i8"),
        list(map(term_hash, dict.fromkeys(terms(turn.text[: chunker.PASSAGE_SIZE])))) if turn else [],
    )


def path_term(path: str) -> str:
    """Returns the term that finds the commits which touched a file."""
    return f"/{path}"


def _commit_terms(commit: Memory) -> list[str]:
    return [*terms(commit.text[: chunker.PASSAGE_SIZE]), *map(path_term, commit.files[:_COMMIT_PATHS])]


def _traits(reader: Reader, turn: Memory, *, opens: bool) -> int:
    forms = {
        TurnTrait.OPENS: opens,
        TurnTrait.ANSWERS: _asked_before(reader, turn),
        TurnTrait.ASKS: turn_features.ends_with_question(turn.text),
        TurnTrait.TELLS_TIME: turn_features.mentions_time(turn.text),
    }
    return sum(trait for trait, holds in forms.items() if holds)


def _asked_before(reader: Reader, memory: Memory) -> str:
    earlier = reader.targets("follows", memory.id) if memory.thread else ()
    return turn_features.closing_question(reader.memory(earlier[0]).text) if earlier else ""


def _with_context(context: str, text: str) -> str:
    return text if text.startswith(context) else f"{context[: chunker.cut(context, 0, _CONTEXT_SIZE)]}: {text}"
