"""The `handoff` command, which prints where the last session left off."""

from __future__ import annotations

from argparse import Namespace

from treering.service.base.work_line import work_line_of
from treering.service.cli.arguments import argument
from treering.service.cli.command import CommandContext, command


@command(
    argument("--session", metavar="ID", help="that session's own hand-off note"),
    argument("--line", metavar="NAME", help="another line of work (default: this worktree and branch)"),
    argument("-b", "--budget", type=int, metavar="TOKENS", help="the note's ceiling (600)"),
)
def handoff(context: CommandContext, args: Namespace) -> None:
    """Print the hand-off note: intent, findings, files changed, what was verified, failed paths and open problems.

    It is the latest one on this line of work, or else the project's latest.
    """
    line = args.line or work_line_of(".")
    note = context.session.get("/handoff", project=context.project, line=line, session=args.session, budget=args.budget)
    context.reply(note, note["text"].splitlines())
    if note["session"] is None:
        context.terminal.hint(
            "No session has been captured here. Run `treering setup`, or `treering import` a transcript."
        )
    elif not note["text"]:
        context.terminal.hint("The hand-off note has nothing for this place, or nothing that fits --budget.")
