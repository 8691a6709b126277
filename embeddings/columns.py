"""A numpy array that grows at its end."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", bound=np.generic)


class Column(Generic[T]):
    """A growable array of scalars, or of rows of a fixed width, with amortised constant-time appends."""

    def __init__(self, dtype: type[T], *width: int, length: int = 0) -> None:
        self._data: NDArray[T] = np.zeros((length + 64, *width), dtype)
        self._length = length

    @property
    def values(self) -> NDArray[T]:
        """A view of the filled part, valid until the next `append`."""
        return self._data[: self._length]

    def append(self, value: Any) -> None:
        """Adds a value at the end."""
        self._reserve(self._length + 1)
        self._data[self._length] = value
        self._length += 1

    def extend(self, values: NDArray[Any]) -> None:
        """Adds several values at the end."""
        self._reserve(end := self._length + len(values))
        self._data[self._length : end] = values
        self._length = end

    def _reserve(self, length: int) -> None:
        if length > len(self._data):
            grown = np.zeros((max(length + 64, self._length * 3 // 2), *self._data.shape[1:]), self._data.dtype)
            grown[: self._length] = self.values
            self._data = grown

    def __setitem__(self, position: int, value: Any) -> None:
        self._data[position] = value

    def __len__(self) -> int:
        return self._length
