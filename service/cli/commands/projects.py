"""The `init` and `projects` commands, which create, list, rename, merge and delete projects."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from shlex import quote

from treering.errors import Conflict, NotFound
from treering.service.base.project_name import name_project
from treering.service.cli import views
from treering.service.cli.arguments import argument, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.output import paint
from treering.service.client.transport import Json

_USAGE = {"rename": "rename [OLD] NEW", "merge": "merge [FROM] INTO", "delete": "delete NAME"}


@command(
    argument("name", nargs="?", metavar="NAME", help="the same as --project"),
    argument("-g", "--goal", help="what the project is for; every pack for an event shows it"),
)
def init(context: CommandContext, args: Namespace) -> None:
    """Create this repository's project and set its goal.

    With a name, the repository and its worktrees use that project from now on.
    No other command needs this one first.
    """
    chosen = args.project if args.name is None else args.name
    project = context.session.post("/projects", name=context.project if chosen is None else chosen, goal=args.goal)
    override = os.environ.get("TREERING_PROJECT")
    if project["name"] != "global" and (chosen or not override):
        name_project(project["name"])
    if override and override != project["name"]:
        context.terminal.warn(f"TREERING_PROJECT is set, so other commands will use {override} until you unset it.")
    context.reply(project, [f"Project {_line(project)}"])
    if not project["events"] and not project["memories"]:
        context.terminal.hint('Next: `treering add "TITLE"`, `treering remember "TEXT"` or `treering import PATH`.')


@command(
    argument("action", nargs="?", choices=list(_USAGE), help=", ".join(f"`{usage}`" for usage in _USAGE.values())),
    argument("names", nargs="*", metavar="NAME", help="without the first of two, it is this folder's project"),
    flag("-n", "--dry-run", help="show what would happen, and change nothing"),
    flag("-y", "--yes", help="do not ask"),
)
def projects(context: CommandContext, args: Namespace) -> None:
    """List the projects, or rename, merge or delete one. In the list, a star marks the current one.

    After a rename or a merge the old name keeps working everywhere. A merge and a deletion cannot be undone, so they
    show what they take and ask first. On a team's server, only its owner can do these.
    """
    if args.action:
        _change(context, args)
        return
    found = context.session.get("/projects")
    known = (each["name"] for each in found["projects"] if context.project in each.get("former_names", ()))
    current = next(known, context.project)
    lines = (f"{'*' if project['name'] == current else ' '} {_line(project)}" for project in found["projects"])
    context.reply(found | {"current": current}, lines)
    if not found["projects"]:
        context.terminal.hint('No projects yet. Start one with `treering init --goal "GOAL"`.')


def _change(context: CommandContext, args: Namespace) -> None:
    action, terminal = args.action, context.terminal
    if len(args.names) not in ((1,) if action == "delete" else (1, 2)):
        raise UsageError(f"That is not how to {action} a project.", f"Run `treering projects {_USAGE[action]}`.")
    names = args.names if action == "delete" or len(args.names) == 2 else [context.project, *args.names]
    if not all(name.strip() for name in names):
        raise UsageError("A project's name is empty.", f"Run `treering projects {_USAGE[action]}`.")
    if len(names) > len(args.names) and context.named_project is None and context.is_project_new():
        fix = f"To have this folder use {names[1]}, run `treering init {quote(names[1])}`."
        raise NotFound(f"This folder's project, {context.project}, holds nothing yet.", fix)
    request = dict(zip(("name", "to"), names, strict=False))
    preview = context.session.post(f"/projects/{action}", **request)
    if args.dry_run or not terminal.as_json:
        context.reply(preview, _preview(action, preview))
    if args.dry_run:
        terminal.hint("Nothing was changed.")
        return
    if not (args.yes or action == "rename" or terminal.confirm(f"{action.capitalize()} it for good?")):
        fix = "Add --yes to go ahead without a question."
        raise Conflict("Nothing was changed: it was not confirmed.", fix, preview=preview)
    report = context.session.post(f"/projects/{action}", **request, confirm=True)
    done = f"Done. The name {report['name']} now means {report['to']}." if report["to"] else "Deleted."
    context.reply(report if terminal.as_json else {}, [done])


def _preview(action: str, report: Json) -> Iterator[str]:
    what = {"rename": f"renamed to {report['to']}", "merge": f"merged into {report['to']}", "delete": "erased"}[action]
    yield f"To be {what}: {paint(report['name'], 'bold')}"
    personal = f" ({report['personal']:,} personal, or turns of sessions)" if report["personal"] else ""
    memories = views.plural(report["memories"], "memory", "memories")
    events, commits = views.plural(report["events"], "event"), views.plural(report["commits"], "commit")
    yield f"  {events}, {memories}{personal}, {commits}"
    yield "  its hand-offs, notes and activity log"
    if report["duplicates"]:
        yield f"  Both have {report['duplicates']:,} of these, which will be shown once."
    if action == "delete":
        yield "Exports, backups and a repository's .treering/ stay. What that shares arrives again at a prompt there."


def _line(project: Json) -> str:
    former = project.get("former_names")
    sizes = views.in_brackets([views.sizes(project), *([f"formerly {', '.join(former)}"] if former else [])])
    return f"{paint(project['name'], 'bold')}  {sizes}  {views.shorten(project['goal'])}".rstrip()
