"""Checks the LLM's edits to stored memories. None can make a rule, reword one, or end one that nothing repeats."""

from __future__ import annotations

import re

from treering.embeddings.terms import CJK, terms
from treering.graph.model import Memory
from treering.service.features.capture.llm_validation import ORDER, negated_terms
from treering.service.memories import turn_quotes
from treering.service.memories.copies import overlap, same_reach
from treering.service.text.statements import adds_nothing

_MAX_CHARS = 400
_CERTAINTIES = ("intuition", "inferred", "confirmed")
# Words that join a sentence together and claim nothing.
_GLUE = "use choose chose chosen decide decision agree user project 使用 采用 选择 决定 同意 用户 项目"
_UNIT = re.compile(rf"[{CJK}]|[^{CJK}]+")


def may_merge(keep: Memory, drop: Memory) -> bool:
    """Whether `keep` is at least as strong as `drop`, holds in the same places, and has each of its details."""
    stronger = keep.priority <= drop.priority and _CERTAINTIES.index(keep.certainty) >= _CERTAINTIES.index(
        drop.certainty
    )
    same_place = keep.project == drop.project and same_reach(keep, drop)
    # The agent's words never take the place of a person's.
    if not stronger or not same_place or (_is_the_agents(keep) and not _is_the_agents(drop)):
        return False
    kept, dropped = _units(keep.text), _units(drop.text)
    shared = len(dropped & kept) >= (1 if drop.priority == "P0" else 0.5) * len(dropped)
    return bool(dropped) and shared and adds_nothing(keep.text, drop.text) and not _denies_more(keep.text, drop.text)


def may_propose(old: Memory, new: Memory) -> bool:
    """Whether a person should be asked if `new` replaces `old`. The agent's guess casts no doubt on their word."""
    is_vouched_for = not turn_quotes.session_of(old.source) or (
        old.certainty == "confirmed" and not _is_the_agents(old)
    )
    is_guess = bool(turn_quotes.session_of(new.source)) and new.certainty != "confirmed"
    outranked = (is_guess and is_vouched_for) or (_is_the_agents(new) and old.priority == "P0")
    return old.created_at <= new.created_at and old.project == new.project and overlap(old, new) and not outranked


def may_reword_or_doubt(memory: Memory) -> bool:
    """Whether a memory was distilled from a turn, is no rule, and has not been confirmed or used since."""
    return bool(turn_quotes.session_of(memory.source)) and memory.priority != "P0" and memory.used_at is None


def standalone_text(fragment: str, proposed: str, conversation: str) -> str:
    """Returns the text that replaces a fragment, or "" if the proposal says anything that the conversation did not.

    Where the proposal leaves out some of the fragment's words, they are quoted after it, so that a reader can judge.
    """
    proposed, source = " ".join(proposed.split()), f"{fragment}\n{conversation}"
    old, new = _units(fragment), _units(proposed)
    if len(proposed) > _MAX_CHARS or not new - old or not new <= _units(f"{source}\n{_GLUE}"):
        return ""
    if ORDER.search(proposed) and not ORDER.search(fragment):
        return ""
    denied, was_denied = negated_terms(proposed), negated_terms(fragment)
    if len(denied) < len(was_denied) or any(term and term not in denied for term in was_denied):
        return ""
    # "Never call it twice" has a denial whose object the proposal may name. Any further denial must have been said.
    if len(denied) > len(was_denied) and any(term not in negated_terms(source) for term in denied):
        return ""
    return proposed if old <= new else f"{proposed} (“{fragment}”)"


def _units(text: str) -> set[str]:
    """Returns a text's terms, but Chinese ones by the character, since any new word order makes new pairs."""
    return {unit for term in terms(text) for unit in _UNIT.findall(term)}


def _denies_more(one: str, other: str) -> bool:
    """Whether one text denies something that the other names and does not deny, as in "A, not B" and "B, not A"."""
    denied = [{term for first in negated_terms(text) for term in first} for text in (one, other)]
    return bool((denied[0] - denied[1]) & set(terms(other))) and bool((denied[1] - denied[0]) & set(terms(one)))


def _is_the_agents(memory: Memory) -> bool:
    return memory.author == "assistant"
