"""Cuts what stands in `<private>` tags out of a text, and recognises its echoes by digests, without keeping it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set

CUT = "[private]"

# A tag with a backtick or a quotation mark on both sides is being talked about.
_TAG = r"(?i)([`\"'])</?private>\1|(?P<tag><\s{0,9}(?P<closes>/\s{0,9})?private(?:\s[^<>]{0,200})?(?<!/)>)"
_WORD = r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+"
_NAME = r"(?<![A-Za-z])[A-Z][a-z]{2,}(?![A-Za-z])"
_SENTENCE = r"[^\n。！？]+?(?:[.!?](?=\s)|[。！？]|$)"
_FILLERS = """a an and are as at be but by can do for from has have he her his i if in is it its m me my not of on or
our re s she so t that the their they this to was we were will with you your 的 了 是 我 你 他 她"""
_COMMON = frozenset(_FILLERS.split())
# A run of three words, or of four Chinese characters, is taken for an echo.
_RUN_LENGTH, _WORD_LENGTH, _CHARACTER_LENGTH = 12, 4, 3
_READ_CHARS = 20_000


def split(text: str) -> tuple[str, list[str]]:
    """Returns a text without its private parts, and those parts. Tags may nest, and one left open runs to the end."""
    if "<" not in text or "private" not in text.lower():
        return text, []
    public, parts = "", []
    depth = start = 0
    for found in re.finditer(_TAG, text):
        if found["tag"] and not found["closes"]:
            if not depth:
                public += text[start : found.start()]
                public += CUT if re.search(r"[^\s.!?。！？] *\Z", public[-20:]) else ""
                start = found.end()
            depth += 1
        elif found["tag"] and depth and not (depth := depth - 1):
            parts.append(text[start : found.start()])
            start = found.end()
    return (public, [*parts, text[start:]]) if depth else (public + text[start:], parts)


def without_private(text: str) -> str:
    """Returns a text without its private parts."""
    return split(text)[0]


def without_tags(text: str) -> str:
    """Returns a text with a line break in place of each tag."""
    return re.sub(_TAG, "\n", text) if "<" in text and "private" in text.lower() else text


def fingerprints(secret: str) -> set[str]:
    """Returns the digests by which an echo is known: of each run of words, and of each word that is like a code."""
    found = set()
    for sentence in re.findall(_SENTENCE, secret[:_READ_CHARS], re.MULTILINE):
        words = _words(sentence)
        found |= {run for run, is_whole in _runs(words) if is_whole}
        found |= {word for word in words if re.fullmatch(r"(?!20\d\d$)(?=.*\d).{4,}", word)}
    if len(whole := " ".join(_words(secret[:_READ_CHARS]))) > 2:  # it may be shorter than a run
        found.add(whole)
    return set(map(digest, found))


def name_prints(text: str) -> set[str]:
    """Returns the digests of the words with a capital that do not begin a sentence, which are likely to be names."""
    return set(map(digest, re.findall(rf"(?:(?<=[\w,:] )|(?<=[^\x00-\x7f])){_NAME}", text[:_READ_CHARS])))


def without_echoes(text: str, known: Set[str]) -> str:
    """Replaces each sentence or line that has one of the fingerprints."""

    def screened(sentence: re.Match[str]) -> str:
        echoes = any(digest(run) in known for run, _ in _runs(_words(sentence[0])))
        echoes = echoes or any(digest(name) in known for name in re.findall(_NAME, sentence[0]))
        return " " * sentence[0].startswith(" ") + CUT if echoes else sentence[0]

    return re.sub(_SENTENCE, screened, text, flags=re.MULTILINE) if known else text


def _words(text: str) -> list[str]:
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", text.casefold())
    return [word for word in re.findall(_WORD, plain) if word not in _COMMON]


def _runs(words: list[str]) -> Iterator[tuple[str, bool]]:
    """Yields the runs from each word on, up to the length of an echo, and whether each has that length."""
    for start in range(len(words)):
        length, end = 0, start
        while length < _RUN_LENGTH and end < len(words):
            length += _CHARACTER_LENGTH if "\u3400" <= words[end] <= "\u9fff" else _WORD_LENGTH
            end += 1
            yield " ".join(words[start:end]), length >= _RUN_LENGTH


def digest(text: str, size: int = 5) -> str:
    """Returns a hash of `size` bytes, in hexadecimal."""
    import hashlib  # most hooks have nothing to hash

    return hashlib.blake2b(text.encode(errors="replace"), digest_size=size).hexdigest()
