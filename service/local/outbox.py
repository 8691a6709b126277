"""Where captures wait for a team's server. Each server has a folder of its own, which no local service reads."""

from __future__ import annotations

import json
import zlib
from contextlib import suppress
from pathlib import Path

from treering.service.base.home import Home, file_name
from treering.service.local.hook_files import write_hook_file

# Anything shorter turns up in other texts by chance.
_DISTINCTIVE_CHARS = 12


class Outbox:
    """One server's queue. Hooks write to `home` as to a data folder, and the sender turns its spool into `batches`."""

    def __init__(self, data: Home, url: str) -> None:
        self.data = data
        site = file_name(url.partition("://")[2])
        self.home = Home(data.path / "outbox" / f"{site}-{zlib.crc32(url.encode()):08x}")
        self.batches = self.home.path / "pieces"
        self._problem = self.home.path / "problem"

    def waiting(self) -> int:
        """Counts the captures and batches that have yet to be sent."""
        return len(queued(self.home.spool)) + len(queued(self.batches))

    def problem(self) -> str:
        """Returns why the last try to send left something behind, or an empty string."""
        with suppress(OSError):
            return self._problem.read_text("utf-8", errors="replace")
        return ""

    def set_problem(self, problem: str) -> None:
        """Records why something could not be sent. An empty string clears the record."""
        with suppress(OSError):
            if problem:
                write_hook_file(self._problem, problem)
            else:
                self._problem.unlink()


def queued(folder: Path) -> list[Path]:
    """Lists the files that wait in a folder, oldest first."""
    return sorted(folder.glob("[!.]*.json"))


def forget(data: Home, text: str) -> None:
    """Cuts a forgotten text out of what has yet to be sent, or it would come back."""
    if len(text) < _DISTINCTIVE_CHARS:
        return
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    for path in data.path.glob("outbox/*/*/*"):
        with suppress(FileNotFoundError):
            if escaped in (content := path.read_text("utf-8", errors="replace")):
                write_hook_file(path, content.replace(escaped, "…"))
