"""Reports which files have changed, from the operating system's notifications by way of `watchfiles`."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import watchfiles

from treering.graph import traverse

log = logging.getLogger("treering")

_TICK_MS = 100
_POLL_MS = 700
_RETRY_SECONDS = 1.0
# Notifications can fail without an error: a network file system sends none, and a full queue drops them.
_RESCAN_SECONDS = 30.0
# Very many files are scanned less often, so that it takes no more than this share of a core.
_RESCAN_SHARE = 0.005
# Each folder takes one of the user's inotify watches. Changes in the folders beyond these are left to the rescan.
_FOLDERS_PER_ROOT = 5_000


class FileMonitor:
    """Watches `roots`: files and folders, which need not exist. The set may be replaced between two ticks."""

    def __init__(self, roots: set[Path], stopping: threading.Event) -> None:
        self.roots, self._stopping = roots, stopping
        self._polling = False

    def ticks(self) -> Iterator[set[Path]]:
        """Yields the paths that have changed, if any, several times a second until `stopping` is set.

        A root among them means that anything below it may have changed.
        """
        while not self._stopping.is_set():
            try:
                yield from self._watch(self.roots)
            except (OSError, RuntimeError) as error:
                # A folder that vanished while its watch was being set up is no fault of the notifications.
                if not (self._polling or isinstance(error, FileNotFoundError)):
                    log.warning("File notifications failed, so notes and watched paths are now polled: %s", error)
                    self._polling = True
                if not self._stopping.wait(_RETRY_SECONDS):
                    yield self.roots

    def _watch(self, roots: set[Path]) -> Iterator[set[Path]]:
        """Yields ticks until the watches have to be set up again, because a root or a folder came or went."""
        watched, next_rescan = _paths_to_watch(roots), 0.0
        batches = watchfiles.watch(
            *watched,
            recursive=False,  # its own recursion would enter every node_modules, and holds the GIL meanwhile
            watch_filter=None,  # a batch that is filtered out would be a tick lost
            step=_TICK_MS,
            debounce=_TICK_MS,
            rust_timeout=1,
            yield_on_timeout=True,
            stop_event=self._stopping,
            force_polling=self._polling or None,
            poll_delay_ms=_POLL_MS,
            ignore_permission_denied=True,
        )
        for batch in batches:
            paths = {Path(path) for _, path in batch}
            moved = {Path(path) for change, path in batch if change != watchfiles.Change.modified}
            # The first rescan is due at once, which covers what happened before the watches were in place.
            due, worked = time.monotonic() >= next_rescan, time.thread_time()
            yield paths | roots if due else paths
            if self.roots != roots or any(path in watched for path in moved):
                return
            if (due or any(map(os.path.isdir, moved))) and _paths_to_watch(roots) != watched:
                return
            if due:
                next_rescan = time.monotonic() + max(_RESCAN_SECONDS, (time.thread_time() - worked) / _RESCAN_SHARE)


def _paths_to_watch(roots: set[Path]) -> dict[Path, int]:
    """Returns the folders that cover the roots, each with its inode, which tells when it has been replaced."""
    found = {}
    for root in roots:
        # Editors save by renaming, which ends a watch on the file itself. A missing root is awaited from above.
        start = next(path for path in (root, *root.parents) if os.path.isdir(path))
        below = islice(traverse.tree_edges([root], _children), _FOLDERS_PER_ROOT)
        for path in start, *(child for _, child in below):
            with suppress(OSError, UnicodeEncodeError):
                str(path).encode()  # watchfiles refuses a name that is not valid text
                found[path] = path.stat().st_ino
    return found


def _children(folder: Path) -> list[Path]:
    """Returns the subfolders, and the links to files, of whose changes the folder is not notified."""
    with suppress(OSError), os.scandir(folder) as entries:
        wanted = (entry for entry in entries if entry.name not in watchfiles.DefaultFilter.ignore_dirs)
        return [Path(entry) for entry in wanted if (os.path.isfile(entry) if entry.is_symlink() else entry.is_dir())]
    return []
