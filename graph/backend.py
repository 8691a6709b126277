"""The two interfaces that a back end implements: the journal, and the graph that answers walks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from treering.graph.model import Relation
from treering.graph.records import HistoryEntry, Op, Record

# Ids with their distance in edges, nearest first and then by id.
Walk = dict[str, int]


class FileHistory(NamedTuple):
    """What a project's commits say about one file. Commits are given by id, the latest first."""

    commits: list[str]  # the latest that touched it
    reverted: list[str]  # the latest that touched it and were reverted
    changed_with: dict[str, float]  # the files that changed most with it, itself included; a commit of n files adds 1/n


class Journal(Protocol):
    """The append-only log that every other store is built from. Call `replay` to its end before any write."""

    store_id: str
    seq: int  # the number of the last record
    notices: list[str]  # the repairs made when it was opened

    def replay(self) -> Iterator[Record]:
        """Yields every record, in order."""

    def append(
        self, action: str, author: str | None, at: datetime, ops: list[Op], past: Sequence[HistoryEntry] = ()
    ) -> None:
        """Adds a record, and returns once it is durable. If this raises, the journal is unchanged."""

    def rewrite(
        self,
        node_ids: Iterable[str],
        scrub: Callable[[Op], Op],
        action: str,
        author: str | None,
        at: datetime,
        ops: list[Op],
        past: Sequence[HistoryEntry] = (),
    ) -> None:
        """Atomically applies `scrub` to the records that name these ids, and adds a record."""

    def mentioning(self, node_id: str) -> Iterator[HistoryEntry]:
        """Yields the history of the records in which an id occurs."""

    def history(self) -> Iterator[HistoryEntry]:
        """Yields the whole history as of this call. The result may be read while writes go on."""

    def close(self) -> None:
        """Releases the file or the connections."""


class Walks(Protocol):
    """Queries over many edges. They see the last committed write, and not a transaction in progress."""

    def upstream(self, event_id: str) -> Walk:
        """Returns the events that this one depends on or is part of, directly or not."""

    def downstream(self, event_id: str) -> Walk:
        """Returns the events that depend on this one or are part of it, directly or not."""

    def older(self, memory_id: str) -> Walk:
        """Returns the versions that a memory has superseded."""

    def newer(self, memory_id: str) -> Walk:
        """Returns the versions that have superseded a memory."""

    def open_edges(self, relation: Relation) -> list[tuple[str, str]]:
        """Returns the dependency or part-of edges whose ends are both unfinished."""

    def file_history(self, project: str, path: str, since: int, until: int) -> FileHistory:
        """Walks from a file to the commits that touched it between two moments, and on to their reverts and files."""


class Graph(Walks, Protocol):
    """A database that holds a copy of the journal's edges and answers the walks."""

    def open(self, position: tuple[str, int]) -> list[str]:
        """Opens the graph as of this journal position, and returns a notice if it had to be rebuilt."""

    def queue(self, ops: Iterable[Op]) -> None:
        """Takes a committed write, which must be applied before the next walk that it affects."""

    def flush(self) -> None:
        """Applies the queued writes."""

    def rebuild(self) -> None:
        """Discards the graph and builds it again from the state."""

    def pairs(self, relation: Relation) -> set[tuple[str, str]]:
        """Returns every edge of one kind, so that the graph can be checked against the journal."""

    def close(self, position: tuple[str, int]) -> None:
        """Closes the graph, and notes the journal position that it reflects."""
