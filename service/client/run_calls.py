"""The typed client's calls for running a plan: leases, feedback and questions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from treering.service.client.event_calls import EventCalls
from treering.service.schemas.events import EventView
from treering.service.schemas.runs import Answered, Asked, Lease, Runs, Verdict


class RunCalls(EventCalls):
    """The client's methods for programs that run a plan."""

    def lease(self, event: str, agent: str, *, seconds: float | None = None) -> Lease:
        """Claims a ready event for as long as the lease is renewed."""
        return Lease(**self._post_event(event, "lease", agent=agent, seconds=seconds))

    def renew(self, event: str, lease: str, *, activity: str | None = None) -> Lease:
        """Extends a lease. Raises `Conflict` if the lease is lost."""
        return Lease(**self._post_event(event, "renew", lease=lease, activity=activity))

    def release(self, event: str, lease: str) -> EventView:
        """Gives up a lease, so that another agent can take the event."""
        return self._on_event(event, "release", lease=lease)

    def feedback(
        self,
        event: str,
        feedback: Mapping[str, Any],
        *,
        lease: str | None = None,
        agent: str | None = None,
        max_attempts: int | None = None,
        max_new_events: int | None = None,
    ) -> Verdict:
        """Reports how an attempt at an event ended. It is applied whole, or counted as a failed attempt."""
        bounds = {"max_attempts": max_attempts, "max_new_events": max_new_events}
        return Verdict(
            **self._post_event(event, "feedback", feedback=dict(feedback), lease=lease, agent=agent, **bounds)
        )

    def check_feedback(self, feedback: Mapping[str, Any], *, event: str | None = None) -> str:
        """Returns why the feedback would be refused, or an empty string. Nothing is written."""
        event_id = event and self.resolve(event, type="event")
        return str(self._session.post("/feedback-check", feedback=dict(feedback), event=event_id)["problem"])

    def feedback_schema(self) -> dict[str, Any]:
        """Returns the JSON Schema of an executor's feedback."""
        return self._session.get("/feedback-schema")

    def inbox(self, *, project: str | None = None) -> list[Asked]:
        """Lists the questions that wait for a person."""
        return [Asked(**asked) for asked in self._get("/inbox", project)["questions"]]

    def answer(
        self,
        event: str,
        answer: str,
        *,
        verdict: Literal["uphold", "supersede"] | None = None,
        question_id: str | None = None,
    ) -> Answered:
        """Answers the question that an event waits on. `verdict` settles the review of a challenged decision.

        With the `question_id` from `inbox`, raises `Conflict` if that question is no longer the open one.
        """
        return Answered(**self._post_event(event, "answer", answer=answer, verdict=verdict, question_id=question_id))

    def runs(self, *, project: str | None = None) -> Runs:
        """Returns the attempts that are running, and the feedback that was reported lately."""
        return Runs(**self._get("/runs", project))
