"""OpenClaw."""

from __future__ import annotations

import os
import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from treering.service.base.agent_context import AgentContext
from treering.service.hooks.agents.adapter import Adapter, Edit, Entry, Payload, ReadSettings, Script
from treering.service.hooks.agents.javascript import SOURCES, client_scripts

_ID = "treering"
# The manifests are last, so that a running Gateway finds the plugin only when it is whole.
_FILES = (
    "openclaw.js",
    "openclaw_ended.js",
    "openclaw_tools.js",
    "openclaw_workspace.js",
    "package.json",
    "openclaw.plugin.json",
)
# What OpenClaw may put into a prompt: facts about the chat, quoted messages, and text from outside.
_ADDED = (
    r"(?ms)^[^\n]*⟦openclaw:ctx⟧\n```json\n.*?\n```"
    r"|<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)"
    r"|<<<EXTERNAL_UNTRUSTED_CONTENT.*?(?:<<<END_EXTERNAL_UNTRUSTED_CONTENT[^>]*>>>|\Z)"
)


class OpenClaw(Adapter):
    """Our plugin takes its memory slot, and sends Claude Code's JSON for the owner's turns."""

    title = "OpenClaw"
    programs = ("openclaw",)
    edit_tools = ""
    next_step = "Run `openclaw gateway restart`. In chat apps, only who is in `commands.ownerAllowFrom` has the memory."
    shows_notices = False
    context = AgentContext(
        repository_files=r"(?:AGENTS|BOOTSTRAP|IDENTITY|MEMORY|SOUL|USER)\.md",
        keeps_injections=False,
        reuses_session_ids=True,
    )

    def folder(self) -> Path:
        home = Path(os.environ.get("OPENCLAW_HOME") or Path.home())
        profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
        name = ".openclaw" if profile.lower() in ("", "default") else f".openclaw-{profile}"
        return Path(os.environ.get("OPENCLAW_STATE_DIR") or home / name).expanduser().absolute()

    def entries(self) -> list[Entry]:
        plugin = self.folder() / "extensions" / _ID
        return [
            *client_scripts(plugin),
            *(Script(plugin / name, SOURCES / name) for name in _FILES),
            Edit(self._settings(), _set_plugin),
        ]

    def obstacle(self, read: ReadSettings) -> str:
        settings = self._settings()
        if read(settings, "plugins", "enabled") is False or _ID in (read(settings, "plugins", "deny") or ()):
            return f"it loads no plugin of ours. See `plugins.enabled` and `plugins.deny` in {settings}."
        if read(settings, "plugins", "entries", _ID, "hooks", "allowPromptInjection") is False:
            return f"our plugin may add nothing to a prompt. Remove `allowPromptInjection` from {settings}."
        if read(settings, "hooks", "internal", "enabled") is False:
            return f"it shows the model outdated lines of MEMORY.md. Remove `hooks.internal.enabled` from {settings}."
        wanted = {"plugins": read(settings, "plugins") or {}}
        _set_plugin(wanted, True)
        is_set = wanted["plugins"] == read(settings, "plugins")
        return "" if is_set else "our plugin is not its memory plugin, or is held back. Run `treering setup openclaw`."

    def _settings(self) -> Path:
        return Path(os.environ.get("OPENCLAW_CONFIG_PATH") or self.folder() / "openclaw.json").expanduser().absolute()

    def translate(self, payload: Payload) -> Payload:
        prompt = payload.get("prompt")
        return payload | {"prompt": re.sub(_ADDED, "", prompt).strip()} if isinstance(prompt, str) else payload


def _set_plugin(settings: MutableMapping[str, Any], is_wanted: bool) -> None:
    """Gives Treering the memory slot, or gives that back to the plugin which had it."""
    plugins = _table(settings, "plugins")
    slots, entries, allowed = _table(plugins, "slots"), _table(plugins, "entries"), plugins.get("allow") or []
    if not isinstance(allowed, list):
        raise ValueError("`plugins.allow` is not a list")
    if is_wanted:
        entry = _table(entries, _ID)
        entry["enabled"] = True
        # Without this, a plugin that is not OpenClaw's own is never told of a turn.
        _table(entry, "hooks")["allowConversationAccess"] = True
        # While dreaming is on, OpenClaw's own memory plugin stays loaded, and takes the names of our tools.
        _table(_table(entry, "config"), "dreaming")["enabled"] = False
        if slots.get("memory", _ID) != _ID:
            _table(entry, "config")["replaced"] = slots["memory"]
        slots["memory"] = _ID
        if allowed and _ID not in allowed:  # an empty list allows all
            allowed.append(_ID)
        return
    replaced = _table(_table(entries, _ID), "config").get("replaced")
    del entries[_ID]
    if slots.get("memory") == _ID:
        del slots["memory"]
        slots.update({"memory": replaced} if replaced else {})
    if _ID in allowed and len(allowed) > 1:  # emptying the list would allow every plugin
        allowed.remove(_ID)
    for parent, key in ((plugins, "slots"), (plugins, "entries"), (settings, "plugins")):
        if not parent[key]:
            del parent[key]


def _table(parent: MutableMapping[str, Any], key: str) -> MutableMapping[str, Any]:
    if not isinstance(table := parent.setdefault(key, {}), MutableMapping):
        raise ValueError(f"`{key}` is not a table of settings")
    return table


ADAPTER = OpenClaw()
