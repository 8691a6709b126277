"""Words the line that an agent shows its user when a rule is learnt or replaced, and hands each out once."""

from __future__ import annotations

import threading
from collections import deque
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from treering.errors import StorageError
from treering.graph.callers import SERVICE, Caller
from treering.graph.model import GLOBAL, Memory
from treering.graph.reach import limits_note
from treering.graph.reader import Reader
from treering.graph.side_files import STORE_WIDE, SideFiles
from treering.graph.transaction import Transaction
from treering.service.base.home import file_name
from treering.service.base.retention import DAY_SECONDS, Interval, prune
from treering.service.features.activity.log import ActivityLog
from treering.service.features.activity.people import OWNER, person_of
from treering.service.features.activity.taught import change_by, is_rule
from treering.service.memories.turn_quotes import session_of
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate
from treering.service.text.sanitize import strip_controls

_FOLDER = "hooks/notices"
_BY_CAPTURE, _BY_TOOL = ("capture", "distil"), ("remember", "supersede")
# What was said longer ago than this comes from an imported transcript, and is no news.
_NEWS = timedelta(days=1)
_KEPT_SECONDS, _SWEEP_SECONDS = 14 * DAY_SECONDS, 600
_MOST_WAITING, _MOST_DUE, _MOST_LINES = 1_000, 50, 3
_QUOTE_SIZE = 80
_HOOK_PATIENCE_SECONDS = 0.05


class _Write(NamedTuple):
    """The statements that one transaction added, or put in place of others."""

    writer: Caller
    at: datetime
    memories: list[Memory]
    by_tool: bool


class Notices:
    """Keeps, for each person and project, the ids of the memories that they have not yet been told of."""

    def __init__(self, store: Store, files: SideFiles, log: ActivityLog) -> None:
        self._store, self._files, self._log = store, files, log
        self._writes: deque[_Write] = deque(maxlen=_MOST_WAITING)
        self._settling = threading.Lock()
        self._sweep = Interval(_SWEEP_SECONDS)

    def on_commit(self, action: str, tx: Transaction) -> None:
        """Queues what a session has just taught, through capture or through a tool."""
        by_tool = action in _BY_TOOL
        if not (by_tool or action in _BY_CAPTURE):
            return
        added = (op["id"] for op in tx.ops if op["op"] == "put" and "created_at" in op["set"])
        successors = (op["source"] for op in tx.ops if op["op"] == "link" and op["relation"] == "supersedes")
        written = filter(None, map(tx.whole.find_memory, dict.fromkeys([*added, *successors])))
        news = [m for m in written if not m.thread and (by_tool or tx.at - m.created_at < _NEWS)]
        if news:
            self._writes.append(_Write(tx.writer, tx.at, news[-_MOST_DUE:], by_tool))

    def settle(self, patience: float = -1) -> None:
        """Finds whose session each queued write belongs to, and notes what that person is to be told.

        If another thread is at it, this waits for `patience` seconds, or by default until that has finished.
        """
        if self._settling.acquire(timeout=patience):
            try:
                while self._writes:
                    with suppress(StorageError):  # a full disk loses the notice
                        self._settle(self._writes.popleft())
            finally:
                self._settling.release()

    def maintain(self) -> None:
        """Settles the queue, and drops the notices that nobody came back for."""
        self.settle()
        if self._sweep.is_due() and self._store.is_leader():
            prune(self._files, _FOLDER, _KEPT_SECONDS)

    def take(self, project: str) -> str:
        """Returns the lines that are due to the caller, which no later call gets. Mostly there are none."""
        if len(self._writes) <= _MOST_LINES:  # a longer queue is for the background
            self.settle(_HOOK_PATIENCE_SECONDS)
        path = _path(person_of(), project)
        with suppress(StorageError):
            if self._files.read(STORE_WIDE, path) is not None:
                with self._files.locked(path, wait=False) as ours:
                    if ours:
                        due = self._due(path)
                        self._files.delete(STORE_WIDE, path)
                        with self._store.read() as reader:
                            return _lines(reader, due)
        return ""

    def _settle(self, write: _Write) -> None:
        person, first = person_of(write.writer), write.memories[0]
        project: str | None = first.project
        if write.by_tool:
            ids = [memory.id for memory in write.memories if memory.project == project]
            project = self._log.add_stored(person, None if project == GLOBAL else project, write.at, ids)
        elif write.writer == SERVICE:
            person = self._log.person_in(first.project, session_of(first.source)) or OWNER
        with self._store.read() as reader:
            news = [memory.id for memory in write.memories if _line(reader, memory.id)] if project else []
        if project and news:
            with self._files.locked(path := _path(person, project)):
                due = list(dict.fromkeys([*self._due(path), *news]))[-_MOST_DUE:]
                self._files.write(STORE_WIDE, path, " ".join(due).encode(), durable=False)

    def _due(self, path: str) -> list[str]:
        return (self._files.read(STORE_WIDE, path) or b"").decode(errors="replace").split()


def _path(person: str, project: str) -> str:
    return f"{_FOLDER}/{person}/{file_name(project)}"


def _lines(reader: Reader, ids: list[str]) -> str:
    lines = [line for key in ids if (line := _line(reader, key))]
    if (more := len(lines) - _MOST_LINES + 1) > 1:
        lines = [*lines[more:], f"Treering learnt or replaced {more} more. See: treering activity"]
    return "\n".join(lines)


def _line(reader: Reader, memory_id: str) -> str:
    """Words a memory's notice. There is none if it is no rule and replaced nothing, or no longer holds."""
    memory = reader.find_memory(memory_id)
    if memory is None or not reader.is_current(memory_id):
        return ""
    change, others = change_by(reader, memory)
    if change == "replaced":
        news = f"replaced {_quoted(others[0])} with {_quoted(memory)}"
    elif is_rule(memory):
        news = f"learnt a rule: {_quoted(memory)}"
    else:
        return ""
    return f"Treering {news}{limits_note(memory)}. Undo: treering undo {memory.id}"


def _quoted(memory: Memory) -> str:
    return f'"{strip_controls(truncate(memory.text, _QUOTE_SIZE)).rstrip(".。")}"'
