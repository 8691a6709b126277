"""Puts the reason that an item was in a pack into words that need no knowledge of the scores."""

from __future__ import annotations

import re

from treering.embeddings.terms import CJK, terms

_MEANING = re.compile(r"\bmeaning (-?[\d.]+)(?:, |$)")
_KEYWORDS = re.compile(r"\bkeywords [\d.]+(?:, |$)")
_WORD = re.compile(rf"[{CJK}]+|[^\W{CJK}]+")
# On the scale from 0 for unrelated texts to 1 for two wordings of one.
_CLOSENESS = ((0.7, "very close in meaning"), (0.4, "close in meaning"), (0.2, "loosely related in meaning"))
_REWORDED = {"a P0 rule": "a rule, which every session gets", "marked ": "you marked it "}
_MOST_WORDS, _READ_CHARS = 4, 4_000


def in_words(why: str, prompt: str, text: str, called: str = "prompt") -> str:
    """Rewords a pack item's `why`, naming the words that its text shares with the prompt, which is `called` so."""
    reasons = []
    if meaning := _MEANING.search(why):
        reasons += [words for least, words in _CLOSENESS if float(meaning[1]) >= least][:1]
    if _KEYWORDS.search(why):
        shared = ", ".join(f'"{word}"' for word in _shared_words(prompt, text))
        reasons.append(
            f"shares {shared} with the {called}" if shared else f"the text around it has the {called}'s words"
        )
    rest = _KEYWORDS.sub("", _MEANING.sub("", why)).rstrip(", ")
    for jargon, plain in (*_REWORDED.items(), ("the question", f"the {called}")):
        rest = rest.replace(jargon, plain)
    return "; ".join(filter(None, [*reasons, rest])) or "the nearest in meaning, though not close"


def _shared_words(prompt: str, text: str) -> list[str]:
    """Returns the longest of them, as the prompt spells them. Chinese has no spaces, so shared pairs are joined."""
    known = set(terms(text[:_READ_CHARS]))
    found: dict[str, str] = {}
    for word in _WORD.findall(prompt[:_READ_CHARS]):
        if re.match(f"[{CJK}]", word):
            held = (
                c if {word[max(at - 1, 0) : at + 1], word[at : at + 2]} & known else " " for at, c in enumerate(word)
            )
            found |= {run: run for run in "".join(held).split()}
        elif shared := known.intersection(terms(word)):
            found.setdefault(min(shared), word)
    longest = sorted(found.values(), key=lambda word: -len(word.encode()))[:_MOST_WORDS]
    return [word[:30] for word in found.values() if word in longest]
