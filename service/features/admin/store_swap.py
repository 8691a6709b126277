"""Puts another store in a data folder's place, and keeps the one that was there."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from treering.errors import Conflict
from treering.graph.embedded.high_water_mark import mark_path
from treering.service.base.address import Address
from treering.service.base.home import Home, create_data_folder
from treering.service.features.admin.journal_scan import torn_fragments

# Given by the command: ends the folder's service, and returns its address if one was running.
StopService = Callable[[], Address | None]

_LOCK_WAIT_SECONDS = 20


@contextmanager
def staging(home: Home) -> Iterator[Home]:
    """Yields a free path on the same disk to build a store in. Meanwhile a client that would start a service waits."""
    create_data_folder(home)
    with FileLock(home.launch_lock, mode=0o600, fallback_to_soft=False):
        remove(home.staging)
        try:
            yield Home(home.staging)
        finally:
            remove(home.staging)


@contextmanager
def exclusive_access(home: Home, stop_service: StopService | None) -> Iterator[bool]:
    """Stops the service and holds its lock, so that no other starts. Yields whether one was running.

    Without `stop_service`, a running service is left alone and `Conflict` is raised.
    """
    stopped = bool(stop_service and stop_service())
    try:
        lock = FileLock(home.lock, mode=0o600, fallback_to_soft=False).acquire(_LOCK_WAIT_SECONDS)
    except Timeout:
        raise Conflict(f"Another process holds {home.lock}.", "Stop whatever restarts the service meanwhile.") from None
    with lock:
        yield stopped


def replace_store(home: Home, staged: Home, why: str, folders: Iterable[str]) -> Path | None:
    """Moves the staged files in, and the old journal, notes and `folders` aside. Returns where those went, if any did.

    The old notes would be read back as edits. The vectors stay, since each is kept under the hash of its text.
    The journal changes last and in one step, so after a crash it is the old one, and the command can be run again.
    """
    old = [home.notes, home.notes_index, *(home.path / name for name in folders)]
    # Without a staged journal the store is in a database, and a journal here is no concern of its.
    old += [*torn_fragments(home), home.journal] if staged.journal.exists() else []
    kept = None
    for path in filter(os.path.lexists, old):
        kept = kept or new_aside_folder(home, why)
        (_link_or_copy if path == home.journal and path.is_file() else shutil.move)(path, kept / path.name)
    if staged.journal.exists():
        remove(home.kuzu)
        remove(home.sqlite)
        remove(mark_path(home.journal))
    for path in sorted(staged.path.iterdir(), key=lambda path: path == staged.journal):
        path.replace(home.path / path.name)
    sync_folder(home.path)
    return kept


def new_aside_folder(home: Home, why: str) -> Path:
    """Creates a folder under `aside`, named for the time and the reason, to keep what is being replaced."""
    home.aside.mkdir(mode=0o700, exist_ok=True)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{why}"
    taken = len(list(home.aside.glob(f"{name}*")))
    (folder := home.aside / (f"{name}-{taken + 1}" if taken else name)).mkdir(mode=0o700)
    return folder


def remove(path: Path) -> None:
    """Deletes a file, a link or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    """Flushes a folder's entries to the disk, so that a rename in it survives a crash."""
    if sys.platform == "win32":
        return  # it cannot open a folder
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # some file systems cannot sync a folder
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)  # takes no room
    except OSError:
        shutil.copy(source, target)
