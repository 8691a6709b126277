"""Says whose log and marks a request concerns."""

from __future__ import annotations

from treering.graph.callers import Caller, caller
from treering.service.base.home import file_name

OWNER = "owner"


def person_of(who: Caller | None = None) -> str:
    """Returns a file name that stands for a caller, by default the present one. No token's can be the owner's."""
    who = who or caller.get()
    return f"token-{file_name(who.name)}" if who.token else OWNER
