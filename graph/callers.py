"""The identity and rights of whoever makes a request. The server sets them in a context variable for its length."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

from treering.errors import Forbidden
from treering.graph.model import GLOBAL
from treering.graph.reach import working_at

_CLAIM_CHARS = 400


@dataclass(frozen=True)
class Caller:
    """The owner of the store, the service itself, or the holder of a token."""

    name: str
    # The id of its token. Whoever has one is on another machine, and has no business with this one's files.
    token: str = ""
    projects: frozenset[str] | None = None  # None for all
    writes: bool = True

    @cached_property
    def readable(self) -> frozenset[str] | None:
        """The projects that the caller may read, which always include `global`, or None for all."""
        return self.projects and self.projects | {GLOBAL}

    @property
    def person(self) -> str:
        """Whose personal memories are the caller's own. Tokens with one name share them, and "" is the owner."""
        return self.name if self.token else ""

    def may_write(self, project: str) -> bool:
        """Tells whether the caller may change a project."""
        return self.writes and (self.projects is None or project in self.projects)

    def check_read(self, project: str) -> None:
        """Raises `Forbidden` unless the caller may read the project."""
        if self.readable is not None and project not in self.readable:
            raise self._refusal("read", project)

    def check_write(self, project: str) -> None:
        """Raises `Forbidden` unless the caller may change the project."""
        if not self.may_write(project):
            raise self._refusal("write to", project)

    def sign(self, claimed: str | None) -> str:
        """Returns the author for a journal record. A token's name has no bracket, so none can pass for another."""
        if self.token and claimed not in (None, self.name):
            return f"{self.name} ({claimed:.{_CLAIM_CHARS}})"
        return claimed or self.name

    def _refusal(self, act: str, project: str) -> Forbidden:
        """The message is the same whether or not the project exists, so that it reveals nothing."""
        granted = "all projects" if self.projects is None else ", ".join(sorted(self.projects))
        return Forbidden(
            f"The token {self.name!r} may not {act} the project {project[:80]!r}.",
            f"It {'reads and writes' if self.writes else 'reads'} {granted}. "
            "Name another project, or ask the server's owner for another token.",
        )


OWNER = Caller("owner")
SERVICE = Caller("treering")

caller: ContextVar[Caller] = ContextVar("caller", default=OWNER)
# The name that the caller gives for itself, which nothing vouches for.
author: ContextVar[str | None] = ContextVar("author", default=None)


@contextmanager
def acting_as(who: Caller, claimed: str | None = None) -> Iterator[None]:
    """Runs the block as this caller, who gives `claimed` as their name."""
    was, was_called = caller.set(who), author.set(claimed)
    try:
        yield
    finally:
        author.reset(was_called)
        caller.reset(was)


@contextmanager
def as_service() -> Iterator[None]:
    """Runs the block as the service itself, which sees everything even during a caller's request."""
    with acting_as(SERVICE), working_at(None):
        yield
