"""Reranking so that a limited space holds different things."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from treering.embeddings.encoder import Vectors

# On the calibrated scale. Below ALIKE two texts are simply on one topic, and neither pays for the other.
ALIKE = 0.6
SAME = 0.85


def diversify(
    relevance: Vectors, likeness: Vectors, penalty: float, repeats: Callable[[int, int], bool]
) -> tuple[list[int], dict[int, int]]:
    """Maximal marginal relevance (Carbonell and Goldstein, 1998), with a penalty that starts at ALIKE.

    Returns the order, and each item left out with the one it repeats. `repeats` has the last word on pairs that are
    at least SAME, because vectors hardly tell "30 s" from "60 s".
    """
    cost = penalty * np.clip((likeness - ALIKE) / (SAME - ALIKE), 0, 1) ** 2
    paid = np.zeros_like(relevance)
    left = relevance.copy()
    order: list[int] = []
    dropped: dict[int, int] = {}
    close = likeness >= SAME
    has_twin = close.sum(axis=1) > 1
    while len(order) + len(dropped) < len(left):
        best = int((left - paid).argmax())
        order.append(best)
        left[best] = -np.inf
        np.maximum(paid, cost[best], out=paid)
        if has_twin[best]:
            for other in np.flatnonzero(close[best] & (left > -np.inf)).tolist():
                if repeats(best, other):
                    dropped[other] = best
                    left[other] = -np.inf
    return order, dropped
