"""Distillation by an LLM."""

from __future__ import annotations

from collections.abc import Sequence

from treering.service.capture.model import Finding, Turn
from treering.service.core import Treering


def extract(core: Treering, project: str, turns: Sequence[Turn]) -> list[list[Finding]] | None:
    return None
