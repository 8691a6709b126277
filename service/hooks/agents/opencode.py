"""OpenCode."""

from __future__ import annotations

import os
from pathlib import Path

from treering.service.base.agent_context import AgentContext
from treering.service.hooks.agents.adapter import Adapter, Entry, Script, Server
from treering.service.hooks.agents.javascript import SOURCES, client_scripts


class OpenCode(Adapter):
    """It has no hooks. Our plugin sends Claude Code's JSON."""

    title = "OpenCode"
    programs = ("opencode",)
    edit_tools = "edit|write|apply_patch"
    next_step = "Restart OpenCode."
    shared_servers = "opencode.json"
    context = AgentContext(repository_files=r"(?:.*/)?AGENTS\.md", home_files=r".*/opencode/AGENTS\.md")

    def folder(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config").absolute() / "opencode"

    def entries(self) -> list[Entry]:
        plugins = self.folder() / "plugins"
        # It merges this file with `opencode.jsonc`, so the entry stays in one place whichever the user makes later.
        settings = self.folder() / "opencode.json"
        return [
            *client_scripts(plugins),
            Script(plugins / "treering.js", SOURCES / "opencode.js"),
            Server(settings, "mcp", {"type": "local"}, env_key="environment", has_args=False),
        ]


ADAPTER = OpenCode()
