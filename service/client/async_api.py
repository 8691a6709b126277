"""The client for asyncio programs. Its methods are derived from those of `Client`, so the two cannot differ."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Callable, Iterator
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from treering.service.base import limits
from treering.service.client.api import Client
from treering.service.client.transport import DEFAULT_TIMEOUT_SECONDS

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class AsyncClient:
    """Has the arguments and the methods of `Client`. Each is awaited, and an `iter_` method is used with `async for`.

    A call waits in a worker thread, so the event loop runs meanwhile. Cancelling it does not take back its request.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        project: str | None = None,
        home: str | os.PathLike[str] | None = None,
        author: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        token: str | None = None,
    ) -> None:
        self.sync = Client(url, project=project, home=home, author=author, timeout=timeout, token=token)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.call(Client.close)

    @property
    def project(self) -> str:
        """The project that calls work in unless they name another."""
        return self.sync.project

    async def call(
        self,
        method: Callable[Concatenate[Client, Arguments], Result],
        /,
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Runs a method of `Client`. A type checker knows the arguments and the result of a call in this form."""
        return await asyncio.to_thread(method, self.sync, *arguments, **options)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


def _awaitable(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    async def call(self: AsyncClient, /, *arguments: Any, **options: Any) -> Any:
        return await self.call(method, *arguments, **options)

    return call


def _async_iterable(method: Callable[..., Iterator[Any]]) -> Callable[..., AsyncIterator[Any]]:
    @wraps(method)
    async def iterate(self: AsyncClient, /, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        items = method(self.sync, *arguments, **options)
        while page := await asyncio.to_thread(list, islice(items, limits.PAGE_ITEMS)):
            for item in page:
                yield item

    return iterate


for _name, _method in inspect.getmembers(Client, inspect.isfunction):
    if not _name.startswith("_"):
        setattr(AsyncClient, _name, (_async_iterable if inspect.isgeneratorfunction(_method) else _awaitable)(_method))
