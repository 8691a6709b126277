"""Resolves and checks the project that a request names, after validation and before the route's function runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from fastapi.routing import APIRoute
from pydantic import BaseModel

from treering.graph.callers import Caller, acting_as, author, caller
from treering.service.planning.project_names import ProjectNames
from treering.service.server.auth import policy

_NAMING = ("project", "superproject")


class GuardedRoute(APIRoute):
    """A route that refuses a project outside the caller's token, whether a parameter or a request model names it.

    The route's function, and the token's list, have each project under its present name.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        names = options["dependency_overrides_provider"].state.project_names  # the provider is the API
        for method in options.get("methods") or ["GET"]:
            endpoint = _guarded(endpoint, f"{method.upper()} {path}", names)
        super().__init__(path, endpoint, **options)


def _guarded(endpoint: Callable[..., Any], route: str, names: ProjectNames) -> Callable[..., Any]:
    def check(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Caller:
        for value in (kwargs, *args, *kwargs.values()) if names.any_former else ():
            _use_present_names(value, names)
        if (who := names.widen(caller.get())).projects is not None:
            in_models = (getattr(value, "project", None) for value in (*args, *kwargs.values()))
            for project in (kwargs.get("project"), *in_models):
                if project is not None:
                    policy.check_project(who, route, project)
        return who

    @wraps(endpoint)
    def sync_endpoint(*args: Any, **kwargs: Any) -> Any:
        with acting_as(check(args, kwargs), author.get()):
            return endpoint(*args, **kwargs)

    @wraps(endpoint)
    async def async_endpoint(*args: Any, **kwargs: Any) -> Any:
        with acting_as(check(args, kwargs), author.get()):
            return await endpoint(*args, **kwargs)

    return async_endpoint if inspect.iscoroutinefunction(endpoint) else sync_endpoint


def _use_present_names(request: object, names: ProjectNames) -> None:
    """Changes a route's parameters, or a request model and those in its lists."""
    fields = vars(request) if isinstance(request, BaseModel) else request
    if not isinstance(fields, dict):
        return
    for name, value in fields.items():
        if name in _NAMING and isinstance(value, str):
            fields[name] = names.current(value)
        elif isinstance(value, list):
            for item in (item for item in value if isinstance(item, BaseModel)):
                _use_present_names(item, names)
