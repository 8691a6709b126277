"""The `token` command, which creates, lists and revokes the tokens of a team's server."""

from __future__ import annotations

from argparse import Namespace
from urllib.parse import quote

from treering.service.cli.arguments import argument, flag, repeated
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.output import paint
from treering.service.client.transport import Json
from treering.service.text.times import local_day


@command(
    argument("action", nargs="?", choices=("create", "list", "revoke"), default="list", help="by default, list"),
    argument("name", nargs="?", metavar="NAME", help="who holds it; to revoke, its id will do too"),
    flag("--read", help="let it only read (the default)"),
    flag("-w", "--write", help="let it write as well as read"),
    repeated("--also", metavar="PROJECT", help="a further project, or `global` to write there"),
    flag("-a", "--all", help="for all projects, present and future"),
    argument("--days", type=float, metavar="N", help="let it expire after this many days"),
)
def token(context: CommandContext, args: Namespace) -> None:
    """Create, list and revoke the tokens of a team's server. Run it on the server.

    create NAME   for this repository's project, or --project. It is shown once
    list          every token, without its secret
    revoke NAME   its next request is refused
    """
    if args.action == "list":
        found = context.session.get("/tokens")
        context.reply(found, map(_line, found["tokens"]))
        if not found["tokens"]:
            context.terminal.hint("No tokens yet. Make one with `treering token create NAME --project PROJECT`.")
    elif not args.name:
        raise UsageError("The token's name is missing.", f"Run `treering token {args.action} NAME`.")
    elif args.action == "create":
        _create(context, args)
    else:
        # Given a whole token, as one that has leaked, only its id goes into the address.
        name = args.name.split("_")[1] if args.name.startswith("treering_") and len(args.name) > 64 else args.name
        revoked = context.session.transport.request("DELETE", f"/tokens/{quote(name, safe='')}")
        context.reply(revoked, [_line(revoked)])


def _create(context: CommandContext, args: Namespace) -> None:
    if args.read and args.write:
        raise UsageError("--read and --write exclude each other.", "Give --write alone: it reads too.")
    if args.all and (args.also or context.named_project):
        raise UsageError("--all leaves no project to name.", "Give either --all or the projects.")
    made = context.session.post(
        "/tokens",
        name=args.name,
        access="write" if args.write else "read",
        projects=None if args.all else [context.project, *(args.also or ())],
        all_projects=args.all,
        days=args.days,
    )
    context.reply(made, [made["token"]])
    context.terminal.hint(f"It {_rights(made)}, and is shown only now. Its holder sets it as TREERING_TOKEN.")


def _rights(token: Json) -> str:
    projects = "all projects" if token["projects"] is None else ", ".join(token["projects"])
    return f"{'writes' if token['access'] == 'write' else 'reads'} {projects}"


def _line(token: Json) -> str:
    validity = token["status"]
    if validity == "valid" and token["expires_at"]:
        validity = f"until {local_day(token['expires_at'])}"
    parts = paint(token["id"], "cyan"), paint(token["name"], "bold"), _rights(token), paint(f"({validity})", "dim")
    return "  ".join(parts)
