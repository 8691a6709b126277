"""A turn, compressed, so that what distillation missed can still be found."""

from __future__ import annotations

from treering.service.capture import checks, prose
from treering.service.capture.model import ToolUse, Turn
from treering.service.compression.output import compress

_PROMPT_CHARS = 4_000
_ANSWER_CHARS = 3_000
_ASIDE_CHARS = 1_000
_LISTED = 8


def user_note(turn: Turn) -> str:
    return "" if prose.is_chatter(turn.prompt) else _fitted(turn.prompt, _PROMPT_CHARS)


def agent_note(turn: Turn) -> str:
    """Its last words, the fullest of its earlier ones, and what it did. Of tool output only errors are kept."""
    *asides, answer = [step for step in turn.steps if isinstance(step, str) and not prose.is_chatter(step)] or [""]
    uses = [step for step in turn.steps if isinstance(step, ToolUse)]
    fullest = sorted((aside for aside in asides if prose.size(aside) >= 12), key=len)[-3:]
    lines = [_fitted(aside, _ASIDE_CHARS) for aside in dict.fromkeys(asides) if aside in fullest]
    lines.append(_fitted(answer, _ANSWER_CHARS))
    if files := list(dict.fromkeys(file for use in uses for file in use.changed_files)):
        lines.append(f"Changed: {', '.join(files[: 3 * _LISTED])}")
    runs = [
        f"`{prose.shortened(action, 120)}`" + (f" (failed: {checks.error_of(use)})" if checks.failed(use) else "")
        for use in uses
        if (action := checks.action(use))
    ]
    if runs:
        lines.append(f"Ran: {'; '.join(list(dict.fromkeys(runs))[-_LISTED:])}")
    return "\n\n".join(filter(None, lines))


def last_words(note: str) -> str:
    """An agent's note without the account of what it did."""
    return note.partition("\n\nChanged: ")[0].partition("\n\nRan: ")[0]


def _fitted(text: str, size: int) -> str:
    return text if len(text) <= size else compress(text, size)[: 2 * size]
