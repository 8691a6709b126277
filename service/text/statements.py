"""Extracts the details that make two similar texts two facts: numbers, names and negation. Vectors hardly see them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from treering.embeddings.terms import CJK, terms
from treering.service.text import negation
from treering.service.text.word_order import reorders

_READ_CHARS = 4_000
_NUMBER = re.compile(
    r"\d+(?:[.,]\d+)*|[零二两三四五六七八九十][零一二两三四五六七八九十百千万]*"
    r"|一[百千万][零一二三四五六七八九十百千]*"
)
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SPELLED_NUMBERS = {word: str(n) for n, word in enumerate(_NUMBER_WORDS) if n != 1}
_SPELLED_NUMBERS |= {
    "fifteen": "15",
    "twenty": "20",
    "thirty": "30",
    "forty": "40",
    "fifty": "50",
    "sixty": "60",
    "ninety": "90",
}
_DIGITS = dict(zip("零一二三四五六七八九两", (*range(10), 2), strict=True))
_POWERS = {"十": 10, "百": 100, "千": 1_000, "万": 10_000}
_NEGATION = re.compile(negation.POLARITY, re.IGNORECASE)
_LETTERS = rf"[^\W{CJK}]"
_WORD = re.compile(rf"{_LETTERS}+|[{CJK}]")
# A capital that does not begin a sentence, or the inner marks of an identifier or a path.
_NAME = re.compile(rf"(?<=[\w,] |.[{CJK}])[A-Z]{_LETTERS}+|{_LETTERS}*(?:[a-z][A-Z]|[a-z][_./][a-z]){_LETTERS}*")


class StatementFeatures(NamedTuple):
    """A statement's words in lower case, its numbers in digits, its names, and whether it is negative."""

    words: tuple[str, ...]
    numbers: frozenset[str]
    number_words: frozenset[str]
    names: frozenset[str]
    negated: bool


@lru_cache(maxsize=2048)
def statement_features(text: str) -> StatementFeatures:
    """Extracts the features from the start of a text."""
    text = text[:_READ_CHARS]
    words = tuple(_WORD.findall(text.casefold()))
    spelled = frozenset(_SPELLED_NUMBERS.keys() & words)
    numbers = {_in_digits(number) for number in _NUMBER.findall(text)} | {_SPELLED_NUMBERS[w] for w in spelled}
    names = frozenset(_WORD.findall(" ".join(_NAME.findall(text)).casefold()))
    return StatementFeatures(words, frozenset(numbers), spelled, names, bool(_NEGATION.search(text)))


def adds_nothing(known: str, other: str) -> bool:
    """Tells whether `other`, a text similar in meaning to `known`, has no detail that `known` lacks or contradicts."""
    old, new = statement_features(known), statement_features(other)
    if old.negated != new.negated or not new.numbers <= old.numbers or not new.names <= set(old.words):
        return False
    return substitution_prefix(known, other) is None and not reorders(known, other)


def substitution_prefix(one: str, other: str) -> tuple[str, ...] | None:
    """Returns the words before the difference if two sentences differ by one substitution, else None.

    "Deploy to staging" and "Deploy to prod" give ("deploy", "to").
    """
    a, b = statement_features(one).words, statement_features(other).words
    head = _common_prefix_length(a, b)
    tail = _common_prefix_length(a[head:][::-1], b[head:][::-1])
    middles = a[head : len(a) - tail], b[head : len(b) - tail]
    mostly_same = 2 * (head + tail) >= max(len(a), len(b))
    moved = sorted(middles[0]) == sorted(middles[1])
    return a[:head] if mostly_same and not moved and all(terms(" ".join(middle)) for middle in middles) else None


def _common_prefix_length(a: tuple[str, ...], b: tuple[str, ...]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _in_digits(number: str) -> str:
    if number[0].isdigit():
        return number.replace(",", "")
    total = digit = 0
    for sign in number:
        if sign in _DIGITS:
            digit = _DIGITS[sign]
        elif sign == "万":
            total, digit = (total + digit) * _POWERS[sign], 0
        else:
            total, digit = total + (digit or 1) * _POWERS[sign], 0
    return str(total + digit)
