"""Finds what is worth keeping in a turn, without an LLM. Tool output gives evidence, and never an instruction."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from treering.graph.model import Kind, Priority
from treering.service.capture import checks, cues, prose, signals
from treering.service.capture.model import Finding, ToolUse, Turn

_MOST_FROM_USER = 30
_MOST_FROM_AGENT = 4
_EXPLANATION_CHARS = 400
_STEPS_TO_A_FIX = 6
_CLOSING_WORDS = 5


def distil(turn: Turn) -> list[Finding]:
    repairs = list(_repairs(turn))
    told = [
        finding
        for finding in _from_agent(turn)
        if not any(prose.alike(finding.text, repair.text) for repair in repairs)
    ]
    # The agent's later words correct its earlier ones.
    return [*list(_from_user(turn.prompt))[:_MOST_FROM_USER], *repairs[-_MOST_FROM_AGENT:], *told[-_MOST_FROM_AGENT:]]


def _from_user(prompt: str) -> Iterator[Finding]:
    standing_list = False
    paragraphs = prose.paragraphs(prompt, may_paste=True)
    bar = signals.bar([sentence for sentences in paragraphs for sentence in sentences])
    for sentences in paragraphs:
        if sentences and sentences[-1].endswith((":", "：")):
            standing_list = bool(cues.STANDING.search(prose.unquoted(sentences.pop())))
        taken = -1
        for at, sentence in enumerate(sentences):
            following = sentences[at + 1] if at + 1 < len(sentences) else ""
            following = following if _continues(following) else ""
            before = sentences[at - 1] if at - 1 > taken else ""
            label = _label(sentence, following, before, standing_list, bar)
            if label is None or at <= taken:
                continue
            if not following and at + 2 == len(sentences) and _completes(sentences[-1]):
                following = sentences[-1]
            text = cues.FILLER.sub("", sentence)
            if cues.LEANS_BACK.match(text) or (cues.POINTS_BACK.search(text) and prose.size(text) < 9):
                if prose.size(before) < 4:
                    continue
                text = prose.joined(before, text)
            if prose.size(text) >= 2.4:
                taken = at + bool(following)
                yield Finding(prose.joined(text, following), label[0], "confirmed", "user", label[1])


def _continues(sentence: str) -> bool:
    plain = prose.unquoted(sentence)
    adds = cues.LEANS_BACK.match(plain) or re.match(r"(?:we )?use\b|ever\W*$|改?用", plain, re.IGNORECASE)
    return bool(adds) and not (cues.QUESTION.search(plain) or cues.STANDING.search(plain) or prose.is_chatter(plain))


def _completes(sentence: str) -> bool:
    """Whether a few closing words, such as a reason or the thing to use instead, belong to the sentence before."""
    plain = prose.unquoted(sentence)
    stands_apart = cues.QUESTION.search(plain) or cues.STANDING.search(plain) or signals.is_task(plain)
    return prose.size(plain) <= _CLOSING_WORDS and not (stands_apart or prose.is_chatter(plain))


def _label(sentence: str, following: str, before: str, standing_list: bool, bar: int) -> tuple[Kind, Priority] | None:
    said = prose.unquoted(sentence)
    plain = cues.FILLER.sub("", said)
    if cues.POLITE_ORDER.match(plain):
        return "constraint", "P1"
    if cues.QUESTION.search(plain) or cues.HEARSAY.search(plain):
        return None
    # Doubt in the reason ("because it might leak") does not weaken the instruction.
    if cues.UNSURE.search(cues.REASON.split(plain)[0]):
        return None
    passing = cues.FOR_NOW.search(plain)
    if (rule := cues.STANDING.search(plain)) and not (passing and passing.start() >= rule.start()):
        return "constraint", "P0"
    if cues.FAILED_APPROACH.search(prose.joined(plain, prose.unquoted(following))):
        return "lesson", "P1"
    if _decides(plain, following):
        return "decision", "P1"
    if passing:
        return None
    if cues.PREFERENCE.search(plain):
        return "preference", "P1"
    lead = before if prose.size(before) <= 3 else ""
    if standing_list or _corrects(plain, said, prose.joined(lead, said)):
        return "constraint", "P1"
    if cues.FIX.search(plain) and prose.size(plain) >= 8:
        return "lesson", "P1"
    if cues.FACT.search(plain):
        return "fact", "P1"
    if signals.failed_attempt(plain):
        return "lesson", "P1"
    if signals.weight(said, before) < bar:
        return None
    return "constraint" if signals.directs(plain) else "fact", "P1"


def _corrects(plain: str, said: str, with_lead: str) -> bool:
    if cues.LOOKS.search(plain) and not cues.REASON.search(plain):
        return False  # a touch to one thing on the screen
    if any(cues.CORRECTION.search(form) for form in (plain, said, with_lead)) or cues.CONVENTION.search(plain):
        return True
    return prose.size(plain) >= 6 and any(cues.REBUTTAL.match(form) for form in (said, with_lead))


def _decides(plain: str, following: str) -> bool:
    if cues.DECISION.search(plain):
        return prose.size(plain) >= 5
    return bool(cues.CHOICE.search(plain) and cues.REASON.search(f"{plain} {following}"))


def _from_agent(turn: Turn) -> Iterator[Finding]:
    read = [step.output for step in turn.steps if isinstance(step, ToolUse)]
    for place, step in enumerate(turn.steps):
        sentences = [s for line in prose.paragraphs(step) for s in line] if isinstance(step, str) else []
        edits = [use.changed_files for use in turn.steps[place : place + _STEPS_TO_A_FIX] if isinstance(use, ToolUse)]
        files = tuple(dict.fromkeys(file for changed in edits for file in changed))
        taken = -1
        for at, sentence in enumerate(sentences):
            before = sentences[at - 1] if at - 1 > taken and _is_statement(sentences[at - 1]) else ""
            following = next(filter(_is_statement, sentences[at + 1 : at + 2]), "")
            if at <= taken or not _is_statement(sentence):
                continue
            finding = _told(sentence, before, following, files, turn.prompt)
            # What the agent only repeats from a page or a file is not its own finding.
            if finding and not any(sentence in output for output in read):
                taken = at + bool(following and following in finding.text)
                yield finding


def _told(sentence: str, before: str, following: str, files: tuple[str, ...], prompt: str) -> Finding | None:
    plain = prose.unquoted(sentence)
    if cues.UNSURE.search(cues.REASON.split(plain)[0]) or cues.HEARSAY.search(plain):
        return None
    text, extra, closing = cues.FILLER.sub("", sentence), following if _continues(following) else "", ""
    kind: Kind = "lesson"
    if cues.FAILED_APPROACH.search(prose.joined(plain, extra)) or cues.FIX.search(plain):
        text = prose.joined(before, text) if cues.FIX.search(plain) and cues.TROUBLE.search(before) else text
    elif cues.CAUSE.search(plain):
        if cues.REMEDY.search(following):
            extra = following
        elif files:
            closing = f"Changed for it: {', '.join(files[:3])}."
        elif not cues.SETTLED_CAUSE.search(plain):
            return None  # a step in a diagnosis, which came to nothing
    elif _decides(plain, extra) and cues.WEIGHED.search(f"{plain} {extra}") and not cues.ERRAND.search(plain):
        kind = "decision"
    elif concluded := signals.conclusion(plain, following, prompt):
        kind, extra = concluded, following if concluded == "lesson" and signals.cures(following) else extra
    else:
        return None
    if cues.LEANS_BACK.match(text) and (before or not cues.CAUSE.match(text)):
        text = prose.joined(before, text) if before else ""
    if not text or prose.size(f"{text} {extra}") < (5 if cues.FAILED_APPROACH.search(plain) else 8):
        return None
    return Finding(prose.joined(text, extra, closing), kind, "inferred", "agent", files=files if closing else ())


def _is_statement(sentence: str) -> bool:
    return not (sentence.endswith((":", "：")) or cues.QUESTION.search(sentence) or cues.NARRATION.match(sentence))


def _repairs(turn: Turn) -> Iterator[Finding]:
    """A command that failed, what was done about it, and the same command passing."""
    failing: dict[str, tuple[int, str]] = {}
    for at, step in enumerate(turn.steps):
        if isinstance(step, str) or not (action := checks.action(step)):
            continue
        if checks.failed(step):
            if error := checks.error_of(step):
                failing.setdefault(action, (at, error))
            continue
        for earlier in [earlier for earlier in failing if checks.adds_options(action, earlier)]:
            start, error = failing.pop(earlier)
            if at - start <= _STEPS_TO_A_FIX:
                text = f"{_failure(earlier, error)} It ran as `{prose.shortened(action, 160)}`."
                yield Finding(text, "lesson", "inferred", "agent")
        for earlier in [earlier for earlier in failing if checks.covers(action, earlier)]:
            start, error = failing.pop(earlier)
            if not checks.is_check(action) and at - start > _STEPS_TO_A_FIX:
                continue
            if finding := _repair(turn, start, at, _failure(earlier, error)):
                yield finding if checks.is_check(action) else replace(finding, certainty="inferred")


def _failure(command: str, error: str) -> str:
    return f"`{prose.shortened(command, 100)}` failed with: {error.rstrip('.')}."


def _repair(turn: Turn, start: int, end: int, failure: str) -> Finding | None:
    uses = [step for step in turn.steps[start + 1 : end] if isinstance(step, ToolUse) and not checks.failed(step)]
    files = tuple(dict.fromkeys(file for use in uses for file in use.changed_files))
    commands = [action for use in uses if (action := checks.action(use)) and not checks.is_check(action)]
    if not files and not commands:
        return None
    words = [step for step in turn.steps[start + 1 : end + 2] if isinstance(step, str)]
    sentences = [s for text in words for line in prose.paragraphs(text) for s in line if _is_statement(s)]
    sentences = [s for s in sentences if prose.size(s) >= 5 and not cues.STANDING.search(s)]
    telling = [s for s in sentences if cues.CAUSE.search(s) or cues.FIX.search(s) or cues.REASON.search(s)]
    # A failure that follows the agent's own edit and needs no explaining was a slip, and teaches nothing.
    if files and not telling and any(isinstance(step, ToolUse) and step.changed_files for step in turn.steps[:start]):
        return None
    explanation = prose.shortened(prose.joined(*(telling[-2:] or sentences[:1])), _EXPLANATION_CHARS)
    done = f"changing {', '.join(files[:4])}" if files else f"running `{prose.shortened(commands[-1], 120)}`"
    text = prose.joined(failure, explanation, f"It passed after {done}.")
    return Finding(text, "lesson", "confirmed", "agent", files=files[:20])
