"""Turns a project's former name into its present one, for every request and without a lock."""

from __future__ import annotations

import logging
from dataclasses import replace

from treering.graph.callers import Caller
from treering.graph.records import Op
from treering.service.base.home import Home
from treering.service.local import renamed_projects
from treering.service.store.store import Store

log = logging.getLogger("treering")


class ProjectNames:
    """Follows the renames and merges of every node."""

    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        with store.read():
            self._load()
            store.subscribe(self._on_write)

    @property
    def any_former(self) -> bool:
        """Whether any project has been renamed or merged."""
        return bool(self._present)

    def current(self, name: str) -> str:
        """Returns the name that a project has now."""
        return self._present.get(name, name)

    def widen(self, who: Caller) -> Caller:
        """Returns the caller with the present names of the projects that its token lists."""
        if who.projects is None or who.projects.isdisjoint(self._present):
            return who
        return replace(who, projects=frozenset(map(self.current, who.projects)))

    def _on_write(self, ops: list[Op]) -> None:
        if any(op.get("type") == "project" and op["set"].keys() & {"former_names", "removed"} for op in ops):
            self._load()

    def _load(self) -> None:
        state = self._store.state
        projects = [*state.members("projects"), *state.members("removed projects")]
        self._present = {old: state.current_name(old) for project in projects for old in project.former_names}
        # Each project that no longer exists, with what it has become, or None if it was deleted.
        self.removed = {project.id: self._present.get(project.id) for project in projects if project.removed}
        try:
            renamed_projects.write(self._home, self._present)
        except OSError as error:
            log.warning("The former names of projects were not noted: %s.", error.strerror)
