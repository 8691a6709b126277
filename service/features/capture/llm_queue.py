"""The turns that are stored and still wait for the LLM, as side files that outlast a restart."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from pydantic import BaseModel

from treering.graph.callers import OWNER, Caller, acting_as, author, caller
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reach import Place, working_at
from treering.graph.reader import Reader
from treering.graph.side_files import SideFile, SideFiles
from treering.service.base.home import DISTILLER
from treering.service.base.retention import DAY_SECONDS, prune
from treering.service.features.capture import llm_validation
from treering.service.features.capture.sentence_parser import sentences_of
from treering.service.features.capture.turn_writer import SessionRef
from treering.service.features.llm import Llm
from treering.service.store.store import Store
from treering.service.text.quotations import plain
from treering.service.text.transcripts.model import Turn
from treering.service.text.transcripts.turns import digest

_FOLDER = f"{DISTILLER}/turns"
_KEPT_SECONDS = 7 * DAY_SECONDS
_KEPT_BYTES = 32 * 2**20
# A shorter sentence of a forgotten text turns up anywhere by chance.
_MIN_SENTENCE_BYTES = 12


class Sender(BaseModel):
    """Whose turns these are, and in which project. The LLM is shown only what that person may read."""

    project: str
    caller: Caller | None = None  # None for the owner
    author: str | None = None

    @property
    def key(self) -> str:
        """A file name that no other sender has."""
        return digest(self.project.encode().hex(), self.caller.token if self.caller else "", self.author or "")

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Runs the block with the sender's rights. Even the owner then sees nobody else's personal memories."""
        with acting_as(self.caller or OWNER, self.author), working_at(Place()):
            yield


class PendingTurn(BaseModel):
    """A stored turn, with what is needed to judge the LLM's answer about it."""

    sender: Sender
    origin: SessionRef
    turn: Turn  # its tool outputs are shortened
    echoed: list[str] = []  # the terms that the agent's words share with the whole outputs
    found: list[str] = []  # the ids of the memories that the built-in distiller gave for it
    attempts: int = 0

    def notes(self, reader: Reader) -> list[Memory]:
        """Returns the stored notes of the user's and the agent's words."""
        ids = (self.origin.memory_id(reader, self.turn.key, role) for role in ("user", "assistant"))
        return [note for note in map(reader.find_memory, ids) if note]

    def still_holds(self, reader: Reader) -> bool:
        """Whether nothing of the turn has been forgotten, undone or replaced, which the LLM would bring back."""
        notes = [note.id for note in self.notes(reader)]
        return bool(notes) and all(reader.node(key) and reader.is_current(key) for key in (*notes, *self.found))


class TurnQueue:
    """Keeps one folder of turns for each sender, and another for the sessions that they imported."""

    def __init__(self, store: Store, files: SideFiles, llm: Llm) -> None:
        self._store, self._files, self._llm = store, files, llm
        self._lock = threading.Lock()
        self.forgets = 0  # how often something has been forgotten, which outdates any answer that is on its way

    def add(self, origin: SessionRef, turn: Turn, found: Sequence[Memory]) -> None:
        """Queues a turn that has just been stored, if there is an LLM. A turn that has grown replaces its old self."""
        if self._llm.settings().llm == "off":
            return
        who = caller.get()
        sender = Sender(project=origin.project, caller=who if who.token else None, author=author.get())
        short, echoed = llm_validation.shorten_outputs(replace(turn, at=turn.at or self._store.clock()))
        pending = PendingTurn(sender=sender, origin=origin, turn=short, echoed=echoed, found=[m.id for m in found])
        lane = f"{'imported' if origin.imported_from else 'captured'}-{sender.key}"
        with self._store.read() as reader:
            path = f"{_FOLDER}/{lane}/{origin.memory_id(reader, turn.key, 'user')}.json"
        with self._lock:
            if earlier := self._read(SideFile(origin.project, path, 0, 0)):
                pending.found = sorted({*pending.found, *earlier.found})
            self._files.write(origin.project, path, pending.model_dump_json().encode())

    def lanes(self) -> list[list[SideFile]]:
        """Returns each folder's files, oldest first. Imported sessions come last, so that they hold up no live one."""
        lanes: dict[str, list[SideFile]] = {}
        for file in sorted(self._files.list_files(_FOLDER), key=lambda file: file.changed_at):
            lanes.setdefault(file.path.rpartition("/")[0], []).append(file)
        return [lanes[lane] for lane in sorted(lanes, key=lambda lane: "/imported-" in lane)]

    def load(self, file: SideFile) -> PendingTurn | None:
        """Returns a waiting turn. One that is damaged or no longer holds is deleted instead."""
        with self._lock:
            pending = self._read(file)
            with self._store.read() as reader:
                if pending and pending.still_holds(reader):
                    return pending
            self._files.delete(file.project, file.path)
        return None

    @contextmanager
    def unless_forgotten(self, forgets: int) -> Iterator[bool]:
        """Makes `forget` wait for the block, and yields whether none has run since `forgets` was read."""
        with self._lock:
            yield forgets == self.forgets

    def settle(self, file: SideFile, pending: PendingTurn, again: PendingTurn | None = None) -> None:
        """Deletes a turn, or replaces it with `again`, unless it has grown or gone since it was loaded."""
        with self._lock:
            if self._read(file) != pending:
                return
            if again:
                self._files.write(file.project, file.path, again.model_dump_json().encode())
            else:
                self._files.delete(file.project, file.path)

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Drops the turns that the nodes came from, and those that quote them. These keep their built-in findings."""
        sources = {node.source for node in nodes if isinstance(node, Memory)}
        pieces = [(node.project, piece) for node in nodes for piece in _pieces(node)]
        with self._lock:
            self.forgets += 1
        for file in self._files.list_files(_FOLDER):
            if pending := self.load(file):
                said = plain(" ".join(_texts(pending.turn)))
                quoted = any(piece in said for project, piece in pieces if project in (GLOBAL, pending.origin.project))
                if quoted or pending.origin.source(pending.turn) in sources:
                    self._files.delete(file.project, file.path)

    def drop_old(self) -> None:
        """Drops the turns that have waited for a week, and the oldest beyond a total size."""
        prune(self._files, _FOLDER, _KEPT_SECONDS, _KEPT_BYTES)

    def clear(self) -> None:
        """Drops every turn."""
        for file in self._files.list_files(_FOLDER):
            self._files.delete(file.project, file.path)

    def _read(self, file: SideFile) -> PendingTurn | None:
        try:
            return PendingTurn.model_validate_json(self._files.read(file.project, file.path) or b"")
        except ValueError:
            return None


def _pieces(node: Event | Memory) -> list[str]:
    text = node.text if isinstance(node, Memory) else node.title
    sentences = [sentence for sentence in sentences_of(text) if len(sentence.encode()) >= _MIN_SENTENCE_BYTES]
    return [piece for piece in (plain(each) for each in (text, *sentences)) if piece]


def _texts(turn: Turn) -> list[str]:
    return [turn.prompt, *turn.agent_texts, *(text for use in turn.tool_uses for text in (use.command, use.output))]
