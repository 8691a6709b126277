"""The `recall` command, which prints the pack for a task."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator

from treering.service.base.project_name import project_root
from treering.service.cli import views
from treering.service.cli.arguments import BUDGET, PEEK, SCOPE, SCOPE_ALL, argument, flag
from treering.service.cli.command import CommandContext, command
from treering.service.cli.output import paint
from treering.service.client import workplace
from treering.service.client.transport import Json
from treering.service.text.times import in_local_zone


@command(
    argument("words", nargs="*", metavar="TASK", help="an event's id or title, or free text; `-` reads stdin"),
    argument("--task", help="the same, as an option"),
    BUDGET,
    SCOPE,
    SCOPE_ALL,
    PEEK,
    argument("--file", metavar="PATH", help="what is known about this file or folder; TASK may then be left out"),
    argument("--as-of", metavar="DATE", help="what was known at that time, or at the end of that day"),
    flag("--explain", help="also say why each item is there, and what was left out"),
)
def recall(context: CommandContext, args: Namespace) -> None:
    """Print the rules, decisions, rejected options and related knowledge for a task, as Markdown.

    What is limited to another folder or branch than this one is left out, unless --scope is all.
    """
    words, root = [args.task, *args.words] if args.task else args.words, project_root()
    file = os.path.relpath(os.path.realpath(args.file), root) if args.file and os.path.exists(args.file) else args.file
    task = None if file and not words else context.text(words, "task", implied_stdin=True)
    pack = workplace.recall_at(
        context.session,
        {} if args.scope == "all" else workplace.here(context.session, context.project),
        task=task,
        **context.session.rooted(file=file, root=None if context.named_project else root),
        as_of=in_local_zone(args.as_of, end=True),
        project=context.project,
        budget=args.budget,
        scope=args.scope,
        peek=args.peek,
        explain=args.explain,
    )
    context.reply(pack, _explained_lines(pack) if args.explain else views.pack_lines(pack))
    omitted = sum(pack["omitted"].values())
    if not pack["items"] and omitted:
        context.terminal.hint(f"Nothing fits in {views.plural(pack['budget'], 'token')}. Raise --budget.")
    elif not pack["items"]:
        context.terminal.hint(views.nothing_found(context.project, args.scope, is_new=context.is_project_new()))


def _explained_lines(pack: Json) -> Iterator[str]:
    items = iter(pack["items"])
    for line in views.pack_lines(pack):
        yield line
        if line.startswith("- [") and (item := next(items, None)):  # the paths that come last are no items
            shrunk = "" if item["detail"] == "full" else f"; shown as its {item['detail']}"
            yield paint(f"    ↳ {item['why']}{shrunk}", "dim")
    if pack["left_out"]:
        yield from ("", paint("## Left out", "bold"))
    for miss in pack["left_out"]:
        yield f"- [{miss['id']}] {miss['text']}"
        yield paint(f"    ↳ {miss['why']}", "dim")
    yield from ("", paint(f"{pack['tokens']:,} of {pack['budget']:,} tokens", "dim"))
