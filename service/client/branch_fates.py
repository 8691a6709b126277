"""Finds out from a git repository whether a branch has been merged, and whether it is gone.

A deleted branch leaves no name behind, so its last commit is taken from an earlier look, from the logs of HEAD, or from
the commits that nothing reaches any more. A squash or a rebase leaves no ancestry, so the changed lines are compared.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from treering.service.base.git_command import run_git
from treering.service.base.work_line import USUAL_TRUNKS

# Of a branch's changed lines, the share that must be in another. Reviews and conflicts alter a few.
_SAME_CHANGES = 0.8
_MOST_COMMITS, _MOST_LOST_TIPS, _MOST_PATHS = 500, 10, 200
_LOG_BYTES = 2**20
_PATCH = ("-r", "-p", "-U0", "--no-renames", "--full-index", "--no-ext-diff", "--no-textconv")
_LOG_LINE = re.compile(r"(\w+) (\w+) .*> (\d+) [-+]\d+\t(.*)")
_CHECKOUT = re.compile(r"checkout: moving from (\S+) to (\S+)")
_RENAME = re.compile(r"Branch: renamed refs/heads/(\S+) to ")
_WORK = ("commit:", "commit (amend)", "cherry-pick", "revert", "am:")


class SeenBranch(NamedTuple):
    """What is known of a branch, which is kept after it is deleted."""

    tip: str
    worked_on: bool = False  # it has commits of its own, unlike a new branch, which the default one also contains
    pushed: bool = False
    born: int = 0  # when it was created, in Unix time, if its log says
    seen_at: float = 0
    gone: bool = False
    fate: str = ""  # `merged`, `deleted`, or empty while it is open
    into: str = ""
    judged: str = ""  # the commits from which the fate was worked out


class _LogEntry(NamedTuple):
    old: str
    new: str
    at: int
    message: str


class Refs:
    """A repository's branches at one moment. Git is stopped at `deadline`, on the clock of `time.monotonic`."""

    def __init__(self, common: Path, deadline: float | None = None) -> None:
        self._common, self._deadline = common, deadline
        self.local: dict[str, str] = {}
        self.remote: dict[str, str] = {}
        self._default = ""
        listed = self._git("for-each-ref", "--format=%(objectname) %(refname) %(symref)", "refs/heads", "refs/remotes")
        if listed is None:
            raise OSError(f"git cannot list the branches of {common}")
        for tip, ref, target in (line.split(" ") for line in listed.split("\n") if line):
            if ref.startswith("refs/heads/"):
                self.local[ref.removeprefix("refs/heads/")] = tip
            elif not target:
                name = ref.split("/", 3)[-1]
                self.remote[name] = tip if ref.startswith("refs/remotes/origin/") else self.remote.get(name, tip)
            elif ref == "refs/remotes/origin/HEAD":
                self._default = target.split("/", 3)[-1]

    @cached_property
    def trunks(self) -> set[str]:
        """The default branch and its like. Where no name tells, it is the branch that was created first."""
        known = {name for name in (self._default, *USUAL_TRUNKS) if name in self.local or name in self.remote}
        first = (name for name in self.local if any("(initial)" in entry.message for entry in self._log_of(name)[:1]))
        return known or set(first) or set(self.local)

    @cached_property
    def _head_logs(self) -> list[list[_LogEntry]]:
        return [*map(_read_log, (self._common / "logs/HEAD", *self._common.glob("worktrees/*/logs/HEAD")))]

    def look_at(self, name: str, before: SeenBranch | None, now: float) -> SeenBranch | None:
        """Returns what is known of a branch now, or None if this clone has never had it."""
        if tip := self.local.get(name):
            log = self._log_of(name)
            worked_on = any(entry.message.startswith(_WORK) for entry in log)
            seen = before or SeenBranch(tip)
            worked_on |= seen.worked_on or any(entry.message.endswith(f"/{name}") for entry in log[:1])  # a teammate's
            pushed, born = seen.pushed or name in self.remote, seen.born or self.born(name)
            return seen._replace(tip=tip, worked_on=worked_on, pushed=pushed, born=born, seen_at=now, gone=False)
        if tip := self.remote.get(name):
            seen = before or SeenBranch(tip, worked_on=True)
            worked_on = seen.worked_on or tip != seen.tip
            return seen._replace(tip=tip, worked_on=worked_on, pushed=True, seen_at=now, gone=False)
        return before if before and before.gone else self.as_deleted(name, before, now)

    def born(self, name: str) -> int:
        """Returns when a local branch was created, or 0 if its log does not say."""
        return next((entry.at for entry in self._log_of(name)[:1] if not entry.old.strip("0")), 0)

    def as_deleted(self, name: str, before: SeenBranch | None, now: float) -> SeenBranch | None:
        """Returns a deleted branch with its last commit, which may have been made since it was last seen."""
        seen, since, until = before, int(before.seen_at) if before else 0, self.born(name) or now
        for log in self._head_logs:
            worked_on = False
            for entry in log:
                if moved := _CHECKOUT.fullmatch(entry.message):
                    if moved[1] == name and since <= entry.at <= until:
                        known = seen or SeenBranch(entry.old)
                        seen = known._replace(tip=entry.old, worked_on=worked_on or known.worked_on)
                    worked_on = False
                worked_on |= entry.message.startswith(_WORK)
        return seen and seen._replace(gone=True, seen_at=seen.seen_at or now)

    def judge(self, name: str, seen: SeenBranch) -> SeenBranch:
        """Returns the branch with its fate. That is worked out again only if it or a trunk has moved."""
        trunks = sorted({tips[trunk] for tips in (self.local, self.remote) for trunk in self.trunks if trunk in tips})
        if (judged := f"{seen.gone} {seen.tip} {' '.join(trunks)}") == seen.judged or (
            seen.gone and seen.fate == "merged"
        ):
            return seen
        if not seen.gone:
            merged = any(self._holds(trunk, seen) for trunk in trunks)
            return seen._replace(judged=judged, fate="merged" if merged else "", into="")
        if renamed := next((other for other in self.local if name in self._former_names(other)), None):
            return seen._replace(judged=judged, fate="merged", into="" if renamed in self.trunks else renamed)
        versions = [seen._replace(tip=tip, worked_on=True) for tip in self._lost_tips(seen)] or [seen]
        if any(
            all(self._holds(trunk, each) for each in versions) or self._names(trunk, name, seen) for trunk in trunks
        ):
            return seen._replace(judged=judged, fate="merged", into="")
        seen = versions[0] if len(versions) == 1 else seen
        # It may live on in a branch that was built on it, or that it was merged into.
        heirs = self._git("for-each-ref", "--format=%(refname)", f"--contains={seen.tip}", "refs/heads")
        into = next((ref.removeprefix("refs/heads/") for ref in (heirs or "").split() if seen.worked_on), "")
        return seen._replace(judged=judged, fate="merged" if into else "deleted", into=into)

    def _holds(self, trunk: str, branch: SeenBranch) -> bool:
        """Tells whether a commit has a branch's work: the same commits, or the same changes."""
        base = (self._git("merge-base", trunk, branch.tip) or "").strip()
        if base == branch.tip:
            return branch.worked_on
        if not base or base == trunk:
            return False
        wanted = set(_changed_lines(self._git("diff-tree", *_PATCH, base, branch.tip) or ""))
        names = (self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", base, branch.tip) or "").split("\0")
        paths = [f":(literal){name}" for name in names if name] if len(names) <= _MOST_PATHS else []
        commits = self._git("rev-list", "--no-merges", "--reverse", f"{base}..{trunk}", "--", *paths) or ""
        oldest = "".join(commits.splitlines(keepends=True)[:_MOST_COMMITS])
        made = _changed_lines(self._git("diff-tree", "--stdin", *_PATCH, "--", *paths, stdin=oldest) or "")
        return bool(wanted) and len(wanted.intersection(made)) >= _SAME_CHANGES * len(wanted)

    def _names(self, trunk: str, name: str, seen: SeenBranch) -> bool:
        """Tells whether a trunk's log or one of its merge commits says that the branch was merged."""
        since = int(seen.seen_at)
        entries = (entry for each in self.trunks for entry in self._log_of(each) if entry.at >= since)
        if any(entry.message.startswith(f"merge {name}: ") for entry in entries):
            return True
        options = ("--merges", f"--max-age={since}", "--format=%s", f"{seen.tip}..{trunk}")
        merged = rf"^Merge (?:branch '|pull request #\d+ from [^/\s]+/){re.escape(name)}(?:'|$)"
        return bool(re.search(merged, self._git("rev-list", *options) or "", re.MULTILINE))

    def _lost_tips(self, seen: SeenBranch) -> list[str]:
        """Returns the last commits that were made after a branch's known tip, and that no name or log reaches.

        A worktree takes its log with it when it is removed. New commits are loose objects, so those are searched.
        """
        recent = []
        for folder in self._common.glob("objects/??"):
            with suppress(OSError):  # git is packing them
                if folder.stat().st_mtime >= seen.seen_at - 1:
                    files = (file for file in os.scandir(folder) if file.stat().st_mtime >= seen.seen_at - 1)
                    recent += [f"{folder.name}{file.name}\n" for file in files]
        kinds = self._git("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin="".join(recent)) or ""
        if not (commits := [line.split()[0] for line in kinds.splitlines() if line.endswith(" commit")]):
            return []
        options = ("--parents", "--topo-order", "--reverse", "--stdin", "--not", "--all", "--reflog")
        tips = {seen.tip: False}  # whether each descendant is a last one
        for commit, *parents in map(
            str.split, (self._git("rev-list", *options, stdin="\n".join(commits)) or "").splitlines()
        ):
            if parents and parents[0] in tips:
                tips |= {parents[0]: False, commit: True}
        return [tip for tip, last in tips.items() if last][:_MOST_LOST_TIPS]

    def _former_names(self, name: str) -> list[str]:
        return [found[1] for entry in self._log_of(name) if (found := _RENAME.match(entry.message))]

    def _log_of(self, name: str) -> list[_LogEntry]:
        return _read_log(self._common / "logs/refs/heads" / name)

    def _git(self, *arguments: str, stdin: str = "") -> str | None:
        done = run_git(self._common, ["--git-dir=.", *arguments], stdin, self._deadline)
        return None if done.returncode else os.fsdecode(done.stdout)


def _read_log(path: Path) -> list[_LogEntry]:
    """Reads the end of a reflog. The file has each entry's earlier commit, which `git reflog` does not show."""
    try:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _LOG_BYTES, 0))
            lines = os.fsdecode(file.read()).split("\n")
    except OSError:
        return []
    return [_LogEntry(m[1], m[2], int(m[3]), m[4]) for m in map(_LOG_LINE.fullmatch, lines) if m]


def _changed_lines(patch: str) -> Iterator[tuple[str, str]]:
    """Yields each line that a patch adds or removes, with its file. A file without lines is known by its content."""
    for part in re.split(r"^diff --git ", patch, flags=re.MULTILINE)[1:]:
        head, _, hunks = part.partition("\n@@")
        file, lines = head.partition("\n")[0], (line for line in hunks.split("\n") if line.startswith(("+", "-")))
        changed = ["".join(line.split()) for line in lines if line[1:].strip()]
        yield from ((file, line) for line in changed or re.findall(r"\.\.(\w{40,})", head))
