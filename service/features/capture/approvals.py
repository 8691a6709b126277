"""Turns "yes, do that" or "option 2" into a decision of the user's, in the words of the agent's last proposal."""

from __future__ import annotations

import re
from dataclasses import replace

from treering.embeddings.terms import CJK
from treering.service.features.capture import cues
from treering.service.features.capture.classifier import Speaker
from treering.service.features.capture.options import chosen_option
from treering.service.features.capture.passages import sentence_scores
from treering.service.features.capture.sentence_parser import (
    join_sentences,
    paragraphs,
    sentences_of,
    without_quotations,
    word_count,
)
from treering.service.text import negation
from treering.service.text.transcripts.model import Finding, Turn

# A sentence of its own, so that the proposal stays word for word and `forget` finds it in the agent's note.
_MARKS = ("The user agreed.", "用户已同意。")
# A proposal is kept if the classifier is sure of it, or would be very sure had the user said it.
_SURE_AS: dict[Speaker, float] = {"agreed": 0.55, "user": 0.8}
_LAST_SENTENCES = 8
_MIN_WORDS = 5

_ASSENT = cues.any_of(
    r"^(?:(?:ok(?:ay)?|alright|great|cool|fine)[,.! ]+)?(?:yes|yeah|yep|yup|sure|agreed?|approved|lgtm|go ahead"
    r"|go for it|(?:that )?(?:sounds (?:good|right|great)|makes sense)|good (?:idea|call|plan)"
    r"|(?:let's |please )?(?:do|go with) (?:it|that|this)|please do|ok(?:ay)?(?=\W*$))\b",
    r"^(?:嗯+[，, ]?)?(?:(?:好的?|可以|行|对|是的|同意|没问题)(?:[吧啊呀]|\W|$)|就这[么样]|就?按你)",
)
_RESERVATION = cues.any_of(
    negation.REFUSAL, r"\b(?:but|except|wait|later|though|however)\b|[?？]", r"但|等等|再说|再想"
)
_RECOMMENDS = cues.any_of(
    r"\b(?:i(?:'d| would)? (?:recommend|suggest|propose)|my (?:recommendation|suggestion|proposal)"
    r"|i(?:'d| would) (?:use|go|keep|move|switch|say)|we (?:should|could|can)|(?:best|better|simplest|cleanest) "
    r"(?:option|approach|way|fix) (?:is|would be))\b",
    r"建议|推荐|我倾向|我们可以|最好",
)
_OFFERS = cues.any_of(
    r"\b(?:(?:shall|should) (?:i|we)|(?:want|like) me to|do you want to|how about|what about|ok(?:ay)? (?:if i|to))\b",
    r"要不要|要我|需要我|是否|(?:可以|好|行)吗|怎么样",
)
_PRONOUN = cues.any_of(r"\b(?:it|that|this|them|these|so)\b", r"[这那][样么个]")
_ALTERNATIVES = cues.any_of(r"\bor\b|\bwhich\b", r"还是|哪")


def no_rule_if_offered(finding: Finding, before: str) -> Finding:
    """Lowers a rule to P1 if it is an option that the agent listed, since its "always" is then not the user's."""
    label = re.escape(finding.text.rpartition(": ")[2])
    is_offered = finding.priority == "P0" and re.search(rf"\d\. {label}(?::|$)", before, re.MULTILINE)
    return replace(finding, priority="P1") if is_offered else finding


def find_agreement(turn: Turn, last_answer: str) -> list[Finding]:
    """Returns the decision that the turn's prompt makes by agreeing to the agent's previous answer, if it does."""
    proposal = chosen_option(turn.prompt, last_answer) or _accepted(turn.prompt, last_answer)
    # Most of what people agree to is a chore or a next step.
    if not any(s.keep >= least for speaker, least in _SURE_AS.items() for s in sentence_scores(proposal, speaker)):
        return []
    mark = _MARKS[bool(re.search(f"[{CJK}]", proposal))]
    return [Finding(join_sentences(proposal, mark), "decision", "confirmed", "user")]


def proposal_in(text: str) -> str:
    """Returns the proposal in a text that `agreed` made, or "" for any other text."""
    return next((text.removesuffix(mark).strip() for mark in _MARKS if text.endswith(mark)), "")


def _accepted(prompt: str, answer: str) -> str:
    """Returns what an answer proposes, if the prompt says yes to it without reservation."""
    reply = next(iter(paragraphs(prompt)), [])
    plain = without_quotations(reply[0]) if reply else ""
    if not _ASSENT.match(plain) or _RESERVATION.search(" ".join(reply[:2])) or word_count(plain) > 12:
        return ""
    proposal = _proposal(answer, asked_only=word_count(plain) < 2)
    return "" if cues.UNNAMED.search(proposal) else proposal


def _proposal(answer: str, *, asked_only: bool) -> str:
    """Finds what an answer proposes. A lone "ok" may only mean "I have read it", so it needs a question to answer."""
    sentences = sentences_of(answer)[-_LAST_SENTENCES:]
    question = next((s for s in reversed(sentences) if s.endswith(("?", "？"))), "")
    if _ALTERNATIVES.search(question) or (asked_only and not question):
        return ""
    advice = [s for s in sentences if _RECOMMENDS.search(s) and _has_substance(s) and s != question]
    if _OFFERS.search(question) and _has_substance(question):
        return join_sentences(*(s for s in advice[-1:] if _PRONOUN.search(question)), question)
    if not advice or (question and word_count(question) > 9):
        return ""
    at = sentences.index(advice[-1])
    return join_sentences(
        advice[-1], *(s for s in sentences[at + 1 : at + 2] if cues.BACK_REFERENCE.search(s) and s != question)
    )


def _has_substance(sentence: str) -> bool:
    return word_count(sentence) >= _MIN_WORDS and sentence[-1] not in ":："
