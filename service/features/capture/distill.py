"""Finds what is worth keeping in a turn, without an LLM. Tool output gives evidence, and never an instruction."""

from __future__ import annotations

from collections.abc import Iterator

from treering.graph.model import Priority
from treering.service.features.capture.passages import SURE, Passage, passages_of
from treering.service.features.capture.repairs import find_repairs
from treering.service.features.capture.sentence_parser import (
    has_paste,
    sentences_of,
    shares_terms,
    without_quotations,
    word_count,
)
from treering.service.text import reach_cues
from treering.service.text.transcripts.model import Finding, Turn

_MAX_FROM_USER = 30
_MAX_FROM_AGENT = 3
# The agent's later words correct its earlier ones, so only its last messages of some length are read.
_AGENT_MESSAGES = 3
_AGENT_WORDS = 8
# A P0 rule is in every pack, so the classifier must be this sure that it holds for all future work.
_SURE_OF_A_RULE = 0.7
# Much of what the agent finds out is a fault that it then mends, so more is asked of its words than of the user's.
_SURE_OF_THE_AGENT = 0.68


def distil(turn: Turn) -> list[Finding]:
    """Returns a turn's findings: what the user laid down, the failures that were fixed, and the agent's lessons."""
    repairs = list(find_repairs(turn))
    stated = [f for f in _from_agent(turn) if not any(shares_terms(f.text, repair.text) for repair in repairs)]
    return [*list(_from_user(turn.prompt))[:_MAX_FROM_USER], *repairs[-_MAX_FROM_AGENT:], *stated[-_MAX_FROM_AGENT:]]


def _from_user(prompt: str) -> Iterator[Finding]:
    for passage in passages_of(prompt, "user"):
        if passage.keep >= SURE:
            rule = _is_rule(passage) and not has_paste(prompt)
            priority: Priority = "P0" if rule else "P1"
            yield Finding(passage.text, passage.kind, "confirmed", "user", priority, personal=passage.personal)


def _is_rule(passage: Passage) -> bool:
    """Tells whether the user said in so many words that an order holds for good, and the classifier agrees."""
    sure = passage.standing >= _SURE_OF_A_RULE
    return sure and reach_cues.is_standing(without_quotations(passage.text))


def _from_agent(turn: Turn) -> Iterator[Finding]:
    read = [use.output for use in turn.tool_uses]
    messages = [text for text in turn.agent_texts if word_count(text) >= _AGENT_WORDS]
    for message in messages[-_AGENT_MESSAGES:]:
        for passage in passages_of(message, "agent"):
            # What the agent only repeats from a page or a file is not its own finding.
            repeated = any(sentence in output for sentence in sentences_of(passage.text) for output in read)
            if passage.keep >= _SURE_OF_THE_AGENT and not repeated:
                kind = passage.kind if passage.kind in ("decision", "fact") else "lesson"
                yield Finding(passage.text, kind, "inferred", "agent")
