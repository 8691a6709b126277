"""Keeps what each session was shown: a side file for each, written in the background so that no hook waits for it."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pydantic import BaseModel, ValidationError

from treering.errors import StorageError
from treering.graph.callers import caller
from treering.graph.model import Event, Memory
from treering.graph.side_files import STORE_WIDE, SideFiles
from treering.service.base import limits
from treering.service.base.home import file_name
from treering.service.base.retention import DAY_SECONDS, Interval, prune
from treering.service.features.activity.people import person_of
from treering.service.features.activity.quotes import quotes_any
from treering.service.local.pauses import Pauses
from treering.service.recall.marks import start_of
from treering.service.recall.reasons import in_words
from treering.service.schemas.activity import Occasion
from treering.service.schemas.recall import Pack
from treering.service.store.store import Store
from treering.service.text.sanitize import clean
from treering.service.text.tokens import count_tokens
from treering.service.text.transcripts.screen import Screen

log = logging.getLogger("treering")

FOLDER = "activity"
_SWEEP_SECONDS = 60
_MOST_WAITING = 2_000
# A session that was shown something this recently is taken to be running.
_RUNNING = timedelta(hours=1)


@dataclass(frozen=True)
class Delivery:
    """What one request added to an agent's context."""

    project: str
    session: str
    agent: str | None
    occasion: Occasion
    prompt: str
    text: str | int  # or its tokens, if they are counted already
    packs: Sequence[Pack] = ()
    also: Sequence[str] = ()
    why_nothing: str = ""
    turn: int | None = None  # the prompt's number, from a caller that asks again at every step of a turn


class LoggedItem(BaseModel):
    """An item of a pack. Its text stays in the store."""

    id: str
    section: str
    tokens: int
    why: str


class LogEntry(BaseModel):
    """A delivery as it is kept."""

    at: datetime
    occasion: Occasion
    prompt: str = ""
    tokens: int = 0
    items: list[LoggedItem] = []
    also: list[str] = []
    why_nothing: str = ""
    turn: int | None = None


class SessionLog(BaseModel):
    """One person's session in one project."""

    project: str
    session: str
    agent: str | None = None
    entries: list[LogEntry] = []
    stored: list[str] = []  # the memories that a tool or a command wrote while it ran
    screen: str = ""  # whether it is off the record


class ActivityLog:
    """The log of every person. Each is given only their own."""

    def __init__(self, store: Store, files: SideFiles, pauses: Pauses, kept_days: int) -> None:
        self._store, self._files, self._pauses, self._kept_days = store, files, pauses, kept_days
        self._waiting: deque[tuple[str, datetime, Delivery]] = deque(maxlen=_MOST_WAITING)
        self._flush_lock = threading.Lock()
        self._sweep = Interval(_SWEEP_SECONDS)

    def add(self, delivery: Delivery) -> None:
        """Queues a delivery to the present caller, which is all that a hook's request pays for.

        This machine's pauses are its owner's. Whoever has a token applies their own, and asks for no logging.
        """
        if self._kept_days and (caller.get().token or not self._pauses.is_paused(delivery.project)):
            self._waiting.append((person_of(), self._store.clock(), delivery))

    def flush(self) -> None:
        """Writes what is queued. A full disk loses it, and stops nothing else."""
        with self._flush_lock:
            by_path: dict[str, list[tuple[datetime, Delivery]]] = {}
            while self._waiting:
                person, at, delivery = self._waiting.popleft()
                by_path.setdefault(_path(person, delivery.project, delivery.session), []).append((at, delivery))
            for path, deliveries in by_path.items():
                try:
                    self._append(path, deliveries)
                except StorageError as error:
                    log.warning("Activity was not logged: %s", error.cause)

    def maintain(self) -> None:
        """Writes what is queued, and deletes each person's oldest sessions."""
        self.flush()
        if self._sweep.is_due() and self._store.is_leader():
            for person in {file.path.split("/")[1] for file in self._files.list_files(FOLDER)}:
                prune(self._files, f"{FOLDER}/{person}", self._kept_days * DAY_SECONDS, limits.LOG_BYTES)

    def sessions(self, person: str, project: str | None) -> Iterator[SessionLog]:
        """Yields a person's sessions, from the one that changed last. Each is read only when it is asked for."""
        self.flush()
        folder = f"{FOLDER}/{person}" + (f"/{file_name(project)}" if project else "")
        for file in sorted(self._files.list_files(folder), key=lambda file: -file.changed_at):
            if (found := self._load(file.path)) and found.entries:
                yield found

    def person_in(self, project: str, session: str) -> str | None:
        """Returns the person whose session this is, if the log has it."""
        self.flush()
        people = {file.path: file.path.split("/")[1] for file in self._files.list_files(FOLDER)}
        return next((person for path, person in people.items() if path == _path(person, project, session)), None)

    def add_stored(self, person: str, project: str | None, at: datetime, ids: list[str]) -> str | None:
        """Credits memories to the person's running session, if there is one, and returns that session's project."""
        running = next(self.sessions(person, project), None)
        if running is None or not timedelta(0) <= at - _last_before(running, at) <= _RUNNING:
            return None

        def credit(session: SessionLog) -> None:
            session.stored = list(dict.fromkeys([*session.stored, *ids]))[-limits.LOGGED_PROMPTS :]

        self._change(_path(person, running.project, running.session), credit)
        return running.project

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Takes the nodes out of every log, with the prompts that quote them and the reasons that name their words."""
        self.flush()
        ids, quotes = {node.id for node in nodes}, quotes_any(nodes)

        def scrub(session: SessionLog) -> None:
            session.stored = [key for key in session.stored if key not in ids]
            for entry in session.entries:
                entry.items = [item for item in entry.items if item.id not in ids]
                if quotes(entry.prompt):
                    entry.prompt = ""
                    for item in entry.items:
                        item.why = "the prompt is forgotten"

        for file in self._files.list_files(FOLDER):
            self._change(file.path, scrub)

    def drop(self, project: str | None, is_unwanted: Callable[[str, datetime], bool]) -> None:
        """Takes out of the caller's own log the prompts that are unwanted by their session and time."""

        def drop_entries(session: SessionLog) -> None:
            session.entries = [entry for entry in session.entries if not is_unwanted(session.session, entry.at)]

        for found in list(self.sessions(person_of(), project)):
            self._change(_path(person_of(), found.project, found.session), drop_entries)

    def _append(self, path: str, deliveries: list[tuple[datetime, Delivery]]) -> None:
        first = deliveries[0][1]

        def append(session: SessionLog) -> None:
            screen = Screen().restore(session.screen)
            for at, delivery in deliveries:
                said = delivery.prompt and delivery.occasion != "edit"
                prompt = screen.prompt(clean(delivery.prompt)) if said else delivery.prompt
                is_private = screen.is_muted and not (said and prompt.strip())
                if not (is_private or _repeats(session, delivery, prompt)):
                    session.entries.append(_entry(at, replace(delivery, prompt=prompt)))
            screen.echoes.clear()  # they are for the agent's answers, which are not logged
            session.agent, session.screen = first.agent or session.agent, screen.dump()
            session.entries = sorted(session.entries, key=lambda entry: entry.at)[-limits.LOGGED_PROMPTS :]

        self._change(path, append, SessionLog(project=first.project, session=first.session))

    def _change(self, path: str, change: Callable[[SessionLog], None], new: SessionLog | None = None) -> None:
        """Rewrites a session's file if `change` alters it. Without `new`, one that cannot be read is deleted."""
        with self._files.locked(path):
            if session := self._load(path) or new:
                before = session.model_dump_json(exclude_defaults=True)
                change(session)
                if (after := session.model_dump_json(exclude_defaults=True)) != before:
                    self._files.write(STORE_WIDE, path, after.encode(), durable=new is None)
            else:
                self._files.delete(STORE_WIDE, path)

    def _load(self, path: str) -> SessionLog | None:
        with suppress(ValidationError):
            return SessionLog.model_validate_json(self._files.read(STORE_WIDE, path) or b"")
        return None


def _path(person: str, project: str, session: str) -> str:
    return f"{FOLDER}/{person}/{file_name(project)}/{file_name(session)}.json"


def _repeats(session: SessionLog, delivery: Delivery, prompt: str) -> bool:
    """Tells whether a delivery is for a later step of the turn that was logged last."""
    last = next((entry for entry in reversed(session.entries) if entry.turn is not None), None)
    return bool(last and last.turn == delivery.turn and last.prompt in ("", start_of(prompt)))


def _last_before(session: SessionLog, moment: datetime) -> datetime:
    return max((entry.at for entry in session.entries if entry.at <= moment), default=session.entries[0].at)


def _entry(at: datetime, delivery: Delivery) -> LogEntry:
    items, also = [], list(delivery.also)
    for pack in delivery.packs:
        lines = (line for line in pack.text.splitlines(keepends=True) if line.startswith("- ["))
        for item in pack.items:
            why = in_words(item.why, delivery.prompt, item.text)
            items.append(
                LoggedItem(id=item.id, section=item.section, tokens=count_tokens(next(lines, item.text)), why=why)
            )
        also += ["the likely files"] if "## Files\n" in pack.text else []
    return LogEntry(
        at=at,
        occasion=delivery.occasion,
        prompt=start_of(delivery.prompt),
        tokens=delivery.text if isinstance(delivery.text, int) else count_tokens(delivery.text),
        items=items,
        also=list(dict.fromkeys(also)),
        why_nothing="" if delivery.text else delivery.why_nothing,
        turn=delivery.turn,
    )
