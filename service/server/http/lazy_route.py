"""Builds a route when it is first needed, since building all of them would delay a start's first answer."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from starlette.routing import Match, compile_path
from starlette.types import Scope

from treering.service.server.http.guarded_route import GuardedRoute

_building = threading.RLock()


class LazyRoute(GuardedRoute):
    """A route that is built by the first request to its path, or when any of its attributes is read."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self._paths = compile_path(path)[0]
        self._unbuilt: dict[str, Any] = {"path": path, "endpoint": endpoint, **options}

    def __getattr__(self, name: str) -> Any:
        self._build()
        return object.__getattribute__(self, name)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if not self._paths.match(scope["path"].removeprefix(scope.get("root_path", ""))):
            return Match.NONE, {}
        self._build()
        return super().matches(scope)

    def _build(self) -> None:
        with _building:
            if arguments := self._unbuilt:
                self._unbuilt = {}
                super().__init__(**arguments)
