"""Reads which things a text asks for, and which it rules out or gives up, in English and Chinese."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from treering.embeddings.terms import CJK, terms
from treering.service.text import claims, negation
from treering.service.text.statements import statement_features

_READ_CHARS = 1_200
_CLAUSE = re.compile(
    r"[,;:!?()，；。：！？（）—\n]|\.(?=\s|$)| - |\b(?:but|and (?=just|use|go|put|switch|move))\b", re.I
)
_UNTIL = r"(?=$| (?:and|for|in|from|on|when|so|with|to|as|because|since) )"
# Each has one group: the thing that is ruled out or given up, within a clause.
_GIVEN_UP = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\b(?:replac\w+|swap\w*(?: out)?) (.+?)(?: out)? (?:with|by|for)\b",
        r"\b(?:mov|switch|migrat|chang|convert|port|go|went|rais|lower|bump|increas|reduc|renam)\w*\b.*?"
        r"\b(?:from|off) (.+?)(?= to\b| onto\b| over\b|$)",
        r"^(.+?)\s*(?:->|→)",
        r"\b(?:drop\w*|remov\w+|delet\w+|ditch\w*|scrap\w*|kill\w*|dump|forget(?: about)?|abandon\w*|uninstall\w*"
        r"|(?:rip|tear|tore|take|took|back|throw)\w* out|rid of|done with|sick of|tired of|g[ia]ve up on|revert\w*"
        r"|reject\w*|ruled? out|against|no longer|no more|in place of|disabl\w+|turn\w* off|was|skip)"
        rf" (.+?){_UNTIL}",
        r"\b(?:rip|tear|take|took|throw)\w* (.+?) out\b",
        r"^(.+?) (?:(?:is|are|was|were|has been) (?:now |all )?(?:out|gone|dead|dropped|removed|rejected|ruled out"
        r"|overkill|a mistake|too \w+)|has to go|(?:isn['’]t|is not|doesn['’]t|won['’]t) work\w*|removed|dropped)\b",
        rf"(?:{negation.EXCLUSION})(?:[用再]|使用)*\s*(.+?)(?:{_UNTIL}|(?=了|改|换))",
        r"从(.+?)(?:[换改迁切调提降升加缩延增减]|到)",
        r"(?:去掉|删掉|删除|移除|拆掉|干掉|放弃|弃用|停用|取消|卸载|关掉|关闭|否决|排除|原来[的是]?|替代|代替|取代)了?(.+?)(?=$|改|换|并)",
        r"^(.+?)(?:[都也就已全经]|全部)*(?:去掉|删掉|删了|移除|删除|拆掉|拆了|扔了|不要了|不用了|算了|作废|取消|不行|太\w|被否)",
        r"([a-z][\w .+-]*?) ?(?:已经?|都|全部)?(?:替?换[成为掉]|改[成为])",
    )
]
_LATIN = re.compile(r"[a-z]", re.IGNORECASE)
_CJK = re.compile(f"[{CJK}]")
_CAPITALS = re.compile(r"\b\w*[a-z][A-Z]\w*|\b[A-Z]{2}\w*")
_WORD = re.compile(r"[\w+#-]+", re.ASCII)
_PUT_TO_USE = re.compile(
    r"(?:\bus(?:e|es|ing)|\b(?:stor|ke[ep]|put|liv|go|run|stay|cach)\w*\b.*?\b(?:in|on|with|through|to))"
    r" (?:an? |the )?([\w+#-]+)|[用走存放][在到]?\s*([\w+#-]+)",
    re.IGNORECASE | re.ASCII,
)
# What follows one of these is what was chosen, as opposed to what it was chosen for.
_CHOSEN = re.compile(
    r"\b(?:us(?:e|es|ing)|with|via|in|on|to|as|is|are|be|prefers?|chose|picked|through) (?:an? |the )?([\w.+/-]+)"
    r"|(?:[用走存放为是成]|选)[在到]?\s*(\w+)",
    re.IGNORECASE,
)
_OBLIGATION = re.compile(
    r"\b(?:must|always|never|only|should|ha(?:s|ve) to|needs?|keep|don['’]t|do not)\b"
    r"|必须|一律|只能|不[要能准许得]|禁止|要",
    re.IGNORECASE,
)


class Stance(NamedTuple):
    """A text's terms, by what it says of them."""

    wanted: frozenset[str]
    ruled_out: tuple[frozenset[str], ...]  # the terms of each thing
    choice: frozenset[str]  # those of `wanted` that name a tool or a value, and not the subject

    @property
    def unwanted(self) -> frozenset[str]:
        """All the terms of what it rules out."""
        return frozenset().union(*self.ruled_out)


@lru_cache(maxsize=16_384)
def of(text: str) -> Stance:
    """Returns the stance of a text. The reason that a sentence gives is left out."""
    claim = "\n".join(map(claims.claim_of, claims.sentences(text[:_READ_CHARS]))).replace("`", "")
    ruled_out, rest = [], []
    for clause in filter(None, map(str.strip, _CLAUSE.split(claim))):
        spans = [found.span(1) for pattern in _GIVEN_UP for found in pattern.finditer(clause)]
        ruled_out += [_thing(clause[start:end]) for start, end in spans]
        for start, end in spans:
            clause = f"{clause[:start]}{' ' * (end - start)}{clause[end:]}"
        rest.append(clause)
    things = tuple(dict.fromkeys(filter(None, ruled_out)))
    asked = ", ".join(rest)
    wanted = frozenset().union(*map(claims.gist_terms, rest)).difference(*things)
    return Stance(wanted, things, wanted & _choice(asked, claim))


def is_obligation(text: str) -> bool:
    """Tells whether a text says what must or must not be done."""
    return bool(_OBLIGATION.search(text))


def put_to_use(text: str) -> set[str]:
    """Returns the terms of the things that a text chooses for some purpose, as opposed to those it only mentions."""
    return set(terms(" ".join("".join(found) for found in _PUT_TO_USE.findall(claims.claim_of(text)))))


def _thing(words: str) -> frozenset[str]:
    """Returns the terms of a thing. In Chinese, a name in Latin letters is the thing, and the rest is its use."""
    found = frozenset(claims.content_terms(words))
    return frozenset(term for term in found if term.isascii()) or found if _LATIN.search(words) else found


def _choice(asked: str, claim: str) -> set[str]:
    """Returns a claim's numbers, and the name that stands where a choice would, or else its first name."""
    named = set(terms(" ".join((*statement_features(claim).names, *_CAPITALS.findall(claim)))))
    named |= {term for term in terms(claim) if term.isascii()} if _CJK.search(claim) else set()
    numbers = {term for term in terms(claim) if term[0].isdigit()}
    placed = [set(terms("".join(found))) for found in _CHOSEN.findall(asked)]
    words = [set(terms(word)) for word in _WORD.findall(asked)]
    name = next((found & named for found in (*placed, *words) if found & named - numbers), set())
    return numbers | name or next(filter(None, placed), set())
