"""Treats an option that a client sends as `null`, or as an empty `cursor=` in an address, as left out."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from treering.service.server.http.lazy_route import LazyRoute


class LenientRoute(LazyRoute):
    """Tries a refused request once more without its unused options, so a valid one costs nothing more.

    A null that has a meaning, such as an edit's `parent`, is never refused and so never dropped.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        strict = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await strict(request)
            except RequestValidationError as refusal:
                rewritten = _without_unused(request, refusal)
                if rewritten is None:
                    raise
            return await strict(rewritten)

        return handle


class _RewrittenRequest(Request):
    """A request with another query and another parsed body."""

    def __init__(self, request: Request, query: list[tuple[str, str]], body: Any) -> None:
        super().__init__({**request.scope, "query_string": urlencode(query).encode()})
        self._original, self._content = request, body

    async def body(self) -> bytes:
        return await self._original.body()

    async def json(self) -> Any:
        return self._content


def _without_unused(request: Request, refusal: RequestValidationError) -> Request | None:
    places = [fault["loc"] for fault in refusal.errors() if fault["type"] != "extra_forbidden"]
    given = request.query_params.multi_items()
    # An empty project is mostly an unset variable, and must not widen a read to all projects.
    query = [(name, value) for name, value in given if value or name == "project" or ("query", name) not in places]
    dropped = [_drop_null(refusal.body, place[1:]) for place in places if place[0] == "body"]
    return _RewrittenRequest(request, query, refusal.body) if query != given or any(dropped) else None


def _drop_null(value: Any, steps: Sequence[str | int]) -> bool:
    # A step that leads nowhere is the name of a union's member.
    for step in steps:
        if isinstance(value, dict) and step in value:
            if value[step] is None:
                del value[step]
                return True
            value = value[step]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
    return False
