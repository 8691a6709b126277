"""Sends files to be imported, in as many requests as they need, and adds up the reports."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from treering.errors import InvalidInput, LimitExceeded, NotFound
from treering.service.base import limits
from treering.service.base.import_sources import CONFIDENCE_FILE, TASK_GRAPHS, is_markdown, read_file
from treering.service.base.project_name import derive_project_name, locate_repository
from treering.service.base.repository_names import repository_names
from treering.service.client import export_files
from treering.service.client.ignored_files import deleted_files
from treering.service.client.import_places import is_rules_file
from treering.service.client.import_selection import Selection, select
from treering.service.client.session import Session
from treering.service.client.transport import Json

# Written as JSON, a character takes up to six bytes.
_REQUEST_CHARS = limits.BODY_BYTES // 6
COUNTS = ("created", "updated", "unchanged", "skipped", "edges")
LISTS = ("problems", "skips", "new_rules", "retired_rules")


class Source(NamedTuple):
    """A file's text, ready to be sent."""

    name: str
    text: str
    warning: str = ""
    origin: str = ""
    """The import that a file other than a document belongs to. A document's name, its whole path, says that itself."""
    file: IO[bytes] | None = None
    """A large export is sent from this open file, and has no `text`."""
    folder: str = ""
    """The imported folder that a document lies in, if that is in no repository."""


def import_documents(
    session: Session,
    project: str,
    path: str | os.PathLike[str],
    *,
    exclude: Sequence[str] = (),
    wait: bool = False,
    progress: Callable[[str], object] = str,
) -> Json:
    """Imports a file, or the documentation in a folder or a repository. The report is that of `send`."""
    return import_selected(session, project, [select(path, exclude)], wait=wait, progress=progress)


def import_selected(
    session: Session,
    project: str,
    selections: Sequence[Selection],
    piped: Sequence[Source] = (),
    *,
    wait: bool,
    progress: Callable[[str], object] = str,
) -> Json:
    """Imports the chosen files. Those that were deleted from the folders since the last import go as empty ones."""
    unread: list[Json] = []
    deleted = [source for selection in selections for source in _deleted(session, project, selection)]
    chosen = (_read_selected(each, unread, streams=True) for each in selections if each.files or not deleted)
    # A repository may have nothing to read, and still a history.
    optional = any(selection.root == selection.top for selection in selections)
    report = send(session, project, chain(piped, *chosen, deleted), wait=wait, progress=progress, optional=optional)
    report["dropped"] += unread
    report["warnings"] += [file["message"] for file in unread]
    report["skips"] += [{"file": _text(path), "why": why} for each in selections for path, why in each.skipped.items()]
    if deleted:
        shared = os.path.commonpath([os.path.dirname(source.name) for source in deleted])
        files = [os.path.relpath(source.name, shared) for source in deleted]
        named = ", ".join(files[:5]) + (" and more" if files[5:] else "")
        report["warnings"].append(f"Deleted or moved since the last import: {named}.")
    return report


def read(path: str | os.PathLike[str], warn: Callable[[str], object]) -> Iterator[Source]:
    """Yields the files that importing a path reads. One that cannot be read brings a warning."""
    unread: list[Json] = []
    yield from _read_selected(select(path), unread)
    for file in unread:
        warn(file["message"])


def _read_selected(selection: Selection, dropped: list[Json], *, streams: bool = False) -> Iterator[Source]:
    """Yields the decoded files. One of several that cannot be read is added to `dropped`."""
    in_repository = selection.root == selection.top
    if not (selection.files or in_repository):
        raise nothing_to_import(selection)
    for file in selection.files:
        if streams and is_large_export(file):
            yield Source(_text(file.name), "", file=file.open("rb"))
            continue
        try:
            name, text, warning = read_file(file)
        except (InvalidInput, LimitExceeded) as error:
            if len(selection.files) == 1 and not in_repository:
                raise
            dropped.append(_dropped(_text(file), error.cause))
            continue
        if is_markdown(file.name) or file.name == CONFIDENCE_FILE:
            yield Source(_text(_link_target(file) or os.path.abspath(file)), text, warning, folder=_folder(selection))
        elif (graph := f"{file.absolute().parent.name}/{name}") in TASK_GRAPHS:
            yield Source(
                graph, text, warning, repository_name(file.absolute().parent) or _text(selection.root.resolve())
            )
        else:
            yield Source(name, text, warning, _text(selection.root.resolve()))


def _link_target(file: Path) -> Path | None:
    """Returns the real path of a document, by which it is known, so that CLAUDE.md → AGENTS.md is one file.

    A link that is named as a rules file stays itself if its target is not, because agents load it for that name.
    """
    real = Path(os.path.realpath(file))
    return real if is_markdown(real.name) and (is_rules_file(real) or not is_rules_file(file)) else None


def is_large_export(path: Path) -> bool:
    """Tells whether a file is an export that is sent as a stream, and so may be of any size."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size >= export_files.STREAMED_BYTES and not is_markdown(path.name):
            with path.open("rb") as file:
                return export_files.is_large_export(file.read(export_files.STREAMED_BYTES))
    return False


def nothing_to_import(selection: Selection) -> InvalidInput:
    """Returns the error for a folder in which nothing is read."""
    fix = "Give Markdown such as CLAUDE.md or docs/adr, a beads issues.jsonl, or transcripts, or a folder with them."
    if selection.skipped:
        fix = "`treering import --dry-run` says what is skipped there and why. A file that you name is always read."
    return InvalidInput(f"There is nothing to import in {selection.root}.", fix)


def repository_name(folder: Path) -> str:
    """Returns the origin of what is imported from the repository that a folder is in, or "" outside git."""
    common = locate_repository(folder)[1]
    return derive_project_name(common) if common else ""


def _folder(selection: Selection) -> str:
    return _text(selection.root) if not selection.top and os.path.isdir(selection.root) else ""


def _deleted(session: Session, project: str, selection: Selection) -> Iterator[Source]:
    """Yields the documents that were imported from a folder and have left it, or are now links to other documents."""
    root, top = selection.root, selection.top
    try:
        imports = session.get("/imports", project=project)["imports"] if os.path.isdir(root) else []
    except NotFound:  # the project is new, or the server is of 0.2.0
        return
    machine = origin_for(session, "/").removesuffix("/")
    names = repository_names(common) if top and (common := locate_repository(top)[1]) else []
    for found in imports:
        folder = top if top and found["origin"] in names else Path(found["origin"].removeprefix(machine))
        # A name that had to be changed to be stored cannot be looked for.
        plain = [name for name in found["files"] if not {"…", "\ufffd"}.intersection(name)]
        below = [name for name in plain if (folder / name).is_relative_to(root)]
        gone = deleted_files(top, below) if folder == top else [n for n in below if not os.path.exists(folder / n)]
        links = [n for n in below if os.path.islink(folder / n) and _link_target(folder / n)]
        yield from (Source(_text(folder / name), "", folder=_folder(selection)) for name in sorted({*gone, *links}))


def _text(path: str | os.PathLike[str]) -> str:
    return os.fsencode(path).decode(errors="replace")


def send(
    session: Session,
    project: str,
    sources: Iterable[Source],
    *,
    wait: bool,
    progress: Callable[[str], object] = str,
    optional: bool = False,
) -> Json:
    """Imports the files in batches, because months of transcripts are more than one request may hold.

    The result is an import's report and `dropped`: the problems and the refused requests by which records were lost.
    That nothing could be imported is an error, unless the files are `optional`.
    """
    reports: list[Json] = []
    refusals: list[InvalidInput | LimitExceeded] = []
    warnings: list[str] = []
    dropped: list[Json] = []
    for batch in _batches(_screened(session, project, sources, warnings)):
        names = _names(session, batch)
        files = [
            name | {"text": source.text} | ({"repository": origin_for(session, source.origin)} if source.origin else {})
            for name, source in zip(names, batch, strict=True)
        ]
        warnings += [source.warning for source in batch if source.warning]
        progress(f"Importing {os.path.basename(batch[0].name)}")
        try:
            if export := batch[0].file:
                reports.append(export_files.send(session, project, batch[0].name, export, wait=wait))
            else:
                reports.append(session.post("/import", project=project, files=files, wait=wait))
        except (InvalidInput, LimitExceeded) as error:
            refusals.append(error)
            if not error.extra.get("skipped"):
                dropped += [_dropped(file["name"], error.cause) for file in files]
    progress("")
    if not (reports or optional or (warnings and not refusals)):
        raise refusals[0] if refusals else InvalidInput("No file could be read.", "Check that they are text files.")
    problems = [problem for report in reports for problem in report["problems"]]
    # A 0.2.0 server does not send `skipped`, so each of its problems counts as a loss.
    lost = [_dropped(each["file"], each["message"], each["line"]) for each in problems if not each.get("skipped")]
    return {
        "format": ", ".join(dict.fromkeys(name for report in reports for name in report["format"].split(", "))),
        "project": reports[0]["project"] if reports else project,
        **{key: sum(report[key] for report in reports) for key in COUNTS},
        **{key: [each for report in reports for each in report.get(key, ())] for key in LISTS},
        "dropped": lost + dropped,
        "warnings": [*(w for report in reports for w in report["warnings"]), *warnings, *(e.cause for e in refusals)],
    }


def _screened(session: Session, project: str, sources: Iterable[Source], warnings: list[str]) -> Iterator[Source]:
    """Yields the sources without the turns that may not be recorded, and warns of each session that is left out."""
    for source in sources:
        if source.file or is_markdown(source.name):
            yield source
            continue
        from treering.service.client.private_turns import screened_transcript  # loads pydantic

        if (text := screened_transcript(session.home, project, source.text)) is None:
            warnings.append(f"{source.name} is left out: its session was in an excluded folder.")
        else:
            yield source._replace(text=text)


def origin_for(session: Session, origin: str) -> str:
    """Returns an origin as the service knows it. A team's server tells paths apart by their machine's name."""
    return socket.gethostname() + origin if session.remote_url and os.path.isabs(origin) else origin


def _dropped(file: str, message: str, line: int | None = None) -> Json:
    return {"file": file, "line": line, "message": message}


def _names(session: Session, batch: list[Source]) -> list[Json]:
    """Names each document by its path in the imported folder, or for a server, which cannot see it, its repository."""
    folders = [os.path.dirname(source.name) for source in batch if os.path.isabs(source.name)]
    shared = os.path.commonpath(folders) if folders and session.remote_url else ""

    @cache
    def repository_of(folder: str) -> tuple[str, str] | None:
        top, common = locate_repository(folder)
        return (derive_project_name(common), str(top)) if common else None

    def named(source: Source) -> Json:
        if os.path.isabs(source.name):
            repository = repository_of(os.path.dirname(source.name))
            folder = source.folder if source.folder and source.name.startswith(f"{source.folder}/") else shared
            label, top = repository or (folder and origin_for(session, folder).rstrip("/"), folder)
            if label and (session.remote_url or not repository):
                return {"name": os.path.relpath(source.name, top), "repository": label}
        return {"name": source.name}

    return list(map(named, batch))


def _batches(sources: Iterable[Source]) -> Iterator[list[Source]]:
    batch: list[Source] = []
    size = 0
    for source in sources:
        is_full = size + len(source.text) > _REQUEST_CHARS or len(batch) == limits.LIST_ITEMS
        if batch and (is_full or source.file or batch[0].file):
            yield batch
            batch, size = [], 0
        batch.append(source)
        size += len(source.text)
    if batch:
        yield batch
