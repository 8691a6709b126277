"""Where things lie in the data folder. Imported by the CLI, so it stays free of heavy imports."""

from __future__ import annotations

import os
import re
import sys
import zlib
from pathlib import Path

from treering import portable
from treering.errors import StorageError

# What belongs to a store beside its journal. The spool is first, since a capture leaves it once it is in the others.
SIDE_FOLDERS = ("spool", "sessions", "sync", "tokens", "originals", "marks")
# The folder that records each `forget` that is not yet finished.
FORGETTING = "forgetting"
# The folder with the work that waits for the LLM, and the count of its calls.
DISTILLER = "distiller"


class Home:
    """The paths in one data folder: by default `TREERING_HOME`, or else the user's. At most one service serves it."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("TREERING_HOME") or _default_path()).expanduser().absolute()
        self.journal = self.path / "journal.jsonl"
        self.kuzu = self.path / "kuzu"
        self.sqlite = self.path / "sqlite"
        self.progress = self.sqlite / "progress"  # how far a starting service has read the journal
        self.lance = self.path / "lance"
        self.config = self.path / "config.toml"
        self.address = self.path / "service.json"
        self.endpoint = self.path / "service.endpoint"  # the port and the owner's key, kept for the next start
        self.lock = self.path / "service.lock"
        self.launch_lock = self.path / "launch.lock"
        self.spool = self.path / "spool"
        self.sessions = self.path / "sessions"
        self.originals = self.path / "originals"
        self.notes = self.path / "notes"
        self.notes_index = self.path / "notes.db"
        self.log = self.path / "service.log"
        self.llm_folder = self.path / "treering-llm"  # where an agent runs, which lists it as a project by this name
        self.aside = self.path / "aside"
        self.staging = self.path / ".staging"

    def has_notes(self) -> bool:
        """Tells whether the folder has been used for Markdown notes or watches."""
        return self.notes.exists() or self.notes_index.exists()


def _default_path() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support" / "treering"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "treering"


def file_name(name: str) -> str:
    """Makes any text a safe, readable file name. Different texts get different names, even where case is ignored."""
    plain = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60]
    return (
        plain
        if plain and plain == name == name.lower()
        else f"{plain or 'x'}~{zlib.crc32(name.encode(errors='replace')):08x}"
    )


def create_data_folder(home: Home) -> None:
    """Makes the data folder, private to the user. A folder that already has other uses keeps its permissions."""
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if portable.is_own(home.path.stat()) and all(entry == home.config for entry in home.path.iterdir()):
        home.path.chmod(home.path.stat().st_mode & 0o700)


def private_opener(path: str, flags: int) -> int:
    """Opens a file that only the user may read. It is an `opener` for `open`."""
    return os.open(path, flags, 0o600)


def unusable_folder_error(home: Home, error: OSError) -> StorageError:
    """Returns the error for a data folder that cannot be read or written."""
    reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
    return StorageError(
        f"The data folder {home.path} cannot be used: {reason}.", "Set TREERING_HOME to a folder that you can write."
    )
