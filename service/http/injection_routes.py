"""The route that hooks call."""

from fastapi import FastAPI

from treering.service import injection
from treering.service.core import Treering
from treering.service.injection import Injection, InjectionRequest


def add(app: FastAPI, core: Treering) -> None:
    core.part(injection.Sessions)

    @app.post("/injections", tags=["agents"])
    def inject(request: InjectionRequest) -> Injection:
        """What to add to an agent's context now: the session's opening, and what a prompt needs that is not there."""
        return injection.inject(core, request)
