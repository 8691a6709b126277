"""Fine-tunes the network on labelled examples."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence
from transformers import get_linear_schedule_with_warmup

from treering.eval.capture.examples import WRITTEN, Example
from treering.eval.capture.network import Network
from treering.eval.capture.pairs import Pair
from treering.service.features.capture.classifier.model import FLAGS, KINDS
from treering.service.features.capture.classifier.windows import Window, pair_window, windows

EPOCHS = 3
LEARNING_RATE = 1.5e-4
_HEAD_LEARNING_RATE = 1e-3
_BATCH_TOKENS = 1_500
_WINDOWS_OF_A_MESSAGE = 2
# A written turn teaches less about real ones than a real one does.
WRITTEN_WEIGHT = 0.6
_SIDE_WEIGHT = 0.5  # of every output but `keep`


class _Item(NamedTuple):
    window: Window
    targets: Tensor
    weights: Tensor


def train(
    network: Network, examples: Sequence[Example], pairs: Sequence[Pair], report: Callable[[int, float], None]
) -> None:
    """Trains in place, and reports each epoch's number and mean loss."""
    items = [item for example in examples for item in _items(network, example)]
    items += [_pair_item(network, pair) for pair in pairs]
    epochs = [_batches(items, random.Random(epoch)) for epoch in range(EPOCHS)]
    new = [network.markers, *network.head.parameters()]
    pretrained = [parameter for parameter in network.encoder.parameters() if parameter.requires_grad]
    groups = [{"params": pretrained, "lr": LEARNING_RATE}, {"params": new, "lr": _HEAD_LEARNING_RATE}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    steps = sum(map(len, epochs))
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 15, steps)
    for epoch, batches in enumerate(epochs, 1):
        network.train()
        total = 0.0
        for batch in batches:
            loss = _loss(network, batch)
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_([*pretrained, *new], 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            total += loss.item()
        network.eval()
        report(epoch, total / len(batches))


def sentence_logits(network: Network, read: Sequence[Window]) -> list[Tensor]:
    """Returns for each window a row of logits for each of its sentences."""
    ids = pad_sequence([torch.tensor(window.ids) for window in read], batch_first=True, padding_value=-1)
    with torch.autocast("cpu", torch.bfloat16):
        tokens = network(ids.clamp(min=0), ids >= 0).float()
    return [torch.stack([row[span].mean(0) for span in window.spans]) for row, window in zip(tokens, read, strict=True)]


def _items(network: Network, example: Example) -> Iterator[_Item]:
    targets, weights = torch.from_numpy(example.targets), torch.tensor(example.weights)
    weights[:, 1:] *= _SIDE_WEIGHT
    weights *= WRITTEN_WEIGHT if example.origin == WRITTEN else 1
    start = 0
    for window in windows(network.tokenizer, example.lines, example.speaker)[:_WINDOWS_OF_A_MESSAGE]:
        rows = slice(start, start := start + len(window.spans))
        # A long message counts for more than a short one, but not in proportion.
        yield _Item(window, targets[rows], weights[rows] / len(window.spans) ** 0.5)


def _pair_item(network: Network, pair: Pair) -> _Item:
    weights = torch.zeros(1, len(FLAGS) + len(KINDS))
    weights[0, FLAGS.index("change")] = 1
    return _Item(pair_window(network.tokenizer, *pair.texts), weights * pair.changes, weights)


def _batches(items: Sequence[_Item], chance: random.Random) -> list[list[_Item]]:
    """Groups items of about one length, so that little is padding."""
    batches: list[list[_Item]] = [[]]
    for item in sorted(items, key=lambda item: len(item.window.ids) * chance.uniform(0.85, 1.15)):
        if len(item.window.ids) * len(batches[-1]) > _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(item)
    chance.shuffle(batches)
    return batches


def _loss(network: Network, batch: Sequence[_Item]) -> Tensor:
    logits = torch.cat(sentence_logits(network, [item.window for item in batch]))
    targets, weights = torch.cat([item.targets for item in batch]), torch.cat([item.weights for item in batch])
    flags, kinds = slice(len(FLAGS)), slice(len(FLAGS), None)
    loss = binary_cross_entropy_with_logits(logits[:, flags], targets[:, flags], weights[:, flags], reduction="sum")
    loss -= (logits[:, kinds].log_softmax(1) * targets[:, kinds] * weights[:, kinds]).sum()
    return loss / 32
