"""One project's latest commits with their vectors. Older commits join them for the length of a query."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import numpy as np

from treering.embeddings.columns import Column
from treering.embeddings.encoder import Vectors
from treering.embeddings.hybrid_index import passage_key
from treering.embeddings.vectors.cache import VectorCache
from treering.graph.commits import tagged
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.service.store.commit_index import CommitIndex
from treering.service.store.documents import commit_passage
from treering.service.store.search_index import VectorSource

# So many of a project's latest commits take part in every ranking.
LATEST_COMMITS = 6_000


class ProjectHistory:
    """A `CommitIndex` that stays small. Read it inside `including`, where one thread is at a time."""

    def __init__(self, reader: Reader, commits: Iterable[Memory], *, has_older: bool) -> None:
        self.index = CommitIndex()
        self.has_older = has_older  # whether the project has commits that are not in the index
        self.tree_is_stale = True
        self._lock = threading.Lock()
        self._keys = Column(np.int64)
        self._vectors: VectorCache | None = None
        self._older: set[str] = set()  # those that earlier queries brought in
        for commit in commits:
            self._add(reader, commit)

    @property
    def is_overgrown(self) -> bool:
        """Whether so many commits have been added that it should be built again."""
        return len(self.index.commits) > 2 * LATEST_COMMITS

    def take(self, reader: Reader, commit: Memory) -> None:
        """Takes a commit that was stored or restored, unless the index is full of later ones."""
        index = self.index
        if commit.id not in index and len(index.commits) >= LATEST_COMMITS and commit.created_at < self._oldest():
            self.has_older = True
        elif commit.id not in self._older:
            self._add(reader, commit)

    @contextmanager
    def including(self, reader: Reader, older: Sequence[Memory]) -> Iterator[CommitIndex]:
        """Yields the index with these commits too."""
        with self._lock:
            joining = [commit for commit in older if commit.id in self._older or commit.id not in self.index]
            try:
                for commit in joining:
                    self._older.add(commit.id)
                    self._add(reader, commit)
                yield self.index
            finally:
                for commit in joining:
                    self.index.remove(commit.id)

    def cosines(self, vector: Vectors, source: VectorSource) -> Vectors:
        """Returns each live commit's cosine with a vector, newest first, with NaN where it is not embedded yet."""
        self._vectors = self._vectors or VectorCache(len(vector), 0)
        self._vectors.add_rows(len(self._keys) - len(self._vectors.filled))
        rows = self.index.table().rows
        if len(lacking := rows[~self._vectors.filled[rows]]):
            found = source.get(self._keys.values[lacking])
            self._vectors.put(lacking[embedded := found.any(axis=1)], found[embedded])
        return np.where(self._vectors.filled, self._vectors.cosines(vector), np.float32("nan"))[rows]

    def _add(self, reader: Reader, commit: Memory) -> None:
        if commit.id not in self.index:
            self._keys.append(passage_key(commit_passage(commit.text)))
        self.index.add(commit)
        for cited in reader.targets("links_to", commit.id) if tagged(commit, "cites") else ():
            self.index.cite(commit.id, cited)

    def _oldest(self) -> datetime:
        return self.index.commits[int(self.index.times[:LATEST_COMMITS].argmin())].created_at
