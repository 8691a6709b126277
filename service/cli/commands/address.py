"""The `address` command, by which a program in another language finds the service."""

from __future__ import annotations

from argparse import Namespace

from treering.service.base.address import find_address
from treering.service.base.home import Home
from treering.service.base.server_url import remote_url
from treering.service.cli.command import CommandContext, command
from treering.service.client.launcher import Launcher


@command()
def address(context: CommandContext, args: Namespace) -> None:
    """Print the service's URL, once it is ready. This starts it if need be.

    With --json it adds this folder's `project`, and the local service's `pid` and the owner's `token`.
    A server that TREERING_URL names is not asked, and its token is not printed.
    """
    if url := remote_url():
        context.reply({"url": url, "project": context.project}, [url])
        return
    server, running = Launcher(Home(), context.terminal).server(), find_address(Home())
    found = {"url": server.url, "project": context.project, "token": server.token, "pid": running and running.pid}
    context.reply(found, [server.url])
