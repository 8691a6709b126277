"""The request that forgets many things at once, and the report of all that goes and stays."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from treering.service.schemas.common import InProject, Reply
from treering.service.schemas.fields import Name, Since, Title, Titles, Until


class ForgetRequest(InProject):
    """Chooses what to forget: one `id`, or all that meets every one of the other conditions."""

    id: Title | None = None
    """A memory or an event."""
    session: Name | None = None
    """A captured session's id or the start of it, or `last`."""
    import_id: Title | None = None
    """An import's id or origin, as `GET /imports` lists them. It needs `project`."""
    import_files: Titles = []
    """Only what came from these of that import's `files`."""
    author: Name | None = None
    """A memory's author, or the name of the token in whose sessions it was captured."""
    since: Since | None = None
    until: Until | None = None
    versions: bool = False
    """Whether the earlier versions go too."""
    confirm: Name | None = None
    """The `digest` of the preview. Without it nothing is changed, and the reply is that preview."""

    @model_validator(mode="after")
    def _chooses_something(self) -> Self:
        if bool(self.id) == any((self.session, self.import_id, self.author, self.since, self.until)):
            raise ValueError("give either `id`, or any of `session`, `import_id`, `author`, `since` and `until`")
        if self.import_id and not self.project:
            raise ValueError("`import_id` needs `project`")
        if self.import_files and not self.import_id:
            raise ValueError("`import_files` needs `import_id`")
        if self.since and self.until and self.since > self.until:
            raise ValueError("`since` is later than `until`")
        return self


class ForgetItem(Reply):
    """A memory or an event that a `forget` concerns."""

    id: str
    project: str
    text: str
    why: str
    pieces: list[str] = []
    """What is cut from a turn whose other words stay, under a new id."""


class ForgetReport(Reply):
    """What a `forget` takes, and what it leaves although it is related."""

    erased: list[ForgetItem]
    cut: list[ForgetItem]
    staying: list[ForgetItem]
    digest: str
    """Stands for exactly this list of what goes."""
    done: bool
    """False in a preview."""
    warnings: list[str] = []
