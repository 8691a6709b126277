"""Gemini CLI."""

from __future__ import annotations

import os
import re
from pathlib import Path

from treering.service.base.agent_context import AgentContext
from treering.service.base.agent_folders import agent_folder
from treering.service.hooks.agents.adapter import Adapter, Entry, Hooks, Payload, ReadSettings, Server
from treering.service.hooks.transcript_file import head_of

_EVENTS = {
    "SessionStart": "SessionStart",
    "BeforeAgent": "UserPromptSubmit",
    "AfterAgent": "Stop",
    "PreCompress": "PreCompact",
    "SessionEnd": "SessionEnd",
}
_ON_BRACKETS = "In these notes, &lt; stands for the less-than sign and &gt; for the greater-than sign."


class Gemini(Adapter):
    """It takes context only after a tool has run, and wants JSON even when there is nothing to add."""

    title = "Gemini CLI"
    programs = ("gemini",)
    edit_tools = "write_file|replace"
    shared_servers = ".gemini/settings.json"
    event_names = _EVENTS | {"AfterTool": "PostToolUse"}
    context = AgentContext(
        repository_files=r"(?:.*/)?GEMINI\.md", home_files=r".*/\.gemini/GEMINI\.md", follows_imports=True
    )

    def folder(self) -> Path:
        return agent_folder("gemini")

    def entries(self) -> list[Entry]:
        settings = self.folder() / "settings.json"
        return [
            # Without `trust` it asks before each call, and `gemini -p`, which cannot ask, leaves the tools out.
            Server(settings, options={"trust": True}, reference="${NAME}"),
            Hooks(settings, tuple(_EVENTS), "AfterTool", timeout_units_per_second=1000),
        ]

    def obstacle(self, read: ReadSettings) -> str:
        settings = self.folder() / "settings.json"
        is_off = read(settings, "hooksConfig", "enabled") is False
        return f"its hooks are off. Set `hooksConfig.enabled` in {settings}." if is_off else ""

    def translate(self, payload: Payload) -> Payload | None:
        # It announces an automatic compression before it has decided whether one is needed.
        if payload.get("trigger") == "auto":
            return None
        # `gemini -p` puts what the hooks gave at the start before the prompt.
        if isinstance(prompt := payload.get("prompt"), str):
            payload = payload | {"prompt": re.sub(r"(?s)\A<hook_context>.*?</hook_context>\s*", "", prompt)}
        # Only the transcript tells what was typed from a command's body, and it is written before the hook runs.
        if isinstance(chat := payload.get("transcript_path"), str) and _has_present_format(chat):
            return payload | {"transcript_path": os.path.abspath(chat)}
        return {"last_assistant_message": payload.get("prompt_response")} | payload | {"transcript_path": None}

    def reply(self, event: str, context: str, notice: str) -> str:
        """It escapes angle brackets, so a text that has any, as code does, is followed by how to read them."""
        text, _, closing_mark = context.rpartition("\n")
        if re.search("[<>]", text.partition("\n")[2]):
            context = f"{text}\n\n{_ON_BRACKETS}\n{closing_mark}"
        return super().reply(event, context, notice) or "{}"


def _has_present_format(chat: str) -> bool:
    header, _, messages = head_of(chat).partition(b"\n")
    return b'"projectHash"' in header and b'"user"' in messages


ADAPTER = Gemini()
