"""The doctor's checks that need no open store: the settings, permissions, disk space and side files."""

from __future__ import annotations

import json
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from treering import portable
from treering.errors import Conflict, TreeringError
from treering.graph.side_files import SideFiles
from treering.service.base.address import find_address
from treering.service.base.config import Config, load_config
from treering.service.base.home import DISTILLER, FORGETTING, SIDE_FOLDERS, Home
from treering.service.features.admin.findings import note, ok, problem, repaired
from treering.service.features.admin.store_swap import new_aside_folder
from treering.service.schemas.doctor import RUN_DOCTOR, Diagnosis, Mode

# What the indexes need to be rebuilt, at the least. `forget` needs room for a copy of the journal besides.
_MIN_FREE_BYTES = 32 * 2**20
_COMFORTABLE_FREE_BYTES = 500 * 2**20
_OWN_FILES = ("journal.*", "service.*", "notes.db*", "launch.lock", "config.toml")
_OWN_FOLDERS = (
    *("kuzu", "lance", "sqlite", "notes", "other-notes", "aside", "treering-llm", DISTILLER),
    *("activity", "hooks", "outbox", "runs", "privacy", FORGETTING),
)
_CHECKED_FOLDERS = ("sessions", "sync", "tokens")
_NAMES_SHOWN = 5


def served_config(home: Home) -> Config:
    """Loads the settings, and refuses them if the running service keeps its store somewhere else."""
    config, address = load_config(home), find_address(home)
    if address and address.backend not in ("", config.backend):
        raise Conflict(
            f"The running service keeps its store in {address.backend}, and the settings here say {config.backend}.",
            f"Set TREERING_DATABASE_URL as it is for the service, or put `database_url` in {home.config}. "
            "If the settings here are the right ones, run `treering stop`.",
        )
    return config


def check_config(home: Home) -> tuple[Config | None, Diagnosis]:
    """Returns the settings, or None if they cannot be used, with the finding that says so."""
    try:
        config = served_config(home)
    except TreeringError as error:
        return None, problem("config", error.cause, error.fix)
    return config, ok("config", f"The store is {config.backend}.")


def check_permissions(home: Home, mode: Mode) -> Diagnosis:
    """Checks that the owner, and only the owner, can use the store. Repairs that unless `mode` is `check`."""
    if sys.platform == "win32":
        return ok("permissions", "They are not checked on Windows, where the store has those of its parent folder.")
    wrong, foreign = [], []
    for path, wanted in _wanted_modes(home):
        status = path.stat()
        if not portable.is_own(status) and not os.access(path, os.R_OK | os.W_OK):
            foreign.append(path)
        elif stat.S_IMODE(status.st_mode) != wanted:
            wrong.append(f"{_name(home, path)} ({stat.S_IMODE(status.st_mode):o}, not {wanted:o})")
            try:
                if mode != "check":
                    path.chmod(wanted)
            except OSError:
                foreign.append(path)
    if foreign:
        detail = f"You cannot use or change {_abridged([_name(home, path) for path in foreign])}."
        fix = f"If the disk is writable, take the folder back: sudo chown -R $USER {home.path}"
        return problem("permissions", detail, fix)
    if not wrong:
        return ok("permissions", "The store is private to its owner.")
    if mode == "check":
        return problem("permissions", f"Wrong for {_abridged(wrong)}.", RUN_DOCTOR)
    return repaired("permissions", f"They were wrong for {_abridged(wrong)}.")


def check_space(home: Home) -> Diagnosis:
    """Checks that the disk has room to rebuild the indexes and to rewrite the journal."""
    free = shutil.disk_usage(next(path for path in (home.path, *home.path.parents) if path.exists())).free
    needed = _MIN_FREE_BYTES + (os.path.getsize(home.journal) if os.path.isfile(home.journal) else 0)
    detail = f"{free / 2**20:,.0f} MB are free."
    if free < needed:
        fix = f"Free some disk space: the indexes and `forget` need {needed / 2**20:,.0f} MB."
        return problem("space", detail, fix)
    if free < needed + _COMFORTABLE_FREE_BYTES:
        return note("space", f"Only {detail}")
    return ok("space", detail)


def check_side_files(home: Home, files: SideFiles, mode: Mode) -> Diagnosis:
    """Checks that the side files hold JSON. `fix` moves damaged ones aside, where a person can still read them."""
    listed = [file for folder in _CHECKED_FOLDERS for file in files.list_files(folder) if file.path.endswith(".json")]
    damaged = {file: data for file in listed if (data := files.read(file.project, file.path)) is not None}
    damaged = {file: data for file, data in damaged.items() if not _is_json(data)}
    if not damaged:
        return ok("files", f"Hand-offs, sync states and tokens can be read ({len(listed):,}).")
    detail = f"Damaged: {_abridged([file.path for file in damaged])}."
    if mode != "fix":
        fix = "`treering doctor --fix` sets them aside. A sync state is made again; a hand-off or a token is lost."
        return problem("files", detail, fix)
    kept = new_aside_folder(home, "damaged-files")
    for file, data in damaged.items():
        (kept / file.path).parent.mkdir(parents=True, exist_ok=True)
        (kept / file.path).write_bytes(data)
        files.delete(file.project, file.path)
    lost = [f"{file.path} is gone." for file in damaged]
    return repaired("files", f"{detail} They are now in {kept}.", lost)


def check_aside(home: Home) -> Iterator[Diagnosis]:
    """Reminds the user of what earlier repairs, restores and migrations have set aside."""
    if folders := sorted(path.name for path in home.aside.glob("*")):
        detail = f"{home.aside} holds what was replaced: {_abridged(folders)}. Delete it when you no longer need it."
        yield note("files", detail)


def _wanted_modes(home: Home) -> Iterator[tuple[Path, int]]:
    """Yields paths with the modes that they should have. A folder precedes its contents, so it is opened up first."""
    yield home.path, stat.S_IMODE(home.path.stat().st_mode) | 0o700
    if not os.access(home.path, os.R_OK | os.X_OK):
        return
    own = sorted({path for pattern in (*_OWN_FILES, *_OWN_FOLDERS, *SIDE_FOLDERS) for path in home.path.glob(pattern)})
    # A folder that has other uses keeps its permissions, and then each of the store's files must be private itself.
    shared = not set(own).issuperset(path for path in home.path.iterdir() if not path.name.startswith("."))
    is_open = home.path.stat().st_mode & 0o077
    if is_open and not shared:
        yield home.path, 0o700
    for path in own:
        yield from _wrong_modes_under(
            path, closed=path == home.journal or bool(is_open and shared), enter=path.name != "runs"
        )


def _wrong_modes_under(path: Path, *, closed: bool, enter: bool) -> Iterator[tuple[Path, int]]:
    try:
        seen = path.lstat().st_mode
        if stat.S_ISLNK(seen):
            return
        # Settings are often mounted read-only.
        needed = 0o700 if stat.S_ISDIR(seen) else 0o400 if path.suffix == ".toml" else 0o600
        wanted = (stat.S_IMODE(seen) | needed) & (0o700 if closed else 0o7777)
        if wanted != stat.S_IMODE(seen) or not os.access(path, os.R_OK | (os.W_OK if needed & 0o200 else 0)):
            yield path, wanted
        # A hidden folder is somebody else's, such as the git repository of the notes.
        inner = [p for p in path.iterdir() if p.name[0] != "."] if stat.S_ISDIR(seen) and enter else []
    except (FileNotFoundError, PermissionError):
        return
    for entry in inner:
        yield from _wrong_modes_under(entry, closed=False, enter=True)


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True


def _name(home: Home, path: Path) -> str:
    return "the data folder" if path == home.path else str(path.relative_to(home.path))


def _abridged(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
