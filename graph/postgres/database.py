"""The pool of connections to PostgreSQL, and the translation of its failures into Treering's errors."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, LiteralString, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow
from psycopg.sql import SQL
from psycopg_pool import ConnectionPool

from treering.errors import InvalidInput, StorageError
from treering.graph.postgres.heartbeat import Heartbeat

Connection = psycopg.Connection[TupleRow]

# For reading the journal: a `forget` blanks earlier records, which must not be seen without it.
SNAPSHOT: LiteralString = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

CONNECTIONS = 12
_WAIT_SECONDS = 5
# So that a host that has vanished is noticed in half a minute. The URL may say otherwise.
_DEFAULTS = {
    "application_name": "treering",
    "connect_timeout": str(_WAIT_SECONDS),
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
# A node that sends no heartbeat for this long loses the write lock and its named locks.
IDLE_TIMEOUT_SECONDS = 20.0
# A commit waits for the disk whatever the default is, and pgvector is found in whichever schema it lies.
# A plan that was made while a table was small must not scan it after an import has filled it.
_SESSION = """
SET client_encoding = 'UTF8';
SET default_transaction_isolation = 'read committed';
SET idle_in_transaction_session_timeout = {idle_timeout};
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
SET jit = off; SET enable_seqscan = off;
SELECT set_config('search_path', extnamespace::regnamespace::text, false) FROM pg_extension WHERE extname = 'vector';
SELECT set_config('search_path', concat_ws(', ', 'treering', nullif(current_setting('search_path'), '')), false);
SELECT set_config('hnsw.iterative_scan', 'relaxed_order', false), set_config('hnsw.ef_search', '200', false)
WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector' AND extversion ~ '^0[.][0-7][.]');
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""

# The pool warns of every lost connection; the request that meets one reports it already.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


class Unavailable(StorageError):
    """The database cannot be reached at present."""

    status = 503
    title = "Unavailable"


class Database:
    """A thread-safe connection pool. Inside `transaction`, all that a thread runs belongs to that transaction."""

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"autocommit": True}
        except psycopg.Error:
            raise InvalidInput(
                "The database URL cannot be read.", "Write it like postgresql://user:password@host:5432/name."
            ) from None
        self.name = "{host}:{port}/{dbname}".format_map({"host": "", "port": 5432, "dbname": ""} | self._options)
        self.outages = 0  # rises whenever a connection is found lost
        self._thread = threading.local()
        self.connect().close()  # the pool would not tell why it cannot connect
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            kwargs=self._options,
            configure=_configure,
            min_size=1,
            max_size=CONNECTIONS,
            timeout=_WAIT_SECONDS,
            reconnect_timeout=_WAIT_SECONDS,
            open=True,
        )
        self.heartbeat = Heartbeat(IDLE_TIMEOUT_SECONDS / 5)

    @property
    def connection(self) -> Connection:
        """The connection of this thread's transaction."""
        return cast(Connection, self._thread.connection)

    def connect(self) -> Connection:
        """Opens a connection outside the pool, which the caller closes."""
        with self.translate_errors():
            connection = psycopg.connect(**self._options)
            _configure(connection)
            return connection

    def connect_for_locks(self) -> Connection:
        """Opens a connection that the server ends, freeing its locks, if this process hangs."""
        connection = self.connect()
        with self.translate_errors():
            connection.execute(SQL("SET idle_session_timeout = {}").format(_idle_timeout_ms()))
        self.heartbeat.add(connection)
        return connection

    def run(self, statement: LiteralString, *values: object) -> list[TupleRow]:
        """Runs a statement, in the thread's transaction if it has one, and returns the rows."""
        if current := getattr(self._thread, "connection", None):
            with self.translate_errors():
                return rows_of(current, statement, values)
        return self.run_autocommit(statement, *values)

    def run_autocommit(self, statement: LiteralString, *values: object) -> list[TupleRow]:
        """Runs a statement outside any transaction. It is repeated if the connection was lost, so that must be safe."""
        with self.translate_errors():
            try:
                with self._pool.connection() as connection:
                    return rows_of(connection, statement, values)
            except psycopg.OperationalError as error:
                self._recover(error)
            with self._pool.connection() as connection:
                return rows_of(connection, statement, values)

    @contextmanager
    def transaction(self, begin: LiteralString = "BEGIN") -> Iterator[Connection]:
        """Opens a transaction for this thread. What the block has not committed when it ends is rolled back."""
        with self.translate_errors():
            try:
                connection = self._begin(begin)
            except psycopg.OperationalError as error:
                self._recover(error)
                connection = self._begin(begin)
            self._thread.connection = connection
            self.heartbeat.add(connection)
            try:
                yield connection
            finally:
                self._thread.connection = None
                self.heartbeat.remove(connection)
                try:
                    connection.rollback()
                except psycopg.Error:
                    connection.close()
                self._pool.putconn(connection)

    def commit(self) -> None:
        """Commits the thread's transaction. If the connection is lost meanwhile, the error is marked uncertain."""
        try:
            self.connection.commit()
        except psycopg.OperationalError as error:
            if not self.connection.broken:
                raise
            self.outages += 1
            raise Unavailable(
                f"The database {self.name} was lost during the commit, so the write may or may not be stored.",
                "See whether it is stored before repeating it.",
                uncertain=True,
            ) from error

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turns psycopg's errors into ours. The server's message may quote stored text, so only its kind is kept."""
        try:
            yield
        except psycopg.errors.DiskFull:
            raise StorageError(f"The disk of the database {self.name} is full.", "Free some space there.") from None
        except psycopg.Error as error:
            if isinstance(error, psycopg.OperationalError):
                self.outages += 1
                reason = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
                cause = f"The database {self.name} cannot be reached: {reason}."
                raise Unavailable(cause, "Check that it runs and that `database_url` is right.") from None
            cause = f"The database {self.name} refused a statement ({type(error).__name__})."
            raise StorageError(cause, "See its log, and check that the role may write there.") from None

    def close(self) -> None:
        """Stops the heartbeat and closes the pool."""
        self.heartbeat.stop()
        self._pool.close()

    def _begin(self, begin: LiteralString) -> Connection:
        connection = self._pool.getconn()
        try:
            connection.execute(begin)
        except BaseException:
            self._pool.putconn(connection)
            raise
        return connection

    def _recover(self, error: psycopg.OperationalError) -> None:
        """Replaces the pool's connections after one was lost, or raises at once with the reason that it cannot."""
        if error.sqlstate and not error.sqlstate.startswith(("08", "57P")):
            raise error
        self.outages += 1
        self.connect().close()
        self._pool.check()


def _configure(connection: Connection) -> None:
    connection.execute(SQL(_SESSION).format(idle_timeout=_idle_timeout_ms()))


def _idle_timeout_ms() -> int:
    return round(IDLE_TIMEOUT_SECONDS * 1000)


def rows_of(connection: Connection, statement: LiteralString, values: Sequence[object]) -> list[TupleRow]:
    """Runs a statement on a connection, and returns its rows, if it has any."""
    cursor = connection.execute(statement, values or None, binary=True)
    return cursor.fetchall() if cursor.description else []
