"""Decides whether a user's new instruction contradicts an earlier one, and whether it plainly replaces it."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal, NamedTuple

from treering.service.features.capture import cues
from treering.service.text.claims import content_terms, dice, excluded_terms
from treering.service.text.contradiction import MAX_STATEMENT_CHARS, contradicts

_ONE_MATTER = 0.5
_CHANGE_OF_MIND = cues.any_of(
    r"\b(?:i(?:'ve)? changed my mind|change of plans?|scratch that|on second thoughts?|after all|instead(?! of))\b",
    r"改主意了|还是|改回",
)
_BOILERPLATE = cues.any_of(
    _CHANGE_OF_MIND.pattern,
    r"\b(?:from now on|going forward|always|please|actually|now|let's|we)\b|以后|今后|从现在开始|一律|都|请|[,:，：吧]",
)


class _Stance(NamedTuple):
    """What an instruction asks for and what it rules out, as search terms."""

    claim: str
    wanted: set[str]
    banned: list[set[str]]

    @property
    def terms(self) -> set[str]:
        """All that it names, whether wanted or banned."""
        return self.wanted.union(*self.banned)

    def forbids(self, other: _Stance) -> bool:
        """Tells whether it rules out something that the other asks for."""
        return any(ban <= other.wanted for ban in self.banned)

    def stays_within(self, other: _Stance) -> bool:
        """Whether it names nothing more than the other does, unless that is what to use in place of what it bans."""
        more = self.terms - other.terms
        return not more or (len(more) == 1 and more == self.wanted and bool(self.banned))


def compare_instructions(old: str, new: str) -> Literal["reverses", "conflicts"] | None:
    """Returns how a new instruction contradicts an old one, or None if it does not.

    One of narrower or wider scope may be an exception, so it only conflicts.
    """
    if max(len(old), len(new)) > MAX_STATEMENT_CHARS:
        return None
    before, after = _stance(old), _stance(new)
    if after.forbids(before) or before.forbids(after):
        if after.stays_within(before) and before.stays_within(after):
            return "reverses"
        # One word of a ban turns up in many a sentence on another matter.
        return "conflicts" if dice(frozenset(before.terms), frozenset(after.terms)) >= _ONE_MATTER else None
    if contradicts(before.claim, after.claim):
        return "reverses" if _CHANGE_OF_MIND.search(new) else "conflicts"
    return None


# Each new instruction is compared with every earlier one, so the parses are cached.
@lru_cache(maxsize=16_384)
def _stance(said: str) -> _Stance:
    claim = cues.REASON.split(said)[0]
    text = _BOILERPLATE.sub(",", claim)
    banned = [set(clause) for clause in excluded_terms(text) if clause]
    return _Stance(" ".join(_BOILERPLATE.sub(" ", claim).split()), set(content_terms(text)).difference(*banned), banned)
