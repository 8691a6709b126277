"""Requests and replies for the notes folders and the watched paths."""

from __future__ import annotations

from typing import Annotated

from pydantic import StringConstraints

from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import Name


class WatchView(Reply):
    """A watched file or folder."""

    project: str
    path: str
    files: int
    problem: str


class NotesRequest(Request):
    """Asks for a project's notes folder."""

    project: Name


class WatchRequest(NotesRequest):
    """Names a path to watch, or to stop watching."""

    path: Annotated[str, StringConstraints(min_length=1, max_length=4_096)]
    """The absolute path of a Markdown file, or of a folder of them."""


class NoteText(WatchRequest):
    """A Markdown file that is watched or was imported, with the text that it has now."""

    text: str


class EndedLines(Reply):
    """Lines of a file, counted from 1, whose memory is superseded, retracted or forgotten."""

    first: int
    last: int
    forgotten: bool
    superseded_by: str | None
    """The memory that holds in its place now, if one does."""


class EndedLineList(Reply):
    """What a file still says and the store no longer does."""

    ended: list[EndedLines]


class NotesFolder(Reply):
    """Where a project's notes are."""

    project: str
    path: str
    warnings: list[str] = []
    """The pages that are left alone, because they have merge conflict markers."""


class WatchList(Reply):
    """The watched paths."""

    watches: list[WatchView]
