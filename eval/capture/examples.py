"""Turns the labelled turns into training examples: for each sentence, what the classifier should say of it."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.terms import is_cjk
from treering.eval.capture import sources
from treering.service.client.transport import Json
from treering.service.features.capture.classifier import Speaker
from treering.service.features.capture.classifier.model import FLAGS, KINDS
from treering.service.features.capture.sentence_parser import paragraphs

LABELS = Path(__file__).parent / "labels"
WRITTEN = "written"

# How likely a turn of each grade is to deserve a memory.
_KEEP_BY_GRADE = (0.0, 0.4, 0.9, 1.0)
_KIND_NAMES = tuple("rule" if kind == "constraint" else kind for kind in KINDS)
_MIXED_SHARE = 0.35
_NOT_A_LETTER = re.compile(r"[\W_]")


@dataclass(frozen=True)
class Example:
    """One labelled message."""

    origin: str  # its repository, or `WRITTEN`
    speaker: Speaker
    text: str
    lines: list[list[str]]
    deserves: float  # how likely the message as a whole is to deserve a memory
    targets: NDArray[np.float32]  # a row for each sentence, and a column for each of `FLAGS` and `KINDS`
    weights: NDArray[np.float32]  # how far each target counts
    session: str  # the source of a real turn
    modelled_on: str  # the digest of the real turn whose kind of move a written one makes

    @property
    def sentences(self) -> list[str]:
        """The sentences of all lines, in order."""
        return [sentence for line in self.lines for sentence in line]


def load(clones: Path, names: Sequence[str] = ("real", WRITTEN)) -> Iterator[Example]:
    """Yields the turns of these files of labels, by default those for training."""
    for name in names:
        for row in map(json.loads, (LABELS / f"{name}.jsonl").read_bytes().splitlines()):
            if "source" in row:
                text = sources.messages_in(clones, row["source"])[row["digest"]]
                yield example(row, text, sources.repository_of(row["source"]))
            else:
                yield example(row, row["text"], WRITTEN)


def example(row: Json, text: str, origin: str) -> Example:
    """Averages a row's passes of labels into targets for the sentences that the product would read in `text`."""
    speaker = row.get("speaker", "user")
    lines = paragraphs(text, may_paste=speaker == "user")
    places = list(_places(text, [sentence for line in lines for sentence in line]))
    passes = [_targets(labels, places, text) for labels in row["passes"]]
    weights = np.mean([weight for _, weight in passes], 0)
    targets = np.mean([target * weight for target, weight in passes], 0) / np.maximum(weights, 1e-6)
    deserves = np.mean([_KEEP_BY_GRADE[max((x["grade"] for x in labels), default=0)] for labels in row["passes"]])
    kinship = row.get("source", ""), row.get("after", "")
    return Example(origin, speaker, text, lines, float(deserves), targets, weights, *kinship)


def mixed(examples: Sequence[Example]) -> list[Example]:
    """Returns some short written turns joined with one that deserves nothing, as a rule often comes with a task."""
    chance = random.Random(0)
    short = [e for e in examples if (e.origin, e.speaker, len(e.lines)) == (WRITTEN, "user", 1) and len(e.text) < 90]
    chores = {script: [e for e in short if not e.deserves and is_cjk(e.text) == script] for script in (False, True)}
    joined = []
    for kept in (example for example in short if example.deserves and chance.random() < _MIXED_SHARE):
        first, second = chance.sample([kept, chance.choice(chores[is_cjk(kept.text)])], 2)
        both = {name: np.vstack([getattr(first, name), getattr(second, name)]) for name in ("targets", "weights")}
        lines = chance.choice([first.lines + second.lines, [first.sentences + second.sentences]])
        joined.append(replace(kept, lines=lines, targets=both["targets"], weights=both["weights"]))
    return joined


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text)


def _places(text: str, sentences: list[str]) -> Iterator[float]:
    """Yields the middle of each sentence, counted in letters, because the parser changes spaces and markup."""
    letters, start = _letters(text), 0
    for sentence in map(_letters, sentences):
        start = max(letters.find(sentence, start), start)
        yield start + len(sentence) / 2
        start += len(sentence)


def _targets(labels: list[Json], places: list[float], text: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    targets = np.zeros((len(places), len(FLAGS) + len(KINDS)), np.float32)
    weights = np.zeros_like(targets)
    weights[:, [FLAGS.index("keep"), FLAGS.index("change")]] = 1
    for label in labels:
        spans = [(len(_letters(text[:start])), len(_letters(text[:end]))) for start, end in label["spans"]]
        rows = [row for row, place in enumerate(places) if any(start <= place < end for start, end in spans)]
        keep = _KEEP_BY_GRADE[label["grade"]]
        for row in rows:
            said = {"keep": keep, "joins": row != rows[0], **dict.fromkeys([*label["flags"], label["kind"]], 1)}
            targets[row] = [said.get(name, 0) for name in (*FLAGS, *_KIND_NAMES)]
            weights[row] = np.maximum(weights[row], keep)
    return targets, weights
