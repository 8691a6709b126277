"""The `sync` command, which reads and writes the repository's folder of change files on the service's behalf."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from treering.errors import InvalidInput, LimitExceeded
from treering.service.base import sync_folder
from treering.service.base.project_name import project_root
from treering.service.cli.arguments import flag
from treering.service.cli.command import CommandContext, command
from treering.service.cli.commands.export import write_file
from treering.service.cli.views import first_few, plural, shorten
from treering.service.client import sync_files, workplace
from treering.service.client.transport import Json

_PROBLEMS_SHOWN = 50


@command(flag("-n", "--dry-run", help="show what would leave and arrive, and change nothing"))
def sync(context: CommandContext, args: Namespace) -> None:
    """Share the project's memory through its repository: read .treering/, and write what is new here into it.

    It commits nothing. Pull, sync, then commit .treering and push.
    Personal memories and the turns of sessions never leave, and what is limited to a branch waits for its merge.
    The exit code is 1 if a record could not be read or shared. Conflicts are settled, and do not count.
    """
    folder = Path(project_root()) / sync_folder.FOLDER
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        raise InvalidInput(f"{folder} is a link or a file, not a folder.", "Remove it, and sync again.")
    # A dry run too must show what a merge has released, since that would leave.
    if not args.dry_run or workplace.waits_for_a_branch(context.session, context.project):
        workplace.settle_branches(context.session, context.project)
    try:
        report = sync_files.send(context.session, context.project, folder.parent, dry_run=args.dry_run)
    except LimitExceeded as error:
        raise LimitExceeded(f"{folder} is too large for this server. {error.cause}", "Upgrade the server.") from None
    if not args.dry_run:
        context.session.keep_project()
    written = []
    for name, text in report.pop("write").items():
        path = folder / name
        if path.parent.is_symlink() or path.parent.is_file() or os.path.lexists(path):
            report["problems"].append(
                sync_files.problem(name, "Something else is in its place, so it was not written.")
            )
        elif args.dry_run:
            written.append(name)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, text, 0o666)
            written.append(name)
    removed = report.pop("remove")
    for name in () if args.dry_run else removed:
        (folder / name).unlink(missing_ok=True)
    report |= {"dry_run": args.dry_run, "written": written, "removed": removed}
    report["dropped"] = [problem for problem in report["problems"] if not _is_stray_file(problem["file"])]
    if not context.terminal.as_json:
        for problem in report["problems"][:_PROBLEMS_SHOWN]:
            context.terminal.warn(f"{problem['file']}: {problem['message']}")
        if (more := len(report["problems"]) - _PROBLEMS_SHOWN) > 0:
            context.terminal.warn(f"{plural(more, 'more problem')}; --json lists them all.")
    if removed and not args.dry_run:
        report["warnings"].append("Forgotten text is gone from the files, but git's history has what was committed.")
    lines = [*_preview(report)] if args.dry_run else [_summary(report)]
    context.reply(report, [*lines, *(f"Conflict: {each['message']}" for each in report["conflicts"])])
    if args.dry_run:
        context.terminal.hint("Nothing was changed. `treering edit ID --personal` keeps a memory here.")
    elif written or removed:
        context.terminal.hint(f"Commit {sync_folder.FOLDER}/ to share it.")
    if report["dropped"]:
        named = first_few(problem["file"] for problem in report["dropped"])
        rest = "" if args.dry_run else " The rest is synced."
        context.terminal.error(f"The sync {'would be' if args.dry_run else 'is'} incomplete. Dropped: {named}.{rest}")
        sys.exit(1)


def _is_stray_file(place: str) -> bool:
    """Says whether a problem is about a file that no sync wrote, and not about a record or a change file."""
    folder, _, name = place.partition("/")
    return folder == sync_folder.FOLDER and not sync_folder.NAME.fullmatch(name)


def _received(report: Json) -> list[str]:
    counts = {key: report.get(key, 0) for key in ("created", "updated", "withdrawn", "forgotten")}
    counts["updated"] -= counts["withdrawn"]
    return [f"{count:,} {key}" for key, count in counts.items() if count]


def _summary(report: Json) -> str:
    received = _received(report)
    sent = [f"{plural(len(report[key]), 'file')} {key}" for key in ("written", "removed") if report[key]]
    here, there = (
        f"{', '.join(received)} here" if received else "nothing new came in",
        ", ".join(sent) or "no file changed",
    )
    return f"Synced {report['project']}: {here}; {there} in {sync_folder.FOLDER}/."


def _preview(report: Json) -> Iterator[str]:
    yield f"Would be written to {sync_folder.FOLDER}/:" if report["outgoing"] else "Nothing would leave."
    for each in report["outgoing"]:
        changed = f" ({', '.join(each['fields'])} changed)" if each["fields"] else ""
        yield f"  {each['id']}  {each['what']}{changed}  {shorten(each['text'], 400)}".rstrip()
    if report["removed"]:
        yield f"Would be removed: {plural(len(report['removed']), 'file')} with forgotten text."
    if received := _received(report):
        yield f"Would arrive: {', '.join(received)}."
    kept = [
        report["personal"] and plural(report["personal"], "personal memory", "personal memories"),
        report["unmerged"] and f"{report['unmerged']:,} on unmerged branches",
        report["turns"] and plural(report["turns"], "turn"),
    ]
    if any(kept):
        yield f"Stays here: {', '.join(filter(None, kept))}."
