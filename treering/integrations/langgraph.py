"""A LangGraph store whose items are memories of one project. It needs the `langgraph` extra.

An item's text is its value as JSON, its `ref` is its namespace and key, and it has a tag for each prefix of its
namespace, by which the service narrows a search.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

try:
    from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp
    from langgraph.store.memory import InMemoryStore
except ModuleNotFoundError as error:
    error.add_note("Install Treering with its extra `langgraph`.")
    raise

from treering.errors import InvalidInput
from treering.service.base import limits
from treering.service.client.api import Client
from treering.service.schemas.memories import MemoryView
from treering.service.schemas.recall import Hit
from treering.service.text.private_text import without_private
from treering.service.text.sanitize import clean

_ROOT = "langgraph"


class TreeringStore(BaseStore):  # type: ignore[misc]
    """LangGraph's long-term memory, kept in the client's project and searched by keyword and by meaning."""

    def __init__(self, client: Client | None = None) -> None:
        self.client = client or Client()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Runs the operations in order."""
        run = {GetOp: self._get, PutOp: self._put, SearchOp: self._search, ListNamespacesOp: self._namespaces}
        return [run[type(op)](op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Runs the operations in order, in a worker thread."""
        return await asyncio.to_thread(self.batch, ops)

    def _get(self, op: GetOp) -> Item | None:
        current = self._current(op)
        return Item(**_fields(current[-1])) if current else None

    def _put(self, op: PutOp) -> None:
        current = self._current(op)
        if op.value is None:
            for memory in current:
                preview = self.client.forget_all(id=memory.id, versions=True)
                self.client.forget_all(id=memory.id, versions=True, confirm=preview.digest)
            return
        ref, text = _ref(op), _text(op)
        if not current:
            tags = [_path(op.namespace[:depth]) for depth in range(len(op.namespace) + 1)]
            # Under headings of their own, two items with one value are not taken for copies of each other.
            self.client.remember(text, ref=ref, tags=tags, heading=" / ".join((*op.namespace, op.key)))
            return
        *others, newest = current  # there are others if two programs made the item at once
        # Without `carry`, other items that seem to depend on the old value would end with it.
        supersede = partial(self.client.supersede, reason="A new value was put.", carry="all")
        if newest.text != text:
            newest = supersede(newest.id, text, ref=ref)
        for other in others:
            supersede(other.id, by=newest.id)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        tag = _path(op.namespace_prefix)
        found = self._nearest(op, tag) if (op.query or "").strip() else self._items(tag)
        if op.filter:
            found = (item for item in found if _passes(item, op.filter))
        return list(islice(found, op.offset, op.offset + op.limit))

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        mirror = InMemoryStore()  # it applies LangGraph's rules for wildcards, depth and order
        mirror.batch([PutOp(namespace, "", {}) for namespace in {item.namespace for item in self._items(_ROOT)}])
        return list(mirror.batch([op])[0])

    def _current(self, op: GetOp | PutOp) -> list[MemoryView]:
        return self.client.memories(ref=_ref(op), tag=_ROOT, superseded=False).memories

    def _items(self, tag: str) -> Iterator[SearchItem]:
        memories = self.client.iter_memories(tag=tag, superseded=False)
        return (SearchItem(**_fields(memory)) for memory in memories if _is_item(memory))

    def _nearest(self, op: SearchOp, tag: str) -> Iterator[SearchItem]:
        # Values are filtered here, so a filter needs all the candidates that one reply can hold.
        limit = limits.PAGE_ITEMS if op.filter else max(1, min(op.offset + op.limit, limits.PAGE_ITEMS))
        for hit in self.client.search(op.query, tag=tag, limit=limit, type="memory", peek=not op.refresh_ttl).hits:
            if _is_item(hit) and hit.project == self.client.project:
                whole = self.client.memory(hit.id) if hit.archived else hit
                yield SearchItem(**_fields(whole), score=hit.score)


def _path(labels: Sequence[str]) -> str:
    return "/".join((_ROOT, *(quote(label, safe="") for label in labels)))


def _ref(op: GetOp | PutOp) -> str:
    ref = _path((*op.namespace, op.key))
    if len(ref) > limits.NAME_CHARS:
        cause = f"The namespace and the key have over {limits.NAME_CHARS} characters when percent-encoded."
        raise InvalidInput(cause, "Use shorter ones.")
    if clean(ref) != ref:
        raise InvalidInput("The namespace or the key looks like a secret, which is never stored.", "Use its hash.")
    return ref


def _text(op: PutOp) -> str:
    """Returns the value as the service will store it: as JSON, without secrets and private parts."""
    try:
        text = without_private(clean(json.dumps(dict(op.value), ensure_ascii=False)))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The value of {op.key!r} is not JSON: {error}.", "Convert it first.") from None
    try:
        json.loads(text)
    except ValueError:
        cause = f"The value of {op.key!r} holds a secret or a <private> part, and is not valid JSON without it."
        raise InvalidInput(cause, "Leave that part out.") from None
    return text


def _is_item(memory: MemoryView | Hit) -> bool:
    """A memory that a person gave the tag, or superseded an item with, has no such `ref`."""
    return (memory.ref or "").startswith(f"{_ROOT}/")


def _fields(memory: MemoryView | Hit) -> dict[str, Any]:
    _, *namespace, key = map(unquote, str(memory.ref).split("/"))
    times = dict.fromkeys(("created_at", "updated_at"), memory.created_at)
    return {"namespace": tuple(namespace), "key": key, "value": json.loads(memory.text), **times}


def _passes(item: SearchItem, conditions: dict[str, Any]) -> bool:
    mirror = InMemoryStore()  # it applies LangGraph's operators, such as `$gte`
    mirror.put(item.namespace, item.key, item.value)
    return bool(mirror.search(item.namespace, filter=conditions))
