"""Lets one short job, such as a hook, ask the same question of the disk many times and read it once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")

_results: ContextVar[dict[object, Any] | None] = ContextVar("results", default=None)


@contextmanager
def cache_scope() -> Iterator[None]:
    """Keeps the results of the functions that are `cached_in_scope` until the block or the decorated call ends."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def cached_in_scope(function: Callable[[_Argument], _Result]) -> Callable[[_Argument], _Result]:
    """Runs the function once for each argument inside a `cache_scope`, and outside one at every call."""

    @wraps(function)
    def cached(argument: _Argument) -> _Result:
        if (results := _results.get()) is None:
            return function(argument)
        if (key := (function, argument)) not in results:
            results[key] = function(argument)
        found: _Result = results[key]
        return found

    return cached
