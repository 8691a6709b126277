"""The typed client's calls for the activity log and for marks."""

from __future__ import annotations

from typing import Unpack

from treering.service.client.arguments import Period
from treering.service.client.calls import Calls
from treering.service.client.session import without_none
from treering.service.schemas.activity import Activity, MarkedItem, MarkList, Verdict
from treering.service.text.times import local_period


class ActivityCalls(Calls):
    """The client's methods for what the caller's sessions were shown."""

    def activity(
        self,
        *,
        session: str | None = None,
        limit: int | None = None,
        project: str | None = None,
        **period: Unpack[Period],
    ) -> Activity:
        """Returns your latest sessions: what each prompt got and why, and what each session taught."""
        return Activity(**self._get("/activity", project, session=session, limit=limit, **local_period(period)))

    def mark(self, item: str, mark: Verdict, *, prompt: str | None = None) -> MarkedItem:
        """Marks an item wrong, or noisy or useful for a prompt: by default the last for which it was shown."""
        body = without_none(mark=mark, prompt=prompt)
        return MarkedItem(**self._session.transport.request("PUT", f"/marks/{self.resolve(item)}", body=body))

    def unmark(self, item: str) -> MarkedItem:
        """Takes back a mark or an undo."""
        return MarkedItem(**self._session.transport.request("DELETE", f"/marks/{self.resolve(item)}"))

    def marks(self, *, project: str | None = None) -> list[MarkedItem]:
        """Lists what you have marked, the latest first."""
        return MarkList(**self._get("/marks", project)).marks

    def undo(self, memory: str) -> MarkedItem:
        """Marks a memory wrong, and restores what it replaced."""
        return MarkedItem(**self._session.post(f"{self._session.path(memory, 'memory')}/undo"))
