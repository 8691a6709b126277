"""Claude Code."""

from __future__ import annotations

import os
from pathlib import Path

from treering.service.base.agent_context import AgentContext
from treering.service.base.agent_folders import agent_folder, claude_state_file
from treering.service.hooks.agents.adapter import CLAUDE_EVENTS, Adapter, Entry, Hooks, Payload, ReadSettings, Server

_PLUGIN = "treering@treering"


class Claude(Adapter):
    """Other agents run the hooks in its settings too. They have hooks of their own, so those calls are ignored."""

    title = "Claude Code"
    programs = ("claude",)
    edit_tools = "Edit|Write|MultiEdit|NotebookEdit"
    shared_servers = ".mcp.json"
    context = AgentContext(
        repository_files=r"(?:.*/)?(?:CLAUDE(?:\.local)?\.md|\.claude/rules/.*)",
        home_files=r".*/\.claude/(?:CLAUDE\.md|rules/.*|projects/[^/]+/memory/MEMORY\.md)",
        follows_imports=True,
    )

    def folder(self) -> Path:
        return agent_folder("claude")

    def entries(self) -> list[Entry]:
        return [
            Hooks(self.folder() / "settings.json", CLAUDE_EVENTS, "PreToolUse"),
            Server(claude_state_file(), options={"type": "stdio"}),
        ]

    def obstacle(self, read: ReadSettings) -> str:
        settings = self.folder() / "settings.json"
        return (
            f"its hooks are off. Remove `disableAllHooks` from {settings}." if read(settings, "disableAllHooks") else ""
        )

    def plugin_command(self, read: ReadSettings) -> list[str]:
        is_enabled = read(self.folder() / "settings.json", "enabledPlugins", _PLUGIN)
        copies = read(self.folder() / "plugins" / "installed_plugins.json", "plugins", _PLUGIN) if is_enabled else None
        return ["sh", f"{copies[0]['installPath']}/treering.sh"] if copies else []

    def translate(self, payload: Payload) -> Payload | None:
        return None if "cursor_version" in payload or _is_copilots(payload) else payload


def _is_copilots(payload: Payload) -> bool:
    """Copilot adds a `timestamp`. Its variables alone do not tell, since Claude Code may run in its terminal."""
    if "timestamp" not in payload or os.environ.get("CLAUDE_CODE_SESSION_ID", "") == payload.get("session_id"):
        return False
    return any(name.startswith(("COPILOT_CLI", "VSCODE_")) for name in os.environ)


ADAPTER = Claude()
