"""The journal as rows. `treering.head` has the last record's number, and whoever locks that row may write the next."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Any, LiteralString, NamedTuple, cast

from pydantic_core import from_json, to_json

from treering.errors import StorageError
from treering.graph.backend import Journal
from treering.graph.postgres import partitions, record_tables, write_locks
from treering.graph.postgres.database import Database, Unavailable
from treering.graph.postgres.state import Run
from treering.graph.reader import Reader
from treering.graph.records import HistoryEntry, Op, Record, history_entries

FORMAT = 3
HEAD: LiteralString = "SELECT id, seq, stamp, build, version, tables FROM treering.head"
_EARLIER_HEAD: LiteralString = "SELECT id, seq, stamp, 0, version, 0 FROM treering.store"  # of formats 1 and 2
_RECORDS_AT_ONCE = 2_000


class DamagedJournal(StorageError):
    """A record is missing or unreadable, as against a database that cannot be reached."""


class Head(NamedTuple):
    """The last record of a store's journal."""

    store_id: str
    seq: int
    stamp: int  # random, to tell a record from another of its number after the database was put back in time
    build: int  # random, and new whenever the derived tables are built again


def checked_head(row: Sequence[Any]) -> Head:
    """Returns the head in a row of `HEAD`, or raises if a later Treering has upgraded the database."""
    *head, version, tables = row
    if version > FORMAT:
        raise Unavailable(
            f"The database has format {version}, and this Treering reads up to {FORMAT}.", "Upgrade Treering."
        )
    if tables > record_tables.VERSION:
        raise Unavailable("A later Treering has rebuilt the database's tables.", "Upgrade Treering.")
    return Head(*head)


def has_record(head: Head, run: Run) -> bool:
    """Tells whether the journal still holds the record that was once its last."""
    query = "SELECT 1 FROM treering.journal WHERE seq = %s AND stamp = %s"
    return not head.seq or bool(run(query, head.seq, head.stamp))


def has_present_format(database: Database) -> bool:
    """Tells whether a store's database has format 3 or a later one."""
    # A plain query, since after a wait for another node's upgrade `to_regclass` may answer from an outdated cache.
    return bool(database.run("SELECT 1 FROM pg_tables WHERE schemaname = 'treering' AND tablename = 'head'"))


def head_in_any_format(database: Database) -> Head:
    """Reads the head of a store that no node of this version may have opened yet."""
    return checked_head(database.run(HEAD if has_present_format(database) else _EARLIER_HEAD)[0])


class PostgresJournal(Journal):
    """The journal in PostgreSQL, as one node has read it.

    `append` and `rewrite` run in a transaction that has locked the head, and `advance` follows its commit.
    """

    def __init__(self, database: Database, state: Reader) -> None:
        self._database = database
        self._state = state
        self.advance(Head("", 0, 0, 0))
        self.written = self.position  # the head, if the transaction in progress commits
        self.notices: list[str] = []

    def head(self, *, lock: bool = False) -> Head:
        """Reads the last record that any node has written. With `lock`, it waits to have the store to itself."""
        if lock:
            self._database.run(write_locks.WHOLE_STORE)
        return self.lock_head() if lock else checked_head(self._database.run(HEAD)[0])

    def lock_head(self) -> Head:
        """Waits for the right to write the next record, and returns the last."""
        return checked_head(self._database.run(f"{HEAD} FOR UPDATE")[0])

    def advance(self, head: Head) -> None:
        """Notes that this node has applied every record up to `head`."""
        self.position, self.store_id, self.seq = head, head.store_id, head.seq

    def replay(self) -> Iterator[Record]:
        head = head_in_any_format(self._database)
        yield from self.records(0, head.seq)
        self.advance(head)

    def records_between(self, known: Head, head: Head, run: Run) -> Iterator[Record]:
        """Returns the records after one that this node knows, up to `head`, as the snapshot of `run` shows them."""
        if known[:3] != head[:3] and not has_record(known, run):
            raise StorageError(
                f"The database {self._database.name} no longer holds all that this node has read from it.",
                "If it was restored or replaced on purpose, restart the node.",
            )
        return self.records(known.seq, head.seq, run)

    def append(
        self, action: str, author: str | None, at: datetime, ops: list[Op], past: Sequence[HistoryEntry] = ()
    ) -> None:
        optional = {name: value for name, value in (("author", author), ("past", past)) if value}
        self.insert([{"seq": self.seq + 1, "at": at, "action": action, "ops": ops} | optional])

    def insert(self, records: Sequence[Mapping[str, Any]]) -> None:
        """Writes records, which are in order, and moves the head. The state must hold the nodes that they name."""
        stamp, owner = secrets.randbits(63), partial(partitions.project_of, self._state)
        rows = [
            (project, record["seq"], to_json(part).decode())
            for record in records
            for project, part in partitions.split(record, owner).items()
        ]
        self._database.run(
            "WITH head AS (UPDATE treering.head SET seq = %s, stamp = %s) "
            "INSERT INTO treering.journal "
            "SELECT project, seq, %s, part FROM unnest(%b::text[], %b::bigint[], %b::text[]) AS t(project, seq, part)",
            records[-1]["seq"],
            stamp,
            stamp,
            *map(list, zip(*rows, strict=True)),
        )
        self.written = self.position._replace(seq=records[-1]["seq"], stamp=stamp)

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
        for project, seq, part in self._database.run(
            "SELECT project, seq, part FROM treering.journal "
            "WHERE EXISTS (SELECT FROM unnest(%s::text[]) AS needle WHERE strpos(part, needle) > 0)",
            [f'"{node_id}"' for node_id in node_ids],
        ):
            blanked = to_json(partitions.scrubbed(from_json(part), scrub)).decode()
            self._database.run(
                "UPDATE treering.journal SET part = %s WHERE project = %s AND seq = %s", blanked, project, seq
            )
        self.append(action, author, at, ops, past)

    def mentioning(self, node_id: str, last: int | None = None) -> Iterator[HistoryEntry]:
        rows = self._database.run(
            "SELECT seq, part FROM treering.mentions JOIN treering.journal USING (seq) "
            "WHERE id = %s AND seq <= %s ORDER BY seq",
            node_id,
            self.seq if last is None else last,
        )
        return (entry for record in self._joined(rows) for entry in history_entries(record))

    def history(self) -> Iterator[HistoryEntry]:
        return (entry for record in self.records(0, self.seq) for entry in history_entries(record))

    def close(self) -> None:
        self._database.close()

    def records(self, after: int, last: int, run: Run | None = None) -> Iterator[Record]:
        """Yields the records after one and up to another."""
        query = "SELECT seq, part FROM treering.journal WHERE seq > %s AND seq <= %s ORDER BY seq"
        for start in range(after, last, _RECORDS_AT_ONCE):
            end = min(start + _RECORDS_AT_ONCE, last)
            rows = (run or self._database.run)(query, start, end)
            if missing := set(range(start + 1, end + 1)).difference(seq for seq, _ in rows):
                raise self._damaged(min(missing), "is missing")
            yield from self._joined(rows)

    def _joined(self, rows: list[tuple[Any, ...]]) -> Iterator[Record]:
        for seq, group in groupby(rows, key=lambda row: row[0]):
            try:
                record = partitions.join([from_json(part) for _, part in group])
            except (ValueError, KeyError, TypeError):
                raise self._damaged(seq, "cannot be read") from None
            yield cast(Record, record)

    def _damaged(self, seq: int, fault: str) -> DamagedJournal:
        return DamagedJournal(
            f"The journal in {self._database.name} is damaged: record {seq} {fault}. Nothing was changed.",
            "Restore the database from a backup.",
        )
