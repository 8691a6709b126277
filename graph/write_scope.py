"""Lets a use case say which projects its transaction changes, so that writes to other projects need not wait for it.

Write `with in_projects(name), store.transaction(...) as tx`. A transaction that says nothing has the store to itself,
and so has every one in a data folder.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from treering.errors import Conflict, NotFound
from treering.graph import lookup
from treering.graph.model import GLOBAL
from treering.graph.reader import Reader

Finder = Callable[[Reader], Iterable[str]]

_declared: ContextVar[Finder | None] = ContextVar("write_scope", default=None)


def in_projects(*projects: str) -> AbstractContextManager[None]:
    """Declares the projects of the transaction in the block."""
    return _declaring(lambda reader: projects)


def in_project_of(name: str, project: str | None, only: lookup.NodeType) -> AbstractContextManager[None]:
    """Declares the project of the event or memory that a name means, which may be another than the request's."""
    return _declaring(lambda reader: [lookup.resolve(reader, name, project, only).project])


def declared_projects(reader: Reader) -> frozenset[str] | None:
    """Returns the declared projects, or None for the whole store. Every project's rules read `global`."""
    try:
        projects = frozenset(find(reader) if (find := _declared.get()) else ())
    except (NotFound, Conflict):  # the transaction looks the name up again, and reports that
        return None
    return projects if projects and GLOBAL not in projects else None


@contextmanager
def _declaring(find: Finder) -> Iterator[None]:
    earlier = _declared.set(find)
    try:
        yield
    finally:
        _declared.reset(earlier)
