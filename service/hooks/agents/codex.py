"""Codex."""

from __future__ import annotations

from pathlib import Path

from treering.service.base.agent_context import AgentContext
from treering.service.base.agent_folders import agent_folder
from treering.service.hooks.agents.adapter import CLAUDE_EVENTS, Adapter, Entry, Hooks, ReadSettings, Server


class Codex(Adapter):
    """Its hooks are Claude Code's, but it refuses a reply with a key that it does not know."""

    title = "Codex"
    programs = ("codex",)
    edit_tools = "apply_patch"
    next_step = "Start Codex, type /hooks and trust Treering's hooks: it skips new or changed hooks until you do."
    shared_servers = ".codex/config.toml"
    context = AgentContext(
        repository_files=r"AGENTS(?:\.override)?\.md", home_files=r".*/\.codex/AGENTS(?:\.override)?\.md"
    )

    def folder(self) -> Path:
        return agent_folder("codex")

    def entries(self) -> list[Entry]:
        return [
            Hooks(self.folder() / "hooks.json", CLAUDE_EVENTS, "PreToolUse"),
            Server(self.folder() / "config.toml", "mcp_servers", {"startup_timeout_sec": 30}, names_key="env_vars"),
        ]

    def obstacle(self, read: ReadSettings) -> str:
        """It notes each trusted hook by its file and place. Whether one has changed since, only it can tell."""
        settings = self.folder() / "config.toml"
        if read(settings, "features", "hooks") is False:
            return f"its hooks are off. Remove `hooks = false` from {settings}."
        if not any("hooks.json:session_start" in place for place in read(settings, "hooks", "state") or ()):
            return "it skips our hooks until you trust them. Start Codex, and type /hooks."
        return ""


ADAPTER = Codex()
