"""Finds the event that a new one repeats, without reading the whole plan."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from treering.embeddings.encoder import Vectors
from treering.graph.callers import caller
from treering.graph.model import Event
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.service.planning.title_match import descriptions_differ, same_content, same_letters, title_keys
from treering.service.schemas.events import Part
from treering.service.store.indexer import Indexer
from treering.service.store.store import Store
from treering.service.text import redaction_retries
from treering.service.text.redaction import is_redacted

# On the model's own scale, where 1 is the mean of two wordings of one fact.
_CLOSE = 0.9
_COMPARED = 50
_KEPT_VECTORS = 8_192


class DuplicateEvents:
    """An index of events by the words of their titles. All but `prepare` is called in a `read` or a `transaction`.

    It holds those that are not done, and a project's others only once an outline has been imported into it.
    """

    def __init__(self, store: Store, indexer: Indexer) -> None:
        self._store, self._indexer = store, indexer
        self._by_project: dict[str, dict[int, dict[str, None]]] = {}
        self._with_done: set[str] = set()  # projects
        self._vectors: dict[int, Vectors] = {}
        self._lock = threading.RLock()  # over the index
        store.subscribe(self._on_write)

    def prepare(self, titles: Iterable[tuple[str, str]], *, done: bool = False) -> None:
        """Encodes the titles that these (project, title) pairs may reword. Without it, only equal titles match."""
        wanted: set[str] = set()
        seen: dict[int, str] = {}
        for project, title in titles:
            self._read_ahead(project, done)
            with self._store.read() as reader:
                others = {event.title for event in islice(self._near(reader, project, title, done), _COMPARED)}
            others.add(seen.setdefault(title_keys(title).keys[1], title))
            if reworded := {o for o in others if not same_letters(title, o) and same_content(title, o)}:
                wanted |= {title, *reworded}
        if len(self._vectors) > _KEPT_VECTORS:
            self._vectors = {}
        for title in wanted:
            if hash(title) not in self._vectors and (vector := self._indexer.encode_query(title)) is not None:
                self._vectors[hash(title)] = vector

    def find_original(
        self, reader: Reader, part: Part, project: str, parent: Event | None, after: Sequence[Event]
    ) -> Event | None:
        """Returns the open event that `part` repeats, or else the abandoned one."""
        place = parent.id if parent else None
        related = {other.id for other in after} | ({place, *reader.ancestors(place)} if place else set())
        travels = title_keys(part.title).specific

        def may_be(event: Event) -> bool:
            if event.id in related or part.ref not in (None, event.ref):
                return False
            home = reader.parent(event.id)
            return home == place or (travels and (place is None or (home is None and not event.open)))

        near = islice(filter(may_be, self._near(reader, project, part.title, False)), _COMPARED)
        found = [event for event in near if self.alike(event, part.title, part.description)]
        if any(is_redacted(text or "") for text in (part.title, part.description, part.ref)):
            found = [event for event in found if event.title == part.title and redaction_retries.is_retry_of(event.id)]
        beside = [event for event in found if reader.parent(event.id) == place]
        if not beside and len({reader.parent(event.id) for event in found}) > 1:
            return None  # a step that several parents have, and nothing says which is meant
        return min(reversed(beside or found), key=lambda event: not event.open, default=None)

    def with_same_title(self, reader: Reader, project: str, title: str, parent: str | None) -> list[Event]:
        """Returns the events of any status with this title under this parent, newest first."""
        beside = (event for event in self._near(reader, project, title, True) if reader.parent(event.id) == parent)
        return [event for event in beside if self._same_title(event.title, title)]

    def alike(self, event: Event, title: str, description: str) -> bool:
        """Tells whether a title and a description name the same work as an event."""
        return self._same_title(event.title, title) and not descriptions_differ(event.description, description)

    def add(self, event: Event) -> None:
        """Makes an event findable before its transaction ends."""
        with self._lock:
            if (index := self._by_project.get(event.project)) is not None:
                for key in title_keys(event.title).keys:
                    index.setdefault(key, {})[event.id] = None

    def _read_ahead(self, project: str, done: bool) -> None:
        """Fills the cache of title keys, so that a project's first look-up holds the lock only briefly."""
        if self._lacks(project, done):
            with self._store.snapshot() as reader:
                for event in _indexed(reader, project, done):
                    title_keys(event.title)

    def _lacks(self, project: str, done: bool) -> bool:
        return project not in (self._with_done if done else self._by_project)

    def _same_title(self, one: str, other: str) -> bool:
        if same_letters(one, other):
            return True
        encoder, a, b = self._indexer.encoder, self._vectors.get(hash(one)), self._vectors.get(hash(other))
        if encoder is None or a is None or b is None:
            return False
        return same_content(one, other) and bool(encoder.calibration.scale(a @ b) >= _CLOSE)

    def _near(self, reader: Reader, project: str, title: str, done: bool) -> Iterator[Event]:
        caller.get().check_read(project)
        with self._lock:
            if self._lacks(project, done):
                self._fill(reader, project, done)
            by_letters, by_content = (self._by_project[project].get(key, {}) for key in title_keys(title).keys)
            event_ids = by_content | by_letters
        for event_id in reversed(event_ids):
            found = reader.find_event(event_id)
            if found and not found.forgotten and found.project == project and (done or found.status != "done"):
                yield found

    def _fill(self, reader: Reader, project: str, done: bool) -> None:
        """Indexes a project. It keeps what was there, which may be an open transaction's and hidden from `reader`."""
        events, before = list(_indexed(reader, project, done)), self._by_project.get(project, {})
        index = self._by_project[project] = {}
        self._with_done |= {project} if done else set()
        for event in events:
            self.add(event)
        for key, event_ids in before.items():
            index.setdefault(key, {}).update(event_ids)

    def _on_write(self, ops: list[Op]) -> None:
        for op in ops:
            if op["op"] == "put" and op["type"] == "event" and not {"title", "project", "status"}.isdisjoint(op["set"]):
                self.add(self._store.state.event(op["id"]))


def _indexed(reader: Reader, project: str, done: bool) -> Iterator[Event]:
    return reader.scan(("events", project)) if done else reader.scan(("open", project), ("abandoned", project))
