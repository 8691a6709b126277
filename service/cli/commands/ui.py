"""The `ui` command, which opens the web page."""

from __future__ import annotations

import subprocess
import sys
from argparse import Namespace
from contextlib import suppress
from urllib.parse import urlencode

from treering.service.base.home import Home
from treering.service.base.server_url import remote_server
from treering.service.cli.arguments import argument, flag
from treering.service.cli.command import CommandContext, command
from treering.service.client.launcher import Launcher

_OPEN = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"
_OPEN_SECONDS = 2
_VIEWS = ("graph", "recall", "memories", "inbox", "activity", "review", "files")


@command(
    argument("view", nargs="?", default="graph", choices=_VIEWS, metavar="VIEW", help=", ".join(_VIEWS)),
    flag("--no-open", help="only print the address"),
)
def ui(context: CommandContext, args: Namespace) -> None:
    """Open the web page on this project, and print its address.

    It shows the graph of events, a recall playground, the memories, the inbox, your sessions' activity, what waits for
    review, and each file's story. With --json no browser is opened. Where a token is needed, the browser is signed in,
    and the printed address asks for one.
    """
    project = context.project
    server = remote_server() or Launcher(Home(), context.terminal).server()
    url = f"{server.url}/ui#/{args.view}?{urlencode({'project': project})}"
    context.reply({"url": url, "project": project}, [url])
    # Only the browser gets the token: in a fragment, which it sends to nobody.
    view = {} if args.view == "graph" else {"view": args.view}
    signed_in = f"{server.url}/ui#{urlencode({'token': server.token, 'project': project, **view})}"
    if not (args.no_open or context.terminal.as_json or _open(signed_in if server.token else url)):
        context.terminal.hint("No browser could be started. Open the address in one.")


def _open(url: str) -> bool:
    """Opens a browser from another process, since `webbrowser` waits for some and lets others write to our stdout."""
    quiet = subprocess.DEVNULL
    opener = subprocess.Popen(
        [sys.executable, "-I", "-c", _OPEN, url], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    )
    with suppress(subprocess.TimeoutExpired):
        opener.wait(_OPEN_SECONDS)
    return not opener.returncode
