"""Taking work and reporting on it: `next` and `report`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator

from treering.errors import Conflict
from treering.service.cli import views
from treering.service.cli.command import (
    AGENT,
    BUDGET,
    CERTAINTY,
    PEEK,
    Context,
    UsageError,
    argument,
    command,
    flag,
    repeated,
    user_name,
)
from treering.service.cli.terminal import paint
from treering.service.client.transport import Json

_ACTIONS = {
    "doing": "claim",
    "done": "done",
    "abandoned": "abandon",
    "abandon": "abandon",
    "todo": "reopen",
    "reopen": "reopen",
    "reopened": "reopen",
}


@command(flag("--claim", help="also mark it as yours"), AGENT, BUDGET, PEEK)
def next_(context: Context, args: Namespace) -> None:
    """Pick the ready event that unblocks the most, and print its pack."""
    # Two unnamed agents of one user must not pass for each other.
    agent = _named_agent(args) or f"{user_name()}#{os.getpid()}"
    lost: set[str] = set()
    while True:
        found = context.session.get("/next", project=context.project, budget=args.budget, peek=args.peek)
        if not (args.claim and found["event"]):
            break
        try:
            found["event"] = context.session.post(f"/events/{found['event']['id']}/claim", agent=agent)
            found["pack"] = context.session.get("/recall", task=found["event"]["id"], budget=args.budget, peek=True)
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


@command(
    argument("state", metavar="STATE", help="doing, done, abandoned, or todo to reopen it"),
    argument("name", metavar="EVENT", help="an id or its prefix, a ref, or a unique part of a title"),
    argument("words", nargs="*", metavar="TEXT", help="the outcome or the reason; `-` reads stdin"),
    argument("-o", "--outcome", "-r", "--reason", dest="text", metavar="TEXT", help="the same, as an option"),
    repeated("-c", "--constraint", "--constraints", metavar="TEXT", help="with done: what later work must respect"),
    repeated("--rejected", "--reject", metavar="TEXT", help='with done: an option turned down, as "OPTION: WHY"'),
    CERTAINTY,
    AGENT,
)
def report(context: Context, args: Namespace) -> None:
    """Say what became of an event.

    treering report doing "Choose a database"
    treering report done "Choose a database" "Postgres, for row-level security" --rejected "MySQL: no RLS"
    treering report abandoned "Try LDAP" "No customer runs it"
    treering report todo "Choose a database" "The licence changed"
    """
    state, name = (args.state, args.name) if args.state.lower() in _ACTIONS else (args.name, args.state)
    action = _ACTIONS.get(state.lower())
    if action is None:
        raise UsageError(f"{args.state[:80]!r} is not a state.", "Use doing, done, abandoned or todo.")
    body = _report_body(context, args, action)
    path = context.session.path(name, "event")
    agent = _named_agent(args) or (_own_name(context, path) if action == "claim" else None)
    event = context.session.post(f"{path}/{action}", agent=agent, **body)
    context.reply(event, [views.event_line(event), *views.built_on_it(event)])


def _report_body(context: Context, args: Namespace, action: str) -> Json:
    if args.text is not None and args.words:
        raise UsageError("The text is given twice.", "Put it in quotes, either as an argument or as an option.")
    words = args.words if args.text is None else [args.text]
    if action == "done":
        outcome = context.text(words, "outcome (what was chosen, and why)")
        return {
            "outcome": outcome,
            "constraints": args.constraint,
            "rejected": args.rejected,
            "certainty": args.certainty,
        }
    if args.constraint or args.rejected or args.certainty:
        raise UsageError("Only `report done` takes --constraint, --rejected and --certainty.", "Leave them out.")
    if action == "claim" and words:
        raise UsageError("`report doing` takes no text.", "Put a title in quotes; keep notes with `treering remember`.")
    return {"reason": context.text(words, "reason")} if words or action == "abandon" else {}


def _named_agent(args: Namespace) -> str | None:
    return args.agent or os.environ.get("TREERING_AGENT") or None


def _own_name(context: Context, path: str) -> str:
    """The user's name, or the one under which their `next --claim` took the event."""
    event = context.session.get(path)
    holder = event["agent"] if event["status"] == "doing" else None
    return holder if holder and holder.startswith(f"{user_name()}#") else user_name()
