"""The interface of the tables that hold the documents, their terms, and the passages that wait for a vector."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.vectors.table import Keys
from treering.errors import StorageError
from treering.graph.embedded.high_water_mark import JournalPosition
from treering.service.store.documents import Document, Documents, Partition

Numbers = NDArray[np.int64]
Codes = Collection[int]  # of partitions
# A passage's number is its document's, shifted by this many bits, plus its place in that document.
PASSAGE_BITS = 12


class DamagedTables(StorageError):
    """The tables cannot be read, and have to be rebuilt from the records."""


class Size(NamedTuple):
    """How much a partition holds."""

    documents: int
    passages: int


class PassageTables(Protocol):
    """Any thread may read, and sees the last commit. Failures are `StorageError`s.

    In a data folder one thread at a time writes. In a database each record's own transaction does.
    """

    position: JournalPosition | None  # the last record that they reflect, or None if they are new or incomplete
    sizes: dict[str, dict[Partition, Size]]  # by project
    backlog: int  # how many keys wait for a vector
    damaged: bool  # if so, only writes work, until whoever has filled them again resets it

    def put(self, node_ids: Sequence[str], documents: Sequence[Document]) -> list[int]:
        """Replaces these nodes' documents with the given ones, and returns the keys that are new or now unused.

        A key that is new to a partition starts to wait. Nothing is visible before `commit`.
        """

    def set_waiting(self, keys: Sequence[int], *, waiting: bool) -> None:
        """Adds keys to the backlog or takes them off it. Nothing is visible before `commit`."""

    def commit(self, position: JournalPosition | None) -> None:
        """Makes the changes visible, and notes the record that they reflect."""

    def roll_back(self) -> None:
        """Discards the changes since the last commit."""

    def clear(self) -> None:
        """Starts again with empty tables, whatever state these are in."""

    def check(self) -> None:
        """Reads every page, and raises `DamagedTables` if one is malformed."""

    def holds(self, documents: Sequence[Document]) -> bool:
        """Tells whether these documents are stored as they are given."""

    def scrub(self) -> None:
        """Leaves nothing of the removed documents in any file."""

    def maintain(self) -> None:
        """Does the upkeep that a commit leaves for later. It may run beside a write."""

    def close(self) -> None:
        """Releases the files or the connections."""

    def load(self, numbers: Numbers, partitions: Codes) -> Documents:
        """Returns those of the documents that are in the partitions."""

    def numbers(self, node_ids: Collection[str]) -> Numbers:
        """Returns the numbers of these nodes' documents."""

    def sample(self, partitions: Codes, share: float) -> Numbers:
        """Returns about this share of the documents. A document's id alone decides whether it is among them."""

    def newest(self, partitions: Codes, most: int, *, author: str = "", lessons: bool = False) -> Numbers:
        """Returns the latest documents: of any kind, or of one author, or the lessons."""

    def near(self, partitions: Codes, time: float, until: float, most: int, *, events: bool = False) -> Numbers:
        """Returns the documents, or the events, from `time` towards `until`, which may be earlier."""

    def most_depended_on(self, partitions: Codes, most: int) -> Numbers:
        """Returns the events with the most dependants."""

    def among(self, numbers: Numbers, authors: Sequence[str], times: Sequence[tuple[float, float]]) -> Numbers:
        """Returns those of the documents that are by one of the authors, or from one of the spans of time."""

    def lessons_among(self, numbers: Numbers) -> Numbers:
        """Returns those of the documents that are lessons."""

    def in_thread(self, numbers: Numbers, steps: int) -> Numbers:
        """Returns the turns that are up to `steps` before or after these."""

    def holding(self, terms: Sequence[int], partitions: Codes, most: int) -> Numbers:
        """Returns the numbers of the latest passages that hold all of these hashed terms."""

    def frequency(self, term: int, partitions: Codes) -> int:
        """Counts the passages that hold a hashed term."""

    def with_keys(self, keys: Sequence[int], partitions: Codes) -> Numbers:
        """Returns the latest few documents that have each of these passages, in the order of the keys."""

    def holders(self, keys: Sequence[int]) -> dict[int, str]:
        """Maps each key that is in use to the first node that has its passage."""

    def partitions_of(self, keys: Sequence[int]) -> list[tuple[int, Partition]]:
        """Returns each key with each partition that has its passage."""

    def keys(self, node_ids: Collection[str]) -> dict[str, list[int]]:
        """Maps each of the nodes that has a document to the keys of its passages."""

    def keys_after(self, after: int | None, most: int) -> Keys:
        """Returns a page of the keys that are in use, in ascending order."""

    def waiting(self, keys: Sequence[int]) -> set[int]:
        """Returns those of the keys that wait for a vector."""

    def next_waiting(self, most: int, *, newest: bool = False) -> list[int]:
        """Returns the keys that have waited longest, or the newest. Those of commits come last."""

    def waiting_counts(self, partitions: Codes | None, apart_from: Sequence[int]) -> tuple[int, int]:
        """Counts the waiting keys in some partitions or in all: the commits', and then the others."""

    def authors(self, partitions: Codes) -> dict[str, bool]:
        """Maps each author to whether they speak in threads."""

    def with_namesakes(self, node_ids: Collection[str], length: int) -> set[str]:
        """Returns those of the ids whose first `length` characters begin another document's id too."""
