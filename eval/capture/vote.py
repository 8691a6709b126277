"""Fits the n-gram model, and the calibration that weighs its vote against the network's."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits, embedding_bag
from torch.nn.utils.rnn import pad_sequence

from treering.eval.capture.examples import WRITTEN, Example
from treering.service.features.capture.classifier.ngrams import BUCKETS, ngram_buckets

_SENTENCES_OF_A_MESSAGE = 14
_PENALTY = 1 / 12
# A written turn's weight beside a real one's.
_WRITTEN_IN_NGRAMS, _WRITTEN_IN_CALIBRATION = 0.4, 0.3


def fit_ngrams(examples: Sequence[Example]) -> NDArray[np.float32]:
    """Returns a weight for each bucket, by logistic regression on the sentences."""
    rows = [
        (ngram_buckets(sentence, example.speaker), keep, _WRITTEN_IN_NGRAMS if example.origin == WRITTEN else 1.0)
        for example in examples
        for sentence, keep in zip(example.sentences[:_SENTENCES_OF_A_MESSAGE], example.targets[:, 0], strict=False)
    ]
    bags, targets, counts = zip(*rows, strict=True)
    buckets, sizes = torch.tensor([bucket for bag in bags for bucket in bag]), torch.tensor([len(bag) for bag in bags])
    labels, importance = torch.tensor(targets), torch.tensor(counts)
    weights = torch.zeros(BUCKETS, 1, requires_grad=True)
    bias = torch.zeros(1, requires_grad=True)

    def loss() -> torch.Tensor:
        logits = embedding_bag(buckets, weights, sizes.cumsum(0) - sizes, mode="sum")[:, 0] / sizes.sqrt() + bias
        error = binary_cross_entropy_with_logits(logits, labels, importance, reduction="sum")
        return error + _PENALTY * weights.square().sum()

    _minimize(loss, weights, bias)
    return weights.detach().numpy()[:, 0]


def fit_calibration(examples: Sequence[Example], votes: Sequence[NDArray[np.float32]]) -> list[float]:
    """Returns the factors of the two votes and a bias, from messages that neither model was trained on.

    `votes` has a row for each sentence of each message. A message is as likely as its best sentence.
    """
    padded = pad_sequence([torch.tensor(rows) for rows in votes], batch_first=True, padding_value=-1e3)
    targets = torch.tensor([example.deserves for example in examples])
    importance = torch.tensor([_WRITTEN_IN_CALIBRATION if example.origin == WRITTEN else 1.0 for example in examples])
    factors, bias = torch.full((2,), 0.5, requires_grad=True), torch.zeros(1, requires_grad=True)

    def loss() -> torch.Tensor:
        return binary_cross_entropy_with_logits((padded @ factors.abs()).amax(1) + bias, targets, importance)

    _minimize(loss, factors, bias)
    return [*factors.abs().tolist(), bias.item()]


def _minimize(loss: Callable[[], torch.Tensor], *parameters: torch.Tensor) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=100, history_size=10, line_search_fn="strong_wolfe")

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        (value := loss()).backward()  # type: ignore[no-untyped-call]
        return value

    optimizer.step(step)  # type: ignore[no-untyped-call]
