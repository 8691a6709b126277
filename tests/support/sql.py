"""A direct look into a PostgreSQL database."""

import lzma

import psycopg

from support import RELEASED


def load_dump(url, number):
    """Fills an empty database with the released store of that format."""
    with psycopg.connect(url) as connection:
        connection.execute(lzma.decompress((RELEASED / f"database-format-{number}.sql.xz").read_bytes()))


def rows(url, query, *values):
    with psycopg.connect(url) as connection:
        return connection.execute(query, values or None).fetchall()
