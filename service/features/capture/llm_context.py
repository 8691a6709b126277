"""Chooses and sizes what the LLM is shown of the store."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import Any

from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.service.features.capture import turn_summary
from treering.service.recall.pipeline import Retriever
from treering.service.schemas.recall import SearchQuery
from treering.service.store.store import Store
from treering.service.text.ellipsis import cut_middle
from treering.service.text.redaction import redact
from treering.service.text.sanitize import clean
from treering.service.text.tokens import count_tokens

Shown = dict[str, Any]

MEMORY_CHARS = 400
# Stored turns are among the hits, and are skipped.
_HITS = 40


def nearest(store: Store, retriever: Retriever, project: str, text: str) -> list[Memory]:
    """Returns the current memories that are nearest to a text, without the notes of turns."""
    if not (question := clean(text).strip()):
        return []
    hits = retriever.search(SearchQuery(q=question, project=project, type="memory", limit=_HITS, peek=True)).hits
    with store.read() as reader:
        memories = [reader.find_memory(hit.id) for hit in hits]
    return [
        memory for memory in memories if memory and memory.text and not (memory.thread or "").startswith("session:")
    ]


def by_rank(lists: Sequence[Sequence[Memory]]) -> list[Memory]:
    """Returns each list's first memory, then each one's second and so on, without repeats."""
    return list({memory.id: memory for rank in zip_longest(*lists) for memory in rank if memory}.values())


def said_before(reader: Reader, note: Memory) -> str:
    """Returns the agent's words just before a turn's note. They are read from the store, so forgotten ones are gone."""
    earlier = (reader.memory(key) for key in reader.targets("follows", note.id))
    return next((turn_summary.last_words(m.text) for m in earlier if m.author == "assistant"), "")


def show_memory(memory: Memory) -> Shown:
    """Returns a memory as the LLM sees it."""
    return {"id": memory.id, "kind": memory.kind, "text": redact_and_cut(memory.text, MEMORY_CHARS)}


def redact_and_cut(text: str, limit: int) -> str:
    """Redacts a text again before cutting it, as it leaves the machine and may be older than a redaction rule."""
    return cut_middle(redact(text), limit, " […] ")


def size(shown: Shown | list[Shown]) -> int:
    """Counts the tokens of a part of a prompt."""
    return count_tokens(json.dumps(shown, ensure_ascii=False))


def first_that_fit(items: list[Shown], tokens: int, at_least: int = 1) -> list[Shown]:
    """Returns as many of the first items as fit in so many tokens."""
    return items[: max(at_least, sum(total <= tokens for total in accumulate(map(size, items))))]
