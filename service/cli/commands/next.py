"""The `next` command, which picks the event to work on and may claim it."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator

from treering.errors import Conflict
from treering.service.cli import views
from treering.service.cli.arguments import AGENT, BUDGET, PEEK, agent_name, flag, user_name
from treering.service.cli.command import CommandContext, command
from treering.service.cli.output import paint
from treering.service.client import workplace
from treering.service.client.transport import Json


@command(flag("--claim", help="also mark it as yours"), AGENT, BUDGET, PEEK)
def next_(context: CommandContext, args: Namespace) -> None:
    """Pick the ready event that unblocks the most, and print its pack."""
    # Two unnamed agents of one user must not pass for each other.
    agent = agent_name(args) or f"{user_name()}#{os.getpid()}"
    lost: set[str] = set()
    where = workplace.here(context.session, context.project) | {"budget": args.budget}
    while True:
        found = context.session.get("/next", project=context.project, peek=args.peek, **where)
        if not (args.claim and found["event"]):
            break
        try:
            found["event"] = context.session.post(f"/events/{found['event']['id']}/claim", agent=agent)
            found["pack"] = context.session.get("/recall", task=found["event"]["id"], peek=True, **where)
            break
        except Conflict:  # another agent was quicker, so take the next one
            if found["event"]["id"] in lost:
                raise
            lost.add(found["event"]["id"])
    for warning in found["pack"]["warnings"] if found["pack"] else []:
        context.terminal.warn(warning)
    context.reply(found, _next_lines(found))


def _next_lines(found: Json) -> Iterator[str]:
    if not found["event"]:
        yield found["note"] or "Nothing is ready."
        yield paint("`treering list` shows the events, and `treering add` adds one.", "dim")
        return
    yield views.event_line(found["event"]) + _unblocks(found)
    if found["note"]:
        yield paint(found["note"], "dim")
    if found["pack"]:
        yield ""
        yield from views.pack_lines(found["pack"])
    if found["alternatives"]:
        yield ""
        yield paint("Also ready:", "bold")
        yield from (f"  {views.event_line(other)}{_unblocks(other)}" for other in found["alternatives"])


def _unblocks(item: Json) -> str:
    return paint(f"  unblocks {item['unblocks']}", "dim") if item["unblocks"] else ""
