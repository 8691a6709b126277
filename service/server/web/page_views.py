"""What every view of the page needs: who is using it, and where a wiki link leads."""

from __future__ import annotations

from treering.errors import NotFound
from treering.graph.callers import caller
from treering.graph.keys import wiki_links
from treering.service.schemas.common import Reply
from treering.service.schemas.store import Resolved
from treering.service.store.link_index import LinkIndex
from treering.service.store.store import Store


class CallerView(Reply):
    """The caller and their rights."""

    name: str
    is_owner: bool
    projects: list[str] | None
    """Null for all."""
    writes: bool


def present_caller() -> CallerView:
    """Returns who makes the present request."""
    who = caller.get()
    projects = None if who.projects is None else sorted(who.projects)
    return CallerView(name=who.name, is_owner=not who.token, projects=projects, writes=who.writes)


def link_target(store: Store, links: LinkIndex, name: str, project: str) -> Resolved:
    """Returns the newest record that `[[name]]` means in a text of this project."""
    with store.read():
        found = [target for link in wiki_links(f"[[{name}]]") for target in links.targets(link, project)]
    if not found:
        raise NotFound(
            f"Nothing in {project} is called {name[:80]!r} yet.",
            "The link will work once a memory has that heading or first line, or an event has that title.",
        )
    return Resolved(id=found[-1], type="event" if found[-1].startswith("e") else "memory")
