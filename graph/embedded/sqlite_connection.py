"""A connection to a SQLite file that can be rebuilt from the journal, whose failures become our own errors."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from treering.errors import StorageError

_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT}
_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",  # a commit syncs nothing, and a power cut can only lose the latest ones
    "wal_autocheckpoint = 0",
    "journal_size_limit = 1048576",
    "secure_delete = FAST",
    "cache_size = -8192",
)


class DamagedRecords(StorageError):
    """The file holds something that was not written to it."""


class SqliteConnection:
    """Opens a file that exists, or without a path a database in memory. One thread uses it at a time."""

    def __init__(self, path: Path | None, on_damage: Callable[[], None], *, writes: bool = False) -> None:
        self._path, self._on_damage = path, on_damage
        # A statement failed inside a transaction. SQLite may have ended that, so nothing runs until `roll_back`.
        self.is_broken = False
        self._writes = writes
        address = f"{path.absolute().as_uri()}?mode=rw" if path else ":memory:"
        try:
            self._db = sqlite3.connect(address, 0.05, isolation_level=None, check_same_thread=False, uri=True)
        except sqlite3.Error as error:
            raise self._explained(error) from error
        try:
            for setting in _SETTINGS if writes else ("query_only = ON", "busy_timeout = 5000"):
                self.run(f"PRAGMA {setting}")
        except StorageError:
            self.close()
            raise

    def run(self, statement: str, *values: object) -> list[Any]:
        """Runs a statement, and returns its rows."""
        if self.is_broken:
            raise StorageError("The table of records failed. Nothing was changed.", "Check the disk, and try again.")
        writing = False
        try:
            writing = self._writes and self._db.in_transaction
            return self._db.execute(statement, values).fetchall()
        except UnicodeEncodeError:
            if statement.startswith("SELECT"):
                return []  # half of a surrogate pair, which nothing stored contains
            raise
        except sqlite3.ProgrammingError as error:
            if "closed" not in str(error):
                raise
            raise StorageError("The store is closed.", "Try again.") from error
        except sqlite3.DatabaseError as error:
            self.is_broken = writing
            raise self._explained(error) from error

    def stream(self, query: str) -> Iterator[Any]:
        """Returns a query's rows one by one, for more than should be held at once."""
        return self._db.execute(query)

    def roll_back(self) -> None:
        """Drops the open transaction, if there is one."""
        self.is_broken = False
        with suppress(sqlite3.Error):
            self._db.rollback()

    def copy_to(self, other: SqliteConnection) -> None:
        """Replaces the other database with what is committed in this one."""
        try:
            self._db.backup(other._db)
        except sqlite3.DatabaseError as error:
            raise self._explained(error) from error

    def damaged(self, fault: str) -> StorageError:
        """Reports damage to the owner, and returns the error to raise."""
        self._on_damage()
        return DamagedRecords(
            f"The table of records is damaged: {fault}.", "Try again: it is rebuilt from the journal."
        )

    def close(self) -> None:
        """Closes the connection, and drops a transaction that is still open."""
        self._db.close()

    def _explained(self, error: sqlite3.Error) -> StorageError:
        # Python's own error, for a text that is not UTF-8, has no code and quotes the text.
        code = getattr(error, "sqlite_errorcode", None)
        if code is None or code & 0xFF in _DAMAGE:
            return self.damaged(str(error) if code else "a text cannot be read")
        return StorageError(
            f"The table of records cannot be used: {error}. Nothing was changed.", "Free some disk space and try again."
        )
