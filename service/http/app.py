"""The FastAPI application. A route only translates: the rules live in the use cases."""

from __future__ import annotations

from fastapi import FastAPI

from treering import __version__
from treering.service.core import Treering
from treering.service.http import (
    care_routes,
    context_routes,
    event_routes,
    garden_routes,
    injection_routes,
    mcp_route,
    memory_routes,
    note_routes,
    operations_routes,
    problems,
    recall_routes,
    run_routes,
    session_routes,
    sharing_routes,
    store_routes,
    tidy_routes,
    token_routes,
    web_routes,
)
from treering.service.http.catch_up import CatchUp
from treering.service.http.gate import Gate
from treering.service.http.lenient import LenientRoute
from treering.service.http.limiting import Limiting
from treering.service.http.observing import Observing


def create_app(core: Treering, *, owner_key: str = "") -> FastAPI:
    """Where tokens are required, `owner_key` is one that may do everything."""
    app = FastAPI(
        title="Treering",
        summary="The memory that coding agents share across sessions and projects",
        version=__version__,
        responses=problems.DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
        # Both pages load their scripts from the network.
        docs_url=None,
        redoc_url=None,
    )
    app.router.route_class = LenientRoute
    for routes in (
        recall_routes,
        memory_routes,
        event_routes,
        session_routes,
        injection_routes,
        context_routes,
        garden_routes,
        note_routes,
        sharing_routes,
        run_routes,
        tidy_routes,
        token_routes,
        care_routes,
        operations_routes,
        web_routes,
        store_routes,
        mcp_route,
    ):
        routes.add(app, core)
    problems.install(app)
    # The last one added is the first to see a request.
    if core.store.shared:
        app.add_middleware(CatchUp, core=core)
    app.add_middleware(Limiting, rate=core.config.rate_limit)
    app.add_middleware(Gate, ready=core.ready, core=core, owner_key=owner_key)
    app.add_middleware(Observing, core=core)
    return app
