"""The typed client's calls for the plan: events, their dependencies and their status."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Unpack
from urllib.parse import quote

from treering.graph.model import Certainty
from treering.service.client.arguments import (
    EventChanges,
    EventDraft,
    EventFields,
    EventState,
    PartDraft,
    Period,
    RejectedOption,
)
from treering.service.client.calls import Calls
from treering.service.schemas.events import EventList, EventView
from treering.service.schemas.plan import LintReport, PlanReport, Rule
from treering.service.text.future_times import local_future
from treering.service.text.times import local_period


class EventCalls(Calls):
    """The client's methods for events and the plan."""

    def add_event(
        self,
        title: str,
        *,
        parent: str | None = None,
        project: str | None = None,
        created_at: datetime | str | None = None,
        force: bool = False,
        **fields: Unpack[EventFields],
    ) -> EventView:
        """Adds an event to the plan.

        A repeat of an open or abandoned event returns that one, with `duplicate`, unless `force` is set.
        """
        return EventView(
            **self._post("/events", project, force=force, title=title, parent=parent, created_at=created_at, **fields)
        )

    def add_events(self, events: Sequence[str | EventDraft]) -> list[EventView]:
        """Adds several events in order: all of them, or none. One may name an earlier one by its title."""
        drafts = [self._in_project({"title": item} if isinstance(item, str) else item) for item in events]
        return EventList(**self._session.post("/events/batch", events=drafts)).events

    def event(self, event: str) -> EventView:
        """Returns one event."""
        return EventView(**self._session.get(self._session.path(event, "event")))

    def events(
        self,
        *,
        status: EventState | None = None,
        project: str | None = None,
        ref: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        **period: Unpack[Period],
    ) -> EventList:
        """Returns one page of the events that match. `iter_events` walks all the pages."""
        query = {"status": status, "ref": ref, "limit": limit, "cursor": cursor}
        return EventList(**self._get("/events", project, **query, **local_period(period)))

    def iter_events(
        self, *, status: EventState | None = None, project: str | None = None, **period: Unpack[Period]
    ) -> Iterator[EventView]:
        """Yields every event that matches, fetching pages as they are needed."""
        for page in self._session.pages(
            "/events", status=status, project=project or self.project, **local_period(period)
        ):
            yield from EventList(**page).events

    def edit_event(self, event: str, **changes: Unpack[EventChanges]) -> EventView:
        """Changes the fields of an event that are passed. `parent=None` and `ref=None` remove them."""
        return EventView(**self._session.transport.request("PATCH", self._session.path(event, "event"), body=changes))

    def add_dependency(self, event: str, on: str) -> EventView:
        """Makes `event` wait for `on`. Raises `Conflict` if that would form a cycle."""
        return self._dependency("PUT", event, on)

    def remove_dependency(self, event: str, on: str) -> EventView:
        """Stops `event` from waiting for `on`."""
        return self._dependency("DELETE", event, on)

    def claim(self, event: str, agent: str) -> EventView:
        """Marks an event as being done by `agent`. Raises `Conflict` if another agent holds it."""
        return self._on_event(event, "claim", agent=agent)

    def done(
        self,
        event: str,
        outcome: str,
        *,
        constraints: Sequence[str] | None = None,
        rejected: Sequence[str | RejectedOption] | None = None,
        certainty: Certainty | None = None,
        agent: str | None = None,
    ) -> EventView:
        """Finishes an event. Its `outcome` (what was chosen and why), constraints and rejections become memories."""
        return self._on_event(
            event, "done", outcome=outcome, constraints=constraints, rejected=rejected, certainty=certainty, agent=agent
        )

    def abandon(self, event: str, reason: str, *, agent: str | None = None) -> EventView:
        """Gives up an event and records why. It no longer blocks what depends on it."""
        return self._on_event(event, "abandon", reason=reason, agent=agent)

    def defer(
        self, event: str, reason: str = "", *, until: datetime | str | None = None, agent: str | None = None
    ) -> EventView:
        """Keeps an event and its parts from being offered `until` a time or a span such as `3d`, or until reopened."""
        return self._on_event(event, "defer", reason=reason, until=local_future(until), agent=agent)

    def reopen(self, event: str, reason: str = "", *, agent: str | None = None) -> EventView:
        """Puts an event back to `todo`, or resumes a deferred one."""
        return self._on_event(event, "reopen", reason=reason, agent=agent)

    def split(self, event: str, into: Sequence[str | PartDraft]) -> EventView:
        """Divides an event into parts, and returns it with their ids in `parts`."""
        return self._on_event(event, "split", into=into)

    def forget_event(self, event_id: str) -> EventView:
        """Erases an event for good. A part of its title is not enough to name it."""
        return EventView(**self._session.forget(f"/events/{quote(event_id, safe='')}"))

    def plan(
        self, outline: str, *, parent: str | None = None, dry_run: bool = False, project: str | None = None
    ) -> PlanReport:
        """Turns the text of a Markdown outline into events, all or none."""
        return PlanReport(**self._post("/plan", project, text=outline, parent=parent, dry_run=dry_run))

    def lint(
        self,
        *,
        fix: bool = False,
        only: Sequence[Rule] = (),
        skip: Sequence[Rule] = (),
        stale_hours: float | None = None,
        project: str | None = None,
    ) -> LintReport:
        """Reports what is untidy in the plan. With `fix`, it makes the safe repairs and reports what is left."""
        rules = {"only": ",".join(only) or None, "skip": ",".join(skip) or None}
        send, path = (self._post, "/lint/fix") if fix else (self._get, "/lint")
        return LintReport(**send(path, project, stale_hours=stale_hours, **rules))

    def _on_event(self, event: str, action: str, /, **fields: object) -> EventView:
        return EventView(**self._post_event(event, action, **fields))

    def _post_event(self, event: str, action: str, /, **fields: object) -> dict[str, Any]:
        return self._session.post(f"{self._session.path(event, 'event')}/{action}", **fields)

    def _dependency(self, method: str, event: str, on: str) -> EventView:
        path = f"{self._session.path(event, 'event')}/dependencies/{self.resolve(on, type='event')}"
        return EventView(**self._session.transport.request(method, path))
