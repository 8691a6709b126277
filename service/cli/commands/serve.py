"""The `serve` and `stop` commands, which start and end the service."""

from __future__ import annotations

from argparse import SUPPRESS, Namespace

from treering.service.base.home import Home
from treering.service.base.server_url import require_local
from treering.service.cli.arguments import argument, flag
from treering.service.cli.command import CommandContext, command
from treering.service.client import launcher


@command(
    argument("--port", type=int, help="the port (default: the setting `port`, or the one that it had before)"),
    argument("--host", help="the address (default: the setting `host`, or 127.0.0.1); any other needs tokens"),
    flag("--detached", help=SUPPRESS),
)
def serve(context: CommandContext, args: Namespace) -> None:
    """Run the service in the foreground. Other commands start it by themselves when it is not running."""
    from treering.service.server import process

    process.serve(
        Home(),
        args.port,
        host=args.host,
        detached=args.detached,
        announce=lambda address: context.reply({"pid": address.pid, "port": address.port, "url": address.url}, []),
    )


@command()
def stop(context: CommandContext, args: Namespace) -> None:
    """Stop the service and wait until it has gone. The next command starts it again."""
    require_local("`stop`")
    address = launcher.Launcher(Home()).stop()
    context.reply(
        {"stopped": address is not None, "pid": address and address.pid},
        [f"Stopped the service (pid {address.pid})." if address else "The service is not running."],
    )
