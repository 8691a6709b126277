"""Codex."""

from __future__ import annotations

from pathlib import Path

from treering.service.base.agent_folders import agent_folder
from treering.service.hooks.agents.adapter import CLAUDE_EVENTS, Adapter, Entry, Hooks, Server


class Codex(Adapter):
    """Its hooks are Claude Code's, but it refuses a reply with a key that it does not know."""

    title = "Codex"
    programs = ("codex",)
    edit_tools = "apply_patch"
    next_step = "Start Codex, type /hooks and trust Treering's hooks: it skips new or changed hooks until you do."
    shared_servers = ".codex/config.toml"

    def folder(self) -> Path:
        return agent_folder("codex")

    def entries(self) -> list[Entry]:
        return [
            Hooks(self.folder() / "hooks.json", CLAUDE_EVENTS, "PreToolUse"),
            Server(self.folder() / "config.toml", "mcp_servers", {"startup_timeout_sec": 30}, names_key="env_vars"),
        ]


ADAPTER = Codex()
