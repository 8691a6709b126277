"""The use cases that create, change and read events and the edges between them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from treering.errors import Conflict
from treering.graph import lookup, rules
from treering.graph.model import Event
from treering.graph.reader import Reader
from treering.graph.selection import Selection
from treering.graph.write_scope import in_project_of, in_projects
from treering.service.memories import views
from treering.service.memories.pagination import paginate
from treering.service.planning.duplicates import DuplicateEvents
from treering.service.planning.event_writes import add_event, find_or_add, hold_dependants, place_under
from treering.service.schemas.events import EventEdit, EventList, EventQuery, EventView, NewEvent, Proposal, Split
from treering.service.store.indexer import Indexer
from treering.service.store.link_index import LinkIndex
from treering.service.store.store import Store


@dataclass(frozen=True)
class Events:
    """Each method is one request. A `name` is an id, a unique prefix of one, a `ref` or a title."""

    store: Store
    indexer: Indexer
    links: LinkIndex
    duplicates: DuplicateEvents

    def create(self, new: NewEvent) -> EventView:
        """Creates an event without looking for a duplicate, for a record that has an identity of its own."""
        with in_projects(new.project), self.store.transaction("add") as tx:
            parent = lookup.event(tx.reader, new.parent, new.project) if new.parent else None
            event = add_event(tx, new, new.project, parent)
        return self.reply_to_write(event.id)

    def propose(self, new: Proposal) -> EventView:
        """Creates an event, or returns the open or abandoned one that it repeats."""
        return self.propose_all([new]).events[0]

    def propose_all(self, batch: list[Proposal]) -> EventList:
        """Does `propose` for each event in order, all or none. An event may name an earlier one by its title."""
        self.duplicates.prepare((new.project, new.title) for new in batch if not new.force)
        with in_projects(*(new.project for new in batch)), self.store.transaction("add") as tx:
            results: list[tuple[Event, bool]] = []
            by_project: dict[str, dict[str, str]] = {}
            for new in batch:
                earlier = by_project.setdefault(new.project, {})
                parent = (
                    lookup.event(tx.reader, earlier.get(new.parent, new.parent), new.project) if new.parent else None
                )
                part = new.model_copy(update={"depends_on": [earlier.get(other, other) for other in new.depends_on]})
                results.append(find_or_add(self.duplicates, tx, part, new.project, parent, force=new.force))
                earlier[new.title] = results[-1][0].id
        if len(results) > 1:
            self.indexer.index_now(event.id for event, _ in results)
        shown = [self.reply_to_write(event.id).model_copy(update={"duplicate": known}) for event, known in results]
        return EventList(events=shown, total=len(shown))

    def edit(self, name: str, change: EventEdit) -> EventView:
        """Changes the fields and edges that the request names."""
        with in_project_of(name, change.project, "event"), self.store.transaction("edit") as tx:
            event = lookup.event(tx.reader, name, change.project)
            sent = change.model_fields_set
            fields = change.model_dump(exclude={"project", "parent", "depends_on"}, exclude_none=True)
            tx.event(event.id, **fields | ({"ref": change.ref} if "ref" in sent else {}))
            wanted = [lookup.event(tx.reader, other, event.project) for other in change.depends_on or ()]
            if change.depends_on is not None:
                for dropped in set(tx.reader.targets("depends_on", event.id)) - {other.id for other in wanted}:
                    tx.unlink("depends_on", event.id, dropped)
            if "parent" in sent:
                place_under(tx, event, lookup.event(tx.reader, change.parent, event.project) if change.parent else None)
            for other in wanted:
                rules.add_dependency(tx, event, other)
        return self.reply_to_write(event.id)

    def add_dependency(self, name: str, other: str, project: str | None = None) -> EventView:
        """Makes one event wait for another."""
        with in_project_of(name, project, "event"), self.store.transaction("depend") as tx:
            event = lookup.event(tx.reader, name, project)
            rules.add_dependency(tx, event, lookup.event(tx.reader, other, event.project))
        return self.get(event.id)

    def remove_dependency(self, name: str, other: str, project: str | None = None) -> EventView:
        """Stops one event from waiting for another."""
        with in_project_of(name, project, "event"), self.store.transaction("undepend") as tx:
            event = lookup.event(tx.reader, name, project)
            tx.unlink("depends_on", event.id, lookup.event(tx.reader, other, event.project).id)
        return self.get(event.id)

    def split(self, name: str, request: Split) -> EventView:
        """Adds parts to an event. They inherit its dependencies, and it finishes with the last of them."""
        with in_project_of(name, request.project, "event"), self.store.transaction("split") as tx:
            event = lookup.event(tx.reader, name, request.project)
            if not event.open:
                raise Conflict(f"{event.id} is {event.status}, so it cannot be split.", "Reopen it first.")
            siblings: dict[str, str] = {}
            for part in request.into:
                depends_on = [siblings.get(other, other) for other in part.depends_on]
                priority = part.priority if "priority" in part.model_fields_set else event.priority
                new = add_event(
                    tx, part.model_copy(update={"depends_on": depends_on, "priority": priority}), event.project, event
                )
                siblings[new.title] = new.id
                hold_dependants(tx, event, new)
            tx.event(event.id, split=True, status="todo", agent=None)
            parts = list(tx.reader.sources("part_of", event.id))
        return self.reply_to_write(event.id, *parts)

    def get(self, name: str, project: str | None = None) -> EventView:
        """Returns one event, with its related events and the memories that link to it."""
        with self.store.read() as reader:
            view = views.event_view(reader, lookup.event(reader, name, project), deep=True)
            view.backlinks = self.links.incoming(view.id)
            return view

    def list_page(self, query: EventQuery) -> EventList:
        """Returns one page of the events with the query's status, oldest first."""
        wanted = Selection("events", query.project, since=query.since, until=query.until)
        if query.status in ("open", "ready", "blocked", "deferred"):
            wanted = replace(wanted, groups=(("open",),))
        else:
            wanted = replace(wanted, status=query.status)
        with self.store.snapshot() as reader:
            test = {"ready": rules.is_ready, "blocked": _is_blocked, "deferred": _is_deferred}.get(query.status or "")
            ids, total, cursor = paginate(reader, wanted, query, partial(test, reader) if test else None)
            shown = [views.event_view(reader, reader.event(key)) for key in ids]
        return EventList(events=shown, total=total, next_cursor=cursor)

    def reply_to_write(self, event_id: str, *others: str) -> EventView:
        """Embeds an event, its results and the other nodes, so that they can be found, and returns its reply."""
        with self.store.read() as reader:
            produced = [memory.id for memory in reader.produced_by(event_id)]
            view = views.event_view(reader, reader.event(event_id), deep=True)
        view.warnings = self.indexer.index_now([event_id, *produced, *others])
        return view


def _is_blocked(reader: Reader, event: Event) -> bool:
    return bool(rules.blockers(reader, event))


def _is_deferred(reader: Reader, event: Event) -> bool:
    return rules.deferred_with(reader, event) is not None
