"""Leaves out the captured turns that would only fill a pack. A turn can rank high merely for lying beside a hit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from treering.embeddings.terms import terms
from treering.graph.model import Event, Memory
from treering.graph.reach import session_of
from treering.service.recall import weights
from treering.service.recall.candidates import Candidate, Ranking
from treering.service.recall.relevance import evidence

_FEWEST_NEW_TERMS, _REMARK_TERMS = 4, 8
_LONG_CHARS = 1_000


def without_filler(ranking: Ranking, hits: list[Candidate], shown: Iterable[Event | Memory]) -> list[Candidate]:
    """Drops each short remark that is not itself on the query, and each turn that adds nothing to what it taught.

    What such a turn taught takes its rank. `shown` is what the pack has apart from the hits.
    """
    taught: defaultdict[str, set[str]] = defaultdict(set)
    for node in *shown, *(hit.node for hit in hits):
        if isinstance(node, Memory) and not node.thread and (source := _exchange_of(node)):
            taught[source].update(terms(node.text))
    kept: dict[str, Candidate] = {}
    for hit in hits:
        node, source = hit.node, _exchange_of(hit.node)
        if isinstance(node, Memory) and node.thread and source and len(node.text) < _LONG_CHARS:
            said = set(terms(node.text))
            if source in taught and len(said - taught[source]) < _FEWEST_NEW_TERMS:
                for other in hits:
                    if isinstance(other.node, Memory) and other.node.source == source and not other.node.thread:
                        kept.setdefault(other.node.id, replace(other, score=hit.score))
                continue
            is_remark = len(said) < _REMARK_TERMS and hit is not hits[0]
            if is_remark and evidence(ranking, np.array([hit.slot]))[0] < weights.REMARK_EVIDENCE:
                continue
        kept.setdefault(node.id, hit)
    return list(kept.values())


def _exchange_of(node: Event | Memory) -> str:
    """Returns the source that a captured prompt shares with its answer and with what they taught, or else ""."""
    return node.source or "" if isinstance(node, Memory) and session_of(node.source) else ""
