"""Resolves "let's go with option 2" to the words of that option in the agent's answer."""

from __future__ import annotations

import re

from treering.service.features.capture import cues
from treering.service.features.capture.sentence_parser import join_sentences, sentences_of, word_count
from treering.service.text import negation

_ORDINALS = {"first": "1", "second": "2", "third": "3", "fourth": "4", "一": "1", "二": "2", "三": "3", "四": "4"}
_LABEL = "[1-9a-e一二三四]"
_CHOICE = cues.any_of(
    rf"(?:\b(?:option|approach|alternative)|方案|选项) ?#?({_LABEL})(?![a-z\d])",
    rf"^(?:\w+[,.!] )?(?:let'?s |please )?(?:do |go (?:with |for )?|选 ?)?({_LABEL})(?:[.)]? *$|[,，] ?| please|吧)",
    r"\bthe (first|second|third|fourth) (?:one|option|approach)\b|第([一二三四1-4])[个种]",
)
_ITEM = re.compile(
    rf"^[#*|\- ]*(?:(?:option|approach|方案|选项) ?({_LABEL})(?![a-z\d])|({_LABEL})(?:[.)][ *]|、))"
    r"[*:：.)、–— -]*(.+)",
    re.IGNORECASE | re.MULTILINE,
)
_NO_CHOICE = cues.any_of(negation.REFUSAL, r"[?？]|\b(?:but|except|maybe|explain|why|what|how)\b", r"但|吗|为什么|解释")
_CHOICE_WORDS = 14
_OPTION_SENTENCES = 2


def chosen_option(prompt: str, answer: str) -> str:
    """Returns the one option that a prompt's first sentence picks from an answer, after its lead-in; or ""."""
    reply = next(iter(sentences_of(prompt, may_paste=True)), "").replace("’", "'")
    picked = {_label(found) for found in _CHOICE.finditer(reply)}
    if len(picked) != 1 or word_count(reply) > _CHOICE_WORDS or _NO_CHOICE.search(reply):
        return ""
    items = list(_ITEM.finditer(answer))
    # Headings that say "Option" win over numbered steps, and the last list over earlier ones.
    items = [item for item in items if item[1]] or items
    start = max((at for at, item in enumerate(items) if _label(item) in "1a"), default=0)
    chosen = next((item for item in items[start:] if _label(item) in picked), None)
    if chosen is None or len(items) - start < 2:
        return ""
    lead_in = sentences_of(answer[: items[start].start()])[-1:]
    return join_sentences(*lead_in, *sentences_of(chosen[3].strip("| "))[:_OPTION_SENTENCES])


def _label(found: re.Match[str]) -> str:
    label = next(filter(None, found.groups())).lower()
    return _ORDINALS.get(label, label)
