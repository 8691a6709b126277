"""The in-memory search index: every event and memory as a document, with its ranking features in arrays."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treering.embeddings import chunker
from treering.embeddings.columns import Column
from treering.embeddings.encoder import Vectors
from treering.embeddings.hybrid_index import HybridIndex, Mask, Selection, passage_key
from treering.embeddings.terms import is_cjk, terms
from treering.graph.access_filter import hidden_reaches
from treering.graph.callers import caller
from treering.graph.commits import is_commit
from treering.graph.lookup import SHORT_ID_CHARS
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reach import EVERYWHERE, FIELDS, reach_of
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.service.text import turn_features

NONE = -1
_CONTEXT_SIZE = 160
_COMMIT_SIZE = 300
_REMEMBERED_SCOPES = 16
_SAMPLE = 128
# Changing any other field leaves a node's passages as they are.
_WORDED = {"project", "text", "heading", "title", "description", "acceptance", "author", "thread", "forgotten"}

Slots = NDArray[np.intp]


class TurnTrait(IntFlag):
    """The features of a turn's form that the ranking uses."""

    OPENS = 1
    ANSWERS = 2
    ASKS = 4
    TELLS_TIME = 8


def searchable_text(node: Event | Memory) -> str:
    """Returns the text of a node that is cut into passages and searched."""
    if isinstance(node, Memory):
        return node.text
    return "\n".join(part for part in (node.title, node.description, *node.acceptance) if part)


def commit_passage(message: str) -> str:
    """Returns the part of a commit that is embedded. It is short, so that a long history is soon embedded."""
    return message[: chunker.cut(message, 0, _COMMIT_SIZE)]


@dataclass
class SearchScope:
    """The slots that a query may see. It is valid until the next write."""

    index: SearchIndex
    selection: Selection

    @property
    def mask(self) -> Mask:
        """True for each slot in the scope."""
        return self.selection.slots

    @cached_property
    def events(self) -> Slots:
        """The slots of the scope's events, oldest first."""
        found = np.flatnonzero(self.mask & self.index.is_event.values)
        return found[np.argsort(self.index.time.values[found], kind="stable")]

    @cached_property
    def knowledge(self) -> NDArray[np.float32]:
        """For each slot, 1 if it is a memory that no event produced, else 0."""
        return (~(self.index.is_event.values | self.index.is_produced.values)).astype(np.float32)

    @cached_property
    def centre(self) -> Vectors | None:
        """The mean vector of an even sample of the scope."""
        slots = np.flatnonzero(self.mask)
        return self.index.passages.mean_vector(slots[:: len(slots) // _SAMPLE + 1])

    @cached_property
    def scripts(self) -> tuple[Slots, Slots]:
        """The slots in alphabetic scripts, and those in Chinese, Japanese or Korean."""
        cjk = self.index.is_cjk.values
        return np.flatnonzero(self.mask & ~cjk), np.flatnonzero(self.mask & cjk)


class SearchIndex:
    """Each node has a slot, which is its position in every column. Use it inside a `read` or a `transaction`."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._scopes: dict[Hashable, SearchScope] = {}
        self._spoken: defaultdict[str, set[str]] = defaultdict(set)  # by project, the terms of its threads
        self.passages = HybridIndex()
        self.slots: dict[str, int] = {}
        self.ids: list[str] = []
        self.projects: dict[Hashable, int] = {}
        self.authors: dict[Hashable, int] = {}
        self.threads: dict[Hashable, int] = {}
        self.writers: defaultdict[str, dict[str, bool]] = defaultdict(dict)  # by project; True if they speak in threads
        self.project = Column(np.int32)  # NONE once the slot is given up
        self._reaches: dict[Hashable, int] = {}
        self._reach = Column(np.int32)
        self._short_id = Column(np.int64)  # its hash
        self.is_event = Column(np.bool_)
        self.is_produced = Column(np.bool_)  # by an event
        self.is_commit = Column(np.bool_)  # here only for its vector: the history has its own ranking
        self.commit_keys: set[int] = set()  # of the commits' passages
        self.is_cjk = Column(np.bool_)
        self.dependants = Column(np.int32)
        self.author = Column(np.int32)
        self.thread = Column(np.intp)
        self.day = Column(np.int32)
        self.time = Column(np.float64)
        self.previous = Column(np.intp)
        self.following = Column(np.intp)
        self.traits = Column(np.uint8)
        self.news = Column(np.float32)  # how many terms a turn is the first to use
        self._refresh(reader.node_ids())

    def on_write(self, ops: list[Op]) -> None:
        """Brings the index up to date with a committed write."""
        self._refresh(self._reworded(ops))
        for op in ops:
            if op.get("type") == "memory" and op["id"] in self.slots and not op["set"].keys().isdisjoint(FIELDS):
                self._reach[self.slots[op["id"]]] = _code(self._reaches, reach_of(self._reader.memory(op["id"])))
                self._scopes.clear()
            if op.get("relation") == "depends_on" and op["target"] in self.slots:
                self.dependants[self.slots[op["target"]]] = len(self._reader.sources("depends_on", op["target"]))

    def new_passages(self, ops: list[Op]) -> Iterator[tuple[str, str]]:
        """Yields (project, text) for each passage that a write in progress will add."""
        for node in filter(None, map(self._reader.node, dict.fromkeys(self._reworded(ops)))):
            passages = self._passages(node)
            yield from ((node.project, text) for text in passages if self.passages.slot_of(passage_key(text)) is None)

    def project_of(self, key: int) -> str | None:
        """Returns the project of the first node that has this passage."""
        slot = self.passages.slot_of(key)
        node = None if slot is None else self._reader.node(self.ids[slot])
        return node.project if node else None

    def _reworded(self, ops: list[Op]) -> list[str]:
        changed = []
        for op in ops:
            if op["op"] != "put":
                changed += [op["source"]] if op["relation"] == "follows" else []
            elif op["type"] != "project" and not _WORDED.isdisjoint(op["set"]):
                changed.append(op["id"])
                changed += [memory.id for memory in self._reader.produced_by(op["id"])]
        return changed

    def scope(self, project: str | None, scope: str) -> SearchScope:
        """Returns the slots of a project and `global`, of `global` or of all, within what the caller may read."""
        readable, hidden = caller.get().readable, hidden_reaches(self._reader)
        if (key := (project, scope, readable, hidden)) not in self._scopes:
            if len(self._scopes) >= _REMEMBERED_SCOPES:
                self._scopes.clear()
            mask = self._mask(project, scope) & ~self.is_commit.values
            if readable is not None:
                mask &= np.isin(self.project.values, [self.projects.get(name, NONE - 1) for name in readable])
            if hidden:
                mask &= ~np.isin(self._reach.values, [self._reaches.get(reach, NONE) for reach in hidden])
            self._scopes[key] = SearchScope(self, self.passages.select(mask))
        return self._scopes[key]

    def short_id(self, node_id: str) -> str:
        """Returns the start of an id if that names no other node, and else the whole id."""
        start = node_id[:SHORT_ID_CHARS]
        alike = np.flatnonzero(self._short_id.values == hash(start)).tolist()
        return start if all(self.ids[slot] == node_id for slot in alike) else node_id

    def only(self, node_ids: Iterable[str]) -> SearchIndex:
        """Returns a view of the index that has only these nodes. It is valid until the next write."""
        view = copy.copy(self)
        view._scopes, view.project = {}, Column(np.int32, length=len(self.project))
        slots = [self.slots[node_id] for node_id in node_ids if node_id in self.slots]
        view.project.values[:] = NONE
        view.project.values[slots] = self.project.values[slots]
        return view

    def put_vectors(self, keys: Sequence[int], vectors: Vectors) -> list[int]:
        """Gives passages their vectors, and returns the positions of those that were still waiting for one."""
        for scope in self._scopes.values():
            vars(scope).pop("centre", None)
        return self.passages.put_vectors(keys, vectors)

    def first_vectors(self, node_ids: Iterable[str]) -> Vectors | None:
        """Returns the vector of each node's first passage, or None if nothing has been embedded yet."""
        return self.passages.vectors([self.passages.rows(self.slots[node_id]).start for node_id in node_ids])

    def waiting_keys(self, node_ids: Iterable[str]) -> list[int]:
        """Returns the keys of these nodes' passages that have no vector yet."""
        if not self.passages.unembedded:
            return []
        keys = (key for node_id in node_ids if node_id in self.slots for key in self.passages.keys(self.slots[node_id]))
        return [key for key in dict.fromkeys(keys) if key in self.passages.unembedded]

    def _mask(self, project: str | None, scope: str) -> Mask:
        codes = self.project.values
        if scope == "all" or (project is None and scope == "project"):
            return codes >= 0
        shared: Mask = codes == self.projects.get(GLOBAL, NONE - 1)
        return shared if scope == "global" else shared | (codes == self.projects.get(project, NONE - 1))

    def _refresh(self, node_ids: Iterable[str]) -> None:
        for node_id in dict.fromkeys(node_ids):
            node = self._reader.node(node_id)
            passages = self._passages(node) if node else []
            old = self.slots.get(node_id)
            if old is not None and self.passages.keys(old) == [passage_key(text) for text in passages]:
                continue
            self._scopes.clear()
            if node:
                self._add(node, passages)
            else:
                self.slots.pop(node_id, None)
            if old is not None:
                self._give_up(old)

    def _passages(self, node: Event | Memory) -> list[str]:
        """Each passage is prefixed with what a reader would know of it: its event's title, heading or speaker."""
        text = searchable_text(node)
        if is_commit(node):
            return [commit_passage(text)]
        parts = [text[start:end] for start, end in chunker.passages(text)]
        if isinstance(node, Event):
            return [parts[0], *(_with_context(node.title, part) for part in parts[1:])]
        context = self._reader.event(node.event).title if node.event else node.heading or (node.thread and node.author)
        parts = [_with_context(context, part) for part in parts] if context else parts
        if asked := self._asked_before(node):
            parts[0] = f"{asked} {parts[0]}"
        return parts

    def _asked_before(self, memory: Memory) -> str:
        earlier = self._reader.targets("follows", memory.id) if memory.thread else ()
        return turn_features.closing_question(self._reader.memory(earlier[0]).text) if earlier else ""

    def _add(self, node: Event | Memory, passages: list[str]) -> None:
        slot = self.slots[node.id] = self.passages.add(passages)
        self.ids.append(node.id)
        memory = node if isinstance(node, Memory) else None
        self.project.append(_code(self.projects, node.project))
        self._reach.append(_code(self._reaches, reach_of(memory) if memory else EVERYWHERE))
        self._short_id.append(hash(node.id[:SHORT_ID_CHARS]))
        self.is_event.append(memory is None)
        self.is_produced.append(bool(memory and memory.event))
        self.is_commit.append(is_commit(node))
        if is_commit(node):
            self.commit_keys.update(self.passages.keys(slot))
        self.is_cjk.append(is_cjk(passages[0]))
        self.dependants.append(0 if memory else len(self._reader.sources("depends_on", node.id)))
        self.author.append(_code(self.authors, memory.author) if memory and memory.author else NONE)
        self.thread.append(_code(self.threads, (node.project, memory.thread)) if memory and memory.thread else NONE)
        self.day.append(node.created_at.toordinal())
        self.time.append(node.created_at.timestamp())
        self.previous.append(NONE)
        self.following.append(NONE)
        self.traits.append(0)
        self.news.append(0)
        if memory and memory.author and not is_commit(memory):
            writers = self.writers[node.project]
            writers[memory.author] = writers.get(memory.author, False) or bool(memory.thread)
        if memory and memory.thread:
            self._add_turn(memory, slot)

    def _add_turn(self, turn: Memory, slot: int) -> None:
        earlier = self._reader.targets("follows", turn.id)
        for before in earlier:
            self._join(turn.id, before)
        for after in self._reader.sources("follows", turn.id):
            self._join(after, turn.id)
        forms = {
            TurnTrait.OPENS: not earlier,
            TurnTrait.ANSWERS: self._asked_before(turn),
            TurnTrait.ASKS: turn_features.ends_with_question(turn.text),
            TurnTrait.TELLS_TIME: turn_features.mentions_time(turn.text),
        }
        self.traits[slot] = sum(trait for trait, holds in forms.items() if holds)
        news = set(terms(turn.text[: chunker.PASSAGE_SIZE])) - self._spoken[turn.project]
        self._spoken[turn.project] |= news
        self.news[slot] = len(news)

    def _join(self, later: str, earlier: str) -> None:
        if later in self.slots and earlier in self.slots:
            self.previous[self.slots[later]] = self.slots[earlier]
            self.following[self.slots[earlier]] = self.slots[later]

    def _give_up(self, slot: int) -> None:
        self.passages.remove(slot)
        self.project[slot] = NONE
        for toward, back in (self.previous, self.following), (self.following, self.previous):
            neighbour = toward.values[slot]
            if neighbour != NONE and back.values[neighbour] == slot:
                back[neighbour] = NONE


def _code(codes: dict[Hashable, int], name: Hashable) -> int:
    return codes.setdefault(name, len(codes))


def _with_context(context: str, text: str) -> str:
    return text if text.startswith(context) else f"{context[: chunker.cut(context, 0, _CONTEXT_SIZE)]}: {text}"
