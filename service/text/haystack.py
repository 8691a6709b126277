"""Finds which of many texts hold a string, without going through all of them for each."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

# Building the index costs about as much as so many passes over the texts.
_PLAIN_SEARCHES = 40


class Haystack:
    """Gives exactly the answers of `needle in text`. Once it has been asked often, it indexes the texts' words."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)
        self._found: dict[str, list[int]] = {}

    def holding(self, needle: str) -> list[int]:
        """Returns the positions of the texts that hold the string, in order."""
        if needle not in self._found:
            self._found[needle] = [at for at in self._candidates(needle.split()) if needle in self._texts[at]]
        return self._found[needle]

    def _candidates(self, words: list[str]) -> Sequence[int]:
        if len(self._found) < _PLAIN_SEARCHES or not words:
            return range(len(self._texts))
        if inner := words[1:-1]:  # only the first and the last can be part of a longer word
            return min((self._by_word.get(word, ()) for word in inner), key=len)
        (listed, starts, places), piece = self._vocabulary, max(words, key=len)
        found, end = set[int](), 0
        while (hit := listed.find(piece, end)) >= 0:
            number = bisect_right(starts, hit)
            found.update(places[number - 1])
            end = starts[number]
        return sorted(found)

    @cached_property
    def _by_word(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for at, text in enumerate(self._texts):
            for word in set(text.split()):
                found[word].append(at)
        return found

    @cached_property
    def _vocabulary(self) -> tuple[str, list[int], list[list[int]]]:
        """All words in one string, where each begins, and the texts that have each."""
        starts = [0, *accumulate(len(word) + 1 for word in self._by_word)]
        return " ".join(self._by_word), starts, list(self._by_word.values())
