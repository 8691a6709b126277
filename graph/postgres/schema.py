"""The PostgreSQL tables. Every key starts with the project; `store` alone, with its one row, belongs to all of them."""

from __future__ import annotations

import secrets

import psycopg

from treering.errors import StorageError
from treering.graph.postgres.database import Database

VERSION = 2

# A status or an edge holds from the record `since` until just before `until`, so that a node can read the graph as of
# the record that it has reached, whatever others have written since.
_TABLES = """
CREATE TABLE treering.store (version int NOT NULL, id text NOT NULL, seq bigint NOT NULL, stamp bigint NOT NULL);

CREATE TABLE treering.journal (
    project text, seq bigint, stamp bigint NOT NULL, part text NOT NULL, PRIMARY KEY (project, seq));
CREATE INDEX ON treering.journal (seq);

CREATE TABLE treering.statuses (
    project text, event text, since bigint, until bigint, status text NOT NULL, PRIMARY KEY (project, event, since));

CREATE TABLE treering.edges (
    project text, source text, relation text, target text, since bigint, until bigint,
    PRIMARY KEY (project, source, relation, target, since));
CREATE INDEX ON treering.edges (source, relation);
CREATE INDEX ON treering.edges (target, relation);
CREATE INDEX ON treering.edges (relation) WHERE relation IN ('depends_on', 'part_of');

CREATE TABLE treering.vectors (
    project text, model text, key bigint, vector vector NOT NULL, PRIMARY KEY (project, model, key));
CREATE INDEX ON treering.vectors (key);

CREATE TABLE treering.files (
    project text, path text COLLATE "C", data bytea NOT NULL, changed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project, path));
CREATE INDEX ON treering.files (path);
"""


def open_database(url: str, *, create: bool = True) -> Database:
    """Connects to a store's database, and creates the tables if they are missing. Nodes may start at once."""
    database = Database(url)
    try:
        with database.transaction():
            database.run("SELECT pg_advisory_xact_lock(hashtextextended('treering schema', 0))")
            if database.run("SELECT to_regclass('treering.store') IS NULL")[0][0]:
                if not create:
                    raise StorageError(f"The database {database.name} holds no Treering store.", "Check its URL.")
                _create(database)
            if (version := database.run("SELECT version FROM treering.store")[0][0]) > VERSION:
                raise StorageError(
                    f"The database has format {version}, and this Treering reads up to {VERSION}.", "Upgrade Treering."
                )
            database.commit()
    except BaseException:
        database.close()
        raise
    return database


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
    database.run("INSERT INTO treering.store VALUES (%s, %s, 0, 0)", VERSION, secrets.token_hex(8))
