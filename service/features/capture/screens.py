"""Gives each session the screen that keeps its private turns from being captured, and keeps it between captures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from treering.graph.callers import caller
from treering.graph.side_files import SideFiles
from treering.service.base.home import Home, file_name
from treering.service.local.pauses import Pauses, is_excluded
from treering.service.text.transcripts.screen import Screen


@dataclass(frozen=True)
class Screens:
    """This machine's pauses and excluded folders are its owner's. Whoever has a token applies their own."""

    files: SideFiles
    home: Home

    def new(self, project: str, folder: str, *, live: bool = False) -> Screen:
        """Returns a screen for a session that is read from its start. `live` turns are being made now."""
        if caller.get().token:
            return Screen()
        pauses = Pauses(self.home)
        screen = pauses.screen(project, folder)
        screen.is_paused = live and (pauses.is_paused(project) or is_excluded(self.home, folder))
        return screen

    @contextmanager
    def resumed(self, project: str, session: str, folder: str, *, live: bool = False) -> Iterator[Screen]:
        """Yields a session's screen as the last block left it. Live messages and transcripts each have their own."""
        path = f"sessions/{file_name(project)}/screens/{file_name(session)}.{'live' if live else 'read'}"
        with self.files.locked(path):
            screen = self.new(project, folder, live=live).restore(self.files.read(project, path))
            before = screen.dump()
            yield screen
            if (after := screen.dump()) != before:
                self.files.write(project, path, after.encode())
