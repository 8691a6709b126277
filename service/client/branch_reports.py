"""Tells the service which branches have been merged or deleted, since a team's server cannot see the repository.

Hooks and commands call it before they read. It runs git only if a branch has moved since the last time.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from treering.atomic import replace_file
from treering.service.base.home import Home, create_data_folder
from treering.service.local.imported_repositories import RepositoryFiles, common_folder

Post = Callable[[Mapping[str, object]], Any]

# A merge may be fetched long after the branch was deleted.
_KEPT_SECONDS = 90 * 86_400
_MOST_BRANCHES = 500
_MOST_ENDS = 100


class BranchWatch:
    """What this machine last saw of one repository's branches. Its worktrees share it."""

    def __init__(self, home: Home, common: Path) -> None:
        self._home, self._common = home, common
        self._path = RepositoryFiles.of(home, common).record.with_suffix(".branches")
        self._stamp = _refs_stamp(common)
        self._kept: dict[str, Any] = {"noted": "", "reported": "", "branches": {}, "replaced": {}}
        with suppress(OSError, ValueError, TypeError):
            self._kept |= json.loads(self._path.read_bytes())

    @classmethod
    def of(cls, home: Home, folder: str) -> BranchWatch | None:
        """Returns the watch of a folder's repository, or None outside one."""
        return cls(home, common) if (common := common_folder(Path(folder))) else None

    def note(self, deadline: float | None = None) -> None:
        """Notes each branch's last commit while it still has a name."""
        if self._kept["noted"] != self._stamp:
            self._look(deadline)
            self._save(noted=self._stamp)

    def report(self, post: Post, project: str, *, recheck: bool, deadline: float | None = None) -> None:
        """Reports the branches that have ended. `post` sends a body to `POST /branches` and returns the reply.

        With `recheck` it asks even if no branch has moved, since a turn may have been stored after its branch ended.
        """
        self.note(deadline)
        if not self._kept["branches"] or (self._kept["reported"] == self._stamp and not recheck):
            return
        waiting = post({"project": project})["waiting"]
        lapsed = [name for name, seen in self._kept["branches"].items() if seen["fate"] == "deleted"]
        if waiting or (lapsed and self._kept["reported"] != self._stamp):
            ended = self._ends(waiting, lapsed, deadline)
            for start in range(0, len(ended), _MOST_ENDS):
                post({"project": project, "ended": ended[start : start + _MOST_ENDS]})
        elif self._kept["reported"] == self._stamp:
            return
        self._save(reported=self._stamp, replaced={})

    def _look(self, deadline: float | None) -> None:
        from treering.service.base.work_line import USUAL_TRUNKS
        from treering.service.client.branch_fates import Refs, SeenBranch

        refs, now, known = Refs(self._common, deadline), time.time(), self._kept["branches"]
        for name in {*known, *refs.local, *list(refs.remote)[:_MOST_BRANCHES]}.difference(USUAL_TRUNKS):
            before = SeenBranch(**known[name]) if name in known else None
            born = refs.born(name) if name in refs.local else 0
            if before and born and (before.gone or born > max(before.born, before.seen_at - 1)):  # the name is reused
                if earlier := refs.as_deleted(name, before, now):
                    self._kept["replaced"][name] = [born, earlier._asdict()]
                before = None
            if (seen := refs.look_at(name, before, now)) and seen.seen_at > now - _KEPT_SECONDS:
                known[name] = seen._asdict()
            else:
                known.pop(name, None)

    def _ends(self, waiting: list[str], lapsed: list[str], deadline: float | None) -> list[dict[str, object]]:
        from treering.service.client.branch_fates import Refs, SeenBranch

        refs, known = Refs(self._common, deadline), self._kept["branches"]
        ended: list[dict[str, object]] = []

        def end(name: str, seen: SeenBranch, **more: object) -> dict[str, object]:
            return {"name": name, "fate": seen.fate, "into": seen.into or None, "pushed": seen.pushed, **more}

        for name, (born, earlier) in self._kept["replaced"].items():
            if name in waiting:
                before = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(born))
                ended.append(end(name, refs.judge(name, SeenBranch(**earlier)), before=before))
        for name in dict.fromkeys([*waiting, *lapsed]):
            if name in refs.trunks:
                ended.append({"name": name, "fate": "merged", "pushed": True})
            elif seen := SeenBranch(**known[name]) if name in known else refs.look_at(name, None, time.time()):
                known[name] = (seen := refs.judge(name, seen))._asdict()
                if seen.fate == "merged" or (seen.fate and name in waiting):
                    ended.append(end(name, seen, revived=name in lapsed))
        return ended

    def _save(self, **changes: object) -> None:
        self._kept |= changes
        create_data_folder(self._home)
        self._path.parent.mkdir(exist_ok=True)
        replace_file(self._path, json.dumps(self._kept).encode(), durable=False)


def _refs_stamp(common: Path) -> str:
    """Returns a text that changes when any branch does. Git renames a new file into place, which touches its folder."""
    folders = (folder for top in ("refs/heads", "refs/remotes", "reftable") for folder, _, _ in os.walk(common / top))
    times = []
    for path in (*folders, str(common / "packed-refs")):
        with suppress(OSError):
            times.append(os.stat(path).st_mtime_ns)
    return f"{len(times)} {sum(times)}"
