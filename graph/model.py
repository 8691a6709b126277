"""The values that a store holds. They are frozen, so a reader may keep one while writers go on."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Literal

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

GLOBAL = "global"
# Where the blanks of deleted projects are kept. No request can name it, since names have single spaces.
DELETED = "deleted  projects"

Status = Literal["todo", "doing", "done", "abandoned"]
Kind = Literal["fact", "decision", "constraint", "preference", "lesson", "note"]
Certainty = Literal["confirmed", "inferred", "intuition"]
Priority = Literal["P0", "P1", "P2"]
Stage = Literal["sprout", "green", "yellow", "fading", "withered", "soil"]
# What a memory is to the event that produced it.
Role = Literal["outcome", "constraint", "rejected", "abandonment", "lesson", "answer"]
# Why a person is asked: an executor wants to know, its attempts have run out, or it has challenged a decision.
QuestionKind = Literal["question", "attempts", "review"]
Relation = Literal[
    "depends_on", "part_of", "about", "supersedes", "links_to", "follows", "related_to", "conflicts_with"
]

_STRICT = ConfigDict(extra="forbid")


@dataclass(frozen=True, slots=True, config=_STRICT)
class Project:
    """A named group of events and memories, usually one repository's."""

    id: str  # its name
    created_at: datetime
    goal: str = ""
    root: str = ""  # its folder on this machine
    active_on: date | None = None  # the last day on which it was used
    former_names: tuple[str, ...] = ()  # of the projects that were renamed to it or merged into it
    id_seeds: tuple[str, ...] = ()  # what its derived ids are made from, if that is not its name
    removed: bool = False  # it was renamed, merged or deleted


@dataclass(frozen=True, slots=True, config=_STRICT)
class Question:
    """What an event needs a person to answer before it can go on."""

    kind: QuestionKind
    text: str  # of a review, why the decision is challenged
    at: datetime
    decision: str | None = None  # the memory under review


@dataclass(frozen=True, slots=True, config=_STRICT)
class Deferral:
    """Says that an event and its parts are not to be started until a time, or else until somebody resumes it."""

    until: datetime | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True, config=_STRICT)
class Event:
    """A unit of work in a project's plan."""

    id: str
    project: str
    created_at: datetime
    title: str = ""
    description: str = ""
    acceptance: tuple[str, ...] = ()
    priority: int = 2  # 0 is the most urgent
    status: Status = "todo"
    agent: str | None = None
    ref: str | None = None
    tags: tuple[str, ...] = ()
    finished_at: datetime | None = None
    result_id: str | None = None  # the memory with its outcome, or with the reason it was abandoned
    split: bool = False  # it finishes by itself with its last part
    reopened_because: str = ""
    lease: str = ""  # the token of a claim that ends unless it is renewed
    lease_seconds: float = 0
    attempts: int = 0  # that have failed since a person last stepped in
    failure: str = ""  # why the last one did
    question: Question | None = None
    deferral: Deferral | None = None
    imported: dict[str, str] | None = None  # a digest of each field as the last import saw it
    shared_by: str | None = None  # who committed it, if it came from a repository's shared folder
    forgotten: bool = False

    @property
    def open(self) -> bool:
        """Whether the event is neither done nor abandoned."""
        return self.status in ("todo", "doing")

    def unleased(self) -> Event:
        """Returns the event as another store should see it, since only this store can end its lease."""
        return replace(self, status="todo", agent=None, lease="", lease_seconds=0) if self.lease else self


@dataclass(frozen=True, slots=True, config=_STRICT)
class Memory:
    """A piece of knowledge: a fact, a decision, a rule, an event's result, or a turn of a conversation."""

    id: str
    project: str
    created_at: datetime
    text: str = ""
    heading: str = ""  # its title, or the context that it is read in
    kind: Kind = "note"
    certainty: Certainty = "inferred"
    priority: Priority = "P1"
    confidence: float = 0.7  # as of when it was stored, used or hit, whichever is last
    tags: tuple[str, ...] = ()
    author: str | None = None
    source: str | None = None
    thread: str | None = None
    ref: str | None = None
    files: tuple[str, ...] = ()
    file_hashes: dict[str, str] | None = None
    paths: tuple[str, ...] = ()  # globs from the project's root; if there are any, it holds only there
    branch: str | None = None  # it holds only on this branch, until that is merged
    personal: bool = False  # only its owner sees it
    owner: str | None = None  # the name of the token whose memory or branch it is; None for the store's owner
    event: str | None = None  # the event that produced it
    role: Role | None = None
    retracted: bool = False  # its event was reopened, so it no longer holds
    archived: bool = False
    stored_at: datetime | None = None  # if that is not `created_at`
    used_at: datetime | None = None
    hit_at: datetime | None = None
    shared_by: str | None = None  # who committed it, if it came from a repository's shared folder
    forgotten: bool = False


@dataclass(frozen=True, slots=True, config=_STRICT)
class Edge:
    """A directed edge. Only a supersession has a time and a reason."""

    relation: Relation
    source: str
    target: str
    at: datetime | None = None
    reason: str = ""


def new_id(letter: Literal["e", "m"], *key: str) -> str:
    """Returns a letter and twelve digits: random, or derived from `key` so that every clone makes the same id.

    Digits cannot be misread or spell a word, and tokenizers take them three at a time, so an id costs five tokens.
    """
    if key:
        number = int.from_bytes(hashlib.blake2b("\0".join(key).encode(), digest_size=8).digest())
    else:
        number = secrets.randbits(64)
    return f"{letter}{number % 10**12:012d}"


def now() -> datetime:
    """Returns the present time in UTC. It is the default clock."""
    return datetime.now(UTC)
