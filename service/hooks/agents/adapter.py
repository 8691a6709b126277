"""What an adapter says about its agent: the entries that `setup` writes, and how its hooks differ from Claude Code's.

Every hook imports this and one adapter, so they import nothing that is slow to load.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from treering.service.base.agent_context import AgentContext

Payload = dict[str, Any]
# From a settings file and some keys to the value under them, or None.
ReadSettings = Callable[..., Any]

CLAUDE_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd")


class Hooks(NamedTuple):
    """Runs `treering hook AGENT` at these events, from the table `hooks` of a JSON file."""

    path: Path
    events: tuple[str, ...]
    edit_event: str
    """One more event, which is limited to the adapter's `edit_tools`."""
    is_flat: bool = False
    """The file has a `version`, and lists an event's handlers without Claude Code's groups."""
    timeout_key: str = "timeout"
    timeout_units_per_second: int = 1


class Server(NamedTuple):
    """Registers `treering mcp` in the table `key` of a JSON or TOML file."""

    path: Path
    key: str = "mcpServers"
    options: Mapping[str, object] = {}
    """Further fields of the entry, each written unless the user has set it."""
    reference: str = ""
    """How the agent refers to a variable NAME, as in `${NAME}`, if it hands on only those that the entry names."""
    names_key: str = ""
    """Or else the field that lists the names of the variables to hand on."""
    env_key: str = "env"
    has_args: bool = True
    """False if `command` is one list, with the arguments in it."""


class Script(NamedTuple):
    """A file that is all Treering's: a copy of `source`, with the command's words for `__TREERING_COMMAND__`."""

    path: Path
    source: Path


class Edit(NamedTuple):
    """Any other change to a JSON file. Given False, `apply` takes out what it had put in."""

    path: Path
    apply: Callable[[MutableMapping[str, Any], bool], None]


Entry = Hooks | Server | Script | Edit


class Adapter:
    """One coding agent. What a subclass leaves as it is, the agent does as Claude Code does."""

    title: str
    programs: tuple[str, ...]
    """Its commands. One of them on the PATH shows that it is installed, as does its folder."""
    edit_tools: str
    """The names of its tools that change a file, joined by `|`."""
    next_step = "Start a new session."
    """What the user must do after `setup`."""
    shared_servers = ""
    """The file in a repository that may register MCP servers too."""
    event_names: ClassVar[Mapping[str, str]] = {}
    """Claude Code's name for each event that the agent calls otherwise."""
    shows_notices = True
    """Whether it shows a hook's message to the user."""
    context = AgentContext()
    """Which rules files it loads by itself, and what becomes of an injection. The service reads this too."""

    def folder(self) -> Path:
        """Returns the folder of its settings, whether or not that exists."""
        raise NotImplementedError

    def entries(self) -> list[Entry]:
        """Returns what `setup` writes."""
        raise NotImplementedError

    def obstacle(self, read: ReadSettings) -> str:
        """Says what in its settings keeps it from running our hooks and what to do about it, or returns ""."""
        return ""

    def plugin_command(self, read: ReadSettings) -> list[str]:
        """Returns the words that stand for `treering` in our plugin, if the user has installed that by other means."""
        return []

    def translate(self, payload: Payload) -> Payload | None:
        """Returns a hook's JSON with Claude Code's fields, or None if the call is to be ignored.

        `transcript_path` stays only if `service/text/transcripts/` can read that file. Without it, a turn is captured
        from `prompt` and `last_assistant_message`.
        """
        return payload

    def reply(self, event: str, context: str, notice: str) -> str:
        """Returns what the hook prints, with `context` as the text to add and `notice` as a message to the user."""
        fields: dict[str, object] = {"systemMessage": notice} if notice else {}
        if context:
            fields["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
        return json.dumps(fields) if fields else ""
