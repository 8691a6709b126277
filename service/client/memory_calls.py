"""The typed client's calls for memories and their upkeep."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Unpack
from urllib.parse import quote

from treering.graph.model import Stage
from treering.service.client.arguments import MemoryChanges, MemoryDraft, MemoryFields, MemoryFilters, VersionFields
from treering.service.client.calls import Calls
from treering.service.client.forget import forget_chosen, import_named
from treering.service.schemas.forget import ForgetReport
from treering.service.schemas.memories import MemoryList, MemoryView
from treering.service.schemas.upkeep import Garden, Review
from treering.service.text.times import local_period


class MemoryCalls(Calls):
    """The client's methods for memories."""

    def remember(self, text: str, **fields: Unpack[MemoryFields]) -> MemoryView:
        """Stores a memory, which can be recalled as soon as this returns."""
        return MemoryView(**self._session.post("/memories", text=text, **self._in_project(fields)))

    def remember_many(self, memories: Sequence[str | MemoryDraft]) -> list[MemoryView]:
        """Stores several memories in order: all of them, or none."""
        drafts = [self._in_project({"text": item} if isinstance(item, str) else item) for item in memories]
        return [MemoryView(**item) for item in self._session.post("/memories/batch", memories=drafts)["memories"]]

    def memory(self, memory: str) -> MemoryView:
        """Returns one memory."""
        return MemoryView(**self._session.get(self._session.path(memory, "memory")))

    def memories(
        self,
        *,
        project: str | None = None,
        ref: str | None = None,
        stage: Stage | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        **filters: Unpack[MemoryFilters],
    ) -> MemoryList:
        """Returns one page of the memories that match. `iter_memories` walks all the pages."""
        return MemoryList(
            **self._get("/memories", project, ref=ref, stage=stage, limit=limit, cursor=cursor, **local_period(filters))
        )

    def iter_memories(self, *, project: str | None = None, **filters: Unpack[MemoryFilters]) -> Iterator[MemoryView]:
        """Yields every memory that matches, fetching pages as they are needed."""
        for page in self._session.pages("/memories", project=project or self.project, **local_period(filters)):
            yield from MemoryList(**page).memories

    def edit_memory(self, memory: str, **changes: Unpack[MemoryChanges]) -> MemoryView:
        """Changes a memory's kind, certainty, priority, tags or reach. To change its text, use `supersede`."""
        path = self._session.path(memory, "memory")
        return MemoryView(**self._session.transport.request("PATCH", path, body=changes))

    def supersede(
        self,
        memory: str,
        text: str | None = None,
        *,
        reason: str,
        by: str | None = None,
        carry: Sequence[str] = (),
        **fields: Unpack[VersionFields],
    ) -> MemoryView:
        """Replaces a memory with new `text`, or with the existing memory `by`. Returns the successor.

        The old decision's constraints and rejections end with it, except those in `carry`: their ids, or "all".
        """
        successor = by and self.resolve(by, type="memory")
        carried = ([carry] if isinstance(carry, str) else list(carry)) or None
        return self._on_memory(memory, "supersede", text=text, reason=reason, by=successor, carry=carried, **fields)

    def use(self, memory: str) -> MemoryView:
        """Reports that a memory was of use, which raises its confidence."""
        return self._on_memory(memory, "use")

    def confirm(self, memory: str) -> MemoryView:
        """Marks a memory as confirmed, which raises its confidence."""
        return self._on_memory(memory, "confirm")

    def restore(self, memory: str) -> MemoryView:
        """Brings an archived memory back into recall."""
        return self._on_memory(memory, "restore")

    def forget(self, memory_id: str) -> MemoryView:
        """Erases a memory for good. A part of its text is not enough to name it."""
        return MemoryView(**self._session.forget(f"/memories/{quote(memory_id, safe='')}"))

    def forget_all(
        self,
        *,
        id: str | None = None,
        session: str | None = None,
        import_id: str | None = None,
        author: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        versions: bool = False,
        confirm: str | None = None,
        project: str | None = None,
    ) -> ForgetReport:
        """Previews forgetting one `id`, or all that meets the conditions. Pass its `digest` as `confirm` to do it."""
        project = project or self.project
        chosen = {"id": id, "session": session, "author": author, "since": since, "until": until, "project": project}
        chosen |= import_named(self._session, project, import_id) if import_id else {}
        return ForgetReport(**forget_chosen(self._session, chosen, versions=versions, confirm=confirm))

    def garden(self, *, days: int | None = None, project: str | None = None) -> Garden:
        """Counts the memories at each stage, and lists those that will be archived within `days` of use."""
        return Garden(**self._get("/garden", project, days=days))

    def review(self, *, project: str | None = None) -> Review:
        """Lists possible conflicts, proposals from sessions, and the lessons that several projects share."""
        return Review(**self._get("/review", project))

    def settle_proposal(self, proposal: str, *, accept: bool = True, text: str = "") -> MemoryView:
        """Stores a proposal of `review` as a confirmed memory, perhaps in better words, or drops it."""
        turn = self.resolve(proposal, type="memory")
        return MemoryView(**self._session.post(f"/proposals/{turn}", accept=accept, text=text))

    def settle(self, keep: str, other: str | None = None, *, both: bool = False, reason: str = "") -> MemoryView:
        """Settles a conflict: `keep` supersedes `other`, or by default all its rivals. With `both`, they all stay."""
        ids = {"keep": self.resolve(keep, type="memory"), "other": other and self.resolve(other, type="memory")}
        return MemoryView(**self._session.post("/review", both=both, reason=reason, **ids))

    def undo_settlement(self, memory: str, other: str | None = None) -> MemoryView:
        """Opens a memory's last settled conflict again, or the one with `other`."""
        ids = {"memory": self.resolve(memory, type="memory"), "other": other and self.resolve(other, type="memory")}
        return MemoryView(**self._session.post("/review/undo", **ids))

    def promote(self, memory: str) -> MemoryView:
        """Makes a memory apply to every project, and returns the new memory in `global`."""
        return self._on_memory(memory, "promote")

    def _on_memory(self, memory: str, action: str, /, **fields: object) -> MemoryView:
        return MemoryView(**self._session.post(f"{self._session.path(memory, 'memory')}/{action}", **fields))
