"""pi."""

from __future__ import annotations

from pathlib import Path

from treering.service.base.agent_context import AgentContext
from treering.service.base.agent_folders import agent_folder
from treering.service.hooks.agents.adapter import Adapter, Entry, Script, Server


class Pi(Adapter):
    """It has no hooks. Our extension sends Claude Code's JSON, and gets the pack from `treering compress`."""

    title = "pi"
    programs = ("pi",)
    edit_tools = "edit|write"
    next_step = "Start a new session, or type /reload."
    shared_servers = ".pi/mcp.json"
    context = AgentContext(repository_files=r"AGENTS\.md", home_files=r".*/\.pi/agent/AGENTS\.md")

    def folder(self) -> Path:
        return agent_folder("pi")

    def entries(self) -> list[Entry]:
        return [
            Script(self.folder() / "extensions" / "treering.js", Path(__file__).with_name("pi_extension.js")),
            # Otherwise the model is not told of the tools.
            Server(self.folder() / "mcp.json", options={"exposure": "direct"}),
        ]


ADAPTER = Pi()
