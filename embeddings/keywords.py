"""BM25 over an inverted index that takes one passage at a time."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.columns import Column

K1 = 1.2
# Passages are bounded in length, and a longer one mostly says more, so length counts for little.
B = 0.3
_COUNT_BITS = 4
_MOST = 2**_COUNT_BITS - 1


@dataclass(frozen=True)
class KeywordScores:
    scores: NDArray[np.float32]  # one per row
    weights: dict[str, float]  # each query term's inverse document frequency
    absent: frozenset[str]  # query terms that no row in scope holds


class KeywordIndex:
    def __init__(self) -> None:
        self._postings: dict[str, array[int]] = {}  # each entry packs a row and the term's count in it
        self._lengths = Column(np.float32)

    def add(self, terms: list[str]) -> None:
        """Adds the next row."""
        row = len(self._lengths) << _COUNT_BITS
        self._lengths.append(len(terms))
        for term, count in Counter(terms).items():
            entry = row | (count if count < _MOST else _MOST)
            if postings := self._postings.get(term):
                postings.append(entry)
            else:
                self._postings[term] = array("I", (entry,))

    def score(self, terms: list[str], scope: NDArray[np.bool_]) -> KeywordScores:
        """Okapi BM25 with Lucene's idf. Statistics come from the rows in scope, so other projects never sway a rank."""
        lengths = self._lengths.values
        scores = np.zeros(len(lengths), np.float32)
        total = int(np.count_nonzero(scope))
        average = max(float(lengths @ scope) / max(total, 1), 1.0)
        weights: dict[str, float] = {}
        absent = set()
        for term in dict.fromkeys(terms):
            entries = np.array(self._postings.get(term, ()), np.intp)
            if total < len(scope):
                entries = entries[scope[entries >> _COUNT_BITS]]
            weights[term] = math.log(1 + (total - len(entries) + 0.5) / (len(entries) + 0.5))
            if not len(entries):
                absent.add(term)
                continue
            rows, counts = entries >> _COUNT_BITS, (entries & _MOST).astype(np.float32)
            damping = K1 * (1 - B) + (K1 * B / average) * lengths[rows]
            scores[rows] += (weights[term] * (K1 + 1)) * counts / (counts + damping)
        return KeywordScores(scores, weights, frozenset(absent))
