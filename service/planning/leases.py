"""Leases: claims that end unless they are renewed, so that a runner which dies leaves no event stuck."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from treering.errors import Conflict, TreeringError
from treering.graph import lookup, rules
from treering.graph.callers import as_service
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.graph.side_files import SideFiles
from treering.graph.write_scope import in_project_of, in_projects
from treering.service.base.retention import Interval
from treering.service.memories import views
from treering.service.schemas.events import EventView
from treering.service.schemas.runs import Lease, LeaseRequest, Release, Renewal
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate

_ACTIVITY_SIZE = 200
_FOLDER = "leases"
_SWEEP_SECONDS = 60


@dataclass(slots=True)
class LeaseTerm:
    """When a lease began and ends, and what its holder last said it was doing."""

    since: datetime
    until: datetime
    activity: str = ""


_TERM = TypeAdapter(LeaseTerm)


class Leases:
    """The journal has each lease, and an ephemeral file has its term.

    Terms are written, and found to have run out, only inside a transaction. So no node can end a lease while another
    renews it.
    """

    def __init__(self, store: Store, ephemeral_files: SideFiles) -> None:
        self._store, self._files = store, ephemeral_files
        # A term only ever grows, so it need not be read again before its last known end.
        self._known_ends: dict[str, datetime] = {}
        self._renewable_since = store.clock()
        self._opened: float | None = time.monotonic()
        self._outages = store.outages
        self._downtime_lock = threading.Lock()
        self._sweep = Interval(_SWEEP_SECONDS)

    def take(self, name: str, request: LeaseRequest) -> Lease:
        """Claims a ready event for as long as the lease is renewed."""
        self.expire()
        with in_project_of(name, request.project, "event"), self._store.transaction("lease", request.agent) as tx:
            event = lookup.event(tx.reader, name, request.project)
            _check_ready(tx.reader, event)
            token = secrets.token_hex(8)
            event = tx.event(event.id, status="doing", agent=request.agent, lease=token, lease_seconds=request.seconds)
            term = LeaseTerm(tx.at, tx.at + timedelta(seconds=event.lease_seconds))
            self._save(event, term)
            return Lease(event=views.event_view(tx.reader, event, deep=True), lease=token, expires_at=term.until)

    def renew(self, name: str, request: Renewal) -> Lease:
        """Extends a lease by one period. It writes nothing to the journal, so it waits for no disk."""
        self.expire()
        with in_project_of(name, request.project, "event"), self._store.transaction("renew") as tx:
            event = lookup.event(tx.reader, name, request.project)
            tx.writer.check_write(event.project)
            check_held(event, request.lease)
            term = self.term(event)
            term.until = max(term.until, tx.at + timedelta(seconds=event.lease_seconds))
            if request.activity is not None:
                term.activity = truncate(request.activity, _ACTIVITY_SIZE)
            self._save(event, term)
            return Lease(event=views.event_view(tx.reader, event), lease=event.lease, expires_at=term.until)

    def release(self, name: str, request: Release) -> EventView:
        """Gives an event back, without counting a failed attempt."""
        self.expire()
        with in_project_of(name, request.project, "event"), self._store.transaction("release") as tx:
            event = lookup.event(tx.reader, name, request.project)
            check_held(event, request.lease)
            return views.event_view(tx.reader, tx.event(event.id, status="todo", agent=None))

    def term(self, event: Event) -> LeaseTerm:
        """Returns a lease's term, which lasts at least one period from when this node could last be reached again."""
        earliest_end = self._renewable_since + timedelta(seconds=event.lease_seconds)
        data = self._files.read(event.project, _path(event))
        term = _TERM.validate_json(data) if data else LeaseTerm(self._renewable_since, earliest_end)
        term.until = max(term.until, earliest_end)
        return term

    def _save(self, event: Event, term: LeaseTerm) -> None:
        self._files.write(event.project, _path(event), _TERM.dump_json(term), durable=False)
        self._known_ends[event.lease] = term.until

    def expire(self) -> None:
        """Ends the leases that have run out. Call it before a transaction, since that might be rolled back."""
        with suppress(TreeringError), as_service():  # a full disk must not stop a read
            with self._store.read() as reader:
                self._allow_for_downtime()
                leased, known = reader.leased(), self._known_ends
                self._known_ends = {event.lease: known[event.lease] for event in leased if event.lease in known}
                if not (due := {event.project for event in leased if self._has_run_out(event)}):
                    return
            with in_projects(*due), self._store.transaction("expire", "treering", wait=False) as tx:
                self._allow_for_downtime()
                for event in tx.reader.leased():
                    if event.project in due and self._has_run_out(event):
                        tx.event(event.id, status="todo", agent=None)

    def maintain(self) -> None:
        """On the leading node, ends the leases that have run out and deletes their terms."""
        self._allow_for_downtime()
        if self._store.is_leader():
            self.expire()
            if self._sweep.is_due():
                self._prune(set())

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Clears the activities in the nodes' projects, since an activity may quote anything."""
        self._prune({node.project for node in nodes})

    def _prune(self, silenced: set[str]) -> None:
        """Drops the terms of leases that have ended, and the activities in those projects."""
        if not self._files.list_files(_FOLDER):
            return
        with self._store.transaction("expire") as tx:
            leased = {_path(event): event for event in tx.reader.leased()}
            for file in self._files.list_files(_FOLDER):
                if (event := leased.get(file.path)) is None:
                    self._files.delete(file.project, file.path)
                elif event.project in silenced and (term := self.term(event)).activity:
                    self._save(event, LeaseTerm(term.since, term.until))

    def _has_run_out(self, event: Event) -> bool:
        now = self._store.clock()
        if (end := self._known_ends.get(event.lease, now)) <= now:
            end = self._known_ends[event.lease] = self.term(event).until
        return end <= now

    def _allow_for_downtime(self) -> None:
        """Moves the earliest end of all leases past a start or an outage, when nobody could renew."""
        store = self._store
        with self._downtime_lock:
            if self._opened is not None:
                self._renewable_since += timedelta(seconds=time.monotonic() - self._opened)
                self._opened = None
            if (outages := store.outages) != self._outages:
                self._outages, self._renewable_since = outages, store.clock()


def check_held(event: Event, lease: str) -> None:
    """Raises `Conflict` unless the event is still held under this lease."""
    if event.lease != lease:
        now = f"held by {event.agent}" if event.status == "doing" and event.agent else event.status
        raise Conflict(
            f"The lease on {event.id} is lost: it ran out or was ended, and the event is now {now}.",
            "Drop this attempt, and take an event again.",
            holder=event.agent if event.status == "doing" else None,
        )


def _check_ready(reader: Reader, event: Event) -> None:
    if rules.is_ready(reader, event):
        return
    fix = "Take the event that `treering next` gives."
    if event.status == "doing":
        raise Conflict(f"{event.id} is held by {event.agent or 'somebody'}.", fix, holder=event.agent)
    if not event.open:
        raise Conflict(f"{event.id} is already {event.status}.", fix)
    if rules.waits_for_person(reader, event):
        raise Conflict(f"{event.id} waits for a person.", "Answer its question: see `treering inbox`.")
    if deferred := rules.deferred_with(reader, event):
        raise Conflict(f"{event.id} is deferred.", f"`treering report todo {deferred.id}` resumes it.")
    awaited = rules.blockers(reader, event) + rules.open_parts(reader, event.id)
    raise Conflict(f"{event.id} waits for {', '.join(awaited[:10])}.", fix, blocked_by=awaited)


def _path(event: Event) -> str:
    return f"{_FOLDER}/{event.id}-{event.lease}"
