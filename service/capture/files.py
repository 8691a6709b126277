"""Files that a crash leaves whole: the old version or the new one."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from treering.errors import StorageError


def write_whole(path: Path, text: str) -> None:
    partial = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8", errors="replace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise StorageError(f"{path} cannot be written: {error.strerror}.", "Check the disk and its rights.") from None
