"""A linear model over a sentence's words and pairs of words. Its mistakes differ from the network's, so both vote."""

from __future__ import annotations

import re
import zlib
from itertools import pairwise

from treering.embeddings.terms import CJK
from treering.service.features.capture.classifier.windows import Speaker

BUCKETS = 2**17
_WORD = re.compile(f"[{CJK}]|[a-z0-9']+|[?:`？]")


def ngram_buckets(sentence: str, speaker: Speaker) -> list[int]:
    """Returns the hashes of a sentence's words and pairs. Its score is their weights' sum over their number's root."""
    words = ["^", *_WORD.findall(sentence.lower().replace("’", "'"))]
    ngrams = {*words, *map(" ".join, pairwise(words))}
    return [zlib.crc32(f"{speaker} {ngram}".encode()) % BUCKETS for ngram in sorted(ngrams)]
