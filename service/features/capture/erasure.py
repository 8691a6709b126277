"""Removes forgotten text from the hand-offs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from treering.graph.model import GLOBAL, Event, Memory
from treering.service.features.capture.handoff_note import HandoffItem
from treering.service.features.capture.handoffs import Handoffs
from treering.service.memories.turn_quotes import session_of
from treering.service.store.store import Store
from treering.service.text import quotations


@dataclass(frozen=True)
class HandoffEraser:
    """Drops from the hand-offs what came from a forgotten memory's turn, and whatever quotes it."""

    store: Store
    handoffs: Handoffs

    def forget(self, nodes: Sequence[Event | Memory]) -> None:
        """Clears the hand-offs of the memories' projects, and for a global memory those of every project."""
        memories = [node for node in nodes if isinstance(node, Memory)]
        projects = {memory.project for memory in memories}
        with self.store.read() as reader:
            projects = set(reader.project_names()) if GLOBAL in projects else projects
        for project in sorted(projects):
            self._clear(project, [memory for memory in memories if memory.project in (project, GLOBAL)])

    def _clear(self, project: str, gone: list[Memory]) -> None:
        sources = {memory.source for memory in gone if session_of(memory.source)}
        quotes = {quotations.plain(memory.text) for memory in gone if quotations.is_distinctive(memory.text)}

        def unwanted(item: HandoffItem) -> bool:
            text = quotations.plain(item.text)
            return not item.memory and (item.source in sources or any(quote in text for quote in quotes))

        with self.handoffs.locked(project):
            self.handoffs.drop(project, unwanted)
