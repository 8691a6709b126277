"""Recognises a forgotten text in the start of a prompt."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from treering.graph.model import Event, Memory

# A run this long is not in two texts by chance. It is counted in bytes, since a Chinese character says more.
_RUN_BYTES = 21
# A whole text, or its start where a prompt was cut, is recognised from this length.
_PIECE_BYTES = 4


def quotes_any(nodes: Sequence[Event | Memory]) -> Callable[[str], bool]:
    """Returns a test for whether a prompt holds a node's text, or a run of it, since either may have been cut."""
    texts = {_plain(text) for node in nodes for text in _texts(node)} - {b""}
    short = [text for text in texts if _PIECE_BYTES <= len(text) < _RUN_BYTES]
    starts = tuple({text[:size] for text in texts for size in range(_PIECE_BYTES, _RUN_BYTES)})
    runs = {hash(run) for text in texts for run in _runs(text)}

    def quotes(prompt: str) -> bool:
        plain = _plain(prompt)
        if plain in texts or (prompt.endswith("…") and plain.endswith(starts)):
            return True
        return any(text in plain for text in short) or not runs.isdisjoint(map(hash, _runs(plain)))

    return quotes


def _texts(node: Event | Memory) -> tuple[str, ...]:
    return (node.text,) if isinstance(node, Memory) else (node.title, node.description, *node.acceptance)


def _plain(text: str) -> bytes:
    """Capture drops emphasis and joins lines, so only letters and digits are compared."""
    return "".join(filter(str.isalnum, text.casefold())).encode()


def _runs(text: bytes) -> list[bytes]:
    return [text[start : start + _RUN_BYTES] for start in range(len(text) - _RUN_BYTES + 1)]
