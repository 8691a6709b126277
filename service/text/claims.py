"""Compares what short statements claim, by their words: whether one repeats another, and what each rules out."""

from __future__ import annotations

import re
from functools import lru_cache

from treering.embeddings import chunker
from treering.embeddings.terms import terms
from treering.service.text import negation
from treering.service.text.statements import statement_features
from treering.service.text.word_order import reorders

_READ_CHARS = 600
_REASON = re.compile(
    r"\b(?:because|since|so that|otherwise|as it|due to|given that|to avoid|bc|cuz)\b"
    r"|因为|由于|原因是|理由是|为了|以免|否则|考虑到|毕竟|这样(?:可以|就|能)",
    re.IGNORECASE,
)
# How people introduce a decision. Two statements of one decision seldom agree on it.
_LEAD_IN = re.compile(
    r"\b(?:ok(?:ay)?|per|let['’]?s|(?:go(?:ing)?|went|stick(?:ing)?) with|decided?|decision|chose|choose|picked|agreed"
    r"|settled on|the user|set|keep|note)\b|决定|采用|选[用择定]|就|记一下|设[置定]?[为成]|定[为成]",
    re.IGNORECASE,
)
_FEWEST_SHARED_TERMS, _ALIKE = 3, 0.8
_BOILERPLATE = re.compile(
    r"\b(?:always|please|from now on|going forward|i (?:already )?(?:told you|said)|again|remember|ever|any ?more"
    r"|we|you"
    r"|us(?:e|ing)|must|should|make sure|(?:in )?this (?:repo|project)|here|only|just"
    r"|add(?:ing)?|writ(?:e|ing)|put(?:ting)?|by hand|manually|directly|straight)\b|直接|手动|添加|[写加]"
    r"|以后|今后|一律|永远|始终|记住|我?说过了?|多少[遍次]了?|必须|使?用|我们|这个项目|统一|[请都再要了的]",
    re.IGNORECASE,
)
_NEGATION = re.compile(negation.EXCLUSION, re.IGNORECASE)
_EDITING = re.compile(
    r"\b(?:modify(?:ing)?|chang(?:e|ing)|touch(?:ing)?|edit(?:ing)?)\b|修改|改动?|编辑", re.IGNORECASE
)
_CONTRACTED = re.compile(r"['’](?:ll|re|ve|d)\b")
_CLAUSE_END = re.compile(r"[,;:，；。：—]|\.\s")
_OPPOSITES = (("before", "after"), ("enable", "disable"), ("之前", "之后"), ("中文", "英文"))


def sentences(text: str) -> list[str]:
    """Returns a text's sentences and lines."""
    return [found for start, end in chunker.sentences(text) if (found := text[start:end].strip())]


def claim_of(text: str) -> str:
    """Returns what a text claims, without the reason that follows."""
    return _REASON.split(text[:_READ_CHARS])[0]


@lru_cache(maxsize=4096)
def gist_terms(text: str) -> frozenset[str]:
    """Returns the terms of a text's claim, without the words that only introduce a decision."""
    return claim_terms(_LEAD_IN.sub(" ", text[:_READ_CHARS]))


def restates(one: str, other: str) -> bool:
    """Tells whether `one` says what `other` does, or the core of it, and nothing more than a reason."""
    own, known = gist_terms(one), gist_terms(other)
    if not own or len(one) > _READ_CHARS:
        return False
    core = own < known and len(own) >= _FEWEST_SHARED_TERMS and 2 * len(own) >= len(known)
    if not (core or dice(own, known) >= _ALIKE) or differ(claim_of(one), claim_of(other)):
        return False
    # One more word of substance may narrow a rule, as "in CI" does, or name another thing.
    return own <= known or (not one.isascii() and _characters(own) <= _characters(known))


def quotes(sentence: str, statement: str) -> bool:
    """Tells whether a sentence of a conversation says what a statement claims, whatever else it says."""
    if not covers(set(content_terms(sentence)), gist_terms(statement)):
        return False
    old, new = statement_features(claim_of(statement)), statement_features(sentence)
    if not (old.numbers <= new.numbers and old.names <= set(new.words)) or (old.negated and not new.negated):
        return False
    if reorders(claim_of(sentence), claim_of(statement)):
        return False
    return not (_forbids(sentence, statement) or _forbids(statement, sentence) or _swapped(sentence, statement))


def covers(said: set[str], claim: frozenset[str]) -> bool:
    """Tells whether a sentence with the terms `said` has enough of a claim's terms to be quoting it."""
    needed = len(claim) if len(claim) < 4 else 0.7 * len(claim)
    return bool(claim) and len(claim & said) >= needed and not (len(claim) == 1 and len(said) > 3)


def _characters(found: frozenset[str]) -> set[str]:
    """Returns the terms with each Chinese one split up, since another word order makes other bigrams."""
    return {part for term in found for part in ([term] if term.isascii() else term)}


def content_terms(text: str) -> list[str]:
    """Returns a text's search terms, without negations and the stock words of an instruction."""
    return terms(_BOILERPLATE.sub(" ", _NEGATION.sub(" ", _EDITING.sub(" edit ", _CONTRACTED.sub("", text)))))


@lru_cache(maxsize=4096)
def claim_terms(text: str) -> frozenset[str]:
    """Returns the terms of what a text claims, without those of its reason."""
    return frozenset(content_terms(claim_of(text)) or content_terms(text[:_READ_CHARS]))


def dice(one: frozenset[str], other: frozenset[str]) -> float:
    """Returns the share of their terms that two texts have in common."""
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def differ(one: str, other: str) -> bool:
    """Tells whether two texts differ in a detail that matters.

    Vectors hardly tell a rule from its opposite, or from the same rule about another thing.
    """
    a, b = statement_features(one), statement_features(other)
    if a.numbers != b.numbers or (a.names - set(b.words) and b.names - set(a.words)):
        return True
    if reorders(one, other) or any((x in one) != (x in other) and (y in one) != (y in other) for x, y in _OPPOSITES):
        return True
    banned = [{clause[0] for clause in excluded_terms(text) if clause} for text in (one, other)]
    if banned[0] - set(content_terms(other)) and banned[1] - set(content_terms(one)):
        return True
    return _swapped(one, other) or _forbids(one, other) or _forbids(other, one)


def _swapped(one: str, other: str) -> bool:
    """Tells whether two texts have the same words in the same order, but for one short stretch."""
    a, b = content_terms(one), content_terms(other)
    only_a, only_b = [t for t in a if t not in b], [t for t in b if t not in a]
    most = 1 if (one + other).isascii() else 5
    in_order = [t for t in a if t in b] == [t for t in b if t in a]
    return in_order and 0 < len(only_a) <= most and 0 < len(only_b) <= most


def _forbids(one: str, other: str) -> bool:
    """Whether `one` rules out something that `other` asks for."""
    wanted = set(content_terms(other)).difference(*excluded_terms(other))
    return any(clause[0] in wanted for clause in excluded_terms(one) if clause)


def excluded_terms(text: str) -> list[list[str]]:
    """Returns the terms of each thing that a text rules out."""
    return [content_terms(_CLAUSE_END.split(text[found.end() :])[0]) for found in _NEGATION.finditer(text)]
