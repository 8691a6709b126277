"""Groups the sentences that the classifier would keep into passages, each of which should stand alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest

from treering.graph.model import Kind
from treering.service.features.capture import cues
from treering.service.features.capture.classifier import Scores, Speaker, shipped_classifier
from treering.service.features.capture.sentence_parser import (
    has_paste,
    join_sentences,
    paragraphs,
    sentences_of,
    word_count,
)
from treering.service.text import pastes

# A passage is stored from this probability on. Between the two it is only proposed for review.
SURE, DOUBTFUL = 0.5, 0.28
# A sentence joins a passage if it has this share of the probability of the message's best sentence.
_SHARE_OF_THE_BEST = 0.65
_MAX_SENTENCES = 6
_MIN_WORDS = 2.4


@dataclass(frozen=True)
class Passage:
    """Sentences that state one thing, with the scores of the one that is most worth keeping."""

    text: str
    kind: Kind
    keep: float
    standing: float
    personal: bool


# The user's words are read again whenever the agent's part of the turn has grown.
@lru_cache(maxsize=32)
def sentence_scores(message: str, speaker: Speaker) -> tuple[Scores, ...]:
    """Returns the classifier's scores for the sentences that the speaker wrote."""
    lines = paragraphs(message, may_paste=speaker == "user")
    scores = shipped_classifier().score(lines, speaker) if any(lines) else []
    if speaker != "user" or not scores:
        return tuple(scores)
    orders, suspect = _plain_orders(lines) if not has_paste(message) else set(), _below_a_question(lines)
    read = (_read_alone(sentence) if sentence.text in orders else sentence for sentence in scores)
    pasted = set(sentences_of(pastes.split(message)[1]))
    return tuple(
        replace(s, keep=min(s.keep, DOUBTFUL)) if s.text in pasted or (s.text in suspect and s.standing > 0.5) else s
        for s in read
    )


def _below_a_question(lines: list[list[str]]) -> set[str]:
    """Returns what follows a first line that only asks, as in "why does this fail?". Orders there may be pasted."""
    asks = len(lines) > 1 and len(lines[0]) == 1 and bool(lines[1]) and cues.QUESTION.search(lines[0][0])
    goes_on = asks and len(lines) == 2 and cues.FILLER.match(lines[1][0])  # "Also, ..."
    return {sentence for line in lines[1:] for sentence in line} if asks and not goes_on else set()


def _plain_orders(lines: list[list[str]]) -> set[str]:
    """Returns the sentences that open with "always" or the like, up to the first line after which a paste may begin."""
    orders: set[str] = set()
    for line, following in zip_longest(lines, lines[1:]):
        found = {sentence for sentence in line if cues.OPENS_A_RULE.match(cues.FILLER.sub("", sentence))}
        orders |= found
        if line and following and not found:
            break
    return orders


def _read_alone(sentence: Scores) -> Scores:
    """Gives a plain order the benefit of the doubt. In context, the classifier takes a run of them for a paste."""
    (alone,) = shipped_classifier().score([[sentence.text]], "user")
    best = max(sentence, alone, key=lambda scores: scores.keep)
    return replace(best, keep=max(best.keep, SURE) if best.keep >= DOUBTFUL else best.keep, joins=0.0)


def passages_of(message: str, speaker: Speaker) -> list[Passage]:
    """Returns the passages that are at least doubtful, without those that a stranger could not understand."""
    sentences = sentence_scores(message, speaker)
    floor = min(_SHARE_OF_THE_BEST * max((sentence.keep for sentence in sentences), default=0), SURE)
    groups: list[list[int]] = []
    for at, sentence in enumerate(sentences):
        follows = bool(groups) and groups[-1][-1] == at - 1
        leans = follows and _leans_back(sentence.text)
        if sentence.keep < floor and not (leans and cues.REASON.match(sentence.text)):
            continue
        if leans or (follows and sentence.joins >= 0.5 and len(groups[-1]) < _MAX_SENTENCES):
            groups[-1].append(at)
        else:
            groups.append([at - 1, at] if at and _leans_back(sentence.text) else [at])
    found = (_passage([sentences[at] for at in group]) for group in groups)
    return [passage for passage in found if passage and passage.keep >= DOUBTFUL]


def _leans_back(sentence: str) -> bool:
    """Tells whether a sentence needs the one before it."""
    return bool(cues.BACK_REFERENCE.search(cues.FILLER.sub("", sentence)))


def _passage(sentences: list[Scores]) -> Passage | None:
    best = max(sentences, key=lambda sentence: sentence.keep)
    first = cues.FILLER.sub("", sentences[0].text)
    text = join_sentences(first, *(sentence.text for sentence in sentences[1:]))
    if best.dangling >= 0.5 or cues.UNNAMED.search(first) or word_count(text) < _MIN_WORDS:
        return None
    # A lead-in says nothing without its list, and a guess or a report of the moment is only ever proposed.
    unsettled = cues.UNSETTLED.search(best.text) and not cues.WISH.search(text)
    keep = min(best.keep, DOUBTFUL) if unsettled or text.endswith((":", "：")) else best.keep
    return Passage(text, best.kind, keep, best.standing, best.personal >= 0.5)
