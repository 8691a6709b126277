"""Gives each session the screen that keeps its private turns from being captured, and keeps it between captures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from treering.graph.callers import caller
from treering.graph.side_files import SideFiles
from treering.service.base.home import Home, file_name
from treering.service.local.pauses import Pauses
from treering.service.text.transcripts import formats
from treering.service.text.transcripts.messages import Record, TextEntry, ToolCall
from treering.service.text.transcripts.own_words import own_words
from treering.service.text.transcripts.screen import Screen


@dataclass(frozen=True)
class Screens:
    """This machine's pauses and excluded folders are its owner's. Whoever has a token applies their own."""

    files: SideFiles
    home: Home

    def new(self, project: str, folder: str, *, live: bool = False) -> Screen:
        """Returns a screen for a session that is read from its start. `live` turns are being made now."""
        return Screen() if caller.get().token else Pauses(self.home).screen(project, folder, live=live)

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

    def public_texts(self, project: str, messages: list[Record]) -> list[str] | None:
        """Returns the texts of a live history that may be recorded, or None if all of it may."""
        screen = self.new(project, "", live=True)
        kept = [entry for _, entry in screen.entries(formats.entries(list(enumerate(messages))), own_words)]
        texts = (e.text if isinstance(e, TextEntry) else e.output for e in kept if not isinstance(e, ToolCall))
        return list(texts) if screen.withheld else None
