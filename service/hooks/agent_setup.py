"""Turns an adapter's entries into changes to the agent's settings files."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from treering.service.hooks.agents import adapter_of
from treering.service.hooks.agents.adapter import Edit, Entry, Hooks, Script, Server
from treering.service.hooks.entries import Table, json_rewrite, set_hooks, set_server, toml_rewrite
from treering.service.hooks.invocation import Invocation
from treering.service.hooks.settings_file import FileChange, plan_change

# Only a backstop, since a hook ends by itself within two. Agents allow a session's end the least time.
_TIMEOUT_SECONDS, _END_TIMEOUT_SECONDS = 10, 3
COMMAND_PLACEHOLDER = "__TREERING_COMMAND__"


def is_installed(agent: str) -> bool:
    """Whether the agent's settings folder or one of its programs is there."""
    adapter = adapter_of(agent)
    return adapter.folder().is_dir() or any(shutil.which(program) for program in adapter.programs)


def changes(agent: str, invocation: Invocation | None) -> list[FileChange]:
    """Plans the changes that add Treering, or with None remove it. If one file is refused, none is planned."""
    by_file: dict[Path, list[Entry]] = {}
    for entry in adapter_of(agent).entries():
        by_file.setdefault(entry.path, []).append(entry)
    return [change for entries in by_file.values() if (change := _plan(agent, entries, invocation))]


def remove_empty_folders(agent: str) -> None:
    """Removes the agent's folders that held only our files. An empty one would count as a sign of an install."""
    adapter = adapter_of(agent)
    # An agent may refuse to start without a folder that a variable names.
    named = {Path(value) for value in os.environ.values()}
    folders = {folder for entry in adapter.entries() for folder in entry.path.parents} - named
    for folder in sorted(folders, reverse=True):
        if folder.is_relative_to(adapter.folder()):
            with suppress(OSError):  # it still has files
                folder.rmdir()


def _plan(agent: str, entries: list[Entry], invocation: Invocation | None) -> FileChange | None:
    first = entries[0]
    if isinstance(first, Script):
        source = ""
        if invocation:
            source = first.source.read_text("utf-8").replace(COMMAND_PLACEHOLDER, json.dumps(invocation.words()))
        return plan_change(first.path, lambda _: (source, not source), ours=True)

    def edit(settings: Table) -> None:
        for entry in entries:
            if isinstance(entry, Hooks):
                if invocation and entry.is_flat:
                    settings.setdefault("version", 1)
                handlers = _handlers(agent, entry, invocation) if invocation else {}
                set_hooks(settings, handlers, grouped=not entry.is_flat)
            elif isinstance(entry, Server):
                set_server(settings, entry, invocation)
            elif isinstance(entry, Edit):
                entry.apply(settings, invocation is not None)

    if isinstance(first, Server) and first.path.suffix == ".toml":
        return plan_change(first.path, toml_rewrite(first.key, edit))
    return plan_change(first.path, json_rewrite(edit))


def _handlers(agent: str, hooks: Hooks, invocation: Invocation) -> dict[str, Table]:
    handlers: dict[str, Table] = {}
    for event in (*hooks.events, hooks.edit_event):
        seconds = _END_TIMEOUT_SECONDS if event.lower() == "sessionend" else _TIMEOUT_SECONDS
        timeout = {hooks.timeout_key: seconds * hooks.timeout_units_per_second}
        handlers[event] = {"type": "command", "command": invocation.hook(agent), **timeout}
    handlers[hooks.edit_event]["matcher"] = adapter_of(agent).edit_tools
    return handlers
