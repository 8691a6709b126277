"""Turns text into keyword terms: stems for alphabetic scripts, character bigrams for Chinese, Japanese and Korean."""

from __future__ import annotations

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
_WORD = re.compile(rf"[{CJK}]+|[^\W{CJK}]+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)
_CJK_START = re.compile(rf"[{CJK}]")
_CONTRACTION = re.compile(r"['’](?<=\w.)(?:s|t|d|m|re|ve|ll)\b", re.IGNORECASE)
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

STOP_WORDS = frozenset(
    """a about above after again against all also am an and any are aren as at be because been before being below
    between both but by can could couldn did didn do does doesn doing don down during each else ever few for from
    further get gets getting got had hadn has hasn have haven having he her here hers herself him himself his how i if
    in into is isn it its itself just kind let like may me might more most much must my myself no nor not now of off on
    once only or other our ours ourselves out over own please really same shall she should shouldn so some such than
    that the their theirs them themselves then there these they this those through to too under until up us very was
    wasn we were weren what when where whether which while who whom whose why will with would wouldn yes yet you your
    yours yourself yourselves""".split()  # noqa: SIM905
)
# Question words and particles. Cutting there keeps them from forming bigrams with the words around them.
_CJK_STOP = re.compile("为什么|是什么|什么|怎么样|怎么|怎样|如何|哪些|哪个|哪里|多少|我们|你们|他们|[的了吗呢吧啊是]")

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def terms(text: str) -> list[str]:
    """Returns a text's terms, without stop words. Identifiers such as `parseJsonBody` count whole and in parts."""
    if text.isascii():
        return list(chain.from_iterable(map(_stems, _ASCII_WORD.findall(_CONTRACTION.sub("", text)))))
    found: list[str] = []
    for word in _WORD.findall(_CONTRACTION.sub("", unicodedata.normalize("NFKC", text))):
        found += _bigrams(word) if not word.isascii() and _CJK_START.match(word) else _stems(word)
    return found


def is_cjk(text: str) -> bool:
    """Tells whether a text is mainly Chinese, Japanese or Korean.

    One character in six is enough, because code names in such text take many letters and say little.
    """
    return not text.isascii() and 6 * len(_CJK_START.findall(text)) > len(text)


def _bigrams(run: str) -> list[str]:
    pieces = [piece for piece in _CJK_STOP.split(run) if piece]
    return [term for piece in pieces for term in ([a + b for a, b in pairwise(piece)] or [piece])]


@lru_cache(maxsize=100_000)
def _stems(word: str) -> tuple[str, ...]:
    plain = "".join(c for c in unicodedata.normalize("NFD", word) if not "\u0300" <= c <= "\u036f")
    parts = _PART.findall(plain) if plain.isascii() else []
    words = [plain.replace("_", ""), *(part for part in parts if len(parts) > 1 and len(part) > 1)]
    kept = [folded for word in words if (folded := word.casefold()) and folded not in STOP_WORDS]
    with _stemmer_lock:
        return tuple(_stemmer.stemWords(kept))
