"""The `address` command, by which a program in another language finds the service."""

from __future__ import annotations

from argparse import Namespace

from treering.service.base.address import find_address
from treering.service.base.home import Home
from treering.service.base.server_url import remote_url
from treering.service.cli.command import CommandContext, command
from treering.service.client import workplace
from treering.service.client.launcher import Launcher
from treering.service.client.transport import Json


@command()
def address(context: CommandContext, args: Namespace) -> None:
    """Print the service's URL, once it is ready. This starts it if need be.

    With --json it adds this folder's `project`, and for the local service its `pid`, the owner's `token`, and as
    `place` the fields by which a read first takes in this repository's shared memory.
    A server that TREERING_URL names is not asked, and its token is not printed.
    """
    if url := remote_url():
        found: Json = {"url": url, "project": context.project}
    else:
        server, running = Launcher(Home(), context.terminal).server(), find_address(Home())
        found = {"url": server.url, "project": context.project, "token": server.token, "pid": running and running.pid}
    if context.terminal.as_json:  # a program asks, which goes on to use the project
        context.session.keep_project()
        found["place"] = workplace.checkout(context.session, context.project)
    context.reply(found, [found["url"]])
