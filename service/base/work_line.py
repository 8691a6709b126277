"""Names a folder's line of work, so that parallel agents each keep a hand-off of their own."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from treering.service.base import limits
from treering.service.base.project_name import locate_repository
from treering.service.base.scoped_cache import cached_in_scope

# What is said on these holds for the project. A default branch of another name is found out from the repository.
USUAL_TRUNKS = ("main", "master", "trunk", "develop")


def work_line_of(folder: str) -> str:
    """Returns the git worktree and its branch, or outside git the folder. Running git would double a hook's time."""
    root, branch = _checkout(folder)
    return (f"{root}@{branch}" if branch else str(root)).encode(errors="replace").decode()[-limits.NAME_CHARS :]


def branch_of(folder: str) -> str:
    """Returns the branch that is checked out in a folder, or "" if there is none."""
    return _checkout(folder)[1]


def folder_below_root(folder: str) -> str:
    """Returns a folder's path from the project's root, or "" for the root and for a path that cannot be sent."""
    below = "/".join(Path(folder).resolve().relative_to(locate_repository(folder)[0]).parts)
    usable = below.isprintable() and len(below) <= limits.NAME_CHARS and "\\" not in below
    return below if usable and not below.startswith("~") else ""


@cached_in_scope
def _checkout(folder: str) -> tuple[Path, str]:
    start = Path(folder).resolve()
    for root in (start, *start.parents):
        with suppress(OSError):
            git = root / ".git"
            if git.is_file():
                git = root / git.read_text(errors="replace").removeprefix("gitdir:").strip()
            return root, (git / "HEAD").read_text(errors="replace").strip().partition("refs/heads/")[2]
    return start, ""
