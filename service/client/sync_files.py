"""Sends a repository's change files to be synced. Of those that the last sync sent, only the names go."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir

from treering.atomic import replace_file
from treering.errors import Conflict, InvalidInput, LimitExceeded, NotFound, StorageError
from treering.service.base import sync_folder
from treering.service.base.home import file_name
from treering.service.base.scratch_files import scratch_file
from treering.service.base.text_files import decode
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.local.hook_files import hook_folder

# Some file systems round a file's times down by this much.
_COARSEST_SECONDS = 2


def send(session: Session, project: str, folder: Path, *, dry_run: bool) -> Json:
    """Returns the service's report, whose problems begin with the files that could not be read here."""
    note, began = hook_folder(session.home) / f"{file_name(f'{project} {folder}')}.synced", time.time()
    problems: list[Json] = []

    def upload(sent_until: float) -> Json:
        with scratch_file(Path(gettempdir())) as lines:
            try:
                lines.writelines(_line(file) for file in _change_files(folder, sent_until, problems))
            except OSError as error:
                raise StorageError(f"{gettempdir()} cannot be written: {error.strerror}.", "Free some space.") from None
            return session.transport.upload("/sync/file", {"project": project, "dry_run": dry_run}, lines)

    try:
        try:
            report = upload(_noted_time(note))
        except Conflict:  # this is another store, or it has forgotten something
            report = upload(0)
    except (NotFound, LimitExceeded):  # a server of an earlier release
        files = dict(_change_files(folder, 0, problems))
        report = session.post("/sync", project=project, files=files, dry_run=dry_run or None)
    report["problems"][:0] = problems
    # A file with a problem is read again each time, so that the problem is not lost from sight.
    if not (dry_run or report["problems"]):
        with suppress(OSError):
            note.parent.mkdir(mode=0o700, exist_ok=True)
            replace_file(note, str(began - _COARSEST_SECONDS).encode(), durable=False)
    return report


def problem(name: str, message: str) -> Json:
    """Returns a problem with a change file, as a report lists it."""
    return {"file": f"{sync_folder.FOLDER}/{name}", "line": None, "message": message}


def _line(file: tuple[str, str | None]) -> bytes:
    return json.dumps(file, ensure_ascii=False).encode() + b"\n"


def _noted_time(note: Path) -> float:
    with suppress(OSError, ValueError):
        if (noted := float(note.read_text())) < time.time():
            return noted
    return 0


def _change_files(folder: Path, sent_until: float, problems: list[Json]) -> Iterator[tuple[str, str | None]]:
    """Yields each file's name, and its text if it has changed since that time.

    It follows no link, which could lead outside the repository.
    """
    problems.clear()
    shards = [shard for shard in sorted(folder.glob("??")) if shard.is_dir() and not shard.is_symlink()]
    for path in (path for shard in shards for path in sorted(shard.glob("*.json"))):
        name = os.fsencode(f"{path.parent.name}/{path.name}").decode(errors="replace")
        try:
            if path.is_symlink() or not path.is_file():
                raise InvalidInput("It is not a plain file.")
            if (found := path.stat()).st_size > sync_folder.FILE_BYTES:
                raise InvalidInput(f"It is larger than {sync_folder.FILE_BYTES // 2**20} MB.")
            yield name, None if found.st_ctime < sent_until else _text(path.read_bytes())
        except InvalidInput as error:
            problems.append(problem(name, error.cause))
        except OSError as error:
            problems.append(problem(name, f"It cannot be read: {error.strerror}."))


def _text(data: bytes) -> str:
    """Guessing the encoding takes far longer than reading a file as sync wrote it."""
    with suppress(UnicodeDecodeError):
        if data.startswith(b"{") and b"\0" not in data:
            return data.decode()
    return decode(data, "It").text
