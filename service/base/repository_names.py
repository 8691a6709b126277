"""The names that a repository has had. Imported files are known by its name, which follows its remote or its path."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from treering.service.base.project_name import derive_project_name

_FILE = "treering-imported-as"


def repository_names(common: Path) -> list[str]:
    """Returns a repository's present name and then its former ones, and notes the present one."""
    note_name(common, present := derive_project_name(common))
    # Earlier releases noted nothing, so the name that it had before it got a remote is derived again.
    return list(dict.fromkeys([present, *_noted(common), derive_project_name(common, hops=0)]))


def note_name(common: Path, name: str) -> None:
    """Notes in git's common folder, if that can be written, that files imported under a name are this repository's."""
    if name not in _noted(common):
        with suppress(OSError, UnicodeError), (common / _FILE).open("a", encoding="utf-8") as file:
            file.write(f"{name}\n")


def _noted(common: Path) -> list[str]:
    with suppress(OSError, UnicodeError):
        return (common / _FILE).read_text(encoding="utf-8").splitlines()
    return []
