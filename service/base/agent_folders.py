"""Where each coding agent keeps its settings and its login."""

from __future__ import annotations

import os
from pathlib import Path

# The variable that moves the folder, its default below the home folder, and what the agent appends to either.
_PLACES = {
    "claude": ("CLAUDE_CONFIG_DIR", ".claude", ""),
    "codex": ("CODEX_HOME", ".codex", ""),
    "gemini": ("GEMINI_CLI_HOME", "", ".gemini"),
    "pi": ("PI_CODING_AGENT_DIR", ".pi/agent", ""),
}


def agent_folder(agent: str) -> Path:
    """Returns the folder of `claude`, `codex`, `gemini` or `pi`, whether or not it exists."""
    variable, default, below = _PLACES[agent]
    return Path(os.environ.get(variable) or Path.home() / default).expanduser().absolute() / below


def claude_state_file() -> Path:
    """Returns the file with Claude Code's account and MCP servers, which by default lies beside its folder."""
    return (agent_folder("claude") if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
