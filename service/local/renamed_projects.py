"""The former names of projects, which the service notes for the programs that work without it."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from treering.atomic import replace_file
from treering.service.base.home import Home


def read(home: Home) -> dict[str, str]:
    """Returns the present name for each former one."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_path(home).read_bytes()))
    return {}


def current_name(home: Home, name: str) -> str:
    """Returns the name that a project has now."""
    return read(home).get(name, name)


def write(home: Home, names: dict[str, str]) -> None:
    """Notes the present name for each former one."""
    if names != read(home):
        _path(home).parent.mkdir(exist_ok=True)
        replace_file(_path(home), json.dumps(names).encode())


def _path(home: Home) -> Path:
    return home.path / "repositories" / "renamed"
