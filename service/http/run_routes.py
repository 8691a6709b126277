"""Routes for runners: leases, feedback, and the questions for a person."""

from typing import Annotated, Any

from fastapi import FastAPI, Query
from pydantic import RootModel

from treering.service.client.results import Answered, Lease, Runs, Verdict
from treering.service.core import Treering
from treering.service.planning import feedback, inbox, leases, runs, schema
from treering.service.replies import EventView
from treering.service.requests import Read
from treering.service.runner.forgetting import AttemptLogs


class JsonSchema(RootModel[dict[str, Any]]):
    """A JSON Schema document."""


def add(app: FastAPI, core: Treering) -> None:
    core.part(leases.Leases)
    core.part(runs.Reports)
    core.part(AttemptLogs)

    @app.post("/events/{id}/lease", tags=["run"])
    def lease(id: str, request: leases.LeaseRequest) -> Lease:
        """Claims a ready event until the lease is no longer renewed. Of several agents one wins."""
        return leases.take(core, id, request)

    @app.post("/events/{id}/renew", tags=["run"])
    def renew(id: str, request: leases.Renewal) -> Lease:
        return leases.renew(core, id, request)

    @app.post("/events/{id}/release", tags=["run"])
    def release(id: str, request: leases.Release) -> EventView:
        return leases.release(core, id, request)

    @app.post("/events/{id}/feedback", tags=["run"])
    def give_feedback(id: str, report: feedback.FeedbackReport) -> Verdict:
        """Applied whole, or counted as a failed attempt. A lost lease gets 409."""
        return feedback.submit(core, id, report)

    @app.get("/feedback-schema", tags=["run"])
    def feedback_schema() -> JsonSchema:
        return JsonSchema(schema.published())

    @app.post("/feedback-check", tags=["run"])
    def check_feedback(request: feedback.FeedbackCheck) -> feedback.Finding:
        """Writes nothing."""
        return feedback.check(core, request)

    @app.get("/inbox", tags=["run"])
    def list_questions(query: Annotated[Read, Query()]) -> inbox.Inbox:
        return inbox.inbox(core, query)

    @app.post("/events/{id}/answer", tags=["run"])
    def answer(id: str, request: inbox.Answer) -> Answered:
        return inbox.answer(core, id, request)

    @app.get("/runs", tags=["run"])
    def list_runs(query: Annotated[Read, Query()]) -> Runs:
        return runs.runs(core, query)
