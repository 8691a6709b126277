"""What runners are doing now, and what they last reported."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from treering.graph.model import Event, Memory
from treering.service import views
from treering.service.client.results import Reported, Running, Runs
from treering.service.core import Treering
from treering.service.parts import Part
from treering.service.planning.leases import Leases
from treering.service.planning.schema import Result
from treering.service.recall.excerpts import opening
from treering.service.requests import Read

Ending = Result | Literal["refused"]
_RECENT = 50
_TEXT_SIZE = 400


class _Note(NamedTuple):
    at: datetime
    event: str
    result: Ending
    text: str


class Reports(Part):
    """Guarded by the store's lock."""

    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self._notes: defaultdict[str, deque[_Note]] = defaultdict(lambda: deque(maxlen=_RECENT))

    def note(self, event: Event, result: Ending, text: str) -> None:
        self._notes[event.project].appendleft(
            _Note(self.core.store.clock(), event.id, result, opening(text, _TEXT_SIZE))
        )

    def recent(self, project: str | None) -> list[_Note]:
        notes = [note for name, kept in self._notes.items() if project in (None, name) for note in kept]
        return sorted(notes, key=lambda note: note.at, reverse=True)[:_RECENT]

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """A note may quote any event of its project."""
        with self.core.store.lock:
            for node in nodes:
                self._notes.pop(node.project, None)


def runs(core: Treering, query: Read) -> Runs:
    leases, reports = core.part(Leases), core.part(Reports)
    leases.expire()
    with core.store.lock:
        state = core.store.state
        running = [
            Running(
                event=views.brief(state, event),
                agent=event.agent,
                since=leases.term(event).since,
                activity=leases.term(event).activity,
                attempt=event.attempts + 1,
            )
            for event in state.leased()
            if query.project in (None, event.project)
        ]
        recent = [
            Reported(event=views.brief(state, state.events[note.event]), result=note.result, text=note.text, at=note.at)
            for note in reports.recent(query.project)
        ]
    return Runs(running=running, recent=recent)
