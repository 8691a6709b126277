"""The commands that write memories: `remember`, `supersede` and `confirm`."""

from __future__ import annotations

import os
from argparse import Namespace

from treering.errors import Conflict, NotFound
from treering.service.base.project_name import project_root
from treering.service.cli import views
from treering.service.cli.arguments import (
    CERTAINTY,
    KIND,
    NAME,
    TAGS,
    argument,
    memory_priority,
    repeated,
    split_commas,
)
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.reach_options import REACH, reach_fields
from treering.service.client import workplace
from treering.service.client.transport import Json
from treering.service.text.times import in_local_zone

_LABELS = (
    KIND,
    CERTAINTY,
    argument("-p", "--priority", help="P0 (a rule, first in every pack), P1 or P2"),
    TAGS,
    argument("--author", help="who says so"),
    argument("--ref", help="your own key for it"),
    argument("--created-at", "--date", metavar="DATE", help="when it was learnt (default: now)"),
)


@command(
    argument("words", nargs="*", metavar="TEXT", help="what to remember; read from stdin if left out"),
    *_LABELS,
    repeated("--about", metavar="EVENT", help="an event that it concerns"),
    repeated("--link", metavar="MEMORY", help="a memory to recall with it"),
    repeated("--file", metavar="PATH", help="a file that it concerns"),
    argument("--heading", help="a title, by which [[links]] find it"),
    argument("--thread", help="memories with one thread follow each other"),
    argument("--source", help="where it comes from"),
    *REACH,
    argument("-g", "--global", dest="everywhere", action="store_true", help="for all projects"),
)
def remember(context: CommandContext, args: Namespace) -> None:
    """Store a fact, decision, constraint, preference, lesson or note.

    Words such as "in this package" and "on this branch" limit it, unless --path or --branch says otherwise.
    """
    session, project = context.session, "global" if args.everywhere else context.project
    text = context.text(args.words, "text", implied_stdin=True)
    reach = workplace.limits_said(session, text, project) | reach_fields(context, args)
    memory = session.post(
        "/memories",
        text=text,
        project=project,
        **{name: value for name, value in reach.items() if value not in ("", [])},
        about=[session.resolve(name, "event") for name in args.about or []],
        links=[session.resolve(name, "memory") for name in args.link or []],
        **session.rooted(
            files=[os.path.realpath(path) for path in args.file or []], root=project_root() if args.file else None
        ),
        heading=args.heading,
        thread=args.thread,
        source=args.source,
        **_labels(args),
    )
    context.reply(memory, [views.memory_line(memory), *views.conflict_lines(memory)])
    if memory["duplicate"]:
        context.terminal.hint("It was known already, and has been reinforced.")
    elif memory["conflicts"]:
        context.terminal.hint(f"If the new one holds: treering review keep {memory['id']}")


@command(
    NAME,
    argument("words", nargs="*", metavar="TEXT", help="the new version; `-` reads stdin"),
    argument("--text", help="the same, as an option"),
    argument("--by", metavar="MEMORY", help="an existing memory that takes its place"),
    argument("-r", "--reason", "--because", required=True, help="why the old one no longer holds"),
    argument("--carry", action="append", metavar="ID", help="a constraint or rejection that still holds, or `all`"),
    argument("--branch", metavar="NAME", help="only on this branch (`.` is the current one), until it is merged"),
    *_LABELS,
)
def supersede(context: CommandContext, args: Namespace) -> None:
    """Replace a memory, or the outcome of an event, with a newer version. The old one stays in its history.

    Its copies, and the constraints and rejections that came with it, end with it. `treering restore` brings one back.
    """
    words = args.words if args.text is None else [args.text, *args.words]
    if words and args.by:
        raise UsageError("Both a new text and --by are given.", "Give one of them.")
    text = None if args.by else context.text(words, "new text", implied_stdin=True)
    branch = args.branch and workplace.noted_branch(context.session, args.branch)
    memory = context.session.post(
        f"/memories/{_memory_id(context, args.name)}/supersede",
        text=text,
        by=args.by and _memory_id(context, args.by),
        reason=args.reason,
        branch=branch or workplace.branch_said(context.session, context.project, text, text and args.reason),
        carry=split_commas(args.carry) or None,
        **_labels(args),
    )
    context.reply(
        memory, [views.memory_line(memory), *views.replaced_lines(memory), *views.affected_work_lines(memory)]
    )
    if memory.get("branch") and not memory["supersedes"]:
        context.terminal.hint(f"The old one stays current until {memory['branch']} is merged.")


def _memory_id(context: CommandContext, name: str) -> str:
    """Resolves a name to a memory's id. An event stands for its outcome."""
    found = context.session.resolve(name)
    if found.startswith("m"):
        return found
    event = context.session.get(f"/events/{found}")
    if event["outcome_id"]:
        return str(event["outcome_id"])
    try:
        return context.session.resolve(name, "memory")
    except NotFound:
        raise Conflict(
            f'{found} "{views.shorten(event["title"], 60)}" is an event without an outcome.',
            "Give a memory's id; `treering search` finds it.",
        ) from None


def _labels(args: Namespace) -> Json:
    names = ("kind", "certainty", "author", "ref")
    tidied = {"tags": split_commas(args.tag), "priority": memory_priority(args.priority)}
    return {name: getattr(args, name) for name in names} | tidied | {"created_at": in_local_zone(args.created_at)}


@command(NAME)
def confirm(context: CommandContext, args: Namespace) -> None:
    """Vouch for a memory: it becomes confirmed, at high confidence, and the files that it names count as checked."""
    apply_action(context, args.name, "confirm")


def apply_action(context: CommandContext, name: str, action: str) -> None:
    """Confirms, restores or promotes the named memory, and prints it."""
    memory = context.session.post(f"{context.session.path(name, 'memory')}/{action}")
    context.reply(memory, [views.memory_line(memory)])
