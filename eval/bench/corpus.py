"""Generates a seeded project history. A smaller one is the start of a larger one, so they share their embeddings."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from random import Random
from typing import Any

from treering.eval.bench.sentences import Subject, person, sentence

PROJECT = "bench"
MEMORIES_PER_EVENT = 10
EPIC_EVENTS = 20
_RULES = 3
_KINDS = ["fact", "fact", "decision", "decision", "constraint", "lesson", "lesson", "preference", "note", "note"]
_BEGINNING = datetime(2025, 1, 6, tzinfo=UTC)


@dataclass(frozen=True)
class GeneratedNote:
    """A memory that is not the result of an event."""

    text: str
    kind: str
    author: str
    rule: bool = False
    thread: str | None = None
    about_event: bool = False


@dataclass
class GeneratedEvent:
    """One event, and the ten memories written while it was worked on. Events are named by their position."""

    title: str
    description: str
    acceptance: list[str]
    at: datetime
    parent: int | None
    depends_on: list[int]
    outcome: str | None = None
    constraints: list[str] = field(default_factory=list)
    abandoned_because: str | None = None
    notes: list[GeneratedNote] = field(default_factory=list)
    correction: tuple[str, str] | None = None  # the text that supersedes the last note, and the reason

    @property
    def closed(self) -> bool:
        """Whether the event is done or abandoned."""
        return bool(self.outcome or self.abandoned_because)

    def texts(self) -> list[str]:
        """Returns the texts of the event's ten memories."""
        results = [self.outcome, self.abandoned_because, *self.constraints, self.correction and self.correction[0]]
        return [note.text for note in self.notes] + [text for text in results if text]


def history(memories: int) -> list[GeneratedEvent]:
    """Returns the events of a history with this many memories."""
    return list(events(memories))


def events(memories: int) -> Iterator[GeneratedEvent]:
    """Yields the events of a history with this many memories."""
    return islice(_events(), memories // MEMORIES_PER_EVENT)


def texts(memories: int) -> list[str]:
    """Returns the memories of a history without their structure, which is all that a peer takes."""
    return [text for event in history(memories) for text in event.texts()]


def digest(value: object) -> str:
    """Returns a short hash of a value's `repr`."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def questions() -> Iterator[str]:
    """Yields questions without end, and none twice."""
    random, distinct = Random("questions"), _distinct()
    while True:
        yield distinct(random, "question", Subject.draw(random))


def new_texts() -> Iterator[str]:
    """Yields memories to write, without end. A ticket number keeps them out of every history and vector cache."""
    random = Random("writes")
    for number in count(1):
        yield f"{sentence(random, random.choice(_KINDS), Subject.draw(random))} (T{number})"


def _distinct() -> Callable[[Random, str, Subject], str]:
    seen: set[str] = set()

    def write(random: Random, form: str, subject: Subject) -> str:
        while (text := sentence(random, form, subject)) in seen:
            pass
        seen.add(text)
        return text

    return write


def _events() -> Iterator[GeneratedEvent]:
    random, write = Random("history"), _distinct()
    closed: list[int] = []
    area = ""

    def note(kind: str, subject: Subject, **flags: Any) -> GeneratedNote:
        return GeneratedNote(write(random, kind, subject), kind, person(random), **flags)

    for number in count():
        epic = number - number % EPIC_EVENTS
        subject = Subject.draw(random)
        area = subject.area if number == epic else area
        subject = Subject(area, subject.part)
        siblings = [other for other in closed[-6:] if other > epic]
        upstream = random.sample(siblings, min(len(siblings), random.choice([0, 1, 1, 2, 2, 3])))
        if closed and random.random() < 0.15:
            upstream.append(random.choice(closed))
        event = GeneratedEvent(
            title=write(random, "title", subject),
            description=sentence(random, "description", subject),
            acceptance=[sentence(random, "acceptance", subject) for _ in range(random.randint(0, 2))],
            at=_BEGINNING + timedelta(hours=number),
            parent=None if number == epic else epic,
            depends_on=sorted(set(upstream)),
        )
        draw = 1.0 if number == epic else random.random()
        if draw < 0.7:
            event.outcome = write(random, "decision", subject)
            event.constraints = [write(random, "constraint", subject)] if random.random() < 0.3 else []
        elif draw < 0.78:
            event.abandoned_because = write(random, "rejection", subject)
        if event.closed:
            closed.append(number)
        last = Subject.draw(random)
        if random.random() < 0.3:
            event.correction = write(random, "decision", last), sentence(random, "reason", last)
        if number < _RULES:
            event.notes.append(note("constraint", subject, rule=True))
        if random.random() < 0.3:
            for kind in random.choices(_KINDS, k=4):
                event.notes.append(note(kind, subject, thread=f"talk-{number}"))
        if random.random() < 0.6:
            event.notes.append(note(random.choice(_KINDS), subject, about_event=True))
        for kind in random.choices(_KINDS, k=MEMORIES_PER_EVENT - 1 - len(event.texts())):
            event.notes.append(note(kind, Subject.draw(random)))
        event.notes.append(note("decision", last))
        yield event
