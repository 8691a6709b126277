"""The `mcp` command, which serves the MCP tools on stdin and stdout."""

from __future__ import annotations

import os
from argparse import Namespace

from treering.service.cli.arguments import AGENT, agent_name
from treering.service.cli.command import CommandContext, command
from treering.service.server.mcp import handshake


@command(AGENT)
def mcp(context: CommandContext, args: Namespace) -> None:
    """Serve the MCP tools to the agent that runs this command. `treering setup` registers it.

    The project is that of the agent's open folder, or else of the working folder. The first call starts the service
    if need be. Progress and warnings go to stderr.
    """
    if unanswered := handshake.answer_first_requests():
        from treering.service.server.mcp import stdio

        stdio.serve(
            unanswered, lambda: context.session, context.named_project, agent_name(args) or f"mcp#{os.getpid()}"
        )
