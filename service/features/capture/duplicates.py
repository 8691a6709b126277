"""Finds the stored memory that already says what a finding says, perhaps in other words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from treering.embeddings.encoder import Encoder
from treering.graph.model import Memory
from treering.service.features.capture import approvals
from treering.service.text.claims import claim_terms, dice, differ
from treering.service.text.redaction import is_redacted

_CANDIDATES = 8
_READ_CHARS = 600
# On the encoder's calibrated scale. The first is for a text that has all the words of the other.
_MIN_SIMILARITY, _MIN_SIMILARITY_REWORDED = 0.88, 0.98
# What differs between two runs into the same error: line numbers, addresses, the time that the run took.
_INCIDENTAL = re.compile(r"(?<=\.\w\w)\w{0,2}(?::\d+)+|\bline \d+|\b0x[0-9a-f]{6,}|\bin \d+\.\d+s\b")


def find_duplicate(encoder: Encoder | None, text: str, known: Sequence[Memory]) -> Memory | None:
    """Returns the known memory that a text repeats, if any. It encodes, so call it without the store's lock."""
    if is_redacted(text):  # it may have differed in what was taken out
        return None
    canonical = _canonical(text)
    if same := next((memory for memory in known if _canonical(memory.text) == canonical), None):
        return same
    words = claim_terms(text)
    ranked = sorted(((dice(words, claim_terms(m.text)), m) for m in known), key=lambda pair: -pair[0])[:_CANDIDATES]
    near = [memory for _, memory in ranked if not differ(text, memory.text)]
    if near and words and words == claim_terms(near[0].text):
        return near[0]
    if not near or encoder is None:
        return None
    vectors = encoder.encode([each[:_READ_CHARS] for each in (text, *(memory.text for memory in near))])
    similarities = encoder.calibration.scale(vectors[1:] @ vectors[0])
    for memory, similarity in zip(near, similarities, strict=True):
        nested = words <= claim_terms(memory.text) or words >= claim_terms(memory.text)
        if similarity >= (_MIN_SIMILARITY if nested else _MIN_SIMILARITY_REWORDED):
            return memory
    return None


@lru_cache(maxsize=16_384)
def _canonical(text: str) -> str:
    return _INCIDENTAL.sub("", (approvals.proposal_in(text) or text).casefold()).rstrip(".。!！")
