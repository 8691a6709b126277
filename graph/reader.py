"""The read interface of a store. Use cases see a store only through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from treering.graph import traverse
from treering.graph.backend import Walks
from treering.graph.model import Edge, Event, Memory, Project, Relation
from treering.graph.reach import Reach
from treering.graph.selection import Group, Selection, cohort_of


class Reader(ABC):
    """Each abstract method is a look-up by key or one indexed query. The other methods are derived from those.

    A forgotten node stays as a blank, which keeps supersede chains whole. Look-ups by id return it, and queries
    leave it out. Lists are in the order of creation, and a `project` of None means all projects.
    """

    walks: Walks

    @abstractmethod
    def find_project(self, name: str) -> Project | None:
        """Returns the project of that name, or None."""

    @abstractmethod
    def id_seeds(self, project: str) -> tuple[str, ...]:
        """Returns what a project's ids are derived from in place of its name, so that they outlast a rename."""

    @abstractmethod
    def derived_id(self, project: str, derive: Callable[[str], str]) -> str:
        """Returns the id that `derive` makes of one of `id_seeds`: one that is in use, or else the first."""

    @abstractmethod
    def find_event(self, event_id: str) -> Event | None:
        """Returns the event with that id, or None."""

    @abstractmethod
    def find_memory(self, memory_id: str) -> Memory | None:
        """Returns the memory with that id, or None."""

    @abstractmethod
    def project_names(self) -> list[str]:
        """Returns the name of every project."""

    @abstractmethod
    def node_ids(self, prefix: str = "") -> list[str]:
        """Returns the ids that begin with `prefix`: the events' and then the memories', forgotten ones included."""

    @abstractmethod
    def members(self, *group: str) -> list[Any]:
        """Returns the nodes of one of the groups that `state.groups_of` lists."""

    @abstractmethod
    def scan(self, *groups: Group, newest_first: bool = False) -> Iterator[Any]:
        """Yields the nodes that are in any of these groups, and loads no more than are taken."""

    @abstractmethod
    def select(
        self, wanted: Selection, *, newest_first: bool = False, after: tuple[int, str] | None = None
    ) -> Iterator[Any]:
        """Yields the selected nodes by `created_at`, and loads no more than are taken.

        `after` is a node's `moment_of` and id, and goes with the oldest first. An unknown id skips none of that moment.
        """

    @abstractmethod
    def events_in(self, project: str | None) -> list[Event]:
        """Returns a project's events."""

    @abstractmethod
    def memories_in(self, project: str | None) -> list[Memory]:
        """Returns a project's memories, whether or not they are current, apart from its commits."""

    @abstractmethod
    def commits_in(self, project: str) -> list[Memory]:
        """Returns the memories that hold a project's git history. Those that HEAD no longer reaches are retracted."""

    @abstractmethod
    def rules(self) -> list[Memory]:
        """Returns the current P0 memories of every project."""

    @abstractmethod
    def with_ref(self, ref: str) -> list[Event | Memory]:
        """Returns the nodes that have this caller's key."""

    @abstractmethod
    def with_title(self, title: str) -> list[Event]:
        """Returns the events with this title, ignoring case and spacing."""

    @abstractmethod
    def with_text(self, project: str, text: str) -> list[Memory]:
        """Returns the current memories with the same words, apart from turns and the results of events."""

    @abstractmethod
    def produced_by(self, event_id: str) -> list[Memory]:
        """Returns every version of an event's outcome, constraints, rejected options, lessons and answers."""

    @abstractmethod
    def reaches(self) -> Iterable[Reach]:
        """Returns each distinct set of limits that some memory has."""

    @abstractmethod
    def leased(self) -> list[Event]:
        """Returns the events that are claimed under a lease."""

    @abstractmethod
    def with_question(self) -> list[Event]:
        """Returns the events that carry a question, including questions that have lapsed."""

    @abstractmethod
    def last_in_thread(self, project: str, thread: str) -> str | None:
        """Returns the id of a thread's latest memory."""

    @abstractmethod
    def active_days(self, project: str) -> Sequence[int]:
        """Returns the days on which a project was used, as ascending ordinals."""

    @abstractmethod
    def targets(self, relation: Relation, source: str) -> Sequence[str]:
        """Returns the ids that `source` has an edge to."""

    @abstractmethod
    def sources(self, relation: Relation, target: str) -> Sequence[str]:
        """Returns the ids that have an edge to `target`."""

    @abstractmethod
    def pairs(self, relation: Relation) -> Iterator[tuple[str, str]]:
        """Yields (source, target) for every edge of one kind."""

    @abstractmethod
    def supersession(self, old_id: str) -> Edge | None:
        """Returns the edge from the memory that replaced this one."""

    @abstractmethod
    def is_current(self, memory_id: str) -> bool:
        """Tells whether a memory still holds: it is not superseded, retracted or forgotten."""

    def count(self, wanted: Selection) -> int:
        """Returns the number of selected nodes."""
        return sum(1 for _ in self.select(wanted))

    def cohorts(self, wanted: Selection) -> list[tuple[Memory, int]]:
        """Returns one of the selected memories for each `cohort_of` among them, with the number that it stands for."""
        found: dict[str, tuple[Memory, int]] = {}
        for memory in self.select(wanted):
            first, size = found.get(key := cohort_of(memory), (memory, 0))
            found[key] = first, size + 1
        return list(found.values())

    def open_events(self, project: str | None) -> list[Event]:
        """Returns a project's events that are neither done nor abandoned."""
        return self.members("open") if project is None else self.members("open", project)

    def near(self, group: Group, text: str) -> list[Memory]:
        """Returns the memories to compare a text with, out of a project's "statements" or "memories".

        Of a large group these are only the newest, the rules, and those that best match the text's words.
        """
        return self.members(*group)

    def event(self, event_id: str) -> Event:
        """Returns an event whose id came from the store, and so must exist."""
        if (event := self.find_event(event_id)) is None:
            raise KeyError(event_id)
        return event

    def memory(self, memory_id: str) -> Memory:
        """Returns a memory whose id came from the store, and so must exist."""
        if (memory := self.find_memory(memory_id)) is None:
            raise KeyError(memory_id)
        return memory

    def project(self, name: str) -> Project:
        """Returns a project whose name came from the store, and so must exist."""
        if (project := self.find_project(name)) is None:
            raise KeyError(name)
        return project

    def find_node(self, node_id: str) -> Event | Memory | None:
        """Returns the event or memory with that id, even if it is forgotten."""
        return self.find_event(node_id) or self.find_memory(node_id)

    def node(self, node_id: str) -> Event | Memory | None:
        """Returns the event or memory with that id, unless it is forgotten."""
        found = self.find_node(node_id)
        return None if found is None or found.forgotten else found

    def parent(self, event_id: str) -> str | None:
        """Returns the event that this one is part of."""
        return next(iter(self.targets("part_of", event_id)), None)

    def ancestors(self, event_id: str) -> list[str]:
        """Returns an event's parent, that one's parent, and so on."""
        line: list[str] = []
        while parent := self.parent(line[-1] if line else event_id):
            line.append(parent)
        return line

    def descendants(self, event_id: str) -> list[str]:
        """Returns an event's parts, their parts, and so on."""
        return traverse.reachable([event_id], lambda whole: self.sources("part_of", whole))[1:]

    def newest(self, memory_id: str) -> Memory | None:
        """Returns the version of a memory that is current, if one is."""
        while successors := self.sources("supersedes", memory_id):
            memory_id = successors[0]
        return self.memory(memory_id) if self.is_current(memory_id) else None

    def result(self, event: Event) -> Memory | None:
        """Returns the newest version of a finished event's outcome, or of the reason that it was abandoned."""
        return self.newest(event.result_id) if event.result_id else None

    def conflicts(self, memory_id: str) -> list[str]:
        """Returns the memories that this one seems to contradict, while both are current and not archived."""
        others = (*self.targets("conflicts_with", memory_id), *self.sources("conflicts_with", memory_id))
        if not others or not self.is_current(memory_id) or self.memory(memory_id).archived:
            return []
        return [other for other in others if self.is_current(other) and not self.memory(other).archived]

    def has_open_question(self, event: Event) -> bool:
        """Tells whether an event waits for an answer. A challenge lapses once its decision is no longer current."""
        if not (event.open and event.question):
            return False
        decision = event.question.decision
        return decision is None or (self.find_memory(decision) is not None and self.is_current(decision))

    def open_questions(self) -> list[Event]:
        """Returns the events that wait for a person's answer, the longest waiting first."""
        asked = sorted((e.question.at, e.id) for e in self.with_question() if e.question and self.has_open_question(e))
        return [self.event(event_id) for _, event_id in asked]

    def challengers(self, memory_id: str) -> list[Event]:
        """Returns the events whose open question challenges this decision."""
        return [event for event in self.open_questions() if event.question and event.question.decision == memory_id]

    def held(self) -> dict[str, str]:
        """Maps each open event that rests on a challenged decision to the event that raised the challenge."""
        held: dict[str, str] = {}
        for asker in self.open_questions():
            if asker.question and asker.question.decision:
                decision = self.memory(asker.question.decision)
                starts = [*filter(None, [decision.event]), *self.targets("about", decision.id)]
                for event in map(self.find_event, traverse.reachable(starts, self._builds_on)):
                    if event and event.open and event.project == asker.project:
                        held.setdefault(event.id, asker.id)
        return held

    def _builds_on(self, event_id: str) -> list[str]:
        # What waits for a parent rests on the decisions of its parts, but the parent's other parts do not.
        through_parents = (other for whole in self.ancestors(event_id) for other in self.sources("depends_on", whole))
        return [*self.sources("depends_on", event_id), *self.sources("part_of", event_id), *through_parents]
