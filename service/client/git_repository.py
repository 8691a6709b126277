"""Reads a git repository's commits, without using the network or running a program that its settings name.

Only plumbing commands are used, whose output no alias or setting changes.
"""

from __future__ import annotations

import io
import os
import re
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from treering.errors import InvalidInput, NotFound
from treering.service.base import limits
from treering.service.base.git_command import run_git

# A commit's time depends on its ancestors, so some are read beyond the depth. It is then the same at any depth.
_EXTRA_COMMITS = 1_000
_FUTURE_SECONDS = 2 * 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Looking for edited renames takes time that grows with the square of the files that a commit adds and deletes.
_RENAME_CANDIDATES = 200
_OPERATIONS = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "BISECT_LOG")


class NotARepository(InvalidInput):
    """The folder is in no git repository."""


class Commit(NamedTuple):
    """A commit's place in the history. It is always later than its parents, if only by a microsecond."""

    hash: str
    parents: list[str]
    time: datetime


class Message(NamedTuple):
    """Who wrote a commit, and what they said of it."""

    author: str
    text: str


class Change(NamedTuple):
    """The paths that a commit touches, and the new path of each file that it renames."""

    files: list[str]
    renames: dict[str, str]


class GitRepository:
    """The repository, bare clone or worktree that a folder is in. Opening it runs one `git rev-parse`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder = Path(os.path.abspath(folder.expanduser()))
        if not folder.is_dir():
            raise NotFound(f"{folder} is not a folder.", "Name a git repository.")
        found = run_git(folder, ["rev-parse", "--absolute-git-dir", "--git-common-dir", "--verify", "--quiet", "HEAD"])
        if b"not a git repository" in found.stderr:
            raise NotARepository(f"{folder} is not in a git repository.", "Name a folder that is.")
        if found.returncode not in (0, 1):  # 1 means that there is no commit yet
            raise self._failure(found)
        own, common, head, *_ = os.fsdecode(found.stdout).split("\n")
        self._git_folder = Path(own)
        self.common_folder = (folder / common).resolve()
        self.head = head or None

    @cached_property
    def shallow_ends(self) -> list[str]:
        """The commits whose parents a shallow clone has left out."""
        listed = self.common_folder / "shallow"
        return sorted(listed.read_text("ascii", errors="replace").split()) if listed.is_file() else []

    @cached_property
    def missing_parents(self) -> list[str]:
        """The commits just beyond the ends of a shallow clone."""
        raw = self._git("cat-file", "--batch", lines=self.shallow_ends) if self.shallow_ends else b""
        return [key.decode() for key in re.findall(rb"(?m)^parent ([0-9a-f]{64}|[0-9a-f]{40})$", raw)]

    def head_files(self) -> list[Path]:
        """Lists git's own files, of which one changes whenever HEAD moves or a shallow clone is deepened."""
        head = self._git_folder / "HEAD"
        _, _, branch = os.fsdecode(head.read_bytes()).strip().partition("ref: ")
        shared = ("packed-refs", "reftable/tables.list", "shallow", *([branch] if branch else []))
        return [head, self._git_folder / "reftable/tables.list", *(self.common_folder / name for name in shared)]

    def is_mid_operation(self) -> bool:
        """Whether a rebase, a merge or a bisection is under way, so that HEAD and the files are not meant to last."""
        return any((self._git_folder / name).exists() for name in _OPERATIONS)

    def commits(self, depth: int) -> list[Commit]:
        """Lists the latest commits that HEAD reaches, newest first."""
        if self.head is None:
            return []
        listed = self._git("rev-list", "--timestamp", "--parents", f"--max-count={depth + _EXTRA_COMMITS}", self.head)
        rows = [line.split() for line in listed.decode().splitlines()]
        parents = {row[1]: row[2:] for row in rows}
        times = _ordered_times({row[1]: int(row[0]) for row in rows}, parents)
        newest = sorted(times, key=times.__getitem__, reverse=True)[:depth]
        return [Commit(key, parents[key], _EPOCH + timedelta(microseconds=times[key])) for key in newest]

    def commits_elsewhere(self, depth: int) -> list[str]:
        """Lists the commits that only the repository's other worktrees reach."""
        if not (self.common_folder / "worktrees").is_dir():
            return []
        lines = self._git("worktree", "list", "--porcelain").decode(errors="replace").splitlines()
        heads = [line.removeprefix("HEAD ") for line in lines if line.startswith("HEAD ")]
        options = ("--ignore-missing", f"--max-count={depth}", "--stdin")
        return self._git("rev-list", *options, lines=[*heads, f"^{self.head}"]).decode().split()

    def files(self) -> list[str] | None:
        """Lists the files in HEAD, or returns None if a partial clone lacks its tree."""
        listed = self._try("ls-tree", "-r", "-z", "--name-only", "--full-tree", str(self.head))
        return None if listed.returncode else listed.stdout.decode(errors="replace").split("\0")[:-1]

    def messages(self, commits: Sequence[Commit]) -> Iterator[Message]:
        """Yields the author and message of each commit."""
        output = io.BytesIO(self._git("cat-file", "--batch", lines=[commit.hash for commit in commits]))
        for commit in commits:
            if not (size := output.readline().split()[-1]).isdigit():
                raise InvalidInput(f"{self._folder} has lost the commit {commit.hash}.", "Run `git fsck` there.")
            yield _parse_commit(output.read(int(size) + 1))

    def changes(self, commits: Sequence[Commit]) -> dict[str, Change]:
        """Returns what each commit changed from its first parent, by hash, as far as the clone can tell."""
        left = [commit for commit in commits if commit.hash not in self.shallow_ends]
        found: dict[str, Change] = {}
        options = ["--stdin", "--always", "--root", "-r", "-z", "--name-status", "--no-ext-diff", "--no-textconv"]
        renames = ["-M100%" if self._is_partial else "-M", f"-l{_RENAME_CANDIDATES}"]
        if self._is_partial:
            left = self._with_trees(left)
        while left:
            pairs = [" ".join([commit.hash, *commit.parents[:1]]) for commit in left]
            compared = self._try("diff-tree", *options, *renames, lines=pairs)
            found |= (read := _parse_changes(compared.stdout))
            left = left[len(read) + 1 :]  # git stops at a commit that needs a missing object
        return found

    @cached_property
    def _is_partial(self) -> bool:
        return any(self.common_folder.glob("objects/pack/*.promisor"))

    def _with_trees(self, commits: list[Commit]) -> list[Commit]:
        """Keeps the commits whose own top tree and first parent's are both there, which in a treeless clone few are."""
        keys = [key for commit in commits for key in (commit.hash, *commit.parents[:1])]
        options = ("--no-walk", "--objects", "--filter=tree:1", "--missing=print", "--format=%H %T", "--stdin")
        rows = [line.split() for line in self._git("rev-list", *options, lines=keys).decode().splitlines()]
        missing = {row[0][1:] for row in rows if row[0].startswith("?")}
        lacking = {row[0] for row in rows if row[-1] in missing}
        return [commit for commit in commits if lacking.isdisjoint([commit.hash, *commit.parents[:1]])]

    def _git(self, *arguments: str, lines: Iterable[str] = ()) -> bytes:
        if (done := self._try(*arguments, lines=lines)).returncode:
            raise self._failure(done)
        return done.stdout

    def _try(self, *arguments: str, lines: Iterable[str] = ()) -> subprocess.CompletedProcess[bytes]:
        return run_git(self._git_folder, ["--git-dir=.", *arguments], "".join(f"{line}\n" for line in lines))

    def _failure(self, done: subprocess.CompletedProcess[bytes]) -> InvalidInput:
        said = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")[:500]
        return InvalidInput(f"Git cannot read {self._folder}: {said or f'it exited with {done.returncode}'}")


def _ordered_times(seconds: Mapping[str, int], parents: Mapping[str, list[str]]) -> dict[str, int]:
    """Gives each commit a time in microseconds: its own, or just after its parents' if that is later.

    A date in the future is ignored, or it would pass to every later commit.
    """
    latest = time.time() + _FUTURE_SECONDS
    times: dict[str, int] = {}
    waiting = list(seconds)
    while waiting:
        key = waiting[-1]
        if unknown := [parent for parent in parents[key] if parent in seconds and parent not in times]:
            waiting += unknown
            continue
        own = seconds[key] * 10**6 if seconds[key] <= latest else 0
        times[waiting.pop()] = max([own, *(times[parent] + 1 for parent in parents[key] if parent in times)])
    return times


def _parse_commit(raw: bytes) -> Message:
    head, _, text = raw.partition(b"\n\n")
    fields = {name: value for name, _, value in (line.partition(b" ") for line in head.split(b"\n"))}
    encoding = fields.get(b"encoding", b"utf-8").decode("ascii", errors="replace")
    author = _decode(fields.get(b"author", b"").partition(b"<")[0], encoding).strip()
    return Message(author[: limits.NAME_CHARS], _decode(text, encoding).strip()[: limits.TEXT_CHARS])


def _decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding, errors="replace").encode(errors="replace").decode()
    except (LookupError, ValueError):
        return data.decode(errors="replace")


def _parse_changes(output: bytes) -> dict[str, Change]:
    """Reads `diff-tree -z --name-status`: a hash, then for each file a status and its path, or a rename's two paths."""
    changes: dict[str, Change] = {}
    change = Change([], {})
    fields = iter(output.decode(errors="replace").split("\0")[:-1])
    for field in fields:
        if not field[0].isupper():
            change = changes[field] = Change([], {})
        elif field[0] == "R":
            old, new = next(fields), next(fields)
            change.renames[old] = new
            change.files.append(new)
        else:
            change.files.append(next(fields))
    return changes
