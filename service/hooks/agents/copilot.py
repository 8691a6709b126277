"""GitHub Copilot, as a command and in VS Code."""

from __future__ import annotations

import json
import os
from pathlib import Path

from treering.service.base.agent_context import AgentContext
from treering.service.hooks.agents.adapter import CLAUDE_EVENTS, Adapter, Entry, Hooks, Payload, ReadSettings, Server

# Where VS Code keeps its data below the home folder: on Linux, on macOS, on Windows.
_APPLICATION_FOLDERS = (".config", "Library/Application Support", "AppData/Roaming")


class Copilot(Adapter):
    """Both run the hooks in its folder, and each has its own list of MCP servers."""

    title = "GitHub Copilot"
    programs = ("copilot", "code")
    # The command gives its tools Claude Code's names. The rest are VS Code's.
    edit_tools = (
        "Edit|Write|apply_patch|create_file|insert_edit_into_file|replace_string_in_file|multi_replace_string_in_file"
    )
    next_step = "Start a new session. VS Code asks once whether to trust the MCP server."
    shared_servers = ".mcp.json"
    shows_notices = "COPILOT_CLI" not in os.environ  # the command drops them, so they wait for another agent
    context = AgentContext(
        repository_files=r"(?:AGENTS|CLAUDE)\.md|\.github/copilot-instructions\.md",
        home_files=r".*/\.copilot/copilot-instructions\.md",
    )

    def folder(self) -> Path:
        return Path(os.environ.get("COPILOT_HOME") or Path.home() / ".copilot").expanduser().absolute()

    def entries(self) -> list[Entry]:
        editors = [f"{parent}/{name}" for parent in _APPLICATION_FOLDERS for name in ("Code", "Code - Insiders")]
        users = [Path.home() / editor / "User" for editor in (*editors, ".vscode-server/data")]
        hooks = self.folder() / "hooks" / "treering.json"
        return [
            # After the edit, since a `PreToolUse` hook that cannot be started denies the tool.
            Hooks(hooks, CLAUDE_EVENTS, "PostToolUse", is_flat=True, timeout_key="timeoutSec"),
            Server(self.folder() / "mcp-config.json", options={"type": "stdio", "tools": ["*"]}, reference="${NAME}"),
            *(Server(user / "mcp.json", "servers", {"type": "stdio"}) for user in users if user.is_dir()),
        ]

    def obstacle(self, read: ReadSettings) -> str:
        settings = self.folder() / "settings.json"
        is_off = read(settings, "disableAllHooks")
        return f"its hooks are off. Remove `disableAllHooks` from {settings}." if is_off else ""

    def translate(self, payload: Payload) -> Payload:
        session = payload.get("parent_agent_id") or payload.get("session_id")
        # The command names its transcript only when a turn ends.
        state = self.folder() / "session-state" / str(session)
        transcript = payload.get("transcript_path") or (str(state / "events.jsonl") if os.path.isdir(state) else None)
        edit = _as_claudes_edit(payload.get("tool_input"))
        return payload | {"session_id": session, "transcript_path": transcript, "tool_input": edit}

    def reply(self, event: str, context: str, notice: str) -> str:
        """The command reads the context at the top, and VS Code where Claude Code does."""
        reply = super().reply(event, context, notice)
        return json.dumps(json.loads(reply) | {"additionalContext": context}) if context else reply


def _as_claudes_edit(given: object) -> Payload:
    if not isinstance(given, dict):
        return {"command": given}  # a patch
    several = given.get("replacements")
    first = several[0] if isinstance(several, list) and several and isinstance(several[0], dict) else given
    return {
        "file_path": first.get("filePath") or given.get("path"),
        "command": given.get("input") or given.get("patch"),
    }


ADAPTER = Copilot()
