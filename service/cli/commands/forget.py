"""The `forget` command, which shows all that will go and then erases it."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from treering.errors import Conflict, NotFound
from treering.service.cli import views
from treering.service.cli.arguments import ALL_PROJECTS, argument, flag, path_argument
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.output import paint
from treering.service.client.forget import forget_chosen, import_named
from treering.service.client.transport import Json

_WIDTH = 100


@command(
    argument("name", nargs="?", metavar="ID", help="an id or its prefix, a ref, or a unique part of a title or text"),
    argument("--session", metavar="ID", help="all that was captured from a session: its id or prefix, or `last`"),
    argument("--import", dest="imported", type=path_argument, metavar="ID", help="all that an import or path brought"),
    argument("--author", metavar="NAME", help="all by this author, or from this token's sessions"),
    argument("--since", metavar="TIME", help="all from this time on: a date or time, `today`, or a span such as 2h"),
    argument("--until", metavar="TIME", help="all up to this time, or to the end of this day"),
    ALL_PROJECTS,
    flag("--versions", help="take the earlier versions too"),
    flag("-n", "--dry-run", help="show what would go, and change nothing"),
    flag("-y", "--yes", help="do not ask, even if only a part of its title or text is given"),
)
def forget(context: CommandContext, args: Namespace) -> None:
    """Erase a memory, an event, or all that meets the conditions, from every store and file. This cannot be undone.

    It first shows all that will go, such as copies and the turns that quote it, and what stays. Times are in your zone.
    To correct a memory and keep its history, use `treering supersede`.
    """
    conditions = {name: getattr(args, name) for name in ("session", "author", "since", "until")}
    if (args.name is not None) == any(value is not None for value in (args.imported, *conditions.values())):
        cause = "Both an id and conditions are given." if args.name else "What to forget is missing."
        raise UsageError(cause, "Give an id, or any of --session, --import, --author, --since and --until.")
    if args.name is not None:
        _forget_named(context, args)
        return
    if args.imported is not None:
        conditions |= import_named(context.session, context.project, os.fsdecode(args.imported))
    conditions["project"] = None if args.all and args.imported is None else context.project
    report = _preview_and_forget(context, args, conditions, refusal="it was not confirmed")
    count = f"Forgot {views.plural(len(report['erased']), 'item')}"
    cuts = f", and cut {views.plural(len(report['cut']), 'turn')}" if report["cut"] else ""
    context.reply(report, [f"{count}{cuts}."] if report["done"] else [])


def _forget_named(context: CommandContext, args: Namespace) -> None:
    path = context.session.path(args.name)
    item = context.session.get(path)
    text = item["title"] if "title" in item else item["text"]
    name = args.name.strip().casefold()
    by_id = len(name) > 1 and item["id"].startswith(name)  # a lone "e" or "m" was found in the text
    certain = by_id or name in (text.casefold(), (item["ref"] or "").casefold())
    refusal = "" if certain else f'{args.name[:80]!r} is only a part of {item["id"]} "{views.shorten(text, 80)}"'
    try:
        report = _preview_and_forget(context, args, {"id": item["id"]}, refusal=refusal)
    except NotFound:  # an older server has no preview
        if args.dry_run or args.versions or not (certain or args.yes):
            raise
        report = {"done": True} | context.session.forget(path)
    gone = {"forgotten": True, "current": False} if report["done"] and "text" in item else {}
    context.reply(item | report | gone, [f"Forgot {item['id']}."] if report["done"] else [])


def _preview_and_forget(context: CommandContext, args: Namespace, chosen: Json, *, refusal: str) -> Json:
    """Shows what would go, and forgets it. With a `refusal`, it does that only after a yes."""
    terminal, ask = context.terminal, partial(forget_chosen, context.session, chosen)
    can_ask = terminal.can_ask() and not (args.yes or args.dry_run or terminal.as_json)
    preview = ask(versions=(versions := args.versions))
    earlier = [item for item in preview["staying"] if item["why"] == "an earlier version"]
    if earlier and can_ask:
        terminal.lines(_section("Earlier versions", earlier, context.project))
        if versions := terminal.confirm("Forget these too?"):
            preview = ask(versions=True)
    if not terminal.as_json:
        terminal.lines(_lines(preview, context.project))
    if earlier and not versions:
        terminal.hint("With --versions the earlier versions go too. They do not become current again.")
    if args.dry_run or not preview["erased"]:
        terminal.hint("Nothing was changed.")
        return preview
    takes_more = len(preview["erased"]) + len(preview["cut"]) > 1
    if not args.yes and (refusal or (can_ask and takes_more)) and not terminal.confirm("Forget this for good?"):
        fix = "Give the id, or --yes." if refusal and "id" in chosen else "Add --yes to go ahead without a question."
        raise Conflict(f"Nothing was forgotten: {refusal or 'it was not confirmed'}.", fix, preview=preview)
    return ask(versions=versions, confirm=preview["digest"])


def _lines(report: Json, project: str) -> Iterator[str]:
    yield from _section("To be erased", report["erased"], project) if report["erased"] else ["Nothing matches."]
    yield from _section("To be cut from turns, whose other words stay", report["cut"], project)
    yield from _section("Stays", report["staying"], project)


def _section(title: str, items: list[Json], project: str) -> Iterator[str]:
    if items:
        yield paint(f"{title} ({len(items):,}):", "bold")
    for item in items:
        why = "" if item["why"] == "chosen" else paint(f"  ({item['why']})", "dim")
        why += "" if item["project"] == project else paint(f"  @{item['project']}", "dim")
        first, *others = (views.shorten(text, _WIDTH) for text in item["pieces"] or [item["text"]])
        yield f"  {paint(item['id'], 'cyan')}  {first}{why}"
        yield from (f"  {' ' * len(item['id'])}  {other}" for other in others)
