"""Tries an agent's way to Treering for `doctor`: it runs the hook and the MCP server that the agent's settings name.

The hook is told that it is a check, and the MCP call is a look-up, so nothing is stored.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from typing import IO, Literal, TextIO, cast

import anyio

from treering.errors import TreeringError
from treering.service.base.home import Home
from treering.service.client.transport import Json
from treering.service.hooks import agent_setup, hook_check
from treering.service.hooks.agents import adapter_of
from treering.service.hooks.installed_commands import InstalledCommands, installed_commands, read_settings
from treering.service.hooks.invocation import Invocation

Status = Literal["ok", "note", "problem", "skipped"]

_SECONDS = 60
# A hook gives up after 1.5 s, which a service that has just started on a busy machine may need for its first answer.
_HOOK_TRIES = 4
_UNUSED_ID = "m000000000000"


def commands_of(agent: str) -> InstalledCommands:
    """Returns what `setup` wrote, and for what is missing there, what Treering's plugin runs."""
    found = installed_commands(agent)
    if plugin := adapter_of(agent).plugin_command(read_settings):
        hooks = found.hooks or [shlex.join([*plugin, "hook", agent])]
        return InstalledCommands(hooks, found.servers or [([*plugin, "mcp"], {})])
    return found


def check_agent(agent: str, project: str, start_service: Callable[[], bool]) -> Json:
    """Returns a finding on one installed agent. `start_service` says whether there is a service to reach."""
    adapter, again = adapter_of(agent), f"Run `treering setup {agent}`."

    def found(status: Status, detail: str, fix: str = "") -> Json:
        return {"check": "agents", "status": status, "detail": f"{adapter.title}: {detail}", "fix": fix, "lost": []}

    try:
        commands, obstacle = commands_of(agent), adapter.obstacle(read_settings)
        is_current = not (any(installed_commands(agent)) and agent_setup.changes(agent, Invocation.current()))
    except (TreeringError, OSError, ValueError, TypeError, LookupError, RecursionError) as error:
        return found("problem", f"its settings cannot be read: {error}", "Repair them.")
    if not any(commands):
        return found("note", "it is not set up.", again)
    if not start_service():
        return found("skipped", "it is not tried while the service is not running.")
    environment = os.environ | {"TREERING_PROJECT": project}
    with tempfile.TemporaryDirectory(prefix="treering-doctor-") as folder:
        failures = [_try_hook(command, environment, folder) for command in commands.hooks]
        failures += [_try_server(words, environment | variables, folder) for words, variables in commands.servers]
    if any(failures):
        return found("problem", " ".join(filter(None, failures)), again)
    if obstacle:
        return found("problem", obstacle)
    parts = [name for name, each in (("hook", commands.hooks), ("MCP server", commands.servers)) if each]
    works = f"its {' and '.join(parts)} reached the service."
    return found("ok", works) if is_current else found("note", f"{works} Its entries are not up to date.", again)


def _try_hook(command: str, environment: dict[str, str], folder: str, tries: int = _HOOK_TRIES) -> str:
    """Returns what went wrong, or ""."""
    try:
        ran = subprocess.run(
            command,
            shell=True,
            input=hook_check.payload(folder),
            capture_output=True,
            text=True,
            errors="replace",
            env=environment,
            cwd=folder,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"the hook `{command}` did not end."
    if ran.returncode == 0 and hook_check.proof(Home()) in ran.stdout:
        return ""
    if hook_check.REACHED in ran.stdout:
        return f"the hook `{command}` uses another data folder or server than this command."
    if ran.returncode == 0 and tries > 1:
        return _try_hook(command, environment, folder, tries - 1)
    return f"the hook `{command}` failed: {_last_line(ran.stderr or ran.stdout) or 'it gave no answer'}."


def _try_server(words: list[str], environment: dict[str, str], folder: str) -> str:
    """Returns what went wrong, or ""."""
    from mcp import Client, StdioServerParameters, stdio_client  # slow to load, and of no use without an agent

    async def look_up(errors: IO[str]) -> str:
        server = StdioServerParameters(command=words[0], args=words[1:], env=environment, cwd=folder)
        with anyio.fail_after(_SECONDS):
            async with Client(stdio_client(server, cast(TextIO, errors))) as client:
                await client.list_tools()
                result = await client.call_tool("search", {"query": _UNUSED_ID})
        return " ".join(getattr(block, "text", "") for block in result.content)

    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        try:
            said = anyio.run(look_up, errors)
        except Exception as error:  # the SDK raises whatever a server's end causes, in nested groups
            errors.seek(0)
            said = errors.read() or ("it gave no answer" if isinstance(error, ExceptionGroup) else repr(error))
    # Only the service can say that it has no such memory.
    return "" if _UNUSED_ID in said else f"the MCP server `{shlex.join(words)}` failed: {_last_line(said)}."


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300].rstrip(".")
