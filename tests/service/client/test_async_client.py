"""The client for asyncio programs."""

import asyncio
import inspect
import threading

import pytest
from support.in_process import client_of

from treering import AsyncClient, Client
from treering.errors import NotFound
from treering.service.base import limits


def test_it_has_the_arguments_and_every_method_of_the_client():
    assert inspect.signature(AsyncClient) == inspect.signature(Client)
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_"):
            twin = getattr(AsyncClient, name)
            is_right_kind = inspect.isasyncgenfunction if name.startswith("iter_") else inspect.iscoroutinefunction
            assert is_right_kind(twin) and inspect.signature(twin) == inspect.signature(method), name


def test_calls_are_awaited_pages_are_iterated_and_errors_keep_their_class(api, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_ITEMS", 2)
    texts = {"Invoices are sent monthly", "Thumbnails are resized at night", "Logs are kept for a week"}

    async def main():
        async with AsyncClient(project=api.project) as memory:
            await asyncio.gather(*map(memory.remember, texts))
            assert {found.text async for found in memory.iter_memories()} == texts
            assert "monthly" in (await memory.call(Client.recall, "When are invoices sent?", budget=500)).text
            with pytest.raises(NotFound):
                await memory.event("no such event")

    with client_of(api):
        asyncio.run(main())


def test_the_event_loop_runs_while_a_call_waits():
    answered = threading.Event()

    async def main():
        asyncio.get_running_loop().call_soon(answered.set)
        return await AsyncClient(project="shop").call(lambda client: answered.wait(60))

    assert asyncio.run(main())
