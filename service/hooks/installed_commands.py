"""Reads back the commands that an agent's settings really hold for Treering."""

from __future__ import annotations

import json
import re
import shlex
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from treering.service.hooks.agents import adapter_of
from treering.service.hooks.agents.adapter import Hooks, Script, Server
from treering.service.hooks.entries import is_our_hook
from treering.service.hooks.invocation import NAME
from treering.service.hooks.jsonc import Document
from treering.service.hooks.settings_file import read_text

# A script holds the command's words as a JSON list.
_WORDS = re.compile(r"(?m)^const COMMAND = (\[.*\]);")


class InstalledCommands(NamedTuple):
    """What an agent runs to reach Treering."""

    hooks: list[str]
    """Shell commands, each once."""
    servers: list[tuple[list[str], dict[str, str]]]
    """The words and variables of each MCP server that it starts."""


def installed_commands(agent: str) -> InstalledCommands:
    """Returns the commands in an agent's settings. Raises `OSError` or `ValueError` if a file cannot be read."""
    hooks: list[str] = []
    servers: list[tuple[list[str], dict[str, str]]] = []
    for entry in adapter_of(agent).entries():
        if isinstance(entry, Hooks):
            hooks += _our_hooks(read_settings(entry.path, "hooks"))
        elif isinstance(entry, Script) and (words := _WORDS.search(read_text(entry.path))):
            hooks.append(shlex.join([*json.loads(words[1]), "hook", agent]))
        elif isinstance(entry, Server) and (command := read_settings(entry.path, entry.key, NAME, "command")):
            arguments = read_settings(entry.path, entry.key, NAME, "args") or []
            variables = read_settings(entry.path, entry.key, NAME, entry.env_key) or {}
            # What a reference names is in the environment already.
            literal = {name: str(value) for name, value in dict(variables).items() if "${" not in str(value)}
            servers.append(([*map(str, command if isinstance(command, list) else [command, *arguments])], literal))
    return InstalledCommands(list(dict.fromkeys(hooks)), servers)


def read_settings(path: Path, *keys: str) -> Any:
    """Returns the value under these keys in a JSON or TOML file, or None if there is none."""
    text = read_text(path)
    found = tomllib.loads(text) if path.suffix == ".toml" else Document(text).value
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _our_hooks(settings: Any) -> list[str]:
    if is_our_hook(settings):
        return [settings["command"]]
    parts = settings.values() if isinstance(settings, dict) else settings if isinstance(settings, list) else ()
    return [command for part in parts for command in _our_hooks(part)]
