"""Gemini CLI."""

from __future__ import annotations

import os
from pathlib import Path

from treering.service.base.agent_folders import agent_folder
from treering.service.hooks.agents.adapter import Adapter, Entry, Hooks, Payload, Server
from treering.service.hooks.transcript_file import head_of

_EVENTS = {
    "SessionStart": "SessionStart",
    "BeforeAgent": "UserPromptSubmit",
    "AfterAgent": "Stop",
    "PreCompress": "PreCompact",
    "SessionEnd": "SessionEnd",
}


class Gemini(Adapter):
    """It takes context only after a tool has run, and wants JSON even when there is nothing to add."""

    title = "Gemini CLI"
    programs = ("gemini",)
    edit_tools = "write_file|replace"
    shared_servers = ".gemini/settings.json"
    event_names = _EVENTS | {"AfterTool": "PostToolUse"}

    def folder(self) -> Path:
        return agent_folder("gemini")

    def entries(self) -> list[Entry]:
        settings = self.folder() / "settings.json"
        return [
            # Without `trust` it asks before each call, and `gemini -p`, which cannot ask, leaves the tools out.
            Server(settings, options={"trust": True}, reference="${NAME}"),
            Hooks(settings, tuple(_EVENTS), "AfterTool", timeout_units_per_second=1000),
        ]

    def translate(self, payload: Payload) -> Payload | None:
        # It announces an automatic compression before it has decided whether one is needed.
        if payload.get("trigger") == "auto":
            return None
        # Only the transcript tells what was typed from a command's body, and it is written before the hook runs.
        if isinstance(chat := payload.get("transcript_path"), str) and _has_present_format(chat):
            return payload | {"transcript_path": os.path.abspath(chat)}
        return {"last_assistant_message": payload.get("prompt_response")} | payload | {"transcript_path": None}

    def reply(self, event: str, context: str, notice: str) -> str:
        return super().reply(event, context, notice) or "{}"


def _has_present_format(chat: str) -> bool:
    header, _, messages = head_of(chat).partition(b"\n")
    return b'"projectHash"' in header and b'"user"' in messages


ADAPTER = Gemini()
