"""Cursor."""

from __future__ import annotations

import json
from pathlib import Path

from treering.service.base.agent_context import AgentContext
from treering.service.hooks.agents.adapter import Adapter, Entry, Hooks, Payload, Server

_EVENTS = {
    "sessionStart": "SessionStart",
    "beforeSubmitPrompt": "UserPromptSubmit",
    "afterAgentResponse": "Stop",
    "sessionEnd": "SessionEnd",
}


class Cursor(Adapter):
    """Its transcripts are not read, and it wants JSON even when there is nothing to add."""

    title = "Cursor"
    programs = ("cursor", "cursor-agent")
    edit_tools = "Write"
    next_step = "Restart Cursor."
    shared_servers = ".cursor/mcp.json"
    event_names = _EVENTS
    shows_notices = False  # only when a hook blocks the prompt
    context = AgentContext(repository_files=r"(?:.*/)?(?:AGENTS\.md|\.cursor/rules/.*)|\.cursorrules")

    def folder(self) -> Path:
        return Path.home() / ".cursor"

    def entries(self) -> list[Entry]:
        return [
            Hooks(self.folder() / "hooks.json", tuple(_EVENTS), "postToolUse", is_flat=True),
            Server(self.folder() / "mcp.json", reference="${env:NAME}"),
        ]

    def translate(self, payload: Payload) -> Payload | None:
        roots = payload.get("workspace_roots")
        return (
            {"last_assistant_message": payload.get("text")}
            | payload
            | {
                "cwd": payload.get("cwd") or (roots[0] if isinstance(roots, list) and roots else None),
                "session_id": payload.get("conversation_id") or payload.get("session_id"),
                "transcript_path": None,
            }
        )

    def reply(self, event: str, context: str, notice: str) -> str:
        fields: dict[str, object] = {"continue": True} if event == "beforeSubmitPrompt" else {}
        return json.dumps(fields | ({"additional_context": context} if context else {}))


ADAPTER = Cursor()
