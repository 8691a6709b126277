"""Reads which things a text asks for, and which it rules out or gives up, in English and Chinese."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from treering.embeddings.terms import CJK
from treering.service.text import claims, negation, quantities

_READ_CHARS = 1_200
_CLAUSE = re.compile(
    r"[,;:!?()，；。：！？（）—\n]|\.(?=\s|$)| - |\b(?:but|and (?=just|use|go|put|switch|move))\b", re.I
)
_UNTIL = r"(?=$| (?:and|for|in|from|on|when|so|with|to|as|because|since) )"
# Each has one group: the thing that is ruled out or given up, within a clause.
_GIVEN_UP = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\b(?:replac\w+|swap\w*(?: out)?|trade) (.+?)(?: out)?(?: (?:with|by|for)\b|$)",
        r"\bfrom (.+?) (?:to|onto|over to|into)\b",
        r"\b(?:mov|switch|migrat|get)\w*\b.*?\b(?:away from|off(?: of)?) (.+?)(?= to\b| and\b|$)",
        r"\b(?:convert|port|chang|switch)\w* (?!to |from |back |over )(\S+) (?:to|into)\b",
        r"(\S+)\s*(?:->|→)",
        r"(?<!-)\b(?:drop\w*|remov(?:e|ed|ing)|delet(?:e|ed|ing)|ditch\w*|scrap(?:ped)?|kill\w*|dump|nuke\w*|axe"
        r"|forget(?: about)?|scratch|cancel\w*|outgrown|abandon\w*|uninstall\w*|retir\w+|(?:rip|tear|tore|take|took"
        r"|back|throw|pull)\w* out"
        r"|rid of|(?:done|fed up) with|(?:sick|tired) of|g[ia]ve up on|revert\w*|undo|reject\w*|ruled? out|against"
        r"|no longer|no more|in place of|mind about|bother(?: \w+ing)?|disabl\w+|(?:turn|switch|shut)\w* (?:off|down)"
        r"|lift\w*|skip|previously)"
        rf" (.+?){_UNTIL}",
        r"\b(?:rip|tear|take|took|throw|turn|shut)\w* (.+?) (?:out|off|down)\b",
        r"^was (.+)",
        r"(?:^|\band )((?:(?!\band ).)+?) (?:(?:is|are|was|were|ha(?:s|ve) been|got) (?:now |all |just |way )?(?:out"
        r"|gone|dead|over|off|dropped|removed|deleted|uninstalled|replaced|rejected|ruled out|overkill|a mistake"
        r"|a pain|redundant|the wrong \w+"
        r"|no longer|too \w+)|ha(?:s|ve) to go|can go|(?:isn['’]t|is not|aren['’]t|doesn['’]t|didn['’]t|won['’]t) "
        r"(?:work|cut|scal|worth)\w*)\b",
        rf"(?!没|不[错够少过同及到了住行]|不?太)(?:{negation.EXCLUSION})"
        rf"(?:[用再需要想]|使用|\s?(?:want|need)(?: to)?\b)*\s*(.+?)(?:{_UNTIL}|(?=了|改|换))",
        r"[从由](.+?)(?:[换改迁切调提降升加缩延增减搬转]|到)",
        r"(?:去掉|删掉|(?<![软硬理])删除|移除|拆掉|干掉|砍掉|放弃|弃用|停用|取消|卸载|下掉|关掉|关闭|否决|排除"
        r"|原来[的是]?"
        r"|替代|代替|取代|替换(?![成为]))了?(.+?)(?=$|改|换|并)",
        r"^(.+?)(?:[都也就已全经]|全部)*(?:[去删拆砍下关撤干]掉|[删拆扔撤]了|已(?:移除|删除|卸载)|不要了|不用了|作废"
        r"|取消|不行|太\w|被否|选错)",
        r"([a-z][\w .+-]*?) ?(?:已经?|都|全部)?(?:替?换[成为掉]|改[成为])",
    )
]
# An address, or a remark in brackets, takes no side.
_ASIDE = re.compile(r"https?://\S+|\((?!was |no |not |instead )[^()]{25,}\)")
_OTHER_MATTER = re.compile(
    r"\W*(?:also|btw|by the way|unrelated|separately|in general|from now on|never (?:push|commit)|另外|顺便|还有|以后)",
    re.I,
)
_FORBIDS = re.compile(negation.EXCLUSION, re.IGNORECASE)
_TARGET = re.compile(
    r"\b(?:(?:switch|mov|migrat|convert|port|chang|go|went|from|back|over)\w*\b.*?\b(?:to|onto|with)"
    r"|(?:replac|swap|rewr[io]te|rebuil|redo)\w*\b.*?\b(?:with|by|for|in|as|on)|now us(?:es?|ing)|(?:let['’]?s|just) "
    r"(?:use|do)) (.{1,40})|(.{1,40}) (?:instead|now|after all|from now on)$"
    r"|(?:[改换切迁搬转][用成为到回走]|迁移到|写成|^换|还是|现在[用走])(.{1,16})",
    re.IGNORECASE,
)
_NAME = re.compile(r"[A-Za-z]+(?:[._][A-Za-z]+|(?:-[a-z]+)*-\d\w*)*", re.ASCII)
_PLURAL = re.compile(r"(?<=[A-Z]{2})s$")
# What follows one of these is the choice, whatever else is named.
_MEANS = re.compile(
    r"\b(?:us(?:e|es|ing)|with|via|through|prefers?|chose|picked) (?:an? |the |our )?([\w.+/-]+(?-i: [A-Z]\w+)*)"
    r"|(?:[用走要]|通过) ?([A-Za-z][\w.+/-]*(?: [A-Za-z][\w.+/-]*)*)",
    re.IGNORECASE | re.ASCII,
)
_LATIN = re.compile(r"[a-z]", re.IGNORECASE)
_CJK = re.compile(f"[{CJK}]")
_CAPITALS = re.compile(r"(?<=[\w,] )[A-Z][\w.]*|\b(?:\w*[a-z][A-Z]|[A-Z]{2}|[A-Za-z]+(?:-?\d|_[a-z]))[\w.-]*", re.ASCII)
_WORD = re.compile(r"[\w+#-]+", re.ASCII)
_PUT_TO_USE = re.compile(
    r"(?:\bus(?:e|es|ing)|\b(?:stor|ke[ep]|put|liv|go|run|stay|cach)\w*\b.*?\b(?:in|on|with|through|to)"
    r"|\b(?:\w{3,}ed|sent|built|written|comes?|re(?:do|writ\w+)\b.*?) (?:with|by|through|via|on|in|as|from))"
    r" (?:an? |the )?([\w+#-]+)|(?:[用走存放写上]|交给)[在到]?\s*([\w+#-]+|[^\x00-\x7f，。、；：]{2})",
    re.IGNORECASE | re.ASCII,
)
# What follows one of these is what was chosen, as opposed to what it was chosen for.
_CHOSEN = re.compile(
    r"\b(?:us(?:e|es|ing)|do|with|via|in|on|to|as|is|are|be|from|prefers?|chose|picked|through) (?:an? |the |our )?"
    r"(?!(?:\w+ed|kept|sent|built|written|read|one)\b)([\w.+/-]+(?: (?!for\b)[\w.+/-]+(?=\W*$| for\b))?)"
    r"|(?:[用走存放为是成写按]|选|通过|[在到](?=\w{2,4}$))[在到]?\s*([\w.+-]+(?: [A-Za-z][\w.+-]*)?)",
    re.IGNORECASE,
)
_REJECTS = re.compile(
    r"\b(?:reject\w*|ruled? out|decided against|considered|turned down)\b|^(?:not|no)\b|否决|排除|不考虑|不选|放弃",
    re.I,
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
    target: frozenset[str]  # what it changes something to

    @property
    def unwanted(self) -> frozenset[str]:
        """All the terms of what it rules out."""
        return frozenset().union(*self.ruled_out)


@lru_cache(maxsize=16_384)
def of(text: str) -> Stance:
    """Returns the stance of a text. The reason that a sentence gives is left out."""
    claim = "\n".join(map(claims.claim_of, claims.sentences(text[:_READ_CHARS]))).replace("`", "")
    claim = _ASIDE.sub(" ", claim)
    ruled_out, rest, asked, targets = [], [], [], []
    for clause in clauses(claim):
        spans = [found.span(1) for pattern in _GIVEN_UP for found in pattern.finditer(clause)]
        ruled_out += [_thing(clause[start:end]) for start, end in spans]
        targets += ["".join(found) for found in _TARGET.findall(clause)]
        forbids = _FORBIDS.search(clause)
        for start, end in spans:
            clause = f"{clause[:start]}{' ' * (end - start)}{clause[end:]}"
        rest.append(clause)
        asked.append(clause[: forbids.start()] if forbids else clause)  # the rest says where a ban holds
    things = tuple(dict.fromkeys(filter(None, ruled_out)))
    wanted = frozenset().union(*map(words, rest)).difference(*things)
    return Stance(wanted, things, wanted & _choice(", ".join(asked)), wanted & words(" ".join(targets)))


def clauses(text: str) -> list[str]:
    """Returns a text's clauses."""
    return list(filter(None, map(str.strip, _CLAUSE.split(text))))


def names(text: str) -> frozenset[str]:
    """Returns the terms of the words that look like names: by their capitals, their digits, or their alphabet."""
    found = words(" ".join(_CAPITALS.findall(text)))
    return found | {term for term in words(text) if term.isascii()} if _CJK.search(text) else found


def words(text: str) -> frozenset[str]:
    """Returns a text's terms, with a name such as SQLite as one term and not also in parts."""
    return claims.gist_terms(_NAME.sub(lambda name: re.sub("[._-]", "", _PLURAL.sub("", name[0]).lower()), text))


def is_obligation(text: str) -> bool:
    """Tells whether a text says what must or must not be done."""
    return bool(_OBLIGATION.search(text))


def is_rejection(text: str) -> bool:
    """Tells whether a text records an option that was turned down."""
    return bool(_REJECTS.search(text))


def is_aside(text: str) -> bool:
    """Tells whether a sentence opens as one on another matter does, or is a rule for all work."""
    return bool(_OTHER_MATTER.match(text))


def put_to_use(text: str) -> frozenset[str]:
    """Returns the terms of the things that a text chooses for some purpose, as opposed to those it only mentions."""
    return words(" ".join("".join(found) for found in _PUT_TO_USE.findall(claims.claim_of(text))))


def _thing(text: str) -> frozenset[str]:
    """Returns the terms of a thing. In Chinese, a name in Latin letters is the thing, and the rest is its use."""
    found = words(text)
    return frozenset(term for term in found if term.isascii()) or found if _LATIN.search(text) else found


def _choice(asked: str) -> frozenset[str]:
    """Returns a claim's numbers and the name that stands where a choice would, or failing both its first name."""
    named = names(asked)
    numbers = words(" ".join(asked[each.start : each.end] for each in quantities.find(asked)))
    placed = [words("".join(found)) - numbers for found in _CHOSEN.findall(asked)]
    anywhere = [] if numbers else [words(word) for word in _WORD.findall(asked)]
    name = next((found & named for found in (*placed, *anywhere) if found & named), frozenset())
    name = next(filter(None, (words("".join(found)) - numbers for found in _MEANS.findall(asked))), name)
    used = put_to_use(asked) - numbers if numbers else next(filter(None, placed), frozenset())
    return numbers | (name or used)
