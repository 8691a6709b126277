"""Routes that keep the plan tidy: the lint, and outlines."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.core import Treering
from treering.service.tidy import lint, outlines
from treering.service.tidy.models import LintFix, LintQuery, LintReport, PlanReport, PlanRequest
from treering.service.tidy.repeats import Repeats


def add(app: FastAPI, core: Treering) -> None:
    core.part(Repeats)

    @app.get("/lint", tags=["plan"])
    def check(query: Annotated[LintQuery, Query()]) -> LintReport:
        return lint.check(core, query)

    @app.post("/lint/fix", tags=["plan"])
    def fix(request: LintFix) -> LintReport:
        """Removes redundant edges and releases stale claims. `findings` is what is left."""
        return lint.fix(core, request)

    @app.post("/plan", tags=["plan"])
    def plan(request: PlanRequest) -> PlanReport:
        """Turns a Markdown outline into events, all or none. Sending it again changes nothing."""
        return outlines.apply(core, request)
