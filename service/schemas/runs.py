"""Requests and replies for running a plan: leases, feedback and questions."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, RootModel

from treering.graph.model import QuestionKind
from treering.service.base import limits
from treering.service.schemas.briefs import Challenge, EventBrief, MemoryBrief
from treering.service.schemas.common import InProject, Reply
from treering.service.schemas.events import Claim, EventView
from treering.service.schemas.fields import AnyText, Lower, Name, Text, Title

_LONGEST_SECONDS = 86_400


class LeaseRequest(Claim):
    """Claims an event for as long as the claim is renewed."""

    seconds: Annotated[float, Field(gt=0, le=_LONGEST_SECONDS)] = 60
    """How long it lasts after each renewal."""


class Release(InProject):
    """Ends a lease."""

    lease: Name


class Renewal(Release):
    """Extends a lease."""

    activity: AnyText | None = None
    """One line for the live display."""


class _Offered(InProject):
    feedback: Any
    """As `GET /feedback-schema` describes it. Anything else counts as a failed attempt."""
    max_new_events: Annotated[int, Field(ge=0)] = 50


class FeedbackReport(_Offered):
    """An executor's feedback on an event."""

    lease: Name | None = None
    agent: Name | None = None
    max_attempts: Annotated[int, Field(ge=1)] = 3
    """After so many failed attempts the event goes to a person."""


class FeedbackCheck(_Offered):
    """Feedback to be checked and not applied."""

    event: Title | None = None
    """With it, the feedback is also tried against the graph."""


class FeedbackCheckResult(Reply):
    """Why feedback would be refused."""

    problem: str
    """Empty if the feedback would not be refused."""


class Lease(Reply):
    """A claim on an event, and when it ends."""

    event: EventView
    lease: str
    expires_at: datetime


class Verdict(Reply):
    """What became of an executor's feedback."""

    event: EventView
    accepted: bool
    """False if it counted as a failed attempt."""
    reason: str
    created: list[str]


class Asked(Reply):
    """A question that waits for a person."""

    event: EventBrief
    project: str
    kind: QuestionKind
    question: str
    question_id: str = ""
    """Names the question as it reads now. Give it with the answer."""
    failure: str = ""
    """Of an event that is out of attempts: all that the last one reported."""
    asked_at: datetime
    challenge: Challenge | None
    decided_in: EventBrief | None = None
    """The event that made the challenged decision, whose title says what it is about."""
    ends_with_it: list[MemoryBrief] = []
    """The constraints and rejected options that end if another choice replaces the challenged decision."""
    held: list[EventBrief]
    """The other open events that wait for this review."""


class Answered(EventView):
    """The event whose question was answered."""

    memory: str
    """The confirmed memory that holds the answer."""
    verdict: Literal["uphold", "supersede"] | None
    released: list[str]
    """The events that no longer wait for a person."""


class Running(Reply):
    """An event that a runner holds."""

    event: EventBrief
    agent: str | None
    since: datetime
    activity: str
    attempt: int


class Reported(Reply):
    """A recent feedback."""

    event: EventBrief
    result: str
    """A kind of feedback, or `refused`."""
    text: str
    at: datetime


class Runs(Reply):
    """What runners are doing, and what they last reported."""

    running: list[Running]
    recent: list[Reported]
    """Since the service started, newest first."""


class Answer(InProject):
    """A person's answer to an event's question."""

    answer: Annotated[Text, Field(max_length=limits.TEXT_CHARS // 2)]
    question_id: Name | None = None
    """From the inbox. If that question is no longer open, the answer is refused. Left out, the open one is meant."""
    author: Name | None = None
    verdict: Annotated[Literal["uphold", "supersede"], Lower] | None = None
    """Of a review. Left out, the decision is superseded only if the answer plainly names a replacement."""


class Inbox(Reply):
    """The questions that wait for a person."""

    questions: list[Asked]
    """The longest waiting first."""


class JsonSchema(RootModel[dict[str, Any]]):
    """A JSON Schema document."""
