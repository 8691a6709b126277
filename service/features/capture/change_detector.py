"""Finds the earlier statements that a turn reverses or gives a new value, with a small fitted scorer.

The scorer goes by shared words. The capture classifier checks its verdicts, and finds changes that are put indirectly.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from heapq import nlargest
from pathlib import Path
from typing import Literal, NamedTuple

from treering.embeddings.encoder import Encoder
from treering.graph.model import Memory
from treering.service.features.capture import change_cues
from treering.service.features.capture.change_features import Evidence, Exchange, weigh
from treering.service.features.capture.classifier import shipped_classifier
from treering.service.features.capture.sentence_parser import sentences_of
from treering.service.recall.scorer import load_scorer
from treering.service.text import claims, quantities, stance
from treering.service.text.transcripts.model import Turn, changed_files

WEIGHTS = Path(__file__).with_name("change_detector.json")
# Chosen by cross-validation on the development histories, which `eval.changes.fit` prints.
_CLEAR, _LIKELY = 0.8, 0.28
# The classifier's probabilities. Between 0.5 and 0.85 the last trades changes found for false marks about evenly.
_NOT_RULED_OUT, _NOT_DOUBTED, _INDIRECT = 0.05, 0.1, 0.7
# A calibrated similarity. The classifier alone often takes any new decision for the end of the last one.
_SAME_MATTER = 0.2
_MOST_WEIGHED, _MOST_READ, _MOST_CHANGES = 12, 3, 3
_MOST_SENTENCES, _MOST_REPLY_SENTENCES = 12, 40
_STATEMENT_CHARS, _FEW_TERMS = 400, 3
_ASSENT = re.compile(
    r"(?:(?:yes|yeah|yep|sure|ok(?:ay)?|please|(?:let['’]?s )?do (?:it|that)|go (?:ahead|for it)|好的?|可以|行|换吧"
    r"|改吧)\W*)+",
    re.IGNORECASE,
)
_NO_STATEMENT = re.compile(r"[:：?？]\W*$|^\W*`[^`]+`\s+[-—]\s|^\*\*[^*]+\*\*(?: \(.*\))?$|^[^\w`*\"“'-]")


class Change(NamedTuple):
    """A memory that a turn seems to change, and the sentence of it that is concerned."""

    old: Memory
    statement: str
    evidence: Evidence
    probability: float
    clear: bool  # otherwise it is only likely


def exchange_of(turn: Turn, before: str, agreed: Sequence[str] = ()) -> Exchange:
    """Splits a turn into sentences. A proposal that the user `agreed` to stands for their words."""
    earlier = sentences_of(before)[-_MOST_REPLY_SENTENCES:]
    if not agreed and _ASSENT.fullmatch(turn.prompt.strip()[:60]) and "".join(earlier[-1:]).endswith(("?", "？")):
        agreed = earlier[-2:]
    said = [*agreed] or sentences_of(turn.prompt, may_paste=True)
    # The agent's first words say how it took the request, and its last what came of it.
    texts = dict.fromkeys([*turn.agent_texts[:1], *turn.agent_texts[-1:]])
    reply = [sentence for text in texts for sentence in sentences_of(text)[:_MOST_REPLY_SENTENCES]]
    # A change of mind is said in a few lines. A long prompt is a plan or a report, which touches on everything.
    own = [each for each in said if agreed or not _is_question(each)] if len(said) <= _MOST_SENTENCES else []
    return Exchange(tuple(own), tuple(earlier), tuple(reply), changed_files(turn.steps), bool(agreed))


def find_changes(exchange: Exchange, known: Sequence[Memory], encoder: Encoder | None) -> list[Change]:
    """Returns the known memories that a turn seems to change, the one that it is most about first."""
    found: dict[str, Change] = {}
    for memory, sentence, evidence in candidates(exchange, known):
        probability = float(load_scorer(WEIGHTS, "change").probability(evidence.features))
        if sure := verdict(evidence, probability):
            clear = sure == "clear" and _is_all_it_says(memory, sentence, evidence)
            clear = clear and not _sets_another_value(exchange, sentence, evidence)
            change = Change(memory, sentence, evidence, probability, clear)
            found[memory.id] = max(change, found.get(memory.id, change), key=_strength)
    changes = _only_one_value(sorted(found.values(), key=_strength, reverse=True))[:_MOST_CHANGES]
    return _second_opinion(exchange, changes) or _indirect_change(exchange, known, encoder)


def _second_opinion(exchange: Exchange, changes: list[Change]) -> list[Change]:
    """Drops the likely changes that the classifier rules out, and makes a clear one that it doubts only likely."""
    judged = ((change, _reverses(change.statement, exchange)) for change in changes)
    return [
        change._replace(clear=change.clear and chance >= _NOT_DOUBTED)
        for change, chance in judged
        if change.clear or chance >= _NOT_RULED_OUT
    ]


def _indirect_change(exchange: Exchange, known: Sequence[Memory], encoder: Encoder | None) -> list[Change]:
    """Returns a change that shared words do not show, as in "b, fewer moving parts". It is never more than likely."""
    nearest = _nearest(exchange, known)[0][:_MOST_READ] if exchange.said else []
    read = [(memory, sentence) for memory in nearest for sentence in _statements(memory, _topic_of(memory))[:1]]
    judged = [
        (_reverses(sentence, _own_context(exchange, sentence)), memory, sentence)
        for memory, sentence in read
        if not _upholds(exchange, sentence)
    ]
    likely = [each for each in judged if each[0] >= _INDIRECT and _is_same_matter(exchange, each[2], encoder)]
    if not likely:
        return []
    chance, memory, sentence = max(likely, key=lambda each: each[0])
    evidence = Evidence(exchange.said, {}, named=0, value=None, told=frozenset(), elsewhere=False, doubtful=True)
    return [Change(memory, sentence, evidence, chance, clear=False)]


def _is_same_matter(exchange: Exchange, statement: str, encoder: Encoder | None) -> bool:
    """Tells whether a turn and its reply have a word of a statement's, or are near it in meaning."""
    turn = " ".join((*exchange.said, *exchange.reply))
    if (shares_a_word := bool(stance.words(statement) & stance.words(turn))) or encoder is None:
        return shares_a_word
    vectors = encoder.encode([statement, turn[:_STATEMENT_CHARS]])
    return bool(encoder.calibration.scale(vectors[0] @ vectors[1]) >= _SAME_MATTER)


def _own_context(exchange: Exchange, statement: str) -> Exchange:
    """Leaves out the agent's last words if they speak of a statement and the turn does not.

    They then mostly acknowledge it, and the classifier would take whatever the user says next for its reversal.
    """
    own, parts = stance.words(statement), (exchange.said, exchange.reply, exchange.before)
    said, reply, before = (len(own & stance.words(" ".join(part))) for part in parts)
    return replace(exchange, before=()) if before >= max(reply, 1) and not said else exchange


def _upholds(exchange: Exchange, statement: str) -> bool:
    """Tells whether the user asks for what a statement chose, which the classifier tends to take for a change."""
    old, said = stance.of(statement), stance.of(" ".join(exchange.said))
    return bool(old.choice) and old.choice <= said.wanted and not old.choice & said.unwanted


def _reverses(statement: str, exchange: Exchange) -> float:
    parts = exchange.before[-2:], exchange.said, exchange.reply[:2]
    return shipped_classifier().reverses(statement, *map(" ".join, parts))


def candidates(exchange: Exchange, known: Sequence[Memory]) -> list[tuple[Memory, str, Evidence]]:
    """Returns the sentences of the nearest memories that something in a turn goes against."""
    if not exchange.said:
        return []
    nearest, uses = _nearest(exchange, known)
    found = []
    for memory in nearest:
        topic = _topic_of(memory)
        for sentence in _statements(memory, topic):
            bare = len(stance.words(sentence)) < _FEW_TERMS and topic not in sentence
            if evidence := weigh(f"{topic}: {sentence}" if bare else sentence, exchange, uses):
                found.append((memory, sentence, evidence))
    return found


def _nearest(exchange: Exchange, known: Sequence[Memory]) -> tuple[list[Memory], Counter[str]]:
    """Returns the memories that share the most telling words with a turn, and how many memories have each word."""
    said = stance.words(" ".join(exchange.said))
    around = frozenset().union(*map(stance.words, (*exchange.reply, *exchange.before)))
    shared = [(memory, _words(memory.heading, memory.text[:_STATEMENT_CHARS])) for memory in known]
    # Among a few memories, even one that shares no word is worth reading.
    if len(known) > _MOST_READ:
        shared = [(m, words) for m, words in shared if not (words.isdisjoint(said) and words.isdisjoint(around))]
    uses = Counter(term for _, words in shared for term in words)

    def nearness(words: frozenset[str]) -> float:
        return sum((2 * (term in said) + (term in around)) / uses[term] ** 0.5 for term in words) / (len(words) + 3)

    return [memory for memory, _ in nlargest(_MOST_WEIGHED, shared, key=lambda pair: nearness(pair[1]))], uses


def _topic_of(memory: Memory) -> str:
    return memory.heading.rpartition(" > ")[2]


def verdict(evidence: Evidence, probability: float) -> Literal["clear", "likely"] | None:
    """Says how sure a change is. A doubt in the user's words, or a limit to them, rules out that it is clear."""
    if probability < _LIKELY:
        return None
    return "clear" if probability >= _CLEAR and not evidence.doubtful else "likely"


def _is_question(sentence: str) -> bool:
    """Tells whether a sentence asks for an answer, as opposed to asking for something to be done."""
    return bool(change_cues.ASKS.search(sentence)) and not change_cues.REQUESTS.match(sentence)


def _statements(memory: Memory, topic: str) -> list[str]:
    """Returns the sentences of a memory that could be reversed. Code, a list's lead-in and a file's summary cannot."""
    sentences = claims.sentences(memory.text[:_STATEMENT_CHARS].partition("```")[0])
    if len(memory.text) > _STATEMENT_CHARS:  # a long record begins with what was decided
        sentences = [topic] if topic and memory.kind == "decision" and not memory.event else sentences[:1]
    return [sentence for sentence in sentences if not _NO_STATEMENT.search(sentence)]


def _is_all_it_says(memory: Memory, sentence: str, evidence: Evidence) -> bool:
    """Tells whether a memory can be replaced without losing something else that it says."""
    if len(memory.text) > _STATEMENT_CHARS:
        return False
    first, *rest = claims.sentences(memory.text)
    return evidence.value is not None or (sentence == first and (len(rest) <= 1 or memory.kind == "decision"))


def _sets_another_value(exchange: Exchange, statement: str, evidence: Evidence) -> bool:
    """Tells whether the agent reports a number that is neither the user's nor the old one.

    The user's may then be no value at all, as in "we have 32 cores now, double it".
    """
    if not (value := evidence.value):
        return False
    reported = {each.number for each in quantities.find(" ".join(exchange.reply[:1])) if each.fits(value)}
    return value.number not in reported and bool(reported - {each.number for each in quantities.find(statement)})


def _strength(change: Change) -> float:
    """A constraint that names the dropped tool scores as high as the decision does, but less of it is named."""
    return change.probability + change.evidence.named / 2 + (change.old.kind == "decision") / 10


def _only_one_value(changes: list[Change]) -> list[Change]:
    """A new number is the value of one thing. If another fits about as well, neither is clear."""
    values = [change for change in changes if change.evidence.value]
    rivals = [
        change
        for change in values[1:]
        if _strength(values[0]) - _strength(change) < 0.1 and not claims.restates(change.statement, values[0].statement)
    ]
    kept = [change for change in changes if not change.evidence.value or change in (*values[:1], *rivals)]
    return [change._replace(clear=False) if rivals and change.evidence.value else change for change in kept]


@lru_cache(maxsize=65_536)
def _words(heading: str, text: str) -> frozenset[str]:
    return stance.words(f"{heading}. {text}")
