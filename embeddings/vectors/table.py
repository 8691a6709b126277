"""The interface of the table that keeps the passages' vectors and finds those nearest to a query."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.encoder import Vectors

Keys = NDArray[np.int64]


class VectorTable(Protocol):
    """Unit vectors of one model, stored under their passage's key. It is safe to use from several threads.

    A key is filed under each project that has its passage. To the table a project is any label to search by.
    """

    notices: list[str]  # the repairs made since it was opened

    def get(self, keys: Sequence[int] | Keys) -> Vectors:
        """Returns a vector for each key, perhaps rounded to a byte per dimension, and zeros where there is none."""

    def has(self, keys: Sequence[int] | Keys) -> NDArray[np.bool_]:
        """Tells which of the keys have a vector."""

    def nearest(self, vector: Vectors, projects: Collection[str] | None, count: int) -> Keys:
        """Returns up to `count` keys of these projects, or of all, the nearest first. A large table may miss a few.

        Keys of other projects can be among them, so the caller still checks what may be shown.
        """

    def load(self) -> Iterator[tuple[Keys, Vectors]]:
        """Checks the whole table, and then yields every vector once, in batches with their keys."""

    def add(self, keys: Iterable[int], vectors: Vectors, projects: Sequence[str] | None = None) -> None:
        """Stores each vector under its project, and can be searched for it at once. A key keeps its first vector."""

    def reuse(self, keys: Sequence[int] | Keys, projects: Sequence[str]) -> NDArray[np.bool_]:
        """Files each key that has a vector under its project too, and tells which of the keys have one."""

    def keys(self) -> set[int]:
        """Returns every key that has a vector."""

    def flush(self) -> None:
        """Writes the vectors that `add` has only buffered. If that fails, they stay in the buffer."""

    def maintain(self) -> None:
        """Flushes, and sees to the index without waiting for it."""

    def remove(self, keys: Iterable[int]) -> None:
        """Deletes the vectors from every file. The index may have to be built again, so pass many keys at once."""

    def close(self) -> None:
        """Writes what is buffered, before the service stops."""
