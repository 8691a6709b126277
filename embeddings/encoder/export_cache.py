"""Keeps each model's export in the Hugging Face assets cache, where all data folders share it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from treering.embeddings.encoder import model_files

# Raise it when the exported files or the vectors that they give change.
FORMAT = 1
MANIFEST_FILE = "manifest.json"


def cache_root() -> Path:
    """Returns the cache's folder by huggingface_hub's rule, without the time that importing it takes."""
    home = os.environ.get("HF_HOME") or os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    assets = os.environ.get("HF_ASSETS_CACHE") or os.path.join(home, "assets")
    return Path(os.path.expandvars(os.path.expanduser(assets))).absolute() / "treering"


class ExportCacheEntry:
    """The folder that holds one model's export, or the note that it cannot be exported."""

    def __init__(self, model: str) -> None:
        source = model_files.local_folder(model)
        name = re.sub(r"[^A-Za-z0-9]+", "-", source.name if source else model)[-60:]
        place = hashlib.sha256(os.fsencode(source or model)).hexdigest()[:8]
        self.folder = cache_root() / f"v{FORMAT}" / f"{name}-{place}"
        self._source_stamp = model_files.stamp(source) if source else None

    def read(self) -> dict[str, Any] | None:
        """Returns what the export reported, or None if it is missing, damaged or older than the model's folder."""
        try:
            manifest = json.loads((self.folder / MANIFEST_FILE).read_bytes())
            if manifest["source"] == self._source_stamp and all(
                _intact(self.folder / name, **facts) for name, facts in manifest["files"].items()
            ):
                return dict(manifest["outcome"])
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass
        return None

    @contextmanager
    def locked(self, progress: model_files.Progress) -> Iterator[None]:
        """Keeps other processes from exporting this model, and waits for one that is doing so."""
        from filelock import FileLock, Timeout  # only a first start needs it

        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder.with_suffix(".lock"))
        try:
            acquired = lock.acquire(blocking=False)
        except Timeout:
            progress("waiting for another process to prepare the model")
            acquired = lock.acquire()
        with acquired:
            yield

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yields an empty folder to export into. Call it under the lock: it clears what a killed export left."""
        for leftover in self.folder.parent.glob(f"{self.folder.name}.draft*"):
            shutil.rmtree(leftover, ignore_errors=True)
        draft = self.folder.with_suffix(f".draft{os.getpid()}")
        draft.mkdir()
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def publish(self, draft: Path, outcome: dict[str, Any]) -> None:
        """Moves the draft into place in one step, so that a reader finds all of it or nothing.

        The export is a folder that another process writes, so `treering.atomic`, which replaces one file, does not fit.
        """
        files = {}
        for path in list(draft.iterdir()):
            if "settings" not in outcome:
                path.unlink()
                continue
            with path.open("r+b") as file:  # Windows syncs only what is open for writing
                os.fsync(file.fileno())
            files[path.name] = {"size": path.stat().st_size, "mtime_ns": path.stat().st_mtime_ns, "crc": _crc(path)}
        manifest = {"source": self._source_stamp, "outcome": outcome, "files": files}
        (draft / MANIFEST_FILE).write_text(json.dumps(manifest, indent=1))
        shutil.rmtree(self.folder, ignore_errors=True)
        draft.rename(self.folder)


def _intact(path: Path, size: int, mtime_ns: int, crc: int) -> bool:
    """Tells whether a file is as it was exported, and reads it only if it has been written to or copied since."""
    stat = path.stat()
    return stat.st_size == size and (stat.st_mtime_ns == mtime_ns or _crc(path) == crc)


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc
