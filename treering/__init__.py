"""Treering: the memory that coding agents share across sessions and projects."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treering.service.client.api import Client
    from treering.service.client.async_api import AsyncClient

__all__ = ["AsyncClient", "Client", "__version__"]
__version__ = "0.4.0"


def __getattr__(name: str) -> "type[Client | AsyncClient]":
    # The client brings in pydantic, which the command line must not wait for.
    if name == "Client":
        from treering.service.client.api import Client

        return Client
    if name == "AsyncClient":
        from treering.service.client.async_api import AsyncClient

        return AsyncClient
    raise AttributeError(f"module 'treering' has no attribute {name!r}")
