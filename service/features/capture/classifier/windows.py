"""Lays a message out as the token ids that the model reads, in training and in use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

# Who says it. `agreed` is an agent's proposal that the user has accepted.
Speaker = Literal["user", "agent", "agreed"]

# These come after the tokenizer's pieces. A window opens with its speaker, or with `more` if it is not the first.
MARKERS = (*get_args(Speaker), "more", "sentence", "line", "paste", "pair")
WINDOW_TOKENS = 224
_SENTENCE_TOKENS = 128
_PART_TOKENS = 48


@dataclass
class Window:
    """As many consecutive sentences as the model reads at once, and the tokens that each one covers."""

    ids: list[int]
    sentences: list[str] = field(default_factory=list)
    spans: list[slice] = field(default_factory=list)


def windows(tokenizer: SentencePieceProcessor, lines: Sequence[Sequence[str]], speaker: Speaker) -> list[Window]:
    """Packs the sentences of a message's lines into windows. An empty line stands for something pasted."""
    marker = {name: len(tokenizer) + place for place, name in enumerate(MARKERS)}
    packed = [Window([marker[speaker]])]
    for line in lines:
        if not line:
            packed[-1].ids.append(marker["paste"])
        for place, sentence in enumerate(line, 1):
            ids = tokenizer.encode(sentence.encode(errors="replace"))[:_SENTENCE_TOKENS]
            ids.append(marker["line" if place == len(line) else "sentence"])
            if len(packed[-1].ids) + len(ids) > WINDOW_TOKENS:
                packed.append(Window([marker[speaker], marker["more"]]))
            window = packed[-1]
            window.sentences.append(sentence)
            window.spans.append(slice(len(window.ids), len(window.ids) + len(ids)))
            window.ids += ids
    return [window for window in packed if window.sentences]


def pair_window(tokenizer: SentencePieceProcessor, statement: str, before: str, said: str, reply: str) -> Window:
    """Lays an earlier statement beside a later turn: the agent's last words, the user's, and the agent's reply."""
    stated, earlier, own, answered = (
        tokenizer.encode(t.encode(errors="replace")) for t in (statement, before, said, reply)
    )
    ids = [len(tokenizer) + MARKERS.index("pair"), *stated[:_PART_TOKENS]]
    parts = ("more", earlier[-_PART_TOKENS:]), ("user", own[: 2 * _PART_TOKENS]), ("agent", answered[:_PART_TOKENS])
    for marker, part in parts:
        ids += [len(tokenizer) + MARKERS.index(marker), *part]
    return Window(ids, [said], [slice(len(ids))])
