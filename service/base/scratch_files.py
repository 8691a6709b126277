"""Working space for what is too large for memory. It has no name on the disk, so not even a crash leaves any behind."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from treering.errors import StorageError

_IN_MEMORY_BYTES = 4 * 2**20


def scratch_file(folder: Path) -> IO[bytes]:
    """Opens an empty file, which moves from memory to the folder's disk once it is large."""
    return SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder))


@contextmanager
def scratch_tables(*schema: str) -> Iterator[sqlite3.Connection]:
    """Yields a new database, which moves to the system's temporary folder once it is large."""
    with needing_room(), closing(sqlite3.connect("")) as database:
        for statement in "PRAGMA journal_mode = OFF", "PRAGMA cache_size = -8192", *schema:
            database.execute(statement)
        yield database


@contextmanager
def needing_room() -> Iterator[None]:
    """Words a failure to use working space for the user."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise StorageError(
            f"The service cannot write its working files: {getattr(error, 'strerror', None) or error}.",
            "Free some space in its data folder and its temporary folder, and try again.",
        ) from error
