"""Changes one of the user's settings files: it keeps the file's encoding, makes a backup, and replaces it whole."""

from __future__ import annotations

import codecs
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from itertools import count
from pathlib import Path

from treering.atomic import draft_of
from treering.errors import Conflict, InvalidInput, StorageError
from treering.service.base.server_url import without_token

_BACKUP_SUFFIX = ".treering-backup"
_BYTE_ORDER_MARKS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))

Rewrite = Callable[[str], tuple[str, bool]]
"""From a file's text to its new text, and whether no setting is left in that. `ValueError` refuses the file."""


@dataclass(frozen=True)
class FileChange:
    """A planned change to one settings file, with its contents before and after."""

    path: Path
    old: bytes | None
    new: bytes | None
    """None where there is no file."""
    diff: str
    """Empty for a file of a plugin, which holds nothing of the user's."""
    back_up: bool

    @property
    def action(self) -> str:
        """What happens to the file: `create`, `update` or `delete`."""
        return "create" if self.old is None else "delete" if self.new is None else "update"

    def apply(self) -> Path | None:
        """Makes the change, unless the file has changed since it was planned. Returns the backup, if there is one."""
        # A link, as from a repository of dotfiles, stays a link.
        target = Path(os.path.realpath(self.path))
        try:
            if _read(target) != self.old:
                raise Conflict(f"{self.path} changed just now.", "Run the command again.")
            backup = _back_up(self.path, self.old) if self.old is not None and self.back_up else None
            if self.new is None:
                target.unlink()
            else:
                _replace(target, self.new, None if self.old is None else target.stat())
        except OSError as error:
            raise StorageError(f"{self.path} cannot be written: {error.strerror}.", "Check its folder.") from None
        return backup


def plan_change(path: Path, rewrite: Rewrite, *, ours: bool = False) -> FileChange | None:
    """Works out what `rewrite` does to a file; None if nothing. A file that is all `ours` gets no backup or diff."""
    try:
        old = _read(path)
        mark, encoding = _encoding(old or b"")
        before = (old or b"").removeprefix(mark).decode(encoding, errors="surrogateescape")
        after, empty = rewrite(before)
        new: bytes | None = mark + after.encode(encoding, errors="surrogateescape")
    except OSError as error:
        raise StorageError(f"{path} cannot be read: {error.strerror}.", "Check it, and run this again.") from None
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error).rstrip(".")
        raise InvalidInput(f"{path} is left as it is: {cause}.", "Repair it, and run this again.") from None
    if after == before:
        return None
    if old is not None and not os.access(path, os.W_OK):
        raise StorageError(f"{path} is read-only.", "Make it writable, and run this again.")
    # A file that was there before `setup` has a backup.
    if empty and (ours or not (path.is_symlink() or _backup_path(path, 1).exists())):
        new, after = None, ""
    lines = unified_diff(before.splitlines(), after.splitlines(), str(path), str(path), n=2, lineterm="")
    diff = "" if ours else without_token("\n".join(lines).encode(errors="replace").decode())
    return FileChange(path, old, new, diff, back_up=not ours and new is not None)


def read_text(path: Path) -> str:
    """Returns a settings file's text, which is empty if there is no such file."""
    data = _read(path) or b""
    mark, encoding = _encoding(data)
    return data.removeprefix(mark).decode(encoding, errors="surrogateescape")


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _encoding(data: bytes) -> tuple[bytes, str]:
    """Detects the byte order mark and the encoding."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return mark, encoding
    # The second byte of a GBK character can be a backslash. Other legacy bytes pass through as they are.
    for encoding in ("utf-8", "gb18030"):
        with suppress(UnicodeError):
            data.decode(encoding)
            return b"", encoding
    return b"", "utf-8"


def _backup_path(path: Path, number: int) -> Path:
    return path.with_name(path.name + _BACKUP_SUFFIX + (f"-{number}" if number > 1 else ""))


def _back_up(path: Path, content: bytes) -> Path:
    """Saves a copy, but never over an earlier one, so that the first backup is the file from before Treering."""
    places = (_backup_path(path, number) for number in count(1))
    backup = next(place for place in places if _read(place) in (None, content))
    _replace(backup, content, path.stat())
    return backup


def _replace(path: Path, content: bytes, like: os.stat_result | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(path, content) as draft:
        if like:
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.chown(draft, like.st_uid, like.st_gid)
            draft.chmod(stat.S_IMODE(like.st_mode))
        draft.replace(path)
