"""Finds the turns that another session has stored, as when a session is forked, or resumed under a new id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from treering.graph.model import Memory
from treering.graph.reach import prompt_key_of
from treering.graph.selection import moment_of
from treering.graph.side_files import SideFiles
from treering.service.features.capture.checkpoint import SessionCheckpoint, checkpoint_folder, checkpoint_path
from treering.service.features.capture.former_turns import count_formerly_read
from treering.service.features.capture.turn_writer import SessionRef
from treering.service.memories import turn_quotes
from treering.service.store.store import Store
from treering.service.text.transcripts.model import Turn
from treering.service.text.transcripts.turns import digest

# Copies that have lost their times are looked for by this many of their first prompts.
_LEADING_TURNS = 3
# A shorter id is a serial number, which others have too.
_UNIQUE_ID_CHARS = 8


@dataclass(frozen=True)
class CopiedTurns:
    """A copy has the prompt of a stored turn, and its time or the id of its record."""

    store: Store
    files: SideFiles

    def find(self, origin: SessionRef, read: Sequence[Turn], *, is_beginning: bool) -> dict[int, SessionRef]:
        """Returns the positions of the copies, each with the session that has the turn.

        Only a session's beginning is also looked for in other projects and among what has been forgotten.
        """
        copies: dict[int, SessionRef] = {}
        for other, stored in self._sessions_with(origin, read, is_beginning).items():
            theirs = SessionCheckpoint.load(self.files, other.project, checkpoint_path(other.project, other.session))
            if other.project == origin.project or _keeps_its_project(theirs, other, origin, read):
                known = {at for at, turn in enumerate(read) if theirs.has(turn)} | stored
                if known:
                    copies |= dict.fromkeys([*known, *range(count_formerly_read(theirs.seen, read))], other)
        return copies

    def _sessions_with(self, origin: SessionRef, read: Sequence[Turn], everywhere: bool) -> dict[SessionRef, set[int]]:
        """Returns the sessions that may have some of the turns, with the positions of those that their notes prove."""
        times = defaultdict(list)
        for at, turn in enumerate(read):
            times[turn.at].append(at)
        leading = {turn.key for turn in read[:_LEADING_TURNS] if turn.record_id and everywhere}
        if not (any(times) or leading):
            return {}
        with self.store.read() as reader:
            said_then = [("said at", str(moment_of(time))) for time in times if time]
            every = reader.scan(*said_then, *(("prompt", key) for key in leading))
            alike = [m for m in every if everywhere or (m.project == origin.project and not m.forgotten)]
        found: defaultdict[SessionRef, set[int]] = defaultdict(set)
        for memory in alike:
            same_time = times.get(memory.created_at, [])
            if memory.forgotten:
                for other, at in self._forgotten_in(memory, [(at, read[at]) for at in same_time]):
                    found[other].add(at)
            elif (session := turn_quotes.session_of(memory.source)) and not memory.retracted:
                found[SessionRef(memory.project, session)] |= {
                    at for at in same_time if read[at].key == prompt_key_of(memory.source) or not read[at].prompt
                }
        found.pop(SessionRef(origin.project, origin.session), None)
        return found

    def _forgotten_in(self, gone: Memory, turns: list[tuple[int, Turn]]) -> Iterator[tuple[SessionRef, int]]:
        """Yields the session and turn that a forgotten note was of. Only its id tells, which derives from them."""
        for file in self.files.list_files(checkpoint_folder(gone.project)):
            other = SessionRef(gone.project, PurePosixPath(file.path).stem)
            with self.store.read() as reader:
                ids = {other.memory_id(reader, t.key, role): at for at, t in turns for role in ("user", "assistant")}
            if gone.id in ids:
                yield other, ids[gone.id]


def _keeps_its_project(theirs: SessionCheckpoint, other: SessionRef, origin: SessionRef, read: Sequence[Turn]) -> bool:
    """Tells whether another project's session keeps its turns out of this one.

    One that was captured live does, whereas a file may be imported into any number of projects. Across projects a
    prompt and a time could agree by chance, so the id of the session or of a record must agree too.
    """
    records = {digest(turn.record_id) for turn in read if len(turn.record_id) >= _UNIQUE_ID_CHARS}
    is_same = other.session == origin.session and len(origin.session) >= _UNIQUE_ID_CHARS
    return not theirs.imported_from and (is_same or any(seen.record in records for seen in theirs.seen))
