"""Joins a turn whose messages come in several requests, such as a tool's call in one and its result in the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from treering.graph.callers import caller
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.side_files import SideFiles
from treering.service.base.home import file_name
from treering.service.base.retention import DAY_SECONDS, Interval, prune
from treering.service.text.transcripts import turns
from treering.service.text.transcripts.model import ToolUse, Turn

_FOLDER = "turns"
_KEPT_BYTES = 32 * 2**20
_MAX_STEPS = 400
_SWEEP_SECONDS = 20
_TURN = TypeAdapter(Turn)


class OpenTurns:
    """Keeps each recent session's latest turn. These hold whole tool outputs, so they are kept only briefly."""

    def __init__(self, ephemeral_files: SideFiles, is_leader: Callable[[], bool]) -> None:
        self._files, self._is_leader = ephemeral_files, is_leader
        self._sweep = Interval(_SWEEP_SECONDS)

    def join(self, project: str, session: str, read: Sequence[Turn]) -> list[Turn]:
        """Returns the turns, the first made whole if it began in an earlier request, and remembers the last."""
        whole, folder = list(read), _folder(project)
        if not whole:
            return whole
        person = caller.get().person  # two people may give their sessions one name
        path = f"{folder}/{file_name(f'{person}:{session}' if person else session)}"
        with self._files.locked(folder):
            held = None if whole[0].prompt or whole[0].record_id else self._files.read(project, path)
            if held and _continues(earlier := _TURN.validate_json(held), whole[0]):
                whole[0] = _merge(earlier, whole[0])
            if len(whole[-1].steps) <= _MAX_STEPS:
                self._files.write(project, path, _TURN.dump_json(whole[-1]), durable=False)
            else:
                self._files.delete(project, path)
        return [turn for turn in whole if turn.prompt or turn.steps]

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Drops every open turn of the nodes' projects, since any of them may quote the text."""
        for project in {node.project for node in nodes}:
            for file in self._files.list_files(_FOLDER if project == GLOBAL else _folder(project)):
                with self._files.locked(_folder(file.project)):
                    self._files.delete(file.project, file.path)

    def maintain(self) -> None:
        """Drops the turns that are over a day old, and the oldest beyond a total size."""
        if self._sweep.is_due() and self._is_leader():
            prune(self._files, _FOLDER, DAY_SECONDS, _KEPT_BYTES)


def _folder(project: str) -> str:
    return f"{_FOLDER}/{file_name(project)}"


def _continues(earlier: Turn, turn: Turn) -> bool:
    return turns.is_open(earlier) or bool(turn.late_results or turn.tool_uses)


def _merge(earlier: Turn, rest: Turn) -> Turn:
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
