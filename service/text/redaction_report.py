"""Collects where secrets were replaced during one request, so that its reply can say so."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SHOWN = 3
_LEAD_CHARS = 30
_places: ContextVar[list[str] | None] = ContextVar("redacted_places", default=None)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Yields a list that gains the first few places at which text is redacted inside the block."""
    places: list[str] = []
    token = _places.set(places)
    try:
        yield places
    finally:
        _places.reset(token)


def note(redacted: str) -> None:
    """Records each marker of a text that has just been redacted, with the words before it."""
    if (places := _places.get()) is None:
        return
    start = 0
    for marker in re.finditer(r"\[redacted-[a-z-]+\]", redacted):
        if len(places) > _SHOWN:
            break
        lead = redacted[max(start, marker.start() - _LEAD_CHARS) : marker.start()].rpartition("\n")[2]
        if (place := lead.lstrip() + marker[0]) not in places:
            places.append(place)
        start = marker.end()


def warning(places: list[str]) -> str:
    """Returns the sentence that tells a caller what was redacted."""
    shown = ", ".join(f'"{place}"' for place in places[:_SHOWN])
    more = " and more" if len(places) > _SHOWN else ""
    return f"What looked like a secret was replaced: {shown}{more}. If it is no secret, word it differently."
