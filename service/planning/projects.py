"""The use cases for projects."""

from __future__ import annotations

from dataclasses import dataclass

from treering.graph import lookup
from treering.graph.model import Event, Project
from treering.graph.reader import Reader
from treering.graph.selection import Selection
from treering.service.schemas.store import ProjectChange, ProjectList, ProjectView, Resolved
from treering.service.store.store import Store


@dataclass(frozen=True)
class Projects:
    """Saves and lists projects, and looks a name up in one."""

    store: Store

    def save(self, change: ProjectChange) -> ProjectView:
        """Creates a project, or changes its goal or its folder."""
        with self.store.transaction("project") as tx:
            return _view(tx.reader, tx.project(change.name, **change.model_dump(exclude={"name"}, exclude_none=True)))

    def list_all(self) -> ProjectList:
        """Returns every project with its counts, by name."""
        with self.store.snapshot() as reader:
            return ProjectList(
                projects=[_view(reader, reader.project(name)) for name in sorted(reader.project_names())]
            )

    def resolve(self, name: str, project: str | None, only: lookup.NodeType | None) -> Resolved:
        """Returns the one event or memory that an id's prefix, a `ref` or a part of a title or text means."""
        with self.store.snapshot() as reader:
            node = lookup.resolve(reader, name, project, only, partial=True)
        return Resolved(id=node.id, type="event" if isinstance(node, Event) else "memory")


def _view(reader: Reader, project: Project) -> ProjectView:
    events, memories = reader.count(Selection("events", project.id)), reader.count(Selection("memories", project.id))
    return ProjectView(
        name=project.id, goal=project.goal, events=events, memories=memories, former_names=[*project.former_names]
    )
