"""The names that a repository has had. Imported files are known by its name, which follows its remote or its path."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from treering.service.base.project_name import derive_project_name

_FILE = "treering-imported-as"


def repository_names(common: Path) -> list[str]:
    """Returns a repository's present name and then its former ones, and notes the present one in git's folder."""
    present, noted = derive_project_name(common), []
    with suppress(OSError, UnicodeError):
        noted = (common / _FILE).read_text(encoding="utf-8").split("\n")
    if present not in noted:
        with suppress(OSError, UnicodeError), (common / _FILE).open("a", encoding="utf-8") as file:
            file.write(f"{present}\n")
    # Earlier releases noted nothing, so the name that it had before it got a remote is derived again.
    return list(dict.fromkeys(filter(None, [present, *noted, derive_project_name(common, hops=0)])))
