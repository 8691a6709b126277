"""When and where this machine captures nothing: pauses, excluded folders, and the turns that hooks have passed over.

All of it lies in the data folder, so it holds while the service is stopped, and with a team's server.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from treering.errors import InvalidInput
from treering.service.base.home import Home, create_data_folder, private_opener
from treering.service.base.project_name import locate_repository
from treering.service.local import renamed_projects
from treering.service.text.private_text import digest

if TYPE_CHECKING:
    from treering.service.text.transcripts.messages import TextEntry
    from treering.service.text.transcripts.screen import Screen

SETTING = "excluded_folders"
VARIABLE = f"TREERING_{SETTING.upper()}"
# A hook's time for a prompt and the transcript's are no further apart.
_STEP_SECONDS = 10


class Pause(NamedTuple):
    """A time without capture, in Unix seconds."""

    project: str | None  # None for all
    since: float
    until: float | None = None  # None while it lasts


class Pauses:
    """The pauses, past and present. Both files are only appended to, so that any number of processes may write."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._log, self._skipped = home.path / "privacy" / "pauses", home.path / "privacy" / "skipped"

    def lasting(self) -> list[Pause]:
        """Returns the pauses that have not ended."""
        return [pause for pause in self._all() if pause.until is None]

    def is_paused(self, project: str) -> bool:
        """Tells whether a project's capture is paused now."""
        return any(pause.until is None for pause in self._of(project))

    def pause(self, project: str | None) -> None:
        """Pauses one project's capture, or with None all."""
        self._append(self._log, [json.dumps(["pause", project, time.time()])])

    def resume(self, project: str | None) -> None:
        """Ends one project's pause, or with None every pause."""
        self._append(self._log, [json.dumps(["resume", project, time.time()])])

    def skip(self, keys: Iterable[str]) -> None:
        """Notes that the prompts with these keys are never to be captured, from any transcript."""
        self._append(self._skipped, list(keys))

    def skip_coming(self, prompt: str) -> None:
        """Notes a prompt that is about to be written to a transcript, which an earlier capture may be reading."""
        now = time.time()
        self.skip({_rough_key(prompt, at) for at in (now - _STEP_SECONDS, now, now + _STEP_SECONDS, 0)})

    def screen(self, project: str, folder: str = "", *, live: bool = False) -> Screen:
        """Returns a screen for the turns that were made while capture was off. `live` turns are being made now."""
        from treering.service.text.transcripts.screen import Screen, key_of

        is_off = is_excluded(self._home, folder)

        @cache
        def noted() -> tuple[list[Pause], set[str]]:
            """Read only after the transcript, so that nothing in it is newer."""
            return self._of(project), set(_lines(self._skipped))

        def skips(prompt: TextEntry) -> bool:
            (spans, keys), at = noted(), prompt.at.timestamp() if prompt.at else 0
            is_noted = key_of(prompt) in keys or _rough_key(prompt.text, at) in keys
            return is_off or is_noted or any(since <= at <= (until or at) for _, since, until in spans)

        return Screen(skips, is_paused=live and (is_off or self.is_paused(project)))

    def _of(self, project: str) -> list[Pause]:
        return [p for p in self._all() if p.project in (None, renamed_projects.current_name(self._home, project))]

    def _all(self) -> list[Pause]:
        found: list[Pause] = []
        renamed = renamed_projects.read(self._home) if (lines := _lines(self._log)) else {}
        for line in lines:
            with suppress(ValueError, TypeError):  # a full disk may have cut it short
                action, project, at = json.loads(line)
                project = renamed.get(project, project)
                if action == "resume":
                    found = [
                        p._replace(until=p.until or float(at)) if project in (None, p.project) else p for p in found
                    ]
                elif not any(pause.project == project and pause.until is None for pause in found):
                    found.append(Pause(project, float(at)))
        return found

    def _append(self, path: Path, lines: list[str]) -> None:
        if lines:
            create_data_folder(self._home)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with open(path, "ab", buffering=0, opener=private_opener) as file:
                file.write("".join(f"\n{line}" for line in lines).encode())
                os.fsync(file.fileno())


def _rough_key(prompt: str, at: float) -> str:
    return digest(f"{at // _STEP_SECONDS:.0f} {''.join(prompt.split())}", size=8)


def _lines(path: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.read_text("utf-8", errors="replace").split("\n")
    return []


def saved_folders(home: Home) -> list[str]:
    """Reads the excluded folders in `config.toml`. `load_config` is too slow for a hook."""
    try:
        data = home.config.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return []
    if SETTING not in (text := data.decode(json.detect_encoding(data), errors="replace")):
        return []
    import tomllib

    try:
        value = tomllib.loads(text).get(SETTING, [])
        return _split(value) if isinstance(value, str) else list(map(os.fspath, value))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"`{SETTING}` in {home.config} cannot be read: {error}.", "Correct it.") from None


def excluded_folders(home: Home) -> list[str]:
    """Returns the folders that are never captured. The environment adds to the file's, and takes none away."""
    return [*saved_folders(home), *_split(os.environ.get(VARIABLE, ""))]


def is_excluded(home: Home, folder: str | Path) -> bool:
    """Tells whether a folder is never captured: it lies in an excluded one, or is a worktree of one."""
    if not (folder and (excluded := excluded_folders(home))):
        return False
    places = [Path(folder)]
    with suppress(OSError, ValueError, InvalidInput):  # a transcript may name any folder
        places.append(real := Path(os.path.realpath(folder)))
        top, common = locate_repository(real)
        places += [common.parent / real.relative_to(top)] if common and common.name == ".git" else []
    named = [os.path.normpath(os.path.expanduser(name)) for name in excluded]
    patterns = {*named, *map(os.path.realpath, named)}
    above = {str(each) for place in places for each in (place, *place.parents)}
    return any(each == pattern or fnmatchcase(each, pattern) for each in above for pattern in patterns)


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]
