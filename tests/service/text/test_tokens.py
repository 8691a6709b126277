"""Token counts."""

import threading
from concurrent.futures import ThreadPoolExecutor

from treering.service.text import tokens


def test_no_other_thread_reaches_the_tokenizer_while_one_loads_its_table(monkeypatch):
    real, first, overlap = tokens.toktok.truncate, threading.Lock(), threading.Event()
    overlapped = []

    def truncate(*arguments):
        if first.acquire(blocking=False):
            overlapped.append(overlap.wait(0.2))
        overlap.set()
        return real(*arguments)

    monkeypatch.setattr(tokens, "_loaded", threading.Event())
    monkeypatch.setattr(tokens.toktok, "truncate", truncate)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tokens.count_tokens, ["hello world"] * 4)) == [2] * 4
    assert overlapped == [False]
