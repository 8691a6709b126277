"""MCP on stdin and stdout: `mcp`."""

from __future__ import annotations

import os
from argparse import Namespace

from treering.service.cli.command import AGENT, Context, command
from treering.service.client.identity import project_root


@command(AGENT)
def mcp(context: Context, args: Namespace) -> None:
    """Serve the MCP tools to the agent that runs this command. `treering setup` registers it.

    The first call starts the service if need be. Progress and warnings go to stderr.
    """
    from treering.service.mcp.tools import create_server

    agent = args.agent or os.environ.get("TREERING_AGENT") or f"mcp#{os.getpid()}"
    create_server(lambda _: (context.session, context.project), lambda: agent, project_root()).run()
