"""Requests and replies for the garden and the review."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from treering.graph.model import Kind, Stage
from treering.service.schemas.briefs import MemoryBrief
from treering.service.schemas.common import InProject, Read, Reply
from treering.service.schemas.fields import Prose, Title


class GardenQuery(Read):
    """Asks how a project's memories are ageing."""

    days: Annotated[int, Field(ge=0, le=3650)] = 14
    """How far ahead to look, in days of use."""


class ConflictResolution(InProject):
    """Settles a conflict between memories."""

    keep: Title
    other: Title | None = None
    """By default, every memory that it conflicts with."""
    both: bool = False
    """Both hold. Otherwise `keep` supersedes the other."""
    reason: Prose = ""


class SettlementUndo(InProject):
    """Opens a settled conflict again."""

    memory: Title
    """Either side of it."""
    other: Title | None = None
    """The other side. By default, the memory's last settlement is meant."""


class ProposalVerdict(InProject):
    """Settles a proposal."""

    accept: bool = True
    """Store it as a confirmed memory. Otherwise it is dropped, and only its turn stays."""
    text: Prose = ""
    """Better words for it."""


class Leaf(Reply):
    """A memory that is archived, or soon will be."""

    id: str
    essence: str
    confidence: float
    days_left: int | None
    """Days of use until it is archived; null if it already is."""


class Garden(Reply):
    """A project's memories by stage."""

    stages: dict[Stage, int]
    falling: list[Leaf]
    """The soonest first."""
    falling_total: int
    soil: list[Leaf]
    """The newest first."""


class Pair(Reply):
    """Two memories that seem to contradict each other."""

    older: MemoryBrief
    newer: MemoryBrief


class Promotion(Reply):
    """A lesson that could hold for every project."""

    memories: list[MemoryBrief]
    """One lesson, as several projects learnt it."""


class ProposedMemory(MemoryBrief):
    """Words of the user's that may be worth keeping. The id is that of their turn."""

    kind: Kind


class Review(Reply):
    """What needs a person's judgement."""

    conflicts: list[Pair]
    conflicts_total: int
    promotions: list[Promotion]
    proposals: list[ProposedMemory] = Field(default_factory=list)
    """The newest first."""
