"""The tables that are derived from the journal. Each write keeps them up to date in its own transaction."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from treering.graph import sql_state
from treering.graph.embedded.sqlite_connection import SqliteConnection
from treering.graph.postgres.database import Database
from treering.graph.postgres.state import NUMBERS, EscapedState
from treering.graph.records import Record, mentioned_ids
from treering.graph.sql_state import Session

# Raise the first number with any change here, such as a new table. That needs no new format: the first node with a
# higher version builds the tables again, and nodes with a lower one refuse them, since they would let them go stale.
VERSION = 2 + sql_state.VERSION

_SHARED = (*sql_state.TABLES, "CREATE TABLE mentions (id TEXT, seq INTEGER, PRIMARY KEY (id, seq)) WITHOUT ROWID")
NAMES = tuple(statement.split()[2] for statement in _SHARED if statement.startswith("CREATE TABLE"))
_DIALECT = {
    " WITHOUT ROWID": "",
    "INTEGER": "BIGINT",
    "BLOB": "BYTEA",
    "TEXT": 'TEXT COLLATE "C"',
    "reach TEXT PRIMARY KEY": "reach TEXT NOT NULL",  # it can be too long for a B-tree
    "ON edges (relation)": "ON edges (relation, n)",
}
_INDEXES = ("CREATE INDEX nodes_by_kind ON nodes (kind, n)", "CREATE INDEX ON reaches USING hash (reach)")


@contextmanager
def replayed(records: Iterable[Record]) -> Iterator[SqliteConnection]:
    """Yields the tables that the records lead to, in memory. That saves several round trips for each operation."""
    with closing(SqliteConnection(None, lambda: None, writes=True)) as draft:
        for statement in "BEGIN", *_SHARED:
            draft.run(statement)
        session = Session(draft)
        state = EscapedState(lambda: session)
        for record in records:
            for op in record["ops"]:
                state.apply(op)
            session.changed.clear()
            for node_id in mentioned_ids(record["ops"], record.get("past", ())):
                draft.run("INSERT INTO mentions VALUES (?, ?)", node_id, record["seq"])
        yield draft


def create(database: Database) -> None:
    """Replaces the tables with empty ones of this version."""
    words = re.compile("|".join(map(re.escape, _DIALECT)))
    dropped = f"DROP TABLE IF EXISTS {', '.join(f'treering.{name}' for name in NAMES)}"
    created = (words.sub(lambda found: _DIALECT[found[0]], statement) for statement in _SHARED)
    database.connection.execute(";".join((dropped, *created, *_INDEXES, NUMBERS)))


def exist(database: Database) -> bool:
    """Tells whether none of the tables is missing."""
    query = "SELECT bool_and(to_regclass('treering.' || name) IS NOT NULL) FROM unnest(%s::text[]) AS name"
    return bool(database.run(query, list(NAMES))[0][0])


def fill(database: Database, draft: SqliteConnection) -> None:
    """Replaces the rows with a draft's, in a transaction that has the whole store. Snapshots keep the old rows."""
    for name in NAMES:
        database.run(f"DELETE FROM treering.{name}")
        if draft.run(f"SELECT 1 FROM {name} LIMIT 1"):
            with database.connection.cursor().copy(f"COPY treering.{name} FROM STDIN") as copy:
                for row in draft.stream(f"SELECT * FROM {name}"):
                    copy.write_row(row)
    # The rows are numbered anew, so the new `build` tells every node to empty its caches.
    database.run("UPDATE treering.head SET tables = %s, build = %s", VERSION, secrets.randbits(63))
