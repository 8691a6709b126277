"""The typed client: one method for each route of the service."""

from __future__ import annotations

import os
from datetime import datetime
from typing import Self, Unpack

from treering.service.client import workplace
from treering.service.client.activity_calls import ActivityCalls
from treering.service.client.arguments import (
    MemoryFilters,
    Scope,
)
from treering.service.client.ingest_calls import IngestCalls
from treering.service.client.memory_calls import MemoryCalls
from treering.service.client.run_calls import RunCalls
from treering.service.client.session import NodeType, Session
from treering.service.client.transport import DEFAULT_TIMEOUT_SECONDS, Json
from treering.service.schemas.recall import Next, Pack, SearchResult
from treering.service.schemas.store import Health, History, ProjectList, ProjectView, ServiceStatus
from treering.service.text.times import in_local_zone, local_period


class Client(MemoryCalls, RunCalls, IngestCalls, ActivityCalls):
    """Calls Treering from Python. It is safe to share between threads.

    Without `url` or `home` it uses the server that `TREERING_URL` names, or else the data folder's service, which it
    starts on the first call if need be. `token` is by default `TREERING_TOKEN`, for `TREERING_URL` only. Without
    `project` it works in the project of the working folder. Events and memories are named by id, id prefix, `ref`, or a
    unique part of a title or text. Failures raise the classes in `treering.errors`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        project: str | None = None,
        home: str | os.PathLike[str] | None = None,
        author: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        token: str | None = None,
    ) -> None:
        self._session = Session(url, home=home, project=project, author=author, timeout=timeout, token=token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. The service keeps running."""
        self._session.close()

    def recall(
        self,
        task: str | None = None,
        *,
        file: str | None = None,
        root: str | None = None,
        folder: str | None = None,
        branch: str | None = None,
        as_of: datetime | str | None = None,
        budget: int | None = None,
        project: str | None = None,
        scope: Scope = "project",
        peek: bool = False,
        explain: bool = False,
    ) -> Pack:
        """Returns what must be known for a task (an event or free text) or a `file`, in at most `budget` tokens.

        With `folder`, from the project's root, or `branch`, what is limited to another is left out.
        """
        fields = self._session.rooted(
            task=task, file=file, root=root, as_of=in_local_zone(as_of, end=True), budget=budget
        )
        fields |= {"folder": folder, "branch": branch}
        fields |= {"project": project or self.project, "scope": scope, "peek": peek, "explain": explain}
        return Pack(**workplace.recall_at(self._session, self._checkout(project), **fields))

    def search(
        self,
        q: str,
        *,
        limit: int | None = None,
        type: NodeType | None = None,
        project: str | None = None,
        scope: Scope = "project",
        peek: bool = False,
        **filters: Unpack[MemoryFilters],
    ) -> SearchResult:
        """Finds memories and events by keyword and by meaning, best first. With `peek`, no hit is reinforced."""
        fields = {**local_period(filters), **self._checkout(project)}
        return SearchResult(
            **self._get("/search", project, q=q, limit=limit, type=type, scope=scope, peek=peek, **fields)
        )

    def next(self, *, budget: int | None = None, project: str | None = None, peek: bool = False) -> Next:
        """Returns the ready event that unblocks the most, with its pack. The event is not claimed."""
        return Next(**self._get("/next", project, budget=budget, peek=peek, **self._checkout(project)))

    def history(self, name: str) -> History:
        """Returns the changes made to an event or a memory, and the versions of what it says, oldest first."""
        return History(**self._session.get(f"/history/{self.resolve(name)}"))

    def set_project(self, name: str | None = None, *, goal: str | None = None) -> ProjectView:
        """Creates a project, or changes its goal."""
        return ProjectView(**self._session.post("/projects", name=name or self.project, goal=goal))

    def projects(self) -> list[ProjectView]:
        """Lists the projects."""
        return ProjectList(**self._session.get("/projects")).projects

    def health(self) -> Health:
        """Returns whether the service is ready, starting or degraded."""
        return Health(**self._session.get("/health"))

    def status(self) -> ServiceStatus:
        """Returns the service's health, with details of its process, its model and its store."""
        return ServiceStatus(**self._session.get("/status"))

    def _checkout(self, project: str | None) -> Json:
        return workplace.checkout(self._session, project or self.project)
