"""Tells whether two statements with the same words say different things by their order.

Moving a phrase keeps the meaning: "Before the deploy, run the migrations". Exchanging two things around a third
changes it: "Run the deploy before the migrations". So the texts are cut into the runs of words that they share, and
three runs in reverse order are looked for.
"""

from __future__ import annotations

import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from treering.embeddings.terms import CJK, terms

_READ_CHARS = 4_000
_MAX_WORDS = 150
_MAX_RUNS = 12
_TOKEN = re.compile(rf"[-=]+>|[→<>,;，；、。]|\.(?!\w)|以及|[{CJK}]|[^\W{CJK}]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_FILLERS = frozenset("the an always please we you must should do does also 的 了 请 要 必 须 都".split())  # noqa: SIM905
# What stands on the two sides of these can change places, unless the text is about an order.
_JOINERS = frozenset(", ; . and or ， ； 、 。 和 与 或 及 以及 并 且".split())  # noqa: SIM905
_COPULAS = frozenset(("is", "are", "是"))
_ABOUT_ORDER = re.compile(
    r"(?i)\b(?:in (?:this |that )?order|order(?: is|:)|sequence|steps?|precedence)\b|顺序|依次|步骤"
)
# A phrase that starts with one of these has its role with it, wherever it stands.
_PREPOSITIONS = frozenset("in on at for with from to by via of into during 在 用 从 给 对 到".split())  # noqa: SIM905
# With one of these in only one text, it is worded differently, as a passive is, and order says nothing.
_GRAMMAR = _PREPOSITIONS | _COPULAS | {"was", "were", "be", "before", "after", "被", "由", "把", "前", "后"}
# These govern the clause that they open, so the clause after them cannot be exchanged for another.
_OPENERS = frozenset("not never t no before after if when unless first 不 别 先 如 若".split())  # noqa: SIM905


class _Wording(NamedTuple):
    words: tuple[str, ...]
    clauses: tuple[int, ...]  # for each word, the number of its clause or list item
    counts: Counter[str]


class _Run(NamedTuple):
    here: int  # where it starts in the first text
    there: int  # and in the second
    size: int


def reorders(one: str, other: str) -> bool:
    """Tells whether two texts have much the same words, with two things in each other's roles."""
    if not _same_words(_wording(one), _wording(other)):
        return False
    spans = [sorted(_CODE_SPAN.findall(text)) for text in (one, other)]
    if spans[0] != spans[1] and len({tuple(sorted(" ".join(each).replace("`", "").split())) for each in spans}) == 1:
        return len(spans[0]) == len(spans[1])  # a command's arguments have their roles by position
    in_sequence = bool(_ABOUT_ORDER.search(one) and _ABOUT_ORDER.search(other))
    if not in_sequence:
        first, second = (_SENTENCE_END.split(text[:_READ_CHARS]) for text in (one, other))
        one, other = ("\n".join(s for s in own if s not in rest) for own, rest in ((first, second), (second, first)))
    a, b = _wording(one), _wording(other)
    if max(len(a.words), len(b.words)) > _MAX_WORDS or not _same_words(a, b):
        return False
    if len(runs := _shared_runs(a.words, b.words)) > _MAX_RUNS:
        return False
    if in_sequence and any(
        x.there > y.there and a.clauses[x.here] != a.clauses[y.here] for x, y in combinations(runs, 2)
    ):
        return True
    return _clauses(a) != _clauses(b) and any(_is_exchange(a, b, *three) for three in combinations(runs, 3))


@lru_cache(maxsize=2048)
def _wording(text: str) -> _Wording:
    words, clauses, clause = [], [], 0
    for token in _TOKEN.findall(re.sub(r"\ba (?=[a-z]{3})", "", text[:_READ_CHARS]).casefold()):
        if token in _JOINERS:
            clause += 1
        elif token not in _FILLERS:
            words.append(_stem(token))
            clauses.append(clause)
    return _Wording(tuple(words), tuple(clauses), Counter(words))


@lru_cache(maxsize=16_384)
def _stem(word: str) -> str:
    is_plain = word.isascii() and word.isalpha() and word not in _GRAMMAR and word not in _OPENERS
    return next(iter(terms(word)), word) if is_plain else word


def _same_words(a: _Wording, b: _Wording) -> bool:
    apart = a.counts.keys() ^ b.counts.keys()
    return a.words != b.words and 4 * len(apart) <= min(len(a.counts), len(b.counts)) and _GRAMMAR.isdisjoint(apart)


def _clauses(text: _Wording) -> list[list[str]]:
    found: dict[int, list[str]] = {}
    for word, clause in zip(text.words, text.clauses, strict=True):
        found.setdefault(clause, []).append(word)
    return sorted(found.values())


def _shared_runs(a: tuple[str, ...], b: tuple[str, ...]) -> list[_Run]:
    """Cuts two texts into the runs that they share, longest first, and returns those in the order of `a`."""
    left: list[object] = list(a)
    right: list[object] = list(b)
    opening = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), 0)
    run, runs = _Run(0, 0, 0 if _OPENERS.isdisjoint(a[:opening]) else opening), []
    while True:
        if run.size:
            runs.append(run)
            left[run.here : run.here + run.size] = [0] * run.size
            right[run.there : run.there + run.size] = [1] * run.size
        run = _Run(*SequenceMatcher(None, left, right, autojunk=False).find_longest_match())
        if not run.size or len(runs) > _MAX_RUNS:
            return sorted(runs)


def _is_exchange(a: _Wording, b: _Wording, first: _Run, middle: _Run, last: _Run) -> bool:
    if not first.there > middle.there > last.there:
        return False
    x, pivot, y = (a.words[run.here : run.here + run.size] for run in (first, middle, last))
    has_role = x[0] != y[0] and any(len(words) > 1 and words[0] in _PREPOSITIONS for words in (x, y))
    listed = all(
        0 < at < len(text.words) - middle.size
        and text.clauses[at - 1] != text.clauses[at]
        and text.clauses[at + middle.size - 1] != text.clauses[at + middle.size]
        for text, at in ((a, middle.here), (b, middle.there))
    )
    return not (has_role or listed or _COPULAS.issuperset(pivot))
