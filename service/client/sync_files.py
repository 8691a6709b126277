"""Sends a repository's change files to be synced. Of those that the last sync sent, only the names go."""

from __future__ import annotations

import json
from pathlib import Path
from tempfile import gettempdir

from treering.errors import Conflict, InvalidInput, LimitExceeded, NotFound, StorageError
from treering.service.base import sync_folder
from treering.service.base.project_name import current_project
from treering.service.base.scratch_files import scratch_file
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.local.shared_folder import Bookmark, Entry, SharedFolder


def send(session: Session, project: str, checkout: Path, *, dry_run: bool) -> Json:
    """Returns the service's report, whose problems begin with the files that could not be read here."""
    folder = SharedFolder(session.home, checkout, server=session.remote_url)
    options = {"project": project, "dry_run": dry_run, "folder_project": current_project(checkout)}

    def upload(since: Bookmark) -> Json:
        # One member's change of branch says nothing of what holds on a team's server.
        entries = (each for each in folder.entries(since) if not (session.remote_url and each[2].get("gone") == "left"))
        with scratch_file(Path(gettempdir())) as lines:
            try:
                lines.writelines(map(_line, entries))
            except OSError as error:
                raise StorageError(f"{gettempdir()} cannot be written: {error.strerror}.", "Free some space.") from None
            return session.transport.upload("/sync/file", options, lines)

    try:
        try:
            report = upload(folder.bookmark)
        except Conflict:  # this is another store, or it has forgotten something
            report = upload(folder.bookmark._replace(time=0))
    except (NotFound, LimitExceeded, InvalidInput):  # a server of an earlier release
        files = {name: text for name, text, _ in folder.entries(Bookmark()) if text is not None}
        report = session.post("/sync", project=project, files=files, dry_run=dry_run or None)
    report["problems"][:0] = [problem(name, cause) for name, cause in folder.problems]
    if not dry_run:
        # A file with a problem is read again each time, so that the problem is not lost from sight.
        folder.save_bookmark(reread=bool(report["problems"]))
    return report


def problem(name: str, message: str) -> Json:
    """Returns a problem with a change file, as a report lists it."""
    return {"file": f"{sync_folder.FOLDER}/{name}", "line": None, "message": message}


def _line(entry: Entry) -> bytes:
    return json.dumps(entry if entry[2] else entry[:2], ensure_ascii=False).encode() + b"\n"
