"""The FastAPI application. A route only translates: the rules live in the use cases."""

from __future__ import annotations

import threading
from contextlib import nullcontext

from fastapi import FastAPI

from treering import __version__
from treering.errors import StorageError
from treering.service.app import Application
from treering.service.server.http import problems
from treering.service.server.http.lenient_route import LenientRoute
from treering.service.server.http.middleware.admission import Admission
from treering.service.server.http.middleware.catch_up import CatchUp, failed_meanwhile
from treering.service.server.http.middleware.redaction_warning import RedactionWarning
from treering.service.server.http.middleware.request_limits import RequestLimits
from treering.service.server.http.middleware.request_log import RequestLog
from treering.service.server.http.routes import (
    activity,
    commits,
    context,
    doctor,
    events,
    export_and_sync,
    injections,
    mcp,
    memories,
    notes,
    operations,
    plan,
    projects,
    recall,
    runs,
    sessions,
    store,
    tokens,
    upkeep,
    web,
)
from treering.service.server.metrics import Metrics
from treering.service.server.readiness import Readiness


def create_api(app: Application, *, owner_key: str = "", draining: threading.Event | None = None) -> FastAPI:
    """Builds the API for an open application.

    Where tokens are required, `owner_key` is one that may do everything. `draining` is set when the service stops.
    """
    api = FastAPI(
        title="Treering",
        summary="The memory that coding agents share across sessions and projects",
        version=__version__,
        responses=problems.DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
        # Both pages load their scripts from the network.
        docs_url=None,
        redoc_url=None,
    )
    api.router.route_class = LenientRoute
    api.router.lifespan_context = lambda _: nullcontext()  # FastAPI's own would build every route
    api.state.project_names = app.project_names
    metrics, readiness = Metrics(app), Readiness(app.store, app.ready, draining or threading.Event())
    for routes in recall, memories, injections, store:
        routes.add(api, app)
    operations.add(api, readiness, metrics)
    for routes in events, sessions, activity, commits, context, upkeep, notes, export_and_sync, runs, plan, projects:
        routes.add(api, app)
    for routes in tokens, doctor, web, mcp:
        routes.add(api, app)
    problems.install(api)
    # The last one added is the first to see a request.
    api.add_middleware(RedactionWarning)
    if app.store.shared:
        api.add_middleware(CatchUp, store=app.store)
        api.exception_handler(StorageError)(failed_meanwhile)
    api.add_middleware(RequestLimits, rate=app.config.rate_limit)
    api.add_middleware(
        Admission, ready=app.maintenance.answering, tokens=app.tokens, config=app.config, owner_key=owner_key
    )
    api.add_middleware(RequestLog, config=app.config, metrics=metrics)
    return api
