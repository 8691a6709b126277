"""Claude Code."""

from __future__ import annotations

from pathlib import Path

from treering.service.base.agent_folders import agent_folder, claude_state_file
from treering.service.hooks.agents.adapter import CLAUDE_EVENTS, Adapter, Entry, Hooks, Payload, Server


class Claude(Adapter):
    """Other agents run the hooks in its settings too. They have hooks of their own, so those calls are ignored."""

    title = "Claude Code"
    programs = ("claude",)
    edit_tools = "Edit|Write|MultiEdit|NotebookEdit"
    shared_servers = ".mcp.json"

    def folder(self) -> Path:
        return agent_folder("claude")

    def entries(self) -> list[Entry]:
        return [
            Hooks(self.folder() / "settings.json", CLAUDE_EVENTS, "PreToolUse"),
            Server(claude_state_file(), options={"type": "stdio"}),
        ]

    def translate(self, payload: Payload) -> Payload | None:
        return None if "cursor_version" in payload else payload


ADAPTER = Claude()
