"""Token counts, by OpenAI's o200k table, which ships inside the `toktok` wheel."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import toktok

ENCODING = "o200k_base"
_BYTES_PER_TOKEN = 3  # of Chinese, or code; English has more

_loading, _loaded = threading.Lock(), threading.Event()
_estimating = ContextVar("estimating", default=False)


def count_tokens(text: str) -> int:
    """Counts a text's tokens."""
    if _estimating.get():
        return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)
    if not _loaded.is_set():
        with _loading:  # toktok would load its 60 MB once for each thread that asks meanwhile
            toktok.truncate("", 0, ENCODING)
        _loaded.set()
    # `batch_count` takes three times as long for one short text.
    return int(toktok.truncate(text, sys.maxsize, ENCODING)[1])


_cached = lru_cache(maxsize=32_768)(count_tokens)


def count_tokens_cached(text: str) -> int:
    """Like `count_tokens`, with a cache, for short texts that recur."""
    return count_tokens(text) if _estimating.get() else _cached(text)


@contextmanager
def without_loading() -> Iterator[None]:
    """Has tokens estimated in the block if the table is yet to be loaded, which stops every thread for a while."""
    before = _estimating.set(not _loaded.is_set())
    try:
        yield
    finally:
        _estimating.reset(before)
