"""The commands that turn capture off and on: `pause`, `resume` and `exclude`. None of them needs the service."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from treering.errors import Conflict, NotFound
from treering.service.base.home import Home, unusable_folder_error
from treering.service.cli import views
from treering.service.cli.arguments import argument, flag, path_argument
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.client.transport import Json
from treering.service.local import pauses
from treering.service.local.pauses import Pauses

_HERE = flag("--here", help="only the project of this folder; --project names another")


@command(_HERE)
def pause(context: CommandContext, args: Namespace) -> None:
    """Stop capturing sessions on this machine, in all projects or in one, until `treering resume`.

    The turns made meanwhile are never captured, not even from their transcript. Sessions still open with the rules.
    """
    project = _chosen_project(context, args)
    try:
        Pauses(Home()).pause(project)
        context.session.keep_project()
    except OSError as error:
        raise unusable_folder_error(Home(), error) from None
    context.reply(capture_state(context), [f"Capture is paused in {project or 'all projects'}."])
    context.terminal.hint("`treering resume` turns it on again.")


@command(_HERE)
def resume(context: CommandContext, args: Namespace) -> None:
    """Capture sessions again: end every pause, or one project's."""
    project, log = _chosen_project(context, args), Pauses(Home())
    paused = [each.project for each in log.lasting()]
    if project and None in paused:
        raise Conflict("Capture is paused in all projects, not only in this one.", "Run `treering resume` alone.")
    if ends := bool(project in paused if project else paused):
        try:
            log.resume(project)
        except OSError as error:
            raise unusable_folder_error(Home(), error) from None
    place = project or "all projects"
    line = f"Capture is on again in {place}." if ends else f"Capture was not paused in {project or 'any project'}."
    context.reply(state := capture_state(context), [line, *capture_lines(state)])


@command(
    argument("folders", nargs="*", type=path_argument, metavar="FOLDER", help="a path, or a pattern: '~/clients/*'"),
    flag("--remove", help="capture in these folders again"),
)
def exclude(context: CommandContext, args: Namespace) -> None:
    """Never capture the sessions in a folder, below it or in its worktrees. With no folder, list the excluded ones.

    `import` skips their transcripts, and `setup` and the hooks import nothing from them. What was captured before
    stays until you `forget` it.
    """
    from treering.service.cli.commands.setup_settings import save_settings  # loads a TOML writer

    if args.remove and not args.folders:
        raise UsageError("The folder is missing.", "Run `treering exclude --remove FOLDER`.")
    home, named = Home(), [_absolute(os.fsdecode(folder)) for folder in args.folders]
    saved = {_absolute(folder): folder for folder in pauses.saved_folders(home)}
    for folder in named:
        if args.remove and saved.pop(folder, None) is None:
            raise NotFound(f"{folder} is not excluded in {home.config}.", "`treering exclude` lists the folders.")
        if not args.remove:
            saved.setdefault(folder, folder)
            if not (os.path.isdir(folder) or {"*", "?", "["}.intersection(folder)):
                context.terminal.warn(f"{folder} is not a folder now. It is excluded all the same.")
    if named:
        save_settings(home, {pauses.SETTING: list(saved.values())})
    state = capture_state(context)
    listed = [f"Never captured: {folder}" for folder in state["excluded_folders"]]
    context.reply(state, listed or ["No folder is excluded."])


def capture_state(context: CommandContext) -> Json:
    """Returns the pauses, the excluded folders, and whether a session in the working folder would be captured."""
    home = Home()
    lasting = Pauses(home).lasting()
    is_excluded = pauses.is_excluded(home, _working_folder())
    return {
        "capturing": not (is_excluded or any(each.project in (None, context.project) for each in lasting)),
        "paused": [
            {"project": each.project, "since": datetime.fromtimestamp(each.since).astimezone().isoformat()}
            for each in lasting
        ],
        "excluded_folders": pauses.excluded_folders(home),
        "excluded_here": is_excluded,
    }


def capture_lines(state: Json) -> Iterator[str]:
    """Says where capture is off, if anywhere."""
    since = [
        f"{each['project'] or 'all projects'}, since {each['since'][:16].replace('T', ' ')}" for each in state["paused"]
    ]
    yield from views.field("Paused", *since)
    yield from views.field("Excluded", *state["excluded_folders"])
    yield from views.field("Capture", None if state["capturing"] else "off in this folder")


def _chosen_project(context: CommandContext, args: Namespace) -> str | None:
    if context.named_project is not None and not context.named_project.strip():
        raise UsageError("The project's name is empty.", "Name it, or leave --project out for all projects.")
    return context.project.strip() if args.here or context.named_project else None


def _absolute(folder: str) -> str:
    if not (folder.strip() and folder.isprintable()):
        raise UsageError(f"{folder[:80]!r} cannot be a folder's name in the settings.", "Name the folder above it.")
    return os.path.abspath(os.path.expanduser(folder))


def _working_folder() -> str:
    with suppress(OSError):  # it has been deleted
        return os.getcwd()
    return ""
