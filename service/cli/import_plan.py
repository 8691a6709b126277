"""Works out what `import` is to do with each path, and shows that for `--dry-run`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from treering.errors import InvalidInput, NotFound
from treering.service.base import limits
from treering.service.base.import_sources import read_file
from treering.service.base.project_name import current_project, derive_project_name, is_bare
from treering.service.cli import views
from treering.service.cli.command import CommandContext, UsageError
from treering.service.cli.output import paint
from treering.service.client.git_repository import GitRepository
from treering.service.client.history import preview_history
from treering.service.client.import_selection import Selection, select
from treering.service.client.transport import Json
from treering.service.client.upload import is_large_export, nothing_to_import

_SKIPS_SHOWN = 10


class Target(NamedTuple):
    """What is imported from one path of the command line, and into which project."""

    project: str
    selection: Selection | None = None
    repository: Path | None = None
    """Set if the path is a repository's top folder or a bare one, or its history was asked for."""
    history: bool = False
    piped: bool = False


def targets(context: CommandContext, args: Namespace) -> list[Target]:
    """Checks the options and chooses each path's files, before anything is stored."""
    if args.no_history and (args.history or args.depth is not None):
        raise UsageError("--no-history goes with neither --history nor --depth.", "Leave one of them out.")
    if args.depth is not None and not 1 <= args.depth <= limits.HISTORY_COMMITS:
        raise UsageError(f"The depth cannot be {args.depth}.", f"Give from 1 to {limits.HISTORY_COMMITS:,} commits.")
    found = [_target(context, os.fsdecode(path), args) for path in dict.fromkeys(args.paths)]
    if args.depth is not None and not any(target.history for target in found):
        raise UsageError("--depth is for a history, and none is read.", "Name a repository's top, or add --history.")
    return found


def _target(context: CommandContext, name: str, args: Namespace) -> Target:
    if name == "-" and not args.history:
        return Target(context.project, piped=True)
    path = Path(os.path.expanduser(name))
    if args.history or (is_bare(path) and not args.no_history):
        if GitRepository(path).head is None:
            raise InvalidInput(f"{path} has no commit yet.", "Import it again after the first.")
        return Target(project_of(context, path), repository=path.resolve(), history=True)
    selection = select(path, args.exclude or ())
    if selection.root != selection.top:
        return Target(context.project, selection)
    project = project_of(context, path)
    # A history belongs to one project, but a repository of rules may be imported for all.
    history = not args.no_history and project != "global" and _has_commits(context, path)
    if not (history or selection.files):
        raise nothing_to_import(selection)
    return Target(project, selection, selection.root, history)


def project_of(context: CommandContext, repository: Path) -> str:
    """Returns the project that the user named, or else that of a repository."""
    if context.named_project is not None or os.environ.get("TREERING_PROJECT", "").strip():
        return context.project
    return derive_project_name(repository.resolve()) if is_bare(repository) else current_project(repository)


def _has_commits(context: CommandContext, top: Path) -> bool:
    """A history that was not asked for must not keep the documents out, so one that cannot be read is a warning."""
    try:
        return GitRepository(top).head is not None
    except (InvalidInput, NotFound) as error:
        context.terminal.warn(f"The history is left out. {error.cause}")
        return False


def show(context: CommandContext, found: list[Target], depth: int | None) -> None:
    """Prints what would be read and what is skipped. It needs no service."""
    plans = [_plan(target, depth) for target in found]
    context.reply({"dry_run": True, "paths": plans}, (line for plan in plans for line in _plan_lines(plan)))
    context.terminal.hint("Nothing was stored. A file that you name is always read, and --exclude leaves more out.")


def _plan(target: Target, depth: int | None) -> Json:
    selection = target.selection or Selection(target.repository or Path("-"))
    if not (target.piped or os.path.isdir(selection.root) or is_large_export(selection.root)):
        read_file(selection.root)  # for its error
    history = preview_history(target.repository, depth=depth) if target.history and target.repository else None
    return {
        "path": _text(selection.root),
        "project": target.project,
        "files": ["stdin"] if target.piped else [_shown(selection, file) for file in selection.files],
        "skipped": [{"path": _shown(selection, path), "why": why} for path, why in selection.skipped.items()],
        "history": history and {key: getattr(history, key) for key in ("commits", "depth", "shallow", "truncated")},
    }


def _plan_lines(plan: Json) -> Iterator[str]:
    yield paint(f"Would read from {plan['path']} into {plan['project']}:", "bold")
    yield from (f"  {file}" for file in plan["files"])
    if history := plan["history"]:
        yield f"  the history: {views.plural(history['commits'], 'commit')} ({reach(history)})"
    elif not plan["files"]:
        yield "  nothing"
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for skip in plan["skipped"]:
        by_reason[skip["why"]].append(skip["path"])
    for why, paths in sorted(by_reason.items()):
        yield paint(f"Skipped, {why}:", "bold")
        yield from (f"  {path}" for path in paths[:_SKIPS_SHOWN])
        if len(paths) > _SKIPS_SHOWN:
            yield paint(f"  and {len(paths) - _SKIPS_SHOWN:,} more, which --json lists", "dim")


def reach(history: Json) -> str:
    """Words how far back a history goes."""
    if history["truncated"]:
        return f"depth {history['depth']:,}; a greater --depth reads older ones"
    return f"depth {history['depth']:,}" + (", in a shallow clone" if history["shallow"] else "")


def notable_skips(found: list[Target]) -> list[str]:
    """Names what was skipped other than by --exclude or for being hidden, files first and the nearest first."""
    skips = [
        (path.is_dir(), len(path.parts), _shown(target.selection, path))
        for target in found
        if target.selection
        for path, why in target.selection.skipped.items()
        if why not in ("excluded", "hidden")
    ]
    return [name for *_, name in sorted(skips)]


def _shown(selection: Selection, path: Path) -> str:
    inside = path != selection.root and path.is_relative_to(selection.root)
    return _text(path.relative_to(selection.root) if inside else path) + "/" * os.path.isdir(path)


def _text(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
