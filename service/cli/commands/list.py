"""The `list` command, which prints a project's events or memories."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Literal

from treering.errors import NotFound
from treering.service.cli import views
from treering.service.cli.arguments import ALL_PROJECTS, KIND, SINCE, UNTIL, argument, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.output import paint
from treering.service.client.transport import Json
from treering.service.text.times import local_period


@command(
    argument("-s", "--status", help="todo, doing, done, abandoned, blocked, deferred, ready or open"),
    flag("-m", "--memories", help="list memories in place of events"),
    KIND,
    argument("-t", "--tag", help="only those with this tag"),
    flag("--superseded", help="list superseded memories too"),
    SINCE,
    UNTIL,
    ALL_PROJECTS,
    argument("-n", "--limit", type=int, metavar="N", help="at most this many"),
)
def list_(context: CommandContext, args: Namespace) -> None:
    """Show the project's events as a tree, or its memories.

    --since and --until choose the events that were added or finished then, and the memories that were written then.
    """
    if args.limit is not None and args.limit < 1:
        raise UsageError("--limit must be at least 1.", "Leave it out to list everything.")
    of_memories = args.memories or args.kind or args.superseded
    if of_memories and args.status:
        raise UsageError("Memories have no status.", "Use --kind or --tag to choose among them.")
    key: Literal["events", "memories"] = "memories" if of_memories else "events"
    labels = {"kind": args.kind, "tag": args.tag, "superseded": args.superseded}
    query = labels if of_memories else {"status": args.status}
    period = local_period({"since": args.since, "until": args.until})
    try:
        items = context.list_all(key, **query, **period, project=None if args.all else context.project)
    except NotFound:
        if context.named_project:
            raise
        items = []  # nothing has been written in this folder's project yet
    if args.tag and not of_memories:
        items = [event for event in items if args.tag in event["tags"]]
    shown = items[: args.limit]
    context.reply({key: shown, "total": len(items)}, _by_project(shown, key, headed=args.all))

    if (args.since or args.until) and not (of_memories or args.status):
        context.terminal.hint(f"{views.plural(len(items), 'event')}. Add --memories for what was learnt in that time.")
    elif not items and (args.status or args.kind or args.tag or args.since or args.until):
        context.terminal.hint(f"No {key} fit. Try without the filter.")
    elif not items:
        where = "any project" if args.all else f"the project {context.project}"
        how = 'treering remember "TEXT"' if of_memories else 'treering add "TITLE"'
        context.terminal.hint(f"No {key} in {where}. Add one with `{how}`, or see `treering projects`.")
    else:
        total = views.plural(len(items), "memory", "memories") if of_memories else views.plural(len(items), "event")
        part = f"{len(shown):,} of " if len(shown) < len(items) else ""
        context.terminal.hint(f"{part}{total}" + ("" if of_memories else f"    {views.LEGEND}"))


def _by_project(items: list[Json], key: str, *, headed: bool) -> Iterator[str]:
    for project in dict.fromkeys(item["project"] for item in items):
        own = [item for item in items if item["project"] == project]
        if headed:
            yield paint(f"{project}:", "bold")
        yield from views.tree(own) if key == "events" else map(views.memory_line, own)
