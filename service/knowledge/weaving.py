"""Ties new memories to those that are there: a link to what is related, a mark on what they seem to contradict."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from treering.embeddings import chunking
from treering.embeddings.terms import terms
from treering.errors import StorageError
from treering.graph.model import Memory
from treering.graph.transaction import Transaction
from treering.service.core import Treering
from treering.service.knowledge.contradiction import contradicts

# On the calibrated scale: closer than two texts on one topic usually are.
RELATED = 0.68
_WEIGHED = 6
_MOST_LINKS = 3
_MOST_CONFLICTS = 3
_TERMS = 12
_FEW = 8


def settle(core: Treering, node_ids: Sequence[str]) -> list[str]:
    """Embeds what a write added and weaves it in. Returns the indexer's warnings."""
    if len(node_ids) <= _FEW:
        warnings, near = core.indexer.settle(node_ids), _neighbours(core, node_ids)
    else:
        with ThreadPoolExecutor(1) as pool:
            indexing = pool.submit(core.indexer.settle, node_ids)
            near, warnings = _neighbours(core, node_ids), indexing.result()
    if near:
        # The write itself is durable, and must not be reported as failed.
        with suppress(StorageError), core.store.transaction("relate", "treering") as tx:
            for memory_id, others in near.items():
                _tie(core, tx, memory_id, others)
    return warnings


def _is_knowledge(core: Treering, node_id: str) -> bool:
    memory = core.store.state.memories.get(node_id)
    return memory is not None and not (memory.thread or memory.archived) and core.store.state.is_current(node_id)


def _neighbours(core: Treering, node_ids: Sequence[str]) -> dict[str, list[str]]:
    """For each, the earlier memories that share the most of its rare words. That needs no scan of the vectors."""
    found, catalog = {}, core.catalog
    for node_id in node_ids:
        with core.store.lock:
            if _is_knowledge(core, node_id):
                memory, own = core.store.state.memories[node_id], catalog.slots[node_id]
                scope = catalog.scope(memory.project, "project").selection
                slots = catalog.index.sharing(terms(memory.text[: chunking.PASSAGE_SIZE]), scope, own, _TERMS, _WEIGHED)
                if others := [catalog.ids[slot] for slot in slots if _is_knowledge(core, catalog.ids[slot])]:
                    found[node_id] = others
    return found


def _tie(core: Treering, tx: Transaction, memory_id: str, other_ids: list[str]) -> None:
    catalog, encoder = core.catalog, core.indexer.encoder
    others: list[Memory] = [tx.state.memories[other] for other in other_ids if _is_knowledge(core, other)]
    if not others or not _is_knowledge(core, memory_id):
        return
    memory = tx.state.memories[memory_id]
    vectors = catalog.index.vectors([catalog.index.rows(catalog.slots[m.id]).start for m in (memory, *others)])
    known = vectors is not None and encoder is not None and bool(vectors[0].any())
    likeness = encoder.calibration.scale(vectors[1:] @ vectors[0]) if encoder and vectors is not None else None
    likeness = likeness if known and likeness is not None else np.full(len(others), np.nan)
    conflicts = links = 0
    for like, other in sorted(zip(likeness.tolist(), others, strict=True), key=lambda pair: -pair[0]):
        # What an event produced is about that event, whatever it says.
        comparable = not (memory.event or other.event) and conflicts < _MOST_CONFLICTS and not like < RELATED / 2
        if comparable and contradicts(other.text, memory.text):
            tx.link("conflicts_with", memory.id, other.id)
            conflicts += 1
        elif like >= RELATED and links < _MOST_LINKS and not (memory.event and memory.event == other.event):
            tx.link("related_to", memory.id, other.id)
            links += 1
