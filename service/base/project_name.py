"""Which project a folder belongs to. Git's files are read directly, since running git would double a command's time.

A derived name is the repository's name and a digest of its remote, or of its path when it has no remote. Once it is
in use it is noted in git's common folder, so it is shared by worktrees and outlives a move or a new remote. A folder
outside git is recognised by `known_folders`.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from treering.atomic import replace_file
from treering.errors import InvalidInput, StorageError
from treering.service.base import known_folders
from treering.service.base.scoped_cache import cached_in_scope

_NAME_FILE = "treering-project"
# Outside git, `treering init` leaves the name in the folder itself.
_MARKER = ".treering-project"

_REMOTE = re.compile(
    r'^\s*\[remote\s+"([^"]*)"\]\s*\n(?:(?!\s*\[).*\n)*?\s*url\s*=\s*(.+)', re.MULTILINE | re.IGNORECASE
)
_SUBMODULE = re.compile(r"^\s*path\s*=(.+)", re.MULTILINE)
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:[^/]*@)?([^/:]+)(?::\d*)?/(.*)", re.IGNORECASE)
_SCP = re.compile(r"(?:[^/]*@)?([^/:]+):(?!//)(.*)")


def current_project(folder: str | os.PathLike[str] | None = None) -> str:
    """Returns the project that `TREERING_PROJECT` names, or else that of the folder. It writes nothing."""
    return _named_project() or project_of_folder(folder)


def project_of_folder(folder: str | os.PathLike[str] | None) -> str:
    """Returns the folder's own project, whatever the environment names."""
    return _project_at(locate_repository(folder))


def keep_project(folder: str | os.PathLike[str] | None = None) -> None:
    """Notes the folder's project, so that it outlives a move or a new remote. Whatever stores records calls this."""
    if _named_project():
        return
    root, common = located = locate_repository(folder)
    name = _project_at(located)
    if common or not name_in_marker(root):
        known_folders.note(root, name)
    if common and not _read(common / _NAME_FILE):
        with suppress(OSError):  # a read-only checkout derives it each time
            _write(common / _NAME_FILE, name)


def _named_project() -> str:
    return os.environ.get("TREERING_PROJECT", "").strip()


@cached_in_scope
def _project_at(located: tuple[Path, Path | None]) -> str:
    root, common = located
    if common is None:
        return name_in_marker(root) or known_folders.earlier_project(root) or _label(root.name, str(root))
    if noted := _read(common / _NAME_FILE):
        return noted
    was_cloned = "\tclone: " in _read(common / "logs" / "HEAD").partition("\n")[0]
    before_git = "" if was_cloned else known_folders.earlier_project(root)
    return name_in_marker(root) or before_git or derive_project_name(common)


def name_in_marker(root: Path) -> str:
    """Returns the project that a file in the folder itself names, or ""."""
    return _read(root / _MARKER)


def superproject(folder: str | os.PathLike[str] | None = None) -> str:
    """Returns the project of the repository of which the folder's is a submodule, or ""."""
    root, common = locate_repository(folder)
    if common is None or _named_project():
        return ""
    above, its_common = locate_repository(root.parent)
    paths = _SUBMODULE.findall(_read(above / ".gitmodules")) if its_common else []
    return current_project(above) if any(above / path.strip().strip('"') == root for path in paths) else ""


def project_root(folder: str | os.PathLike[str] | None = None) -> str:
    """Returns the top of the working tree, or outside git the project's folder."""
    return str(locate_repository(folder)[0])


def name_project(name: str, folder: str | os.PathLike[str] | None = None) -> None:
    """Assigns the repository, or outside git the folder and all below it, to this project from now on."""
    root, common = locate_repository(folder)
    path = common / _NAME_FILE if common else _resolved(folder) / _MARKER
    try:
        _write(path, name)
        known_folders.note(root if common else path.parent, name)
    except OSError as error:
        raise StorageError(
            f"The project of {root} cannot be noted in {path}: {error.strerror}.", "Set TREERING_PROJECT instead."
        ) from None


def _resolved(folder: str | os.PathLike[str] | None) -> Path:
    try:
        return Path(folder or os.getcwd()).resolve()
    except OSError:
        raise InvalidInput("The working folder no longer exists.", "Move to another, or name the project.") from None


def locate_repository(folder: str | os.PathLike[str] | None) -> tuple[Path, Path | None]:
    """Returns the project's top folder, and git's common folder if it is a repository."""
    return _locate(os.fspath(folder) if folder else "")


@cached_in_scope
def _locate(folder: str) -> tuple[Path, Path | None]:
    start = _resolved(folder)
    for candidate in (start, *start.parents):
        common = _common_folder(candidate)
        if common or os.path.isfile(candidate / _MARKER):
            return candidate, common
    return start, None


def is_bare(folder: Path) -> bool:
    """Tells whether a folder is a repository without a working tree."""
    return os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects")


def _common_folder(root: Path) -> Path | None:
    git = root / ".git"
    # In a worktree or a submodule, .git is a file that points to the real folder.
    if (pointer := _read(git)).startswith("gitdir:"):
        git = root / pointer.removeprefix("gitdir:").strip()
    if not os.path.isfile(git / "HEAD"):
        return None
    return (git / _read(git / "commondir")).resolve()


def derive_project_name(common: Path, hops: int = 8) -> str:
    """Derives a project's name from git's common folder. A clone of a local repository gets that one's name."""
    root = common.parent if common.name in (".git", ".bare") else common
    remotes = dict(_REMOTE.findall(_read(common / "config")))
    url = (remotes.get("origin") or next(iter(remotes.values()), "")).strip().strip('"')
    if not url or not hops:
        return _label(root.name.removesuffix(".git"), str(root))
    if remote := _URL.fullmatch(url) or _SCP.fullmatch(url):
        # The same over SSH and HTTPS, and without any credentials.
        place = f"{remote[1]}/{remote[2].strip('/')}".lower().removesuffix(".git")
        return _label(place.rpartition("/")[2], place)
    source = (root / url.removeprefix("file://")).resolve()
    origin = _common_folder(source) or source
    return _read(origin / _NAME_FILE) or derive_project_name(origin, hops - 1)


def _label(name: str, key: str) -> str:
    import hashlib

    readable = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:60] or "project"
    return f"{readable}-{hashlib.blake2b(os.fsencode(key), digest_size=3).hexdigest()}"


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape").strip()
    except OSError:
        return ""


def _write(path: Path, name: str) -> None:
    replace_file(path, f"{name}\n".encode(), mode=0o666, durable=False)
