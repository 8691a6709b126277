"""Works out from a request where its caller works."""

from __future__ import annotations

import posixpath
import re

from treering.graph.reach import Place
from treering.service.text.reach_cues import paths_named

_READ_CHARS = 4_000
_ON_BRANCH = re.compile(r"/[^@]*(?:/@[^@]*)*?(?<!/)@(.+)")


def place_of(text: str, *, folder: str | None, branch: str | None, file: str | None = None) -> Place:
    """Returns the place of someone in `folder` on `branch`, who asks about `file` or whose task is `text`."""
    folder = posixpath.normpath(folder or ".")
    folder = "" if folder == "." else folder
    names = paths_named(text[:_READ_CHARS])
    from_folder = (posixpath.normpath(posixpath.join(folder, name)) for name in names if folder and name[0] not in "*/")
    named = (*(name.removeprefix("./") for name in names), *from_folder)
    # Only a path from the root says where a file is. A bare name may be anywhere.
    path = posixpath.normpath(file or ".")
    placed = "/" in path and not path.startswith(("/", "../"))
    return Place(branch, folder, path if placed else "", named if placed or not file else (*named, path))


def branch_in(line: str | None) -> str | None:
    """Returns the branch of a line of work, which is a worktree's path, `@` and the branch."""
    return found[1] if (found := _ON_BRANCH.fullmatch(line or "")) else None
