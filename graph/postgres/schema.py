"""The database's format: the tables that hold the truth, their creation, and the upgrade from earlier formats."""

from __future__ import annotations

import logging
import secrets

import psycopg

from treering.errors import StorageError
from treering.graph.postgres import record_tables, write_locks
from treering.graph.postgres.database import Database
from treering.graph.postgres.journal import FORMAT, PostgresJournal, has_present_format, head_in_any_format
from treering.graph.state import State

log = logging.getLogger("treering")

_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended('treering schema', 0))"
# Every key starts with the project. `store`, which `_TO_FORMAT_3` renames, has one row for all of them.
_TABLES = """
CREATE TABLE treering.store (version int NOT NULL, id text NOT NULL, seq bigint NOT NULL, stamp bigint NOT NULL);

CREATE TABLE treering.journal (
    project text, seq bigint, stamp bigint NOT NULL, part text NOT NULL, PRIMARY KEY (project, seq));
CREATE INDEX ON treering.journal (seq);

CREATE TABLE treering.vectors (
    project text, model text, key bigint, vector vector NOT NULL, PRIMARY KEY (project, model, key));
CREATE INDEX ON treering.vectors (key);

CREATE TABLE treering.files (
    project text, path text COLLATE "C", data bytea NOT NULL, changed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project, path));
CREATE INDEX ON treering.files (path);
"""
# `tables` is the version of the derived tables, or 0 if they have to be built.
# An earlier Treering reads `store.version` at its start, and `store.seq` before each request and each write. Of all
# errors, it shows the server's own words only for those of a few classes, such as this one.
_TO_FORMAT_3 = """
ALTER TABLE treering.store RENAME TO head;
ALTER TABLE treering.head ADD tables int NOT NULL DEFAULT 0, ADD build bigint NOT NULL DEFAULT 0;
UPDATE treering.head SET version = 3;
DROP TABLE IF EXISTS treering.statuses, treering.edges;

CREATE FUNCTION treering.refuse_earlier_nodes() RETURNS bigint LANGUAGE plpgsql STABLE AS $$ BEGIN
    RAISE object_not_in_prerequisite_state
    USING MESSAGE = 'it has been upgraded to a format that this node cannot use. Upgrade Treering on this node';
END $$;
CREATE VIEW treering.store AS SELECT version, id, treering.refuse_earlier_nodes() AS seq, stamp FROM treering.head;
"""


def open_database(url: str, *, create: bool = True) -> Database:
    """Connects to a store's database, and creates the tables if they are missing. Nodes may start at once."""
    database = Database(url)
    try:
        with database.transaction():
            database.run(_LOCK)
            if database.run("SELECT to_regclass('treering.store') IS NULL")[0][0]:
                if not create:
                    raise StorageError(f"The database {database.name} holds no Treering store.", "Check its URL.")
                _create(database)
            head_in_any_format(database)
            database.commit()
    except BaseException:
        database.close()
        raise
    return database


def upgrade(database: Database) -> list[str]:
    """Brings the format and the derived tables up to date in the thread's transaction, and returns a notice if so.

    Of nodes that start at once, one does that and the others wait. Earlier nodes can read until it is nearly done.
    """
    database.run(_LOCK)
    if is_present := has_present_format(database):
        if database.run("SELECT tables FROM treering.head") == [(record_tables.VERSION,)] and record_tables.exist(
            database
        ):
            return []
        database.run(write_locks.WHOLE_STORE)
        database.run("SELECT FROM treering.head FOR UPDATE")
    else:
        database.run("LOCK TABLE treering.store IN EXCLUSIVE MODE")
    if last := head_in_any_format(database).seq:
        log.info("building the tables from the journal's %s records", f"{last:,}")
    with record_tables.replayed(PostgresJournal(database, State()).records(0, last)) as draft:
        if not is_present:
            database.connection.execute(_TO_FORMAT_3)
        record_tables.create(database)
        record_tables.fill(database, draft)
    if not is_present:
        return [f"The database was upgraded to format {FORMAT}, which earlier versions of Treering refuse."]
    return ["The table of records was rebuilt from the journal."] if last else []


def _create(database: Database) -> None:
    if (encoding := database.run("SELECT current_setting('server_encoding')")[0][0]) != "UTF8":
        raise StorageError(
            f"The database {database.name} has the encoding {encoding}.", "Create one with ENCODING 'UTF8'."
        )
    try:
        database.connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except (psycopg.NotSupportedError, psycopg.errors.UndefinedFile, psycopg.errors.InsufficientPrivilege):
        raise StorageError(
            f"The database {database.name} lacks the extension pgvector.",
            "Install it on the server, and have a superuser run `CREATE EXTENSION vector` in this database.",
        ) from None
    try:
        # IF NOT EXISTS would need the right to create it even so.
        if database.run("SELECT to_regnamespace('treering') IS NULL")[0][0]:
            database.connection.execute("CREATE SCHEMA treering")
        database.connection.execute(_TABLES)
    except psycopg.errors.InsufficientPrivilege:
        raise StorageError(
            f"The role may not create Treering's tables in {database.name}.",
            "Grant it CREATE on the database, or run `CREATE SCHEMA treering AUTHORIZATION` with its name.",
        ) from None
    database.run("INSERT INTO treering.store VALUES (%s, %s, 0, 0)", FORMAT, secrets.token_hex(8))
    database.connection.execute(_TO_FORMAT_3)
