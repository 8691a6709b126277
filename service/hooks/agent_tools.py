"""Finds out how an agent, and the person who uses it, can reach Treering."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

from treering.service.base.project_name import project_root
from treering.service.hooks.agents import adapter_of
from treering.service.hooks.agents.adapter import Server

_NAME = "treering"
# Claude Code's file may have megabytes, which take too long to parse.
_SERVER = rb'"treering"\s*:\s*\{\s*"(?:type|command|args|env|url|httpUrl|headers)"|(?m:^\[mcp_servers\.treering\])'


def tools_of(agent: str, cwd: str) -> Literal["mcp", "command"] | None:
    """Returns how the agent can store a memory: through the MCP server in its settings, through its shell, or not."""
    if os.environ.get("CLAUDE_PLUGIN_ROOT"):  # this is a hook of our plugin, which brings the server too
        return "mcp"
    adapter = adapter_of(agent)
    own = [entry.path for entry in adapter.entries() if isinstance(entry, Server)]
    for path in (*own, Path(project_root(cwd), adapter.shared_servers)):
        with suppress(OSError):
            if path.is_file() and re.search(_SERVER, path.read_bytes()):
                return "mcp"
    return "command" if _is_on_path() else None


def runnable(notice: str) -> str:
    """Returns a notice whose commands work as they are, even if `treering` is not on the user's PATH."""
    if not notice or _is_on_path():
        return notice
    import shlex

    script = os.path.abspath(sys.argv[0])
    program = shlex.join([script] if os.path.basename(script) == _NAME else [sys.executable, "-m", _NAME])
    return re.sub(rf"(?m){_NAME}(?= (?:undo \w+|activity|forget .*)$)", lambda _: program, notice)


def _is_on_path() -> bool:
    programs = (os.path.join(folder, _NAME) for folder in os.get_exec_path() if os.path.isabs(folder))
    return any(os.path.isfile(program) and os.access(program, os.X_OK) for program in programs)
