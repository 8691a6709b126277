"""Bringing in what another tool kept: `import`."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator

from treering.errors import InvalidInput, LimitExceeded
from treering.service import limits
from treering.service.cli import views
from treering.service.cli.command import Context, argument, command, flag
from treering.service.cli.parsing import path_argument
from treering.service.client.decoding import Decoded
from treering.service.client.sources import find_sources, read_file
from treering.service.client.transport import Json

_POLL_SECONDS = 0.2
_STALL_SECONDS = 120
_PROBLEMS_SHOWN = 50
_BAR_CELLS = 20
# Written as JSON, a character takes up to six bytes.
_REQUEST_CHARS = limits.BODY_BYTES // 6
_COUNTS = ("created", "updated", "unchanged", "skipped", "edges")


@command(
    argument("paths", nargs="+", type=path_argument, metavar="PATH", help="a file or a folder; `-` reads stdin"),
    flag("--no-wait", help="return once it is stored, and let the indexing go on"),
)
def import_(context: Context, args: Namespace) -> None:
    """Import a beads task graph, or transcripts of Claude Code, Codex or pi: files, or folders of them.

    Importing again changes only what has changed. Bad lines are reported and the rest is kept.
    """
    report = _send(context, _read(context, [os.fsdecode(path) for path in args.paths]))
    if not args.no_wait:
        _follow_indexing(context)
    if not context.terminal.as_json:
        for warning in _problem_lines(report["problems"]):
            context.terminal.warn(warning)
    context.reply(report, [_summary(report)])
    if report["created"]:
        first = "`treering handoff`" if report["format"] == "transcripts" else "`treering list`, `treering next`"
        context.terminal.hint(f"Try {first} or `treering recall TASK`.")


def _read(context: Context, paths: list[str]) -> Iterator[Decoded]:
    """One bad file in a folder does not keep the others out."""
    for path in paths:
        if path == "-":
            yield Decoded("stdin", context.stdin())
            continue
        files = find_sources(path)
        for file in files:
            try:
                yield read_file(file)
            except (InvalidInput, LimitExceeded) as error:
                if len(files) == 1:
                    raise
                context.terminal.warn(error.cause)


def _batches(sources: Iterable[Decoded]) -> Iterator[list[Decoded]]:
    batch: list[Decoded] = []
    for source in sources:
        size = sum(len(each.text) for each in (*batch, source))
        if batch and (size > _REQUEST_CHARS or len(batch) == limits.LIST_ITEMS):
            yield batch
            batch = []
        batch.append(source)
    if batch:
        yield batch


def _send(context: Context, sources: Iterable[Decoded]) -> Json:
    """Months of transcripts are more than one request may hold."""
    reports: list[Json] = []
    refusals: list[InvalidInput | LimitExceeded] = []
    warnings: list[str] = []
    for batch in _batches(sources):
        files = [{"name": source.name, "text": source.text} for source in batch]
        warnings += [source.warning for source in batch if source.warning]
        context.terminal.progress(f"Importing {batch[0].name}")
        try:
            reports.append(context.session.post("/import", project=context.project, files=files, wait=False))
        except (InvalidInput, LimitExceeded) as error:
            refusals.append(error)
    context.terminal.progress("")
    if not reports:
        raise refusals[0] if refusals else InvalidInput("No file could be read.", "See the warnings above.")
    return {
        "format": ", ".join(dict.fromkeys(name for report in reports for name in report["format"].split(", "))),
        "project": reports[0]["project"],
        **{key: sum(report[key] for report in reports) for key in _COUNTS},
        "problems": [problem for report in reports for problem in report["problems"]],
        "warnings": [*(w for report in reports for w in report["warnings"]), *warnings, *(e.cause for e in refusals)],
    }


def _follow_indexing(context: Context) -> None:
    total = previous = 0
    moved = time.monotonic()
    while left := (status := context.session.get("/status"))["unindexed"]:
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
        line = f" line {problem['line']}" if problem["line"] else ""
        yield f"{problem['file']}{line}: {problem['message']}"
    if len(problems) > _PROBLEMS_SHOWN:
        yield f"{len(problems) - _PROBLEMS_SHOWN:,} more problems; --json lists them all."


def _summary(report: Json) -> str:
    counts = [f"{report[key]:,} {key}" for key in ("created", "updated", "unchanged", "skipped") if report[key]]
    counts += [
        views.count(number, name)
        for number, name in ((report["edges"], "edge"), (len(report["problems"]), "problem"))
        if number
    ]
    return f"Imported {report['format']} into {report['project']}: {', '.join(counts) or 'no records'}."
