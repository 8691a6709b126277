"""Detects two short statements that cannot both be true. It reads only their form, and in doubt finds nothing."""

from __future__ import annotations

import re
from functools import lru_cache

from treering.embeddings.terms import terms
from treering.service.text import negation
from treering.service.text.statements import statement_features, substitution_prefix
from treering.service.text.word_order import reorders

MAX_STATEMENT_CHARS = 500
# What follows one of these is the one value that its subject has.
_SETS_A_VALUE = re.compile(
    r"\b(?:is|are|uses?|using|to|on|in|at|as|after|every|through|via|prefers?|chose|picked|equals)\b|[=:：是为用在到]",
    re.IGNORECASE,
)
# After one of these, a subject can have several values.
_MULTI_VALUED = re.compile(
    r"\b(?:also|too|supports?|supported|includes?|has|have|can|may|likes?|accepts?|contains?|depends|added|fixed|was|were)\b"
    r"|\b(?:is|are) an?\b|^this is\b|支持|包[含括]|也|还|可以|喜欢|依赖",
    re.IGNORECASE,
)
_NOT_THE_SUBJECT = frozenset(
    terms(
        f"{negation.POLARITY_WORDS} set raised lowered changed increased reduced now currently default value always "
        "must s ms sec second min minute h hour day week month kb mb gb percent per use 秒 分钟 小时 天 必须"
    )
)
_FILLER = re.compile(
    rf"{negation.POLARITY_WORDS_ZH}|[设改调][置整]?[为成到]|现在|必须|要|[零一二两三四五六七八九十百千万\d]+"
)
_NUMBERED_THING = re.compile(
    r"(?:#|\b(?:number|no\.|step|item|note|fact|memory|ticket|issue|case|row|line|shard|node|worker|phase|pr)"
    r"[ -]?)\d|第\d",
    re.IGNORECASE,
)


def contradicts(one: str, other: str) -> bool:
    """Tells whether one statement denies the other, gives the same subject another value, or exchanges two roles."""
    if max(len(one), len(other)) > MAX_STATEMENT_CHARS:
        return False
    if reorders(one, other):
        return True
    a, b = statement_features(one), statement_features(other)
    subjects = _subject(one), _subject(other)
    smaller, larger = sorted(subjects, key=len)
    same_subject = bool(smaller) and smaller <= larger and 2 * len(smaller) > len(larger)
    if a.negated != b.negated:
        return same_subject and a.numbers == b.numbers and len(larger - smaller) <= len(larger) // 5
    # Most pairs are about different things, and are settled before a pattern is tried.
    if not (same_subject if a.numbers != b.numbers else substitution_prefix(one, other) is not None):
        return False
    if a.negated or _MULTI_VALUED.search(one) or _MULTI_VALUED.search(other):
        return False
    if a.numbers != b.numbers:
        one_differs = len(a.numbers - b.numbers) == len(b.numbers - a.numbers) == 1
        counted = not (_NUMBERED_THING.search(one) or _NUMBERED_THING.search(other))
        return one_differs and counted and _is_a_value(one, next(iter(a.numbers - b.numbers)))
    swap = substitution_prefix(one, other)
    return swap is not None and smaller != larger and bool(_SETS_A_VALUE.search(" ".join(swap[-3:])))


@lru_cache(maxsize=2048)
def _subject(text: str) -> frozenset[str]:
    spelled = statement_features(text).number_words
    return frozenset(terms(_FILLER.sub(" ", text))) - _NOT_THE_SUBJECT - set(terms(" ".join(spelled)))


def _is_a_value(text: str, number: str) -> bool:
    """Tells whether a number is a value, and not a name as in "server 2 is in Oslo", where the verb follows it."""
    at = text.find(number)
    if number.isdigit() and text.rstrip(".。").endswith(number) and not _SETS_A_VALUE.search(text):
        return False  # "task 7" is one of a series
    return at < 0 or bool(_SETS_A_VALUE.search(text, 0, at)) or not re.search(r"\b(?:is|are|uses?)\b|[是为]", text[at:])
