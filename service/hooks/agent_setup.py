"""Where each agent keeps its settings, and what Treering needs in them."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from treering.service.base.agent_folders import agent_folder, claude_state_file
from treering.service.hooks.entries import (
    NAME,
    Invocation,
    Table,
    forward_variable_names,
    forward_variable_references,
    json_rewrite,
    set_hooks,
    set_server,
    toml_rewrite,
)
from treering.service.hooks.payloads import EDIT_TOOLS
from treering.service.hooks.settings_file import FileChange, plan_change

_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd")
_GEMINI_EVENTS = ("SessionStart", "BeforeAgent", "AfterAgent", "PreCompress", "SessionEnd")
_CURSOR_EVENTS = ("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "sessionEnd")
# Gemini CLI and Cursor take context only after a tool has run.
_EDIT_EVENTS = {"claude": "PreToolUse", "codex": "PreToolUse", "cursor": "postToolUse", "gemini": "AfterTool"}
# Only a backstop, since a hook ends by itself within two. Agents allow a session's end the least time.
_TIMEOUT_SECONDS, _END_TIMEOUT_SECONDS = 10, 3
_MCP_START_SECONDS = 30

Changes = list[FileChange | None]


class AgentSetup(NamedTuple):
    """How to find one coding agent on this machine, and how to add Treering to its settings."""

    title: str
    programs: tuple[str, ...]
    folder: Callable[[], Path]
    planner: Callable[[Path, Invocation | None], Changes]
    next_step: str

    def is_installed(self) -> bool:
        """Whether the agent's settings folder or one of its programs is there."""
        return self.folder().is_dir() or any(shutil.which(program) for program in self.programs)

    def changes(self, invocation: Invocation | None) -> list[FileChange]:
        """Plans the changes that add Treering, or with None remove it. If one file is refused, none is planned."""
        return [change for change in self.planner(self.folder(), invocation) if change]


def _claude(folder: Path, invocation: Invocation | None) -> Changes:
    return [
        plan_change(
            folder / "settings.json", json_rewrite(lambda s: set_hooks(s, _handlers("claude", _EVENTS, invocation)))
        ),
        plan_change(claude_state_file(), json_rewrite(lambda s: set_server(s, "mcpServers", invocation, type="stdio"))),
    ]


def _codex(folder: Path, invocation: Invocation | None) -> Changes:
    def server(settings: Table) -> None:
        set_server(settings, "mcp_servers", invocation, startup_timeout_sec=_MCP_START_SECONDS)
        forward_variable_names(settings, "mcp_servers", invocation)

    return [
        plan_change(
            folder / "hooks.json", json_rewrite(lambda s: set_hooks(s, _handlers("codex", _EVENTS, invocation)))
        ),
        plan_change(folder / "config.toml", toml_rewrite("mcp_servers", server)),
    ]


def _cursor(folder: Path, invocation: Invocation | None) -> Changes:
    def hooks(settings: Table) -> None:
        if invocation:
            settings.setdefault("version", 1)
        set_hooks(settings, _handlers("cursor", _CURSOR_EVENTS, invocation), grouped=False)

    def server(settings: Table) -> None:
        set_server(settings, "mcpServers", invocation)
        forward_variable_references(settings, "mcpServers", invocation, "${{env:{}}}")

    return [
        plan_change(folder / "hooks.json", json_rewrite(hooks)),
        plan_change(folder / "mcp.json", json_rewrite(server)),
    ]


def _gemini(folder: Path, invocation: Invocation | None) -> Changes:
    def both(settings: Table) -> None:
        set_server(settings, "mcpServers", invocation)
        forward_variable_references(settings, "mcpServers", invocation, "${{{}}}")
        set_hooks(settings, _handlers("gemini", _GEMINI_EVENTS, invocation, per_second=1000))

    return [plan_change(folder / "settings.json", json_rewrite(both))]


def _pi(folder: Path, invocation: Invocation | None) -> Changes:
    source = ""
    if invocation:
        template = Path(__file__).with_name("pi_extension.js").read_text(encoding="utf-8")
        source = template.replace("__TREERING_COMMAND__", json.dumps(invocation.words()))
    return [
        plan_change(folder / "extensions" / f"{NAME}.js", lambda text: (source, not source), ours=True),
        plan_change(folder / "mcp.json", json_rewrite(lambda s: set_server(s, "mcpServers", invocation))),
    ]


def _handlers(
    agent: str, events: tuple[str, ...], invocation: Invocation | None, per_second: int = 1
) -> dict[str, Table]:
    if invocation is None:
        return {}
    handlers: dict[str, Table] = {
        event: {
            "type": "command",
            "command": invocation.hook(agent),
            "timeout": per_second * (_END_TIMEOUT_SECONDS if event.lower() == "sessionend" else _TIMEOUT_SECONDS),
        }
        for event in (*events, _EDIT_EVENTS[agent])
    }
    handlers[_EDIT_EVENTS[agent]]["matcher"] = EDIT_TOOLS[agent]
    return handlers


AGENTS = {
    "claude": AgentSetup(
        "Claude Code",
        ("claude",),
        lambda: agent_folder("claude"),
        _claude,
        "Start a new session.",
    ),
    "codex": AgentSetup(
        "Codex",
        ("codex",),
        lambda: agent_folder("codex"),
        _codex,
        "Start Codex, type /hooks and trust Treering's hooks: it skips new or changed hooks until you do.",
    ),
    "cursor": AgentSetup(
        "Cursor",
        ("cursor", "cursor-agent"),
        lambda: Path.home() / ".cursor",
        _cursor,
        "Restart Cursor. Its hooks cannot add to a prompt, so after the start it recalls through MCP.",
    ),
    "gemini": AgentSetup(
        "Gemini CLI",
        ("gemini",),
        lambda: agent_folder("gemini"),
        _gemini,
        "Start a new session.",
    ),
    "pi": AgentSetup(
        "pi",
        ("pi",),
        lambda: agent_folder("pi"),
        _pi,
        "Start a new session, or type /reload.",
    ),
}
