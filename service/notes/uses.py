"""What can be asked of the notes and the watched paths."""

from __future__ import annotations

import os
from typing import Annotated

from pydantic import StringConstraints

from treering.service.client.results import WatchView
from treering.service.core import Treering
from treering.service.fields import Name
from treering.service.notes.watcher import Watcher
from treering.service.notes.watches import Watch
from treering.service.replies import ImportReport, Reply
from treering.service.requests import Request


class NotesRequest(Request):
    project: Name


class WatchRequest(NotesRequest):
    path: Annotated[str, StringConstraints(min_length=1, max_length=4_096)]
    """The absolute path of a Markdown file, or of a folder of them."""


class NotesFolder(Reply):
    project: str
    path: str


class WatchList(Reply):
    watches: list[WatchView]


def notes(core: Treering, request: NotesRequest) -> NotesFolder:
    return NotesFolder(project=request.project, path=core.part(Watcher).folder(request.project))


def watch(core: Treering, request: WatchRequest) -> ImportReport:
    with core.part(Watcher).watches() as watches:
        return watches.add(request.project, request.path)


def unwatch(core: Treering, request: WatchRequest) -> WatchView:
    with core.part(Watcher).watches() as watches:
        return _view(watches.remove(request.project, request.path))


def watched(core: Treering, project: str | None) -> WatchList:
    with core.part(Watcher).watches() as watches:
        return WatchList(watches=[_view(watch) for watch in watches.all if project in (None, watch.project)])


def _view(watch: Watch) -> WatchView:
    problem = watch.problem if os.path.exists(watch.path) else "It is not there at present."
    return WatchView(project=watch.project, path=watch.path, files=len(watch.files), problem=problem)
