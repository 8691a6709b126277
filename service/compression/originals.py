"""The full texts behind compressed ones: redacted, private to the user, and kept for a while."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treering.errors import InvalidInput, NotFound
from treering.service.client.address import prepare, unusable
from treering.service.compression.lines import plain
from treering.service.compression.output import compress
from treering.service.home import Home
from treering.service.redaction import redact

KEPT_DAYS = 7
KEPT_BYTES = 256 * 2**20
# A line this long is taken to come from a forgotten text, and not to be there by chance.
_TELLING_CHARS = 30


class Original(NamedTuple):
    text: str
    handle: str

    @classmethod
    def of(cls, output: str) -> Original:
        text = redact(plain(output))
        return cls(text, hashlib.sha256(text.encode()).hexdigest()[:12])

    @property
    def pointer(self) -> str:
        return f"[full text: treering compress --show {self.handle} --lines 1-{len(lines_of(self.text))}]"

    def compressed(self, limit: int) -> str:
        return compress(self.text, limit).rstrip("\n")


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


class Originals:
    """Any number of processes may use the folder at once."""

    def __init__(self, home: Home, kept_bytes: int = KEPT_BYTES) -> None:
        self._home = home
        self._kept_bytes = kept_bytes

    def keep(self, originals: Iterable[Original]) -> None:
        try:
            if any([self._write(original) for original in originals]):  # noqa: C419 - each must be written
                self.prune()
        except OSError as error:
            raise unusable(self._home, error) from None

    def read(self, handle: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{12}", handle):
            raise InvalidInput(f"{handle[:40]!r} is not a handle.", "Copy the 12 characters that follow `--show`.")
        try:
            return (self._home.originals / handle).read_text(encoding="utf-8")
        except FileNotFoundError:
            cause = f"No original has the handle {handle}; they are kept for up to {KEPT_DAYS} days."
            raise NotFound(cause, "Run the command again.") from None

    def prune(self) -> None:
        """Drops the old ones, and then the least recent until the rest fit. The newest may be of any size."""
        oldest, total = time.time() - KEPT_DAYS * 86_400, 0
        for rank, (used, size, path) in enumerate(sorted(self._files(), reverse=True)):
            total += size
            if used < oldest or (rank and total > self._kept_bytes):
                path.unlink(missing_ok=True)

    def forget(self, texts: Iterable[str]) -> None:
        """Drops each original that holds one of the texts, or a long line of one."""
        pieces = {text for text in texts if text}
        pieces |= {line.strip() for text in pieces for line in text.split("\n") if len(line.strip()) >= _TELLING_CHARS}
        encoded = [piece.encode(errors="replace") for piece in pieces]
        for _, _, path in self._files():
            with suppress(FileNotFoundError):
                if any(map(path.read_bytes().__contains__, encoded)):
                    path.unlink()

    def _write(self, original: Original) -> bool:
        """Whether it is new."""
        path = self._home.originals / original.handle
        with suppress(FileNotFoundError):
            os.utime(path)
            return False
        prepare(self._home)
        self._home.originals.mkdir(mode=0o700, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(prefix=".", dir=self._home.originals)
        with open(descriptor, "wb") as file:
            file.write(original.text.encode())
        os.replace(draft, path)
        return True

    def _files(self) -> list[tuple[float, int, Path]]:
        files = []
        for path in self._home.originals.glob("*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
        return files
