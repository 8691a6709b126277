"""Adds and removes Treering's entries in an agent's settings. The user's own entries are never touched."""

from __future__ import annotations

import copy
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit

from treering.service.base.server_url import TOKEN_VARIABLE, URL_VARIABLE, variable
from treering.service.hooks.agents import AGENTS
from treering.service.hooks.agents.adapter import Server
from treering.service.hooks.invocation import NAME, Invocation
from treering.service.hooks.jsonc import Document
from treering.service.hooks.settings_file import Rewrite

_OUR_HOOK = re.compile(rf"""(?:^|[\s/'"])treering['"]? hook (?:{"|".join(AGENTS)})\b[^;&|]*$""")
_CERTIFICATES = "SSL_CERT_FILE"
_TEAM_VARIABLES = (URL_VARIABLE, TOKEN_VARIABLE, _CERTIFICATES)

Table = MutableMapping[str, Any]


def set_server(settings: Table, form: Server, invocation: Invocation | None) -> None:
    """Writes Treering's MCP server into the settings, or removes it if `invocation` is None.

    Options that the user added to the entry stay, and so does an entry for HTTP.
    """
    servers = _table(settings, form.key)
    if invocation is None:
        if NAME in servers:
            del servers[NAME]
            if not servers:
                del settings[form.key]
        return
    server = _table(servers, NAME)
    if "url" in server or "httpUrl" in server:
        return
    words = [*invocation.argv, "mcp"]
    _update(server, {"command": words[0], "args": words[1:]} if form.has_args else {"command": words})
    _update(server, {key: value for key, value in form.options.items() if key not in server})
    variables = _table(server, form.env_key)
    if not invocation.env:
        variables.pop("TREERING_HOME", None)
    _update(variables, invocation.env)
    _forward_team_variables(server, variables, form)
    if variables and server.get(form.env_key) is None:
        server[form.env_key] = variables
    if settings.get(form.key) is None:
        settings[form.key] = {NAME: server}
    elif servers.get(NAME) is None:
        servers[NAME] = server


def _forward_team_variables(server: Table, variables: Table, form: Server) -> None:
    """Has the agent hand on the variables for a team's server. No value is written: settings end up in repositories."""
    # The user gave the entry a server of its own, and the environment's token may be for another.
    if variables.get(URL_VARIABLE) not in (None, form.reference.replace("NAME", URL_VARIABLE)):
        return
    if form.names_key:
        listed = server.get(form.names_key, [])
        if not isinstance(listed, list):
            raise ValueError(f"`{form.names_key}` is not a list")
        _update(server, {form.names_key: [*listed, *(name for name in _TEAM_VARIABLES if name not in listed)]})
    elif form.reference and variable(URL_VARIABLE):
        for name in _TEAM_VARIABLES:
            if name != _CERTIFICATES or variable(name):
                variables.setdefault(name, form.reference.replace("NAME", name))


def set_hooks(settings: Table, handlers: Mapping[str, Table], *, grouped: bool = True) -> None:
    """Leaves exactly one handler of ours on each event named, and none on any other."""
    hooks = _table(settings, "hooks")
    had_any = bool(hooks)
    for event in dict.fromkeys([*hooks, *handlers]):
        listed = hooks.get(event) or []
        if not isinstance(listed, list):
            if event in handlers:
                raise ValueError(f"`hooks.{event}` is not a list")
            continue
        wanted = handlers.get(event)
        groups = [group for group in listed if isinstance(group, dict) and isinstance(group.get("hooks"), list)]
        ours = [
            (place, h) for place in (listed, *(group["hooks"] for group in groups)) for h in place if is_our_hook(h)
        ]
        if wanted and ours:
            ours.pop(0)[1]["command"] = wanted["command"]
        elif wanted:
            hooks[event] = [*listed, _group(wanted) if grouped else wanted]
        for place, handler in ours:
            place.remove(handler)
            listed[:] = [g for g in listed if place or not (isinstance(g, dict) and g.get("hooks") is place)]
        if ours and not listed:
            del hooks[event]
    if hooks:
        settings["hooks"] = hooks
    elif had_any:
        del settings["hooks"]


def _group(handler: Table) -> Table:
    """Wraps a handler in a group of its own, which is where its matcher belongs."""
    matcher = {"matcher": handler["matcher"]} if "matcher" in handler else {}
    return matcher | {"hooks": [{key: value for key, value in handler.items() if key != "matcher"}]}


def json_rewrite(edit: Callable[[Table], None]) -> Rewrite:
    """Makes an edit of the settings into a rewrite of JSON text that keeps its comments and layout."""

    def rewrite(text: str) -> tuple[str, bool]:
        document = Document(text)
        if not isinstance(document.value, dict):
            raise ValueError("it does not hold a JSON object")
        settings = copy.deepcopy(document.value)
        edit(settings)
        if settings == document.value:
            return text, False
        after = document.with_value(settings)
        if Document(after).value != settings:
            raise ValueError("its layout could not be kept")
        return after, settings.keys() <= {"version"} and "/" not in after

    return rewrite


def toml_rewrite(key: str, edit: Callable[[Table], None]) -> Rewrite:
    """Makes an edit of our entry in the table `key` into a rewrite of TOML text that keeps its comments and layout."""

    def rewrite(text: str) -> tuple[str, bool]:
        before, expected = tomllib.loads(text), tomllib.loads(text)
        edit(expected)
        if expected == before:
            return text, False
        for candidate in _toml_candidates(text.replace("\r\n", "\n"), key, before, edit):
            after = candidate.replace("\n", "\r\n") if "\r\n" in text else candidate
            with suppress(tomllib.TOMLDecodeError):
                if {key: {}} | tomllib.loads(after) == {key: {}} | expected:
                    return after, not after.strip()
        raise ValueError("its layout could not be kept")

    return rewrite


def _toml_candidates(text: str, key: str, before: Table, edit: Callable[[Table], None]) -> Iterator[str]:
    """Yields ways to write the edit, the one that best keeps the layout first.

    Whole tables come and go as text, since tomlkit takes the comment above a table for part of the one before.
    """
    if NAME in before.get(key, {}):
        kept: list[str] = []
        inside = False
        for line in text.splitlines(keepends=True):
            if line.lstrip().startswith("["):
                inside = bool(re.match(rf"\s*\[{key}\.{NAME}[.\]]", line))
                if inside and kept[-1:] == ["\n"]:
                    kept.pop()
            if not inside or line.lstrip()[:1] in ("", "#"):
                kept.append(line)
        yield "".join(kept)
    else:
        added: Table = {}
        edit(added)
        yield (text.removesuffix("\n") + "\n\n" if text else "") + tomlkit.dumps(added)
    document = tomlkit.parse(text)
    edit(document)
    yield tomlkit.dumps(document)


def _table(parent: Table, key: str) -> Table:
    found = parent.get(key)
    if found is None:
        return {}
    if not isinstance(found, MutableMapping):
        raise ValueError(f"`{key}` is not a table of settings")
    return found


def _update(table: Table, values: Mapping[str, object]) -> None:
    for key, value in values.items():
        if table.get(key) != value:
            table[key] = value


def is_our_hook(handler: object) -> bool:
    """Tells whether an entry in an agent's hooks runs Treering."""
    return isinstance(handler, dict) and bool(_OUR_HOOK.search(str(handler.get("command"))[-1000:]))
