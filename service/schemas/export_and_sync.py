"""Requests and replies for export and sync."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from treering.service.base import limits, sync_folder
from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import Name, Title
from treering.service.schemas.imports import ImportProblem


class Export(Reply):
    """An export, with its counts."""

    text: str
    """The file's content."""
    projects: int
    events: int
    memories: int
    edges: int


class ImportExport(Request):
    """The options for importing an export that is sent as a file."""

    project: Name
    name: Title = "export"
    """The file's name, for the report."""
    wait: bool = True
    """With false the reply comes once the records are durable; `GET /status` then shows the indexing."""


class SyncOptions(Request):
    """The options for a sync whose change files are sent as lines."""

    project: Name
    dry_run: bool = False
    """Report what would happen, and change nothing."""
    folder_project: Name | None = None
    """The repository's own project. No other is written into a folder that has files and was never synced with it."""


class FileHistory(Request):
    """What git knows of a change file."""

    by: Annotated[str, StringConstraints(max_length=limits.NAME_CHARS)] | None = None
    """The author of the commit that added it."""
    unmerged: bool = False
    """The default branch does not have it."""
    gone: sync_folder.Gone | None = None
    """How it left the checkout, if it did."""


FileName = Annotated[str, StringConstraints(max_length=limits.NAME_CHARS)]
FileText = Annotated[str, StringConstraints(max_length=sync_folder.FILE_BYTES)]
ConflictKind = Literal["edit", "outcome", "cycle", "supersession"]


class Sync(Request):
    """A repository's change files, to be merged with the store."""

    project: Name
    files: Annotated[dict[FileName, FileText], Field(max_length=sync_folder.MOST_FILES)] = Field(default_factory=dict)
    """The content of each file in `.treering/`, by its path within that folder."""
    dry_run: bool = False
    """Report what would happen, and change nothing."""


class Outgoing(Reply):
    """A record that a sync writes into the repository."""

    id: str
    what: str
    """A memory's kind, or `event`, `goal`, `supersession`, `forgotten` or `withdrawn`."""
    text: str
    fields: list[str] = Field(default_factory=list)
    """Those that changed, if the record was shared before."""


class Settled(Reply):
    """A conflict between clones, and how the merge decided it."""

    kind: ConflictKind
    ids: list[str]
    message: str


class SyncReport(Reply):
    """What a sync changed in the store, and what must change in the repository."""

    project: str
    created: int = 0
    updated: int = 0
    forgotten: int = 0
    withdrawn: int = 0
    """How many of the updated records no longer hold, because git took their files away."""
    write: dict[str, str] = Field(default_factory=dict)
    """The files that the repository lacks."""
    outgoing: list[Outgoing] = Field(default_factory=list)
    """What those files say."""
    personal: int = 0
    """How many of the caller's memories stay because they are personal."""
    unmerged: int = 0
    """How many stay until their branch is merged."""
    turns: int = 0
    """How many turns of sessions stay."""
    remove: list[str] = Field(default_factory=list)
    """The files that hold forgotten text."""
    conflicts: list[Settled] = Field(default_factory=list)
    """Those that this store has not reported before."""
    problems: list[ImportProblem] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
