"""A small fitted model, and the file that holds the weights of several."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating]
Features = dict[str, Any]  # each an array with a value for every item, or one number for a query


@dataclass(frozen=True)
class Scorer:
    """A linear model plus one small hidden layer, over named features."""

    features: list[str]
    linear: Values
    hidden: Values
    hidden_bias: Values
    output: Values
    bias: float

    def score(self, features: Features) -> Values:
        """Returns a logit for each item, or a single one for a query's features."""
        return self.score_rows(np.array([features[name] for name in self.features], np.float32).T)

    def probability(self, features: Features) -> Values:
        """Returns the scores as probabilities, for a scorer that was fitted with a logistic loss."""
        return logistic(self.score(features))

    def score_rows(self, rows: Values) -> Values:
        """Returns a logit for each row of a matrix that has the features in order."""
        return np.asarray(rows @ self.linear + np.tanh(rows @ self.hidden + self.hidden_bias) @ self.output + self.bias)


def logistic(logits: Values) -> Values:
    """Turns logits into probabilities."""
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


@cache
def load_scorer(file: Path, name: str) -> Scorer:
    """Loads one of a file's scorers."""
    stored = json.loads(file.read_bytes())[name]
    arrays = {key: np.array(stored[key], np.float32) for key in ("linear", "hidden", "hidden_bias", "output")}
    return Scorer(features=stored["features"], bias=stored["bias"], **arrays)
