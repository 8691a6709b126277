"""Moves or deletes the side files that lie under a project's name."""

from __future__ import annotations

import re

from pydantic_core import to_json

from treering.graph.side_files import SideFiles
from treering.service.base.home import file_name

# Each folder, with a pattern for what stands between it and the project's name.
_FOLDERS = {
    **dict.fromkeys(("sessions", "history", "originals", "hooks/shown", "turns", "reports"), ""),
    **dict.fromkeys(("activity", "hooks/notices"), "[^/]+/"),
}
# These say how far each session was read. They hold no text, and without them a deleted session would be read again.
_KEPT = "sessions"


def move_files(stores: tuple[SideFiles, ...], old: str, new: str | None) -> None:
    """Moves a project's files to another, whose own are kept, or with None deletes them."""
    for files, folder in ((files, folder) for files in stores for folder in _FOLDERS if new or folder != _KEPT):
        ending = r"\.json" if folder == "history" else "/.*|"
        pattern = re.compile(f"({folder}/{_FOLDERS[folder]}){re.escape(file_name(old))}({ending})")
        for file in files.list_files(folder):
            if not (found := pattern.fullmatch(file.path)):
                continue
            if new:
                owner, path = new if file.project else file.project, f"{found[1]}{file_name(new)}{found[2]}"
                if files.read(owner, path) is None and (data := files.read(file.project, file.path)) is not None:
                    files.write(owner, path, data.replace(_naming(old), _naming(new)) if data[:1] == b"{" else data)
            files.delete(file.project, file.path)


def _naming(project: str) -> bytes:
    return b'"project":' + to_json(project)
