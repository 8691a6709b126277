"""One adapter for each coding agent. A hook imports only its own agent's."""

from __future__ import annotations

from importlib import import_module

from treering.service.base.agent_context import AgentContext
from treering.service.hooks.agents.adapter import Adapter

# Each is a module here with an `ADAPTER`.
AGENTS = ("claude", "codex", "copilot", "cursor", "gemini", "openclaw", "opencode", "pi")


def adapter_of(agent: str) -> Adapter:
    """Returns the adapter of one of `AGENTS`."""
    adapter: Adapter = import_module(f"{__name__}.{agent}").ADAPTER
    return adapter


def context_of(agent: str | None) -> AgentContext:
    """Returns what the agent with this name, which may be any caller's, has in its context by itself."""
    name = (agent or "").lower()
    return adapter_of(name).context if name in AGENTS else AgentContext()
