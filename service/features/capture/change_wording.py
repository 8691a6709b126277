"""Words what holds after a change of mind so that it stands alone, from the user's words and the old statement's."""

from __future__ import annotations

import re

from treering.embeddings.terms import CJK, is_cjk
from treering.service.features.capture.change_detector import Change
from treering.service.features.capture.change_features import Exchange, join
from treering.service.features.capture.sentence_parser import join_sentences
from treering.service.text import claims, quantities, stance

_SHORT_CHARS = 160
_TOKEN = re.compile(rf"[{CJK}]|[^\s,;:!?，。；：！？“”\"(){CJK}]*[^\W{CJK}]")
_VERB = re.compile(r" (?:is|are|go(?:es)?|runs?|uses?|lives?|returns?|comes?|must|should|ha(?:s|ve))\b.*|[用走为在是]$")
_WIDE = re.compile(f"[{CJK}]")


def new_text(change: Change, exchange: Exchange) -> str:
    """Returns the old statement with its new value, or else what the user said, with the subject if that lacks it."""
    # In doubt, nothing is put into the user's mouth.
    if change.clear and (revalued := _with_new_value(change)):
        return revalued
    said, old = _said(change), stance.of(change.statement)
    if exchange.agreed:
        return (
            join_sentences(said, "用户已同意。" if is_cjk(said) else "The user agreed.") if said[-1] in "?？" else said
        )
    subject, named = old.wanted - old.choice, stance.words(said)
    on_subject = subject and (subject <= named or (subject & named and (old.choice & named or not old.choice)))
    if on_subject or (not subject and old.choice & named) or (change.evidence.elsewhere and not old.choice & named):
        return said
    heard = subject & stance.words(join((*exchange.said, *exchange.before, *exchange.reply)))
    # The words that the turn repeats are the subject's name, though a lone one may be there by chance.
    topic = _VERB.sub("", _stretch(change.statement, heard if len(heard) > 1 else subject, old.choice))
    topic = topic or change.old.heading.rpartition(" > ")[2]
    was = "" if old.choice & named else _stretch(change.statement, old.choice, frozenset())
    if is_cjk(said):
        label = f"{topic}（原来是 {was}）" if topic and was else topic or (was and f"不再用 {was}")
        return f"{label}：{said}" if label else said
    label = f"{topic} (was {was})" if topic and was else topic or (was and f"no longer {was}")
    return f"{label[0].upper()}{label[1:]}: {said}" if label else said


def _with_new_value(change: Change) -> str:
    """Returns the old memory with the new value in place of the old one, or "" if it is unclear which that is."""
    if not (value := change.evidence.value):
        return ""
    said, claim = join(change.evidence.said), claims.claim_of(change.statement)
    fitting = [each for each in quantities.find(claim) if each.fits(value)]
    recalled = {each.number for each in quantities.find(said)} | change.evidence.told
    meant = fitting if len(fitting) == 1 else [each for each in fitting if each.number in recalled]
    if len(meant) != 1:
        return ""
    (old,) = meant
    ends = (old.end, value.end) if value.kind else (old.number_end, value.number_end)
    number = said[value.start : value.number_end]
    revalued = claim[: old.start] + (number if number[0].isdigit() else value.number)
    revalued += said[value.number_end : ends[1]] + claim[ends[0] :]
    if claim != change.statement:  # the reason was one for the old value
        revalued = revalued.rstrip(" ,，") + ("。" if is_cjk(claim) else ".")
    return change.old.text.replace(change.statement, revalued, 1)


def _said(change: Change) -> str:
    """Returns the user's sentences about the change. Of several long ones, those on other matters are left out."""
    said, old = change.evidence.said, stance.of(change.statement)
    if sum(map(len, said)) > _SHORT_CHARS:
        own = [each for each in said if stance.words(each) & (old.wanted | old.unwanted) or stance.of(each).target]
        said = tuple(own) or said
    return join_sentences(*said)


def _stretch(text: str, wanted: frozenset[str], avoided: frozenset[str]) -> str:
    """Returns the words of a text from the first to the last that has a wanted term, without the avoided ones."""
    tokens = list(_TOKEN.finditer(text))

    def has(at: int, found: frozenset[str]) -> bool:
        word, (start, end) = tokens[at][0], tokens[at].span()
        pairs = {word, text[max(start - 1, 0) : end], text[start : end + 1]}
        return not found.isdisjoint(pairs if _WIDE.match(word) else stance.words(word))

    places = [at for at in range(len(tokens)) if has(at, wanted) and not has(at, avoided)]
    if not places:
        return ""
    end = next((at for at in range(places[0], places[-1]) if has(at, avoided)), places[-1] + 1)
    return text[tokens[places[0]].start() : tokens[max((at for at in places if at < end), default=places[0])].end()]
