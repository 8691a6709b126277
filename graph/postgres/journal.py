"""The journal as rows. `treering.store` has the last record's number, and whoever locks that row may write the next."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Any, LiteralString, NamedTuple, cast

import psycopg
from psycopg.sql import SQL
from pydantic_core import from_json, to_json

from treering.errors import StorageError
from treering.graph.backend import Journal
from treering.graph.postgres import partitions
from treering.graph.postgres.database import Database
from treering.graph.records import HistoryEntry, Op, Record, format_for, history_entries
from treering.graph.state import State

_RECORDS_AT_ONCE = 2_000
_HEAD: LiteralString = "SELECT id, seq, stamp FROM treering.store"
_LOCK_HEAD = SQL(f"SET LOCAL lock_timeout = {{}}; {_HEAD} FOR UPDATE; SET LOCAL lock_timeout = 0")


class DamagedJournal(StorageError):
    """A record is missing or unreadable, as against a database that cannot be reached."""


class Head(NamedTuple):
    """The last record of a store's journal."""

    store_id: str
    seq: int
    stamp: int  # random, to tell a record from another of its number after the database was put back in time


class PostgresJournal(Journal):
    """The journal in PostgreSQL, as one node has read it.

    `append` and `rewrite` run in a transaction that has locked the head, and `advance` follows its commit.
    """

    def __init__(self, database: Database, state: State) -> None:
        self._database = database
        self._state = state
        self.store_id, self.seq, self._stamp = "", 0, 0
        self.written = self.position  # the head, if the transaction in progress commits
        self.notices: list[str] = []

    @property
    def position(self) -> Head:
        """The last record that this node has applied."""
        return Head(self.store_id, self.seq, self._stamp)

    def head(self, *, lock: bool = False) -> Head:
        """Reads the last record that any node has written. With `lock`, it waits for the right to write the next."""
        return Head(*self._database.run(f"{_HEAD} FOR UPDATE" if lock else _HEAD)[0])

    def try_lock_head(self, milliseconds: int) -> Head | None:
        """Locks and reads the head, or returns None after the timeout, which leaves the transaction unusable."""
        try:
            cursor = self._database.connection.execute(_LOCK_HEAD.format(milliseconds))
        except psycopg.errors.LockNotAvailable:
            return None
        cursor.nextset()
        return Head(*cursor.fetchall()[0])

    def advance(self, head: Head) -> None:
        """Notes that this node has applied every record up to `head`."""
        self.store_id, self.seq, self._stamp = head

    def replay(self) -> Iterator[Record]:
        head = self.head()
        yield from self.records_until(head)
        self.advance(head)

    def records_until(self, head: Head) -> Iterator[Record]:
        """Returns the records after this node's last, up to `head`."""
        query = "SELECT 1 FROM treering.journal WHERE seq = %s AND stamp = %s"
        if self.seq and not self._database.run(query, self.seq, self._stamp):
            raise StorageError(
                f"The database {self._database.name} no longer holds all that this node has read from it.",
                "If it was restored or replaced on purpose, restart the node.",
            )
        return self.records(self.seq, head.seq)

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
        entries = (entry for record in records for entry in (record, *record.get("past", ())))
        self._database.run(
            "WITH head AS (UPDATE treering.store SET version = greatest(version, %s), seq = %s, stamp = %s) "
            "INSERT INTO treering.journal "
            "SELECT project, seq, %s, part FROM unnest(%b::text[], %b::bigint[], %b::text[]) AS t(project, seq, part)",
            format_for(op for entry in entries for op in entry["ops"]),
            records[-1]["seq"],
            stamp,
            stamp,
            *map(list, zip(*rows, strict=True)),
        )
        self.written = Head(self.store_id, records[-1]["seq"], stamp)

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

    def mentioning(self, node_id: str) -> Iterator[HistoryEntry]:
        rows = self._database.run(
            "SELECT seq, part FROM treering.journal "
            "WHERE seq IN (SELECT seq FROM treering.journal WHERE seq <= %s AND strpos(part, %s) > 0) ORDER BY seq",
            self.seq,
            f'"{node_id}"',
        )
        return (entry for record in self._joined(rows) for entry in history_entries(record))

    def history(self) -> Iterator[HistoryEntry]:
        return (entry for record in self.records(0, self.seq) for entry in history_entries(record))

    def close(self) -> None:
        self._database.close()

    def records(self, after: int, last: int) -> Iterator[Record]:
        """Yields the records after one and up to another."""
        query = "SELECT seq, part FROM treering.journal WHERE seq > %s AND seq <= %s ORDER BY seq"
        for start in range(after, last, _RECORDS_AT_ONCE):
            end = min(start + _RECORDS_AT_ONCE, last)
            rows = self._database.run(query, start, end)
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
