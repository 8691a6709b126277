"""Requests and replies for imports."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from treering.service.base import limits
from treering.service.schemas.common import Read, Reply, Request
from treering.service.schemas.fields import Name, Title


class ImportFile(Request):
    """One file to be imported, as text."""

    name: Title
    """The file's name, which helps to recognise the format and appears in the report."""
    text: str
    """Empty for a document that was deleted, whose memories then stop being current."""
    repository: Title | None = None
    """The folder that is imported, or the file's repository on another machine. `name` is then the path inside it.

    For a transcript or a task graph, it names the import under which `GET /imports` lists it.
    """


class Import(Request):
    """Files to be imported into one project. The format of each is recognised."""

    project: Name
    files: Annotated[list[ImportFile], Field(min_length=1, max_length=10 * limits.LIST_ITEMS)]
    wait: bool = True
    """With false the reply comes once the records are durable; `GET /status` then shows the indexing."""


class ImportProblem(Reply):
    """A file, or a line of one, that was left out."""

    file: str
    line: int | None
    message: str
    skipped: bool = False
    """True if it is left out by design, such as a file that holds no knowledge. Otherwise a record was dropped."""


class ImportSkip(Reply):
    """A file or folder, or a record in a file, that is left out by design."""

    file: str
    why: str


class ImportReport(Reply):
    """What an import changed, counted in records: memories, events and turns."""

    format: str
    project: str
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0
    """Records that the source marks as deleted, or that are not of a kind to import."""
    edges: int = 0
    problems: list[ImportProblem] = []
    warnings: list[str] = []
    skips: list[ImportSkip] = []
    """The documents, entries and tasks among those that are `skipped`."""
    new_rules: list[str] = []
    """The text of each P0 rule that holds since this import."""
    retired_rules: list[str] = []

    def skip(self, file: str, why: str) -> None:
        """Counts and names something that is left out by design."""
        self.skipped += 1
        self.skips.append(ImportSkip(file=file, why=why))


class ImportsQuery(Read):
    """Asks what has been imported into a project."""

    project: Name


class ImportView(Reply):
    """What a project holds from one repository, folder or file, however often that was imported."""

    id: str = ""
    origin: str
    """A repository's name or a path. Tasks that 0.2.0 imported have `beads`, and its sessions `session:NAME`."""
    files: list[str] = []
    """The documents, by their paths inside the origin."""
    sessions: list[str] = []
    memories: int = 0
    """How many current memories come from the documents and the sessions."""
    rules: list[str] = []
    """The text of those that are P0."""
    tasks: int = 0
    commits: int = 0


class ImportList(Reply):
    """A project's imports."""

    imports: list[ImportView]


class UndoImport(Request):
    """Takes back an import, or some of its documents."""

    project: Name
    files: Annotated[list[Title], Field(max_length=100 * limits.LIST_ITEMS, fail_fast=True)] | None = None
    """Only these of its `files` go, and nothing else."""
    dry_run: bool = False
    """With true, the reply says what would go, and nothing changes."""


class UndoReport(ImportView):
    """What went when an import was undone. An entry that another imported file also holds is not among it."""

    warnings: list[str] = []
