"""The command that agents' settings name to run Treering."""

from __future__ import annotations

import os
import shlex
import sys
import sysconfig
from typing import NamedTuple

from treering.service.base.home import Home

NAME = "treering"


class Invocation(NamedTuple):
    """How to run this install of Treering on this data folder, whatever the agent's PATH and environment are."""

    argv: list[str]
    env: dict[str, str]

    @classmethod
    def current(cls) -> Invocation:
        """Returns the invocation of the running install."""
        script = os.path.join(sysconfig.get_path("scripts"), NAME)
        argv = [script] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", NAME]
        # Agents hand an MCP server only a few variables, so a folder that XDG_DATA_HOME chose is named too.
        moved = os.environ.get("TREERING_HOME") or os.environ.get("XDG_DATA_HOME")
        return cls(argv, {"TREERING_HOME": str(Home().path)} if moved else {})

    def words(self, *arguments: str) -> list[str]:
        """Returns the whole command line for these arguments, with the variables set through `env`."""
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return [*(["/usr/bin/env", *variables] if variables else []), *self.argv, *arguments]

    def hook(self, agent: str) -> str:
        """Returns the shell command that answers an agent's hooks."""
        return shlex.join(self.words("hook", agent))
