"""Where the plugins' JavaScript lies in the installed package."""

from __future__ import annotations

from pathlib import Path

from treering.service.hooks.agents.adapter import Script

SOURCES = Path(__file__).parents[2] / "javascript"
_CLIENT = ("command.js", "connection.js", "error.js", "index.js", "transport.js")


def client_scripts(folder: Path) -> list[Script]:
    """Returns the entries that copy the JavaScript client to where a plugin in `folder` imports it from."""
    return [Script(folder / "treering-client" / name, SOURCES / "treering-client" / name) for name in _CLIENT]
