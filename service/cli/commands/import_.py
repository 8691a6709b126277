"""The `import` command, which sends files and a repository's history, and follows their indexing."""

from __future__ import annotations

import os
import shutil
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryFile

from treering.service.base.project_name import is_bare, keep_project
from treering.service.cli import import_plan, views
from treering.service.cli.arguments import argument, flag, path_argument, repeated
from treering.service.cli.command import CommandContext, command
from treering.service.cli.import_plan import Target
from treering.service.client import export_files, upload
from treering.service.client.history import DEFAULT_DEPTH, import_history
from treering.service.client.transport import Json
from treering.service.local.imported_repositories import register

_POLL_SECONDS = 0.2
_STALL_SECONDS = 120
_PROBLEMS_SHOWN = 50
_BAR_CELLS = 20
_LARGE_BYTES = 2**20
_COMMITS = "unindexed_commits"  # which a 0.2.0 service does not report
_RULES = {"new_rules": "New rule", "retired_rules": "No longer a rule"}
_FIRST_STEPS = {"transcripts": "`treering handoff`", "beads": "`treering list`, `treering next`"}


@command(
    argument("paths", nargs="+", type=path_argument, metavar="PATH", help="a file or a folder; `-` reads stdin"),
    flag("--dry-run", help="say what would be read and what is skipped, and store nothing"),
    repeated("--exclude", metavar="PATTERN", help="skip what this matches in a folder, as in .gitignore"),
    flag("--history", help="read only the repository's git history"),
    flag("--no-history", help="leave the git history out"),
    argument("--depth", type=int, metavar="N", help=f"how many commits to read (as before, or else {DEFAULT_DEPTH})"),
    flag("--no-wait", help="return once it is stored, and let the indexing go on"),
)
def import_(context: CommandContext, args: Namespace) -> None:
    """Import a repository's documentation and history, or Markdown, a beads task graph, transcripts or an export.

    A file that you name is always read, and its format is recognised. In a repository only documentation is read:
    not fixtures, examples, vendored code or what git ignores. It goes into that repository's project.
    Importing again changes only what has changed, and `treering imports undo` takes an import back.
    Bad lines are reported and the rest is kept. The exit code is 1 if a record was dropped, and not for one skipped.
    """
    targets = import_plan.targets(context, args)
    if args.dry_run:
        import_plan.show(context, targets, args.depth)
        return
    # Many documents take long to store and to embed, and a repository's first prompt is not to wait for them.
    is_large = any(target.history and _size(target) > _LARGE_BYTES for target in targets)
    follows = not (args.no_wait or is_large)
    # A server's backlog is the whole team's, so there the request itself waits for the indexing.
    wait = follows and bool(context.session.remote_url)
    histories = _import_histories(context, targets, args.depth) if is_large else []
    reports = _import_files(context, targets, wait=wait)
    histories = histories if is_large else _import_histories(context, targets, args.depth)
    context.session.keep_project()
    for target in targets:
        if target.repository:
            if context.named_project is None and not is_bare(target.repository):
                keep_project(target.repository)
            home, exclude = context.session.home, args.exclude or ()
            documents = target.selection is not None
            register(
                home, target.repository, target.project, documents=documents, history=target.history, exclude=exclude
            )
    if reports and follows and not wait:
        _follow_indexing(context)
    _reply(context, targets, reports, histories)


def _size(target: Target) -> int:
    files = target.selection.files if target.selection else []
    return sum(file.stat().st_size for file in files if file.exists())


def _import_files(context: CommandContext, targets: list[Target], *, wait: bool) -> list[Json]:
    """Sends each project's files together, since decision records and memory files are read beside each other."""
    by_project: defaultdict[str, list[Target]] = defaultdict(list)
    for target in targets:
        if target.selection or target.piped:
            by_project[target.project].append(target)
    return [
        upload.import_selected(
            context.session,
            project,
            [target.selection for target in group if target.selection],
            [_piped(context) for target in group if target.piped],
            wait=wait,
            progress=context.terminal.progress,
        )
        for project, group in by_project.items()
    ]


def _piped(context: CommandContext) -> upload.Source:
    """A large export is kept in a file without a name, which sending it closes."""
    start = sys.stdin.buffer.read(export_files.STREAMED_BYTES) if sys.stdin and not sys.stdin.isatty() else b""
    if not export_files.is_large_export(start):
        return upload.Source("stdin", context.stdin(start))
    file = TemporaryFile()  # noqa: SIM115
    file.write(start)
    shutil.copyfileobj(sys.stdin.buffer, file)
    return upload.Source("stdin", "", file=file)


def _import_histories(context: CommandContext, targets: list[Target], depth: int | None) -> list[Json]:
    read = partial(import_history, context.session, depth=depth, progress=context.terminal.progress)
    return [
        {"project": target.project, **read(target.project, target.repository)._asdict()}
        for target in targets
        if target.history and target.repository
    ]


def _reply(context: CommandContext, targets: list[Target], reports: list[Json], histories: list[Json]) -> None:
    """Prints a line for each project's files and each history. JSON counts the files, or with --history the commits."""
    formats = [name for report in reports for name in report["format"].split(", ") if name]
    counted = reports if formats or not histories else reports + histories
    total: Json = {
        "format": ", ".join(dict.fromkeys(formats)) or "history" * bool(histories),
        "project": counted[0]["project"],
        **{key: sum(report.get(key, 0) for report in counted) for key in upload.COUNTS},
        **{key: [each for report in reports for each in report[key]] for key in (*upload.LISTS, "dropped", "warnings")},
        "history": histories,
    }
    if not context.terminal.as_json:
        # Only so many are shown, so what was dropped comes before what was skipped.
        for warning in _problem_lines(sorted(total["problems"], key=lambda problem: problem.get("skipped", False))):
            context.terminal.warn(warning)
    stored = (report for report in reports if report["format"] or report["updated"] or not histories)
    rules = [f"{label}: {views.shorten(text, 200)}" for key, label in _RULES.items() for text in total[key]]
    context.reply(total, [*map(_summary, stored), *map(_history_summary, histories), *rules])
    if total["dropped"]:
        places = views.first_few(map(_place, total["dropped"]))
        context.terminal.error(f"The import is incomplete. Dropped: {places}. The rest is stored.")
        sys.exit(1)
    if skipped := import_plan.notable_skips(targets):
        context.terminal.hint(f"Not read: {views.first_few(skipped, 3)}. `--dry-run` says why.")
    if inside := [skip for skip in total["skips"] if not os.path.isabs(skip["file"])]:
        named = views.first_few(f"{skip['file']} ({skip['why']})" for skip in inside)
        context.terminal.hint(f"Skipped: {named}. --json lists them all.")
    if any(history["created"] for history in histories):
        context.terminal.hint(
            "All is found by keyword now, and by meaning once it has been embedded in the background."
        )
    if any(report["created"] for report in reports + histories):
        first = _FIRST_STEPS.get(total["format"], "`treering search WORDS`")
        elsewhere = "" if total["project"] == context.project else f", with `--project {total['project']}`"
        context.terminal.hint(f"Try {first} or `treering recall TASK`{elsewhere}.")


def _follow_indexing(context: CommandContext) -> None:
    total = previous = 0
    moved = time.monotonic()
    while (left := (status := context.session.get("/status"))["unindexed"] - status.get(_COMMITS, 0)) > 0:
        if left != previous:
            previous, moved = left, time.monotonic()
        if status["status"] == "degraded" or time.monotonic() - moved > _STALL_SECONDS:
            context.terminal.warn(
                f"All is stored, but {left:,} passages are not yet indexed. {status['detail']}".strip()
            )
            break
        total = max(total, left)
        filled = _BAR_CELLS * (total - left) // total
        context.terminal.progress(f"Indexing [{'#' * filled:<{_BAR_CELLS}}] {total - left:,} of {total:,} passages")
        time.sleep(_POLL_SECONDS)
    context.terminal.progress("")


def _problem_lines(problems: list[Json]) -> Iterator[str]:
    for problem in problems[:_PROBLEMS_SHOWN]:
        yield f"{_place(problem)}: {problem['message']}"
    if len(problems) > _PROBLEMS_SHOWN:
        yield f"{len(problems) - _PROBLEMS_SHOWN:,} more problems; --json lists them all."


def _place(problem: Json) -> str:
    return f"{problem['file']} line {problem['line']}" if problem["line"] else str(problem["file"])


def _summary(report: Json) -> str:
    counts = [f"{report[key]:,} {key}" for key in ("created", "updated", "unchanged", "skipped") if report[key]]
    counts += [
        views.plural(number, name)
        for number, name in ((report["edges"], "edge"), (len(report["problems"]), "problem"))
        if number
    ]
    return f"Imported {report['format'] or 'files'} into {report['project']}: {', '.join(counts) or 'no records'}."


def _history_summary(history: Json) -> str:
    names = {
        "created": "new",
        "unchanged": "unchanged",
        "skipped": "without a reason to keep",
        "withdrawn": "withdrawn",
    }
    counts = ", ".join(f"{history[key]:,} {name}" for key, name in names.items() if history[key])
    return f"Imported the history into {history['project']}: {counts or 'no commits'} ({import_plan.reach(history)})."
