"""How each coding agent is run as a plain model. `make agents` tries these with the real programs.

The prompt holds untrusted text, so an agent gets as few tools as it allows, and neither hooks nor MCP servers where
it can do without. Our instructions replace its own, which are many times the size of a batch of turns.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treering.atomic import replace_file
from treering.service.base.agent_folders import agent_folder

_CODEX_FEATURES = ("hooks", "shell_tool", "apps", "plugins", "multi_agent", "view_image", "goals", "memories")
# Without any tool Gemini CLI sends an empty declaration, so one stays that can only list our folder.
_GEMINI_POLICY = """\
[[rule]]
toolName = "*"
decision = "deny"
priority = 998

[[rule]]
toolName = "list_directory"
decision = "allow"
priority = 999
"""


class AgentCall(NamedTuple):
    """What a preset has to work with."""

    environment: Mapping[str, str]
    folder: Path  # where the agent runs
    instructions: Path  # a file, in a folder that lasts as long as the call


class AgentOptions(NamedTuple):
    """What a preset adds to the program's command line and its environment."""

    arguments: list[str]
    variables: dict[str, str]


def _claude(call: AgentCall) -> AgentOptions:
    arguments = ["-p", "--tools", "", "--strict-mcp-config", "--no-session-persistence"]
    arguments += ["--settings", '{"disableAllHooks": true}', "--system-prompt-file", str(call.instructions)]
    # As a variable and not as a flag, which older releases would refuse. It leaves out CLAUDE.md, plugins and skills.
    return AgentOptions(arguments, {"CLAUDE_CODE_SAFE_MODE": "1"})


def _codex(call: AgentCall) -> AgentOptions:
    settings = [f"model_instructions_file={json.dumps(str(call.instructions), ensure_ascii=False)}"]
    settings += ["web_search=disabled", "notify=[]", "tools.experimental_request_user_input.enabled=false"]
    with suppress(OSError, ValueError, TypeError):
        servers = tomllib.loads((agent_folder("codex") / "config.toml").read_text("utf-8")).get("mcp_servers", {})
        settings += [f"mcp_servers.{name}.enabled=false" for name in servers]
    arguments = ["exec", "--skip-git-repo-check", "--ephemeral", "--sandbox", "read-only"]
    arguments += [word for setting in settings for word in ("-c", setting)]
    arguments += [word for feature in _codex_features(call) for word in ("--disable", feature)]
    return AgentOptions(arguments, {})


def _codex_features(call: AgentCall) -> list[str]:
    """Returns those of the unwanted features that this release has, since it refuses a name that it does not know."""
    command = ["codex", "features", "list"]
    listed = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=call.environment,
        cwd=call.instructions.parent,
        timeout=15,
    )
    known = {line.partition(" ")[0] for line in listed.stdout.decode(errors="replace").splitlines()}
    return [feature for feature in _CODEX_FEATURES if feature in known]


def _pi(call: AgentCall) -> AgentOptions:
    # Extensions stay, because one may provide the model. Ours does nothing while TREERING_NO_HOOKS is set.
    arguments = ["--print", "--no-tools", "--no-mcp", "--no-session", "--no-skills", "--no-context-files"]
    return AgentOptions([*arguments, "--system-prompt", call.instructions.read_text("utf-8")], {})


def _gemini(call: AgentCall) -> AgentOptions:
    policy = call.instructions.with_name("policy.toml")
    policy.write_text(_GEMINI_POLICY)
    # No flag switches its hooks off, but the settings of the folder that it runs in do.
    (call.folder / ".gemini").mkdir(exist_ok=True)
    replace_file(call.folder / ".gemini" / "settings.json", b'{"hooksConfig": {"enabled": false}}', durable=False)
    arguments = ["-p", "Answer the request above. Use no tools.", "--policy", str(policy)]
    arguments += ["--allowed-mcp-server-names", "none", "--extensions", "none"]
    # It refuses to run headless in a folder that is not trusted. This trusts our own, for this run only.
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SYSTEM_MD": str(call.instructions)}
    # After a failure it leaves a report with the whole prompt in the temporary folder.
    return AgentOptions(arguments, variables | {"TMPDIR": str(call.instructions.parent)})


PRESETS: dict[str, Callable[[AgentCall], AgentOptions]] = {
    "claude": _claude,
    "codex": _codex,
    "pi": _pi,
    "gemini": _gemini,
}


def delete_sessions(agent: str, folder: Path) -> None:
    """Deletes the transcripts of the runs in our folder, which Gemini CLI cannot be told not to keep."""
    for marker in agent_folder(agent).glob("tmp/*/.project_root") if agent == "gemini" else ():
        with suppress(OSError, ValueError):
            if Path(marker.read_text("utf-8").strip()).samefile(folder):
                shutil.rmtree(marker.with_name("chats"))
