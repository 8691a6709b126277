"""`treering backup` and `restore`: copies a store into one file while it is in use, and puts one back."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from treering import __version__
from treering.atomic import replace_file
from treering.errors import Conflict, InvalidInput, NotFound, StorageError
from treering.graph.model import now
from treering.graph.side_files import STORE_WIDE
from treering.service.base.config import Config, file_settings
from treering.service.base.home import SIDE_FOLDERS, Home
from treering.service.base.side_files import FolderFiles
from treering.service.features.admin import backup_file, store_swap, watch_list
from treering.service.features.admin.folder_checks import served_config
from treering.service.features.admin.journal_scan import JournalScan, last_known_position, scan_home, scan_journal
from treering.service.features.admin.store_swap import StopService
from treering.service.features.notes import Watch
from treering.service.store.backends import check_postgres_extra

FORMAT = 2
# These run a program, send text elsewhere or open a port, so a file from elsewhere does not get to decide them.
_SWITCHED_OFF = ("llm", "host", "port")
_WITH_PASSWORDS = {"database_url", "replica_url"}


class BackupManifest(BaseModel):
    """The first member of a backup: its format, and what it keeps of the settings and the watched paths."""

    format: int = FORMAT
    version: str = __version__
    created_at: datetime
    settings: dict[str, bool | int | float | str | list[str]] = {}
    watches: list[Watch] = []


class BackupSummary(BaseModel):
    """What a backup holds, as the command reports it."""

    file: str
    created_at: datetime
    records: int
    projects: int
    events: int
    memories: int
    bytes: int
    warnings: list[str] = []


class RestoreSummary(BackupSummary):
    """What was restored and where to, where the old store went, and whether a service was stopped for it."""

    into: str
    aside: str | None
    stopped: bool


def back_up(home: Home, path: Path) -> BackupSummary:
    """Writes a backup of the store to `path`, whether or not a service runs.

    The side files are read before the journal, so none of them claims more than the journal holds.
    """
    url, warnings = served_config(home).database_url, []
    if path.exists() and not backup_file.is_backup(path) and not (path.is_file() and not path.stat().st_size):
        raise InvalidInput(f"{path} exists and is not a backup, so it is not replaced.", "Give another name.")
    if not url and not home.journal.exists() and not last_known_position(home):
        raise NotFound(f"There is no store in {home.path}.", "Check TREERING_HOME.")
    manifest = BackupManifest(created_at=now(), settings=_settings(home))
    try:
        manifest.watches = [Watch(**watch) for watch in watch_list.read(home)]
    except watch_list.READ_ERRORS:
        warnings.append("The list of watched paths cannot be read, and is left out. Run `treering doctor`.")
    scans: list[JournalScan] = []

    def members(source: Home) -> Iterator[backup_file.Member]:
        at = manifest.created_at.timestamp()
        yield backup_file.MANIFEST, at, [manifest.model_dump_json(indent=2).encode()]
        yield from _side_files(source, home)
        reached = last_known_position(source)
        if not source.journal.exists() or not source.journal.stat().st_size:
            raise _damaged("it is missing or empty")
        with source.journal.open("rb") as file:
            scans.append(scan := scan_journal(file, reached))
            if scan.faults:
                raise _damaged(scan.damage)
            yield backup_file.JOURNAL, at, backup_file.chunks_of(file, scan.size)

    try:
        with _as_folder(home, url) as source:
            backup_file.write(path, members(source))
    except OSError as error:
        place = error.filename if str(error.filename).startswith(str(home.journal)) else path
        cause = f"No backup was written: {place}: {error.strerror}."
        raise StorageError(cause, "Check the path and the disk.") from None
    store_swap.sync_folder(path.parent)
    return _summary(path, manifest, scans[0], warnings)


def restore(home: Home, path: Path, *, force: bool = False, stop_service: StopService | None = None) -> RestoreSummary:
    """Replaces the store with a backup. Everything is checked before the service is stopped or anything changes."""
    config = served_config(home)
    if config.database_url:
        check_postgres_extra()
    with store_swap.staging(home) as staged:
        manifest = _manifest(path, backup_file.extract(path, staged.path))
        scan = scan_home(staged)
        if scan.faults or scan.torn or not scan.store_id:
            raise backup_file.refusal(path, f"its journal is damaged ({scan.damage or 'it is cut short'})")
        warnings: list[str] = []
        if config.database_url:
            from treering.service.features.admin import store_copy

            store_copy.to_database(staged, config.database_url, vectors=False)
            store_swap.remove(staged.path)
            staged.path.mkdir(mode=0o700)
        elif not force:
            _require_empty(home)
        watch_list.write(staged, [watch.model_dump() for watch in manifest.watches])
        with store_swap.exclusive_access(home, stop_service) as stopped:
            if not config.database_url:
                if not force:
                    _require_empty(home)  # the service may have written meanwhile
                warnings += _resurrection_warnings(home, staged, scan) if force else []
            folders = ["other-notes", *([] if config.database_url else [*SIDE_FOLDERS, "hooks"])]
            kept = store_swap.replace_store(home, staged, "replaced", folders)
            warnings += _restore_settings(home, manifest.settings)
    warnings += (f"{watch.path} is watched again." for watch in manifest.watches)
    into = config.backend if config.database_url else str(home.path)
    summary = _summary(path, manifest, scan, warnings)
    return RestoreSummary(**summary.model_dump(), into=into, aside=str(kept) if kept else None, stopped=stopped)


def _as_folder(home: Home, url: str) -> AbstractContextManager[Home]:
    if not url:
        return nullcontext(home)
    check_postgres_extra()
    from treering.service.features.admin import store_copy

    return store_copy.temporary_folder(url)


def _side_files(source: Home, home: Home) -> Iterator[backup_file.Member]:
    """Yields the side files of `source`. With a database, hooks and `compress` still keep some in `home`."""
    places = [(source, SIDE_FOLDERS), *([(home, ("spool", "originals"))] if source is not home else [])]
    seen = set()
    for place, folders in places:
        files = FolderFiles(place.path)
        for file in (file for folder in folders for file in files.list_files(folder)):
            if "/." in file.path or file.path in seen:
                continue
            if (data := files.read(STORE_WIDE, file.path)) is not None:
                seen.add(file.path)
                yield file.path, file.changed_at, [data]


def _settings(home: Home) -> dict[str, Any]:
    return {name: value for name, value in file_settings(home).items() if name not in _WITH_PASSWORDS}


def _restore_settings(home: Home, settings: dict[str, Any]) -> list[str]:
    """Writes `config.toml` unless there is one, and returns warnings about the settings that are not in force."""
    known = Config.model_fields.keys() - _WITH_PASSWORDS
    settings = {name: value for name, value in settings.items() if name in known}
    if home.config.exists():
        differing = [name for name, value in settings.items() if _settings(home).get(name) != value]
        return [f"{home.config} was kept. The backup's differs in: {', '.join(differing)}."] if differing else []
    active = {name: value for name, value in settings.items() if not name.startswith(_SWITCHED_OFF)}
    try:
        Config(**active)
    except ValidationError:
        active = {}
    if settings:
        lines = (
            f"{'' if k in active else '# '}{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in settings.items()
        )
        replace_file(home.config, "".join(lines).encode(errors="replace"))
    off = ", ".join(name for name in settings if name not in active)
    return [f"These settings are commented out in {home.config}, until you have read them: {off}."] if off else []


def _manifest(path: Path, data: bytes) -> BackupManifest:
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        if json.loads(data)["format"] > FORMAT:
            raise InvalidInput(f"{path} was written by a later version.", "Upgrade Treering.")
        return BackupManifest.model_validate_json(data)
    raise backup_file.refusal(path, "its manifest cannot be read")


def _scan_existing(home: Home) -> JournalScan:
    try:
        return scan_home(home)
    except (StorageError, OSError) as error:
        return JournalScan(faults=[str(error)])


def _require_empty(home: Home) -> None:
    if (old := _scan_existing(home)).holds_data:
        raise Conflict(
            f"{home.path} holds a {'damaged store' if old.faults else 'store with data'}. Nothing was changed.",
            f"Add --force to replace it; it is then kept in {home.aside}. Or set TREERING_HOME to another folder.",
        )


def _resurrection_warnings(home: Home, staged: Home, new: JournalScan) -> Iterator[str]:
    old = _scan_existing(home).state
    if back := [key for key in (*old.events, *old.memories) if not old.node(key) and new.state.node(key)]:
        yield f"These were forgotten after the backup was made, and are back: {', '.join(back)}."
    if FolderFiles(staged.path).list_files("tokens") or FolderFiles(home.path).list_files("tokens"):
        yield "The tokens are those of the backup, even if revoked since. See `treering token list`."


def _damaged(fault: str) -> StorageError:
    return StorageError(f"The journal is damaged: {fault}. No backup was written.", "Run `treering doctor`.")


def _summary(path: Path, manifest: BackupManifest, scan: JournalScan, warnings: list[str]) -> BackupSummary:
    return BackupSummary(
        file=str(path),
        created_at=manifest.created_at,
        records=scan.seq,
        projects=len(scan.state.projects),
        events=len(scan.state.events_in(None)),
        memories=len(scan.state.memories_in(None)),
        bytes=path.stat().st_size,
        warnings=warnings,
    )
