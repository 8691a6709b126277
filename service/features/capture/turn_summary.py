"""Summarises a turn as two notes, the user's and the agent's, so that what distillation missed can still be found."""

from __future__ import annotations

import re

from treering.service.features.capture import check_results
from treering.service.features.capture.sentence_parser import is_small_talk, word_count
from treering.service.text.compression.tool_output import compress
from treering.service.text.ellipsis import cut_end
from treering.service.text.transcripts.model import Turn, changed_files

_PROMPT_CHARS = 4_000
_ANSWER_CHARS = 3_000
_ASIDE_CHARS = 1_000
_LISTED = 8
# The last sentence before a tool call, where it only announces that call.
_NARRATION = re.compile(
    r"(?:^|(?<=[.!?] )|(?<=[\n。！]))(?:(?:Now|Next|First),? )?(?:let me|let's|I'll|(?:现在|接下来)?(?:让我|我来|我先))"
    r"(?:(?!\. )[^\n。]){0,200}。?\Z",
    re.IGNORECASE,
)


def user_note(turn: Turn) -> str:
    """Returns the turn's prompt, compressed if it is long, or "" if it is small talk."""
    return "" if is_small_talk(turn.prompt) else _compressed(turn.prompt, _PROMPT_CHARS)


def agent_note(turn: Turn) -> str:
    """Returns the agent's last words, the longest of its earlier ones, and what it did.

    Of tool output only errors are kept.
    """
    *asides, answer = [text for text in turn.agent_texts if not is_small_talk(text)] or [""]
    asides = [_NARRATION.sub("", aside).strip() for aside in asides]
    longest = sorted((aside for aside in asides if word_count(aside) >= 12), key=len)[-3:]
    lines = [_compressed(aside, _ASIDE_CHARS) for aside in dict.fromkeys(asides) if aside in longest]
    lines.append(_compressed(answer, _ANSWER_CHARS))
    if files := changed_files(turn.steps):
        lines.append(f"Changed: {', '.join(files[: 3 * _LISTED])}")
    if runs := _runs(turn):
        lines.append(f"Ran: {'; '.join(runs[-_LISTED:])}")
    return "\n\n".join(filter(None, lines))


def last_words(note: str) -> str:
    """Returns an agent's note without the account of what it did."""
    return note.partition("\n\nChanged: ")[0].partition("\n\nRan: ")[0]


def _runs(turn: Turn) -> list[str]:
    """Returns each command once, with its last error and whether that was then mended."""
    runs: dict[str, str] = {}
    for use in turn.tool_uses:
        if action := cut_end(check_results.action(use), 120):
            before = runs.pop(action, "").replace(" (failed: ", " (passed in the end, after: ", 1)
            runs[action] = f" (failed: {check_results.error_of(use)})" if check_results.failed(use) else before
    return [f"`{action}`{result}" for action, result in runs.items()]


def _compressed(text: str, size: int) -> str:
    return text if len(text) <= size else compress(text, size)[: 2 * size]
