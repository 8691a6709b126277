"""Makes the examples from which the classifier learns whether a turn ends an earlier statement."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treering.embeddings.terms import is_cjk, terms
from treering.eval.capture.examples import WRITTEN, Example
from treering.eval.changes import histories
from treering.service.features.capture.classifier.model import FLAGS

# The shares of the histories that are used again: with a reply that says nothing, and against another decision.
_TERSE_SHARE, _STRANGER_SHARE = 0.2, 0.35
_REAL_PAIRS = 700
_STATEMENTS_TRIED = 25


class Pair(NamedTuple):
    """A statement, the agent's last words, the user's and the agent's reply; and whether the statement then ends."""

    texts: tuple[str, str, str, str]
    changes: bool


def load(examples: Sequence[Example]) -> list[Pair]:
    """Returns the written histories, and real turns that change nothing."""
    chance = random.Random(0)
    return [*_written(chance), *_real([example for example in examples if example.origin != WRITTEN], chance)]


def _written(chance: random.Random) -> Iterator[Pair]:
    every = [*histories.load("development"), *histories.load("training")]
    for each in every:
        yield Pair((each.decision, each.before, each.user, each.reply), each.changes)
        if chance.random() < _TERSE_SHARE:
            yield Pair((each.decision, each.before, each.user, chance.choice(("", "Done."))), each.changes)
        other = chance.choice(every).decision
        if chance.random() < 2 * _STRANGER_SHARE and other != each.decision and is_cjk(other) == is_cjk(each.decision):
            yield Pair((other, each.before, each.user, each.reply), False)


def _real(examples: Sequence[Example], chance: random.Random) -> Iterator[Pair]:
    """Puts a real turn that changes nothing between real messages, and against a kept sentence with like words."""
    keep, change = FLAGS.index("keep"), FLAGS.index("change")
    kept = [s for e in examples for s, row in zip(e.sentences, e.targets, strict=True) if row[keep] and len(s) > 30]
    agents = [example.sentences for example in examples if example.speaker == "agent" and example.sentences]
    turns = [e for e in examples if e.speaker == "user" and e.sentences and not e.targets[:, change].any()]
    for turn in chance.sample(turns, _REAL_PAIRS):
        before, reply = " ".join(chance.choice(agents)[-2:]), " ".join(chance.choice(agents)[:2])
        words = set(terms(f"{turn.text} {reply}"))
        others = (sentence for sentence in chance.sample(kept, _STATEMENTS_TRIED) if sentence not in turn.text)
        statement = max(others, key=lambda sentence: len(words.intersection(terms(sentence))))
        yield Pair((statement, before, " ".join(turn.sentences), reply), False)
