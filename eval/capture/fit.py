"""Trains the capture classifier, and measures it on real turns that it has not seen.

    python -m treering.eval.capture.fit measure --clones DIR --data DIR --out FOLDER
    python -m treering.eval.capture.fit ship --clones DIR --calibration FOLDER
    python -m treering.eval.capture.fit test --clones DIR

`measure` leaves out three of the four repositories, the public labelled turns and a part of the rest, on which it
calibrates. `ship` trains the same way on everything, and writes the product's files with that calibration.
`test` scores those files on the turns of `test.jsonl`, which neither step reads.
"""

from __future__ import annotations

import argparse
import json
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from treering.eval.capture import examples, pairs, report, sources, train, vote
from treering.eval.capture.examples import WRITTEN, Example
from treering.eval.capture.network import Network
from treering.eval.capture.rows import read_rows
from treering.service.features.capture.classifier import Classifier, Speaker, model

_TRAINING_REPOSITORY = "entireio/cli"
# The shares of its turns, and of the written ones, that are kept for calibration.
_REAL_SHARE, _WRITTEN_SHARE = 0.2, 0.06
# Turns that begin alike are mostly one turn, which was edited and sent again.
_SAME_START = 50


def fit(training: Sequence[Example], folder: Path) -> None:
    """Trains both models, and writes all of the classifier's files but the calibration."""
    torch.manual_seed(0)
    changes = pairs.load(training)
    network = Network([*(example.text for example in training), *(text for pair in changes for text in pair.texts)])
    every = [*training, *examples.mixed(training)]
    train.train(network, every, changes, lambda epoch, loss: print(f"epoch {epoch}: loss {loss:.3f}", flush=True))
    network.save(folder)
    np.save(folder / model.NGRAMS_FILE, vote.fit_ngrams(training).astype(np.float16))


def split(every: Sequence[Example], public: set[str]) -> tuple[list[Example], list[Example], list[Example]]:
    """Returns the examples to train on, those to calibrate on, and those to measure on."""
    test = [e for e in every if e.text in public or e.origin not in (_TRAINING_REPOSITORY, WRITTEN)]
    tested = {example.text[:_SAME_START] for example in test}
    rest = [example for example in every if example.text[:_SAME_START] not in tested]
    calibration = [e for e in rest if _is_drawn(e) and not e.modelled_on]
    held = {example.text[:_SAME_START] for example in calibration} | tested
    models = {sources.digest(example.text) for example in every if example.text[:_SAME_START] in held}
    return [e for e in rest if e.text[:_SAME_START] not in held and e.modelled_on not in models], calibration, test


def calibrate(held_out: Sequence[Example], folder: Path) -> None:
    """Writes the calibration for the models in a folder."""
    file = folder / model.CALIBRATION_FILE
    file.write_text("{}")
    classifier, fitted = Classifier(folder), {}
    for speaker in get_args(Speaker):
        own = [example for example in held_out if example.speaker == speaker and example.sentences]
        votes = [[(logits[0], ngrams) for _, logits, ngrams in classifier.votes(e.lines, speaker)] for e in own]
        factors = vote.fit_calibration(own, [np.array(rows, np.float32) for rows in votes])
        fitted[speaker] = [round(factor, 3) for factor in factors]
    file.write_text(json.dumps(fitted) + "\n")


def _is_drawn(example: Example) -> bool:
    share = _WRITTEN_SHARE if example.origin == WRITTEN and example.speaker != "agreed" else _REAL_SHARE
    return zlib.crc32(example.text.encode()) % 100 < 100 * share


def main() -> None:
    """Runs one of the steps."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    measure, ship, test_step = map(steps.add_parser, ("measure", "ship", "test"))
    for step in measure, ship, test_step:
        step.add_argument("--clones", type=Path, required=True, help="a folder with a clone at each OWNER/NAME")
    measure.add_argument("--data", type=Path, required=True, help="the evaluation data, for turns/dev.jsonl")
    measure.add_argument("--out", type=Path, required=True, help="where the measured model goes")
    ship.add_argument("--calibration", type=Path, required=True, help="the folder that `measure` wrote")
    args = parser.parse_args()
    if args.step == "test":
        print(report.table(Classifier(), [], list(examples.load(args.clones, ["test"]))))
        return
    every = list(examples.load(args.clones))
    if args.step == "ship":
        fit(every, model.FOLDER)
        shutil.copy(args.calibration / model.CALIBRATION_FILE, model.FOLDER)
        return
    public = read_rows(args.data)
    training, calibration, test = split(every, {row["text"].strip() for row in public})
    args.out.mkdir(parents=True, exist_ok=True)
    fit(training, args.out)
    calibrate(calibration, args.out)
    others = [example for example in test if example.origin != _TRAINING_REPOSITORY]
    print(report.table(Classifier(args.out), public, others))


if __name__ == "__main__":
    main()
