"""A turn whose messages come in several requests, such as a tool's call in one and its result in the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from treering.service.capture import turns
from treering.service.capture.model import ToolUse, Turn

_SESSIONS = 32
_MOST_STEPS = 400


class LastTurns:
    """The latest turn of the latest sessions. They hold whole tool outputs, so they are never written down."""

    def __init__(self) -> None:
        self._turns: dict[tuple[str, str], Turn] = {}

    def join(self, project: str, session: str, read: Sequence[Turn]) -> list[Turn]:
        """The turns that were read, the first of them made whole if it began in an earlier request."""
        whole, held = list(read), self._turns
        if not whole:
            return whole
        earlier = held.pop((project, session), None)
        if earlier and _goes_on(earlier, whole[0]):
            whole[0] = _joined(earlier, whole[0])
        if len(whole[-1].steps) <= _MOST_STEPS:
            held[project, session] = whole[-1]
        if len(held) > _SESSIONS:
            del held[next(iter(held))]
        return [turn for turn in whole if turn.prompt or turn.steps]

    def clear(self) -> None:
        self._turns = {}


def _goes_on(earlier: Turn, turn: Turn) -> bool:
    has_tools = bool(turn.late_results) or any(isinstance(step, ToolUse) for step in turn.steps)
    return not turn.prompt and (turns.is_open(earlier) or has_tools)


def _joined(earlier: Turn, rest: Turn) -> Turn:
    steps = list(earlier.steps)
    for result in rest.late_results:
        for at, use in enumerate(steps):
            if isinstance(use, ToolUse) and not use.output and result.id in (use.id, ""):
                changed = () if result.failed else use.changed_files
                steps[at] = replace(use, output=result.output, failed=result.failed, changed_files=changed)
                break
    # A request that is sent again adds nothing.
    if tuple(steps[len(steps) - len(rest.steps) :]) != rest.steps:
        steps += rest.steps
    return replace(earlier, steps=tuple(steps), folder=rest.folder or earlier.folder)
