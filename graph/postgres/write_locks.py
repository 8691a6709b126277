"""The advisory locks of a write, which end with its transaction.

A write to some projects shares the store's lock and takes each project's alone. Any other write takes the store's lock
alone. The journal's head is locked last, for the commit. All wait in that one order, so they cannot deadlock.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, LiteralString

import psycopg

from treering.graph.postgres.database import Database, Unavailable
from treering.graph.sql_lists import group_hash

_STORE, _LONG = group_hash(("treering store",)), group_hash(("treering long write",))
WHOLE_STORE: LiteralString = f"SELECT pg_advisory_xact_lock({_STORE})"


def try_lock(
    database: Database, projects: Collection[str] | None, milliseconds: int, *, long: bool, then: LiteralString
) -> list[Any] | None:
    """Locks some projects or the whole store, and then returns the first row of a query.

    After the timeout it returns None, and the thread's transaction is of no more use.
    """
    shared = "SELECT pg_advisory_xact_lock_shared({})"
    own = (f"SELECT pg_advisory_xact_lock({key})" for key in sorted(map(_key, projects or ())))
    locks = [WHOLE_STORE] if projects is None else [shared.format(_STORE), *own]
    steps = [f"SET LOCAL lock_timeout = {milliseconds:d}", *locks, *[shared.format(_LONG)] * long, then]
    try:
        cursor = database.connection.execute("; ".join([*steps, "SET LOCAL lock_timeout = 0"]))
    except psycopg.errors.LockNotAvailable:
        return None
    for _ in steps[1:]:
        cursor.nextset()
    return list(cursor.fetchall()[0])


def is_long_write_running(database: Database) -> bool:
    """Tells whether any node is in one of the long writes."""
    query = f"SELECT CASE WHEN pg_try_advisory_lock({_LONG}) THEN pg_advisory_unlock({_LONG}) END IS NULL"
    return bool(database.run(query)[0][0])


@dataclass
class HeldProjects:
    """The projects that a transaction has locked."""

    database: Database
    projects: set[str]
    changed_by_others: Callable[[], set[str]]  # returns the projects that were changed since it began

    def extend(self, project: str) -> None:
        """Locks a project that was not declared, or raises if another write has come between.

        It does not wait, which could deadlock. What the transaction has read there holds only if nothing was written.
        """
        if project in self.projects:
            return
        ((taken,),) = self.database.run("SELECT pg_try_advisory_xact_lock(%s::bigint)", _key(project))
        if not taken or project in self.changed_by_others():
            raise Unavailable(
                "This write reaches into another project, which was being changed meanwhile. Nothing was stored.",
                "Try again.",
            )
        self.projects.add(project)


def _key(project: str) -> int:
    return group_hash(("treering project", project))
