"""The route from which hooks get the text to add to an agent's context."""

import math
import time
from contextlib import nullcontext

from fastapi import FastAPI

from treering.service.app import Application
from treering.service.hooks.agents import context_of
from treering.service.schemas.context import Injection, InjectionRequest
from treering.service.text import tokens

# So long before the hook's deadline, it gets what can be found without the model.
_RESERVE_SECONDS = 0.6
# And so long before, what can be found without the end of a pull.
_PULL_RESERVE_SECONDS = 0.4
_LONGEST_WAIT_SECONDS = 2.0


def add(api: FastAPI, app: Application) -> None:
    """Adds the hooks' route to the API."""

    @api.post("/injections", tags=["agents"])
    def inject(request: InjectionRequest) -> Injection:
        """Gives what to add to an agent's context now: the session's opening, and what a prompt needs and lacks."""
        if request.within is not None:
            request.deadline, request.within = time.time() + request.within, None
        left = math.inf if request.deadline is None else request.deadline - time.time()
        notices = app.checkouts.enter(request, left - _PULL_RESERVE_SECONDS, tell=request.notices)
        left = math.inf if request.deadline is None else request.deadline - time.time()
        app.maintenance.answering.wait(min(left - _RESERVE_SECONDS, _LONGEST_WAIT_SECONDS))
        with tokens.without_loading() if left < _LONGEST_WAIT_SECONDS else nullcontext():
            found = app.injector.inject(request, context_of(request.agent))
        found.notice = "\n".join(filter(None, (found.notice, *(f"Treering: {each}" for each in notices))))
        return found
