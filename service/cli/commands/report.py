"""The `report` command, which claims, finishes, abandons, defers or reopens an event."""

from __future__ import annotations

from argparse import Namespace

from treering.service.cli import views
from treering.service.cli.arguments import AGENT, CERTAINTY, agent_name, argument, repeated, user_name
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.client.transport import Json
from treering.service.text.future_times import local_future

# Each state, and the route that puts an event in it.
_ACTIONS = {"doing": "claim", "done": "done", "abandoned": "abandon", "deferred": "defer", "todo": "reopen"}
_ACTIONS |= {"abandon": "abandon", "defer": "defer", "reopen": "reopen", "reopened": "reopen"}  # other spellings


@command(
    argument("state", metavar="STATE", help="doing, done, abandoned, deferred, or todo to reopen or resume it"),
    argument("name", metavar="EVENT", help="an id or its prefix, a ref, or a unique part of a title"),
    argument("words", nargs="*", metavar="TEXT", help="the outcome or the reason; `-` reads stdin"),
    argument("-o", "--outcome", "-r", "--reason", dest="text", metavar="TEXT", help="the same, as an option"),
    repeated("-c", "--constraint", "--constraints", metavar="TEXT", help="with done: what later work must respect"),
    repeated("--rejected", "--reject", metavar="TEXT", help='with done: an option turned down, as "OPTION: WHY"'),
    argument("--until", metavar="WHEN", help="with deferred: a day, a time, `tomorrow`, or a span such as 3d"),
    CERTAINTY,
    AGENT,
)
def report(context: CommandContext, args: Namespace) -> None:
    """Say what became of an event.

    treering report doing "Choose a database"
    treering report done "Choose a database" "Postgres, for row-level security" --rejected "MySQL: no RLS"
    treering report abandoned "Try LDAP" "No customer runs it"
    treering report deferred "Add dark mode" "After the launch" --until 3w
    treering report todo "Choose a database" "The licence changed"
    """
    state, name = (args.state, args.name) if args.state.lower() in _ACTIONS else (args.name, args.state)
    action = _ACTIONS.get(state.lower())
    if action is None:
        raise UsageError(f"{args.state[:80]!r} is not a state.", "Use doing, done, abandoned, deferred or todo.")
    body = _report_body(context, args, action)
    path = context.session.path(name, "event")
    agent = agent_name(args) or (_own_name(context, path) if action == "claim" else None)
    event = context.session.post(f"{path}/{action}", agent=agent, **body)
    context.reply(event, [views.event_line(event), *views.affected_work_lines(event)])


def _report_body(context: CommandContext, args: Namespace, action: str) -> Json:
    if args.text is not None and args.words:
        raise UsageError("The text is given twice.", "Put it in quotes, either as an argument or as an option.")
    if args.until is not None and action != "defer":
        raise UsageError("Only `report deferred` takes --until.", "Leave it out.")
    words = args.words if args.text is None else [args.text]
    if action == "done":
        details = {"constraints": args.constraint, "rejected": args.rejected, "certainty": args.certainty}
        return {"outcome": context.text(words, "outcome (what was chosen, and why)"), **details}
    if args.constraint or args.rejected or args.certainty:
        raise UsageError("Only `report done` takes --constraint, --rejected and --certainty.", "Leave them out.")
    if action == "claim" and words:
        raise UsageError("`report doing` takes no text.", "Put a title in quotes; keep notes with `treering remember`.")
    reason = {"reason": context.text(words, "reason")} if words or action == "abandon" else {}
    return reason | ({"until": local_future(args.until)} if action == "defer" else {})


def _own_name(context: CommandContext, path: str) -> str:
    """Returns the user's name, or the one under which their `next --claim` took the event."""
    event = context.session.get(path)
    holder = event["agent"] if event["status"] == "doing" else None
    return holder if holder and holder.startswith(f"{user_name()}#") else user_name()
