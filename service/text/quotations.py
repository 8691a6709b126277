"""Finds a text where another quotes it, whatever the case, the emphasis, the line breaks or the full stop."""

from __future__ import annotations

import re
from collections.abc import Iterable

# Anything shorter turns up in other texts by chance. Two Chinese characters count as a word, and a code as three.
_DISTINCTIVE_WORDS = 3
_WORD = re.compile(r"[\u3400-\u9fff]{1,2}|[^\s\u3400-\u9fff]+")
_CODE = re.compile(r"(?=\S*\d)[!-~]{8}")


def plain(text: str) -> str:
    """Returns a text in the form in which quotations are compared."""
    return " ".join(text.replace("*", "").lower().split()).rstrip(".。")


def is_distinctive(text: str) -> bool:
    """Tells whether a text is long enough to be recognised elsewhere."""
    return len(_WORD.findall(start := plain(text[:200]))) >= _DISTINCTIVE_WORDS or bool(_CODE.match(start))


def holds(text: str, quote: str) -> bool:
    """Tells whether a text quotes another, in whole words."""
    return bool(wanted := plain(quote)) and wanted in plain(text) and bool(_pattern(wanted).search(text))


def cut(text: str, quotes: Iterable[str]) -> str:
    """Returns a text with an ellipsis in place of each quotation."""
    for quote in quotes:
        text = _pattern(plain(quote)).sub("…", text) if holds(text, quote) else text
    return text


def _pattern(quote: str) -> re.Pattern[str]:
    words = r"[\s*]+".join(r"\**".join(map(re.escape, word)) for word in quote.split())
    start = r"(?<![a-z0-9])" if re.match(r"[a-z0-9]", quote) else ""
    end = r"(?![a-z0-9])" if re.match(r"[a-z0-9]", quote[-1]) else ""
    return re.compile(rf"{start}{words}{end}\**[.。]?", re.IGNORECASE)
