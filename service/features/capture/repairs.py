"""Finds the commands of a turn that failed and later passed, and words what that teaches."""

from __future__ import annotations

from collections.abc import Iterator

from treering.service.features.capture import check_results
from treering.service.features.capture.passages import passages_of
from treering.service.features.capture.sentence_parser import join_sentences
from treering.service.text.ellipsis import cut_end
from treering.service.text.transcripts.model import Finding, ToolUse, Turn, changed_files

_EXPLANATION_CHARS = 400
_STEPS_TO_A_FIX = 6


def find_repairs(turn: Turn) -> Iterator[Finding]:
    """Yields a lesson for each command that failed and later passed, with what was done in between."""
    failing: dict[str, tuple[int, str]] = {}
    for at, step in enumerate(turn.steps):
        if isinstance(step, str) or not (action := check_results.action(step)):
            continue
        if check_results.failed(step):
            if error := check_results.error_of(step):
                failing.setdefault(action, (at, error))
            continue
        for earlier in [earlier for earlier in failing if check_results.adds_options(action, earlier)]:
            start, error = failing.pop(earlier)
            if at - start <= _STEPS_TO_A_FIX:
                text = f"{_failure(earlier, error)} It ran as `{cut_end(action, 160)}`."
                yield Finding(text, "lesson", "inferred", "agent")
        for earlier in [earlier for earlier in failing if check_results.covers(action, earlier)]:
            start, error = failing.pop(earlier)
            checked = check_results.is_check(action)
            if checked or at - start <= _STEPS_TO_A_FIX:
                yield from _repair(turn, start, at, _failure(earlier, error), checked=checked)


def _failure(command: str, error: str) -> str:
    return f"`{cut_end(command, 100)}` failed with: {error.rstrip('.')}."


def _repair(turn: Turn, start: int, end: int, failure: str, *, checked: bool) -> Iterator[Finding]:
    uses = [
        step for step in turn.steps[start + 1 : end] if isinstance(step, ToolUse) and not check_results.failed(step)
    ]
    files = changed_files(uses)
    commands = [action for use in uses if (action := check_results.action(use)) and not check_results.is_check(action)]
    words = [step for step in turn.steps[start + 1 : end + 2] if isinstance(step, str)][-_STEPS_TO_A_FIX:]
    causes = [passage for text in words for passage in passages_of(text, "agent")] if files or commands else []
    cause = max(causes, key=lambda passage: passage.keep, default=None)
    # A failure that follows the agent's own edit and needs no explaining was a slip, and teaches nothing.
    if not cause and (changed_files(turn.steps[:start]) or not (files or commands)):
        return
    done = f"changing {', '.join(files[:4])}" if files else f"running `{cut_end(commands[-1], 120)}`"
    text = join_sentences(failure, cut_end(cause.text, _EXPLANATION_CHARS) if cause else "", f"It passed after {done}.")
    yield Finding(text, "lesson", "confirmed" if checked and cause else "inferred", "agent", files=files[:20])
