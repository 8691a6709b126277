"""The in-process copy of the vectors, a byte per dimension, scanned whole for every query."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import simsimd
from numpy.typing import NDArray

from treering.embeddings.columns import Column
from treering.embeddings.encoder import Vectors


class VectorCache:
    """Vectors quantised to int8, for exhaustive search. They take a quarter of the room, and cosines err by 0.002."""

    def __init__(self, dimensions: int, rows: int) -> None:
        self._codes = Column(np.int8, dimensions, length=rows)
        self._scales = Column(np.float32, length=rows)  # 0 until the row has a vector

    @property
    def filled(self) -> NDArray[np.bool_]:
        """A mask of the rows that have a vector."""
        return self._scales.values > 0

    def add_rows(self, count: int) -> None:
        """Adds rows that have no vector yet."""
        self._codes.extend(np.zeros((count, 1), np.int8))
        self._scales.extend(np.zeros(count))

    def put(self, rows: Sequence[int] | NDArray[np.intp], vectors: Vectors) -> None:
        """Quantises the vectors and stores them in these rows."""
        self._codes.values[rows], self._scales.values[rows] = quantise(vectors)

    def get(self, rows: Sequence[int] | NDArray[np.intp]) -> Vectors:
        """Returns the rows' vectors as floats."""
        return self._codes.values[rows] * self._scales.values[rows, None]

    def cosines(self, query: Vectors) -> Vectors:
        """Returns the cosine of every row with a unit vector."""
        if not len(self._codes):
            return np.zeros(0, np.float32)
        codes, scale = quantise(query[None])
        products = np.asarray(simsimd.cdist(codes, self._codes.values, "dot", out_dtype="float32"), np.float32)
        return products.reshape(-1) * (self._scales.values * float(scale[0]))


def quantise(vectors: Vectors) -> tuple[NDArray[np.int8], Vectors]:
    """Returns each vector as int8 codes, and the scale that turns its codes back into floats."""
    scales = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / np.float32(127)
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales
