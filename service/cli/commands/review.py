"""The `review` command, for memories that may conflict, proposals, and lessons that several projects share."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from treering.service.cli import views
from treering.service.cli.arguments import ALL_PROJECTS, argument
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.commands.memories import apply_action
from treering.service.cli.output import paint
from treering.service.client.transport import Json
from treering.service.text.times import local_day


@command(
    argument(
        "action",
        nargs="?",
        choices=("keep", "both", "undo", "promote", "accept", "drop"),
        help="leave it out to list what is open",
    ),
    argument("names", nargs="*", metavar="ID", help="the memory; for a conflict, perhaps the other one too"),
    argument("-r", "--reason", help="with `keep`: why the other no longer holds"),
    argument("--text", help="with `accept`: better words for the memory"),
    ALL_PROJECTS,
)
def review(context: CommandContext, args: Namespace) -> None:
    """List possible conflicts, proposals from sessions and lessons that several projects share; or settle one.

    keep ID      it holds, and supersedes what it conflicts with
    both ID      both hold
    undo ID      its last settled conflict is open again
    promote ID   it moves to `global`, and replaces the same lesson in each project
    accept ID    the proposal becomes a confirmed memory
    drop ID      the proposal is dropped; its turn stays
    """
    if args.action is None:
        found = context.session.get("/review", project=None if args.all else context.project)
        return context.reply(found, list(_review_lines(found)) or ["Nothing needs a review."])
    if not 1 <= len(args.names) <= (2 if args.action in ("keep", "both", "undo") else 1):
        raise UsageError(f"`review {args.action}` takes a memory's id.", "`treering review` lists them.")
    if args.action == "promote":
        return apply_action(context, args.names[0], "promote")
    if args.action in ("accept", "drop"):
        turn, accept = context.session.resolve(args.names[0], "memory"), args.action == "accept"
        memory = context.session.post(f"/proposals/{turn}", accept=accept, text=args.text)
        return context.reply(memory, [views.memory_line(memory) if accept else "Dropped."])
    keep, other, *_ = (*(context.session.resolve(name, "memory") for name in args.names), None)
    if args.action == "undo":
        memory = context.session.post("/review/undo", memory=keep, other=other)
        rivals = (f"conflicts again with {_dated_line(rival)}" for rival in memory["conflicts"])
        return context.reply(memory, [views.memory_line(memory), *rivals])
    memory = context.session.post("/review", keep=keep, other=other, both=args.action == "both", reason=args.reason)
    context.reply(memory, [views.memory_line(memory), *views.replaced_lines(memory)])
    return context.terminal.hint(f"`treering review undo {keep}` takes this back.")


def _review_lines(found: Json) -> Iterator[str]:
    for pair in found["conflicts"]:
        yield paint("Possible conflict", "yellow")
        yield from (f"  {_dated_line(pair[which])}" for which in ("older", "newer"))
        older, newer = pair["older"]["id"], pair["newer"]["id"]
        yield paint(f"  treering review keep {newer}   or   keep {older}   or   both {newer}", "dim")
    if more := found["conflicts_total"] - len(found["conflicts"]):
        yield f"{views.plural(more, 'more conflict')} will follow."
    if proposals := found.get("proposals"):
        yield paint("Said in a session, and perhaps worth keeping", "cyan")
        yield from (f"  {_dated_line(proposal)}" for proposal in proposals)
        yield paint("  treering review accept ID   or   treering review drop ID", "dim")
    for group in found["promotions"]:
        yield paint("Learnt in several projects", "green")
        yield from (f"  {_dated_line(memory)}  {paint(memory['project'], 'dim')}" for memory in group["memories"])
        yield paint(f"  treering review promote {group['memories'][0]['id']}", "dim")


def _dated_line(memory: Json) -> str:
    return f"{paint(memory['id'], 'cyan')}  {local_day(memory['created_at'])}  {views.shorten(memory['text'], 200)}"
