"""The options that say where a memory holds and whose it is, which `remember` and `edit` share."""

from __future__ import annotations

from argparse import Namespace

from treering.service.cli.arguments import argument, flag, repeated
from treering.service.cli.command import CommandContext, UsageError
from treering.service.client import workplace
from treering.service.client.session import without_none
from treering.service.client.transport import Json

REACH = (
    repeated("--path", metavar="GLOB", help="it holds only in this folder, file or glob"),
    argument("--branch", metavar="NAME", help="it holds only on this branch (`.` is the current one) until its merge"),
    flag("--personal", help="it stays with you, as a preference does by default"),
    flag("--shared", help="your team gets it too"),
)


def reach_fields(context: CommandContext, args: Namespace) -> Json:
    """Returns the fields for the options that were given. An empty value lifts a limit."""
    if args.personal and args.shared:
        raise UsageError("Both --personal and --shared are given.", "Give one of them.")
    return without_none(
        paths=args.path and [workplace.from_root(path) for path in args.path if path],
        branch=args.branch and workplace.noted_branch(context.session, args.branch),
        personal=args.personal if args.personal or args.shared else None,
    )
