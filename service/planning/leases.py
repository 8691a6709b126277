"""Claims that end by themselves, so that a runner which dies leaves no event stuck."""

from __future__ import annotations

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field

from treering.errors import Conflict, StorageError
from treering.graph import lookup, rules
from treering.graph.model import Event
from treering.graph.state import State
from treering.service import views
from treering.service.client.results import Lease
from treering.service.core import Treering
from treering.service.fields import Name, Prose
from treering.service.parts import Part
from treering.service.recall.excerpts import opening
from treering.service.replies import EventView
from treering.service.requests import Claim, InProject

_LONGEST_SECONDS = 86_400
_ACTIVITY_SIZE = 200


class LeaseRequest(Claim):
    seconds: Annotated[float, Field(gt=0, le=_LONGEST_SECONDS)] = 60
    """How long it lasts after each renewal."""


class Release(InProject):
    lease: Name


class Renewal(Release):
    activity: Prose | None = None
    """One line for the live display."""


@dataclass(slots=True)
class Term:
    since: datetime
    until: datetime
    activity: str = ""


class Leases(Part):
    """The journal has each lease, and this has its term. Guarded by the store's lock."""

    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self._terms: dict[str, Term] = {}
        self._opened: float | None = time.monotonic()
        with core.store.lock:
            for event in core.store.state.leased():
                self.term(event)

    def term(self, event: Event) -> Term:
        if event.lease not in self._terms:
            now = self.core.store.clock()
            self._terms[event.lease] = Term(now, now + timedelta(seconds=event.lease_seconds))
        return self._terms[event.lease]

    def expire(self) -> None:
        """Call it before a transaction, which might be taken back."""
        store = self.core.store
        with store.lock:
            if self._opened is not None:
                # Nobody could renew while the service was starting.
                for term in self._terms.values():
                    term.until += timedelta(seconds=time.monotonic() - self._opened)
                self._opened = None
            leased = store.state.leased()
            self._terms = {event.lease: self.term(event) for event in leased}
            if overdue := [event for event in leased if self.term(event).until <= store.clock()]:
                # A full disk must not stop a read.
                with suppress(StorageError), store.transaction("expire", "treering") as tx:
                    for event in overdue:
                        tx.event(event.id, status="todo", agent=None)

    def maintain(self) -> None:
        self.expire()


def take(core: Treering, name: str, request: LeaseRequest) -> Lease:
    leases = core.part(Leases)
    leases.expire()
    with core.store.lock:
        with core.store.transaction("lease", request.agent) as tx:
            event = lookup.event(tx.state, name, request.project)
            _check_ready(tx.state, event)
            token = secrets.token_hex(8)
            event = tx.event(event.id, status="doing", agent=request.agent, lease=token, lease_seconds=request.seconds)
        return Lease(
            event=views.event_view(core.store, event, deep=True), lease=token, expires_at=leases.term(event).until
        )


def renew(core: Treering, name: str, request: Renewal) -> Lease:
    leases = core.part(Leases)
    leases.expire()
    with core.store.lock:
        event = lookup.event(core.store.state, name, request.project)
        check_held(event, request.lease)
        term = leases.term(event)
        term.until = core.store.clock() + timedelta(seconds=event.lease_seconds)
        if request.activity is not None:
            term.activity = opening(request.activity, _ACTIVITY_SIZE)
        return Lease(event=views.event_view(core.store, event), lease=event.lease, expires_at=term.until)


def release(core: Treering, name: str, request: Release) -> EventView:
    """It does not count as an attempt."""
    core.part(Leases).expire()
    with core.store.transaction("release") as tx:
        event = lookup.event(tx.state, name, request.project)
        check_held(event, request.lease)
        return views.event_view(core.store, tx.event(event.id, status="todo", agent=None))


def check_held(event: Event, lease: str) -> None:
    if event.lease != lease:
        now = f"held by {event.agent}" if event.status == "doing" and event.agent else event.status
        raise Conflict(
            f"The lease on {event.id} is lost: it ran out or was ended, and the event is now {now}.",
            "Drop this attempt, and take an event again.",
            holder=event.agent if event.status == "doing" else None,
        )


def _check_ready(state: State, event: Event) -> None:
    if rules.is_ready(state, event):
        return
    fix = "Take the event that `treering next` gives."
    if event.status == "doing":
        raise Conflict(f"{event.id} is held by {event.agent or 'somebody'}.", fix, holder=event.agent)
    if not event.open:
        raise Conflict(f"{event.id} is already {event.status}.", fix)
    if rules.waits_for_person(state, event):
        raise Conflict(f"{event.id} waits for a person.", "Answer its question: see `treering inbox`.")
    awaited = rules.blockers(state, event) + rules.open_parts(state, event.id)
    raise Conflict(f"{event.id} waits for {', '.join(awaited[:10])}.", fix, blocked_by=awaited)
