"""Every event and memory as a searchable document, with the structure around it in arrays. Follows the journal."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np

from treering.embeddings import chunking
from treering.embeddings.columns import Column
from treering.embeddings.index import HybridIndex, Mask, passage_key
from treering.graph.journal import Op
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.state import State

NONE = -1
_CONTEXT_SIZE = 160


def body(node: Event | Memory) -> str:
    """The text of a node that is cut into passages."""
    if isinstance(node, Memory):
        return node.text
    return "\n".join(part for part in (node.title, node.description, *node.acceptance) if part)


class Catalog:
    """Used under the store's lock. Columns have one entry per slot; names are held as small numbers."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.index = HybridIndex()
        self.slots: dict[str, int] = {}
        self.ids: list[str] = []
        self.projects: dict[Hashable, int] = {}
        self.authors: dict[Hashable, int] = {}
        self.threads: dict[Hashable, int] = {}
        self.project = Column(np.int32)  # NONE once the slot is given up
        self.is_event = Column(np.bool_)
        self.author = Column(np.int32)
        self.thread = Column(np.intp)
        self.day = Column(np.int32)
        self.time = Column(np.float64)
        self.previous = Column(np.intp)
        self.following = Column(np.intp)
        self._refresh([*state.events, *state.memories])
        for later, earlier in state.pairs("follows"):
            self._join(later, earlier)

    def follow(self, ops: list[Op]) -> None:
        changed = [op["id"] for op in ops if op["op"] == "put" and op["type"] != "project"]
        retitled = [op["id"] for op in ops if op["op"] == "put" and "title" in op["set"]]
        self._refresh([*changed, *(memory.id for event in retitled for memory in self._state.produced_by(event))])
        for op in ops:
            if op["op"] == "link" and op["relation"] == "follows":
                self._join(op["source"], op["target"])

    def scope(self, project: str | None, scope: str) -> Mask:
        codes = self.project.values
        if scope == "all" or (project is None and scope == "project"):
            return codes >= 0
        shared: Mask = codes == self.projects.get(GLOBAL, NONE - 1)
        return shared if scope == "global" else shared | (codes == self.projects.get(project, NONE - 1))

    def waiting_keys(self, node_ids: Iterable[str]) -> list[int]:
        """The passages of these nodes that have no vector yet."""
        if not self.index.waiting:
            return []
        keys = (key for node_id in node_ids if node_id in self.slots for key in self.index.keys(self.slots[node_id]))
        return [key for key in dict.fromkeys(keys) if key in self.index.waiting]

    def _refresh(self, node_ids: Iterable[str]) -> None:
        for node_id in dict.fromkeys(node_ids):
            node = self._state.node(node_id)
            passages = self._passages(node) if node else []
            old = self.slots.get(node_id)
            if old is not None and self.index.keys(old) == [passage_key(text) for text in passages]:
                continue
            if node:
                self._add(node, passages)
            else:
                self.slots.pop(node_id, None)
            if old is not None:
                self.index.remove(old)
                self.project[old] = NONE

    def _passages(self, node: Event | Memory) -> list[str]:
        """A passage is read with what a reader would know of it: its event's title, or who said it."""
        text = body(node)
        parts = [text[start:end] for start, end in chunking.passages(text)]
        if isinstance(node, Event):
            return [parts[0], *(_with_context(node.title, part) for part in parts[1:])]
        context = self._state.events[node.event].title if node.event else node.thread and node.author
        return [_with_context(context, part) for part in parts] if context else parts

    def _add(self, node: Event | Memory, passages: list[str]) -> None:
        self.slots[node.id] = self.index.add(passages)
        self.ids.append(node.id)
        memory = node if isinstance(node, Memory) else None
        self.project.append(_code(self.projects, node.project))
        self.is_event.append(memory is None)
        self.author.append(_code(self.authors, memory.author) if memory and memory.author else NONE)
        self.thread.append(_code(self.threads, (node.project, memory.thread)) if memory and memory.thread else NONE)
        self.day.append(node.created_at.toordinal())
        self.time.append(node.created_at.timestamp())
        self.previous.append(NONE)
        self.following.append(NONE)

    def _join(self, later: str, earlier: str) -> None:
        if later in self.slots and earlier in self.slots:
            self.previous[self.slots[later]] = self.slots[earlier]
            self.following[self.slots[earlier]] = self.slots[later]


def _code(codes: dict[Hashable, int], name: Hashable) -> int:
    return codes.setdefault(name, len(codes))


def _with_context(context: str, text: str) -> str:
    return text if text.startswith(context) else f"{context[: chunking.cut(context, 0, _CONTEXT_SIZE)]}: {text}"
