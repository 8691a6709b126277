"""Finds the agents that the user is logged in to, by the signs that a login leaves. No credential is read."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from treering.service.base.agent_folders import agent_folder, claude_state_file


class _Signs(NamedTuple):
    """Where an agent may have a login."""

    key_variables: tuple[str, ...]
    files: tuple[str, ...]  # in its folder


# In the order in which they are offered: the first two can be run without any tool.
_SIGNS = {
    "claude": _Signs(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX"),
        (".credentials.json",),
    ),
    "pi": _Signs((), ("auth.json", "models.json")),
    "codex": _Signs(("CODEX_API_KEY",), ("auth.json",)),
    "gemini": _Signs(("GEMINI_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"), ("oauth_creds.json", "google_accounts.json")),
}
DISTILLERS = tuple(_SIGNS)
_EMPTY_BYTES = len("{}\r\n")


class Login(NamedTuple):
    """An agent that can be asked."""

    agent: str
    key_variable: str  # set if calls are billed to the key in this variable, and not to an account's plan


def find_login(agent: str) -> Login | None:
    """Returns how an agent is logged in, or None if it is not installed or shows no sign of a login."""
    if agent not in _SIGNS or not shutil.which(agent):
        return None
    signs = _SIGNS[agent]
    variable = next(filter(os.environ.get, signs.key_variables), "")
    has_file = any(_has_content(agent_folder(agent) / name) for name in signs.files)
    return Login(agent, variable) if variable or has_file or (agent == "claude" and _has_claude_account()) else None


def _has_content(file: Path) -> bool:
    try:
        return file.stat().st_size > _EMPTY_BYTES
    except OSError:
        return False


def _has_claude_account() -> bool:
    """On macOS the login itself is in the keychain, and only the account's name is in a file."""
    try:
        return "CLAUDE_CODE_OAUTH_TOKEN" in os.environ or b'"oauthAccount"' in claude_state_file().read_bytes()
    except OSError:
        return False
