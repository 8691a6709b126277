"""Read-only transactions, each of which shows the tables as one record left them, whatever is written since."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, LiteralString

import psycopg

from treering.errors import StorageError
from treering.graph.postgres.database import SNAPSHOT, Connection, Database, Unavailable, rows_of
from treering.graph.postgres.journal import HEAD, Head, checked_head

_IDLE_CONNECTIONS = 3


class Snapshots:
    """Opens snapshots of one server. Their connections are outside the pool, so long reads cannot starve writes."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._idle: list[Connection] = []
        self._lock = threading.Lock()
        self._closed = False

    def begin(self) -> tuple[Connection, Head]:
        """Returns a connection in a new snapshot, and the last record that it shows."""
        while True:
            with self._lock:
                if self._closed:
                    raise StorageError("The store is closed.", "Try again.")
                idle = self._idle.pop() if self._idle else None
            connection = idle or self.database.connect()
            try:
                with self.database.translate_errors():
                    cursor = connection.execute(f"{SNAPSHOT}; {HEAD}")
                    cursor.nextset()
                    head = checked_head(cursor.fetchall()[0])
            except BaseException as error:
                connection.close()
                if not (idle and isinstance(error, Unavailable)):
                    raise
            else:
                self.database.heartbeat.add(connection)
                return connection, head

    def end(self, connection: Connection) -> None:
        """Ends a snapshot, with a commit, since after a rollback the driver would prepare its statements again."""
        self.database.heartbeat.remove(connection)
        with suppress(psycopg.Error):
            connection.commit()
            with self._lock:
                if not self._closed and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(connection)
                    return
        connection.close()

    def close(self) -> None:
        """Closes the idle connections. The others are closed when their snapshots end."""
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()


class Snapshot:
    """Several threads may share one. It ends when its opener and all who share it have released it."""

    def __init__(self, source: Snapshots, fallback: Snapshots | None = None) -> None:
        self.source, self._fallback, self.opened_at = source, fallback or source, time.monotonic()
        self._lock = threading.RLock()
        self._users = 1
        self._connection: Connection | None
        self._connection, self.head = source.begin()
        self._outages = source.database.outages

    @property
    def is_lost(self) -> bool:
        """Whether its transaction has ended, or may have ended together with another connection."""
        return self._connection is None or self._connection.closed or self._outages != self.source.database.outages

    def run(self, statement: LiteralString, *values: object) -> list[Any]:
        """Runs a query. A lost snapshot is opened again on the fallback, which works if nothing was written since."""
        with self._lock:
            if self._connection:
                with suppress(Unavailable):
                    return self._run(self._connection, statement, values)
            return self._run(self._reopen(), statement, values)

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Keeps it open for the block."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        """Gives up one share of it."""
        with self._lock:
            self._users -= 1
            if not self._users:
                self._end()

    def _run(self, connection: Connection, statement: LiteralString, values: tuple[object, ...]) -> list[Any]:
        try:
            with self.source.database.translate_errors():
                return rows_of(connection, statement, values)
        except StorageError:
            self._end()  # a transaction is of no use after an error
            raise

    def _reopen(self) -> Connection:
        self.source = self._fallback
        connection, head = self.source.begin()
        if head != self.head or not self._users:
            self.source.end(connection)
            raise Unavailable(f"The database {self.source.database.name} was lost during a read.", "Try again.")
        self._connection = connection
        return connection

    def _end(self) -> None:
        if self._connection:
            self.source.end(self._connection)
        self._connection = None
