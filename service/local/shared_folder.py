"""Reads a checkout's folder of change files, with what git knows of them. It writes nothing into the checkout."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from treering.atomic import replace_file
from treering.errors import InvalidInput, NotFound
from treering.service.base import limits, sync_folder
from treering.service.base.git_command import run_git
from treering.service.base.home import Home, create_data_folder, file_name
from treering.service.base.text_files import decode
from treering.service.base.work_line import USUAL_TRUNKS, branch_of
from treering.service.local.imported_repositories import RepositoryFiles, common_folder

# Some file systems round a file's times down by this much.
_COARSEST_SECONDS = 2
_GIT_SECONDS = 60
# No folder has this stamp, not even a missing one, so the next pull reads it.
_OUTDATED = "outdated"
_PREFIX = f"{sync_folder.FOLDER}/"

# A file's name, its text unless it is gone or was read before, and the fields of a `FileHistory`.
Entry = tuple[str, str | None, dict[str, object]]


class Bookmark(NamedTuple):
    """How far a checkout's folder has been read into a store."""

    time: float = 0
    head: str = ""
    stamp: str = ""
    reader: str = ""


class SharedFolder:
    """One reading of the folder, for the local service or a team's `server`. Each has a bookmark in the data folder.

    A `reader` names the store and the project. For another than the last one, the whole folder is read again.
    """

    def __init__(self, home: Home, checkout: Path, *, server: str = "", reader: str = "") -> None:
        self.path = checkout / sync_folder.FOLDER
        self.problems: list[tuple[str, str]] = []  # the files that could not be read, each with the cause
        self._home, self._checkout, self._reader = home, checkout, reader
        self._bookmark = home.path / "repositories" / f"{file_name(f'{checkout} {server}')}.read"
        self._began, self._stamp = time.time(), self._take_stamp()

    @cached_property
    def bookmark(self) -> Bookmark:
        """Where the last reading ended, or the beginning if there was none."""
        with suppress(OSError, ValueError, TypeError):
            if (found := Bookmark(*json.loads(self._bookmark.read_bytes()))).time < time.time():
                if self._reader in ("", found.reader):
                    return found
                return found._replace(time=0, stamp=found.stamp and _OUTDATED, reader=self._reader)
        return Bookmark(reader=self._reader)

    @property
    def has_changed(self) -> bool:
        """Whether a file has come or gone since the last reading, or another branch is checked out."""
        return self._stamp != self.bookmark.stamp

    @property
    def was_read_before(self) -> bool:
        """Whether any worktree of the repository has been read."""
        return bool(self._repository_note and self._repository_note.exists())

    def entries(self, since: Bookmark) -> Iterator[Entry]:
        """Yields every file, and then those that git has taken away since the bookmark."""
        self.problems.clear()
        authors, gone = self._history(since.head)
        if since.head and not since.time:  # the store may lack files from before the bookmark
            authors, earlier = self._history("")
            gone = earlier | gone
        for name, text in self._files(since.time):
            gone.pop(name, None)
            history = {"by": authors.get(name), "unmerged": not self._is_merged(name)}
            yield name, text, {key: value for key, value in history.items() if value}
        for name, how in gone.items():
            if not os.path.lexists(self.path / name) and (how != "left" or name not in self._trunk_files):
                yield name, None, {"gone": how}

    def save_bookmark(self, *, reread: bool) -> None:
        """Notes that the reading has ended. With `reread`, the next one takes the same files' texts again."""
        read_until = self.bookmark.time if reread else self._began - _COARSEST_SECONDS
        stamp = self._stamp if self._reader else _OUTDATED  # `sync` names no reader, and goes on to write files
        self._save(self.bookmark._replace(time=read_until, head=self._head, stamp=stamp))
        with suppress(OSError):
            if self._repository_note:
                self._repository_note.touch()

    def pass_over(self) -> None:
        """Notes that the folder, as it is now, is not to be read."""
        self._save(self.bookmark._replace(stamp=self._stamp))

    def _save(self, reached: Bookmark) -> None:
        with suppress(OSError):
            create_data_folder(self._home)
            self._bookmark.parent.mkdir(exist_ok=True)
            replace_file(self._bookmark, json.dumps(reached).encode(), durable=False)

    @cached_property
    def _repository_note(self) -> Path | None:
        common = common_folder(self._checkout)
        return common and RepositoryFiles.of(self._home, common).record.with_suffix(".shared")

    def _take_stamp(self) -> str:
        """Git never edits a file in place, so every change touches one of at most a hundred folders."""
        with suppress(OSError), os.scandir(self.path) as shards:
            times = [shard.stat(follow_symlinks=False).st_mtime_ns for shard in shards]
            return f"{len(times)} {sum(times)} {branch_of(str(self._checkout))}"
        return ""

    def _files(self, read_until: float) -> Iterator[tuple[str, str | None]]:
        """It follows no link, which could lead outside the repository."""
        found = () if self.path.is_symlink() else sorted(self.path.glob("??"))
        shards = [shard for shard in found if shard.is_dir() and not shard.is_symlink()]
        for path in (path for shard in shards for path in sorted(shard.glob("*.json"))):
            name = os.fsencode(f"{path.parent.name}/{path.name}").decode(errors="replace")
            try:
                if path.is_symlink() or not path.is_file():
                    raise InvalidInput("It is not a plain file.")
                if (status := path.stat()).st_size > sync_folder.FILE_BYTES:
                    raise InvalidInput(f"It is larger than {sync_folder.FILE_BYTES // 2**20} MB.")
                yield name, None if status.st_ctime < read_until else _text(path.read_bytes())
            except InvalidInput as error:
                self.problems.append((name, error.cause))
            except OSError as error:
                self.problems.append((name, f"It cannot be read: {error.strerror}."))

    def _history(self, earlier: str) -> tuple[dict[str, str], dict[str, str]]:
        """Returns who first committed each file after an earlier HEAD, and how each may have gone since."""
        authors: dict[str, str] = {}
        gone: dict[str, str] = {}
        if not self._head or earlier == self._head:
            return authors, gone
        log = "log", "--full-history", "--no-renames", "--no-show-signature", "--name-status", "--format=%x00%m%aN"
        listed = earlier and self._git(*log, "--left-right", f"{earlier}...{self._head}", "--", _PREFIX)
        if not earlier or listed is None:  # git may have dropped that commit
            listed = self._git(*log, self._head, "--", _PREFIX)
        for commit in (listed or "").split("\0")[1:]:
            author, *changes = commit[1:].split("\n")
            for status, _, name in (change.partition(f"\t{_PREFIX}") for change in changes):
                if not sync_folder.NAME.fullmatch(name):
                    continue
                if commit[0] == "<":
                    gone.setdefault(name, "left")
                elif status == "D":
                    gone[name] = "removed from the trunk" if self._is_on_trunk else "removed"
                elif status == "A":
                    authors[name] = author[: limits.NAME_CHARS]
        return authors, gone

    def _is_merged(self, name: str) -> bool:
        return self._is_on_trunk or name in self._trunk_files

    @cached_property
    def _head(self) -> str:
        return (self._git("rev-parse", "--verify", "--quiet", "HEAD") or "").strip()

    @cached_property
    def _trunks(self) -> dict[str, str]:
        """The full name of the default branch and its like, here and at `origin`, each with its short one."""
        names = [f"refs/{at}/{name}" for at in ("heads", "remotes/origin") for name in (*USUAL_TRUNKS, "HEAD")]
        listed = self._git("for-each-ref", "--format=%(if)%(symref)%(then)%(symref)%(else)%(refname)%(end)", *names)
        return {
            ref: ref.removeprefix("refs/heads/").removeprefix("refs/remotes/origin/") for ref in (listed or "").split()
        }

    @cached_property
    def _is_on_trunk(self) -> bool:
        return not self._trunks or branch_of(str(self._checkout)) in self._trunks.values()

    @cached_property
    def _trunk_files(self) -> set[str]:
        """On a trunk none counts but the checkout's own, since `origin` may be ahead of a reset."""
        refs = () if self._is_on_trunk else self._trunks
        listings = (self._git("ls-tree", "-r", "--name-only", ref, "--", _PREFIX) or "" for ref in refs)
        return {path.removeprefix(_PREFIX) for listing in listings for path in listing.split("\n")}

    def _git(self, *arguments: str) -> str | None:
        """Returns git's output, or None if it fails. The files are of use without their history."""
        with suppress(NotFound, TimeoutError):
            if not (done := run_git(self._checkout, [*arguments], deadline=time.monotonic() + _GIT_SECONDS)).returncode:
                return done.stdout.decode(errors="replace")
        return None


def _text(data: bytes) -> str:
    """Guessing the encoding takes far longer than reading a file as sync wrote it."""
    with suppress(UnicodeDecodeError):
        if data.startswith(b"{") and b"\0" not in data:
            return data.decode()
    return decode(data, "It").text
