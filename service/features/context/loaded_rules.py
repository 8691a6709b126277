"""Finds the memories from the rules files that an agent loads by itself, so that a hook does not repeat them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

from treering.graph.model import GLOBAL, Event, Memory
from treering.service.base.agent_context import AgentContext
from treering.service.memories.file_sources import file_names, included_keys, source_keys
from treering.service.store.store import Store


class LoadedRules:
    """The memories that come from the files which an agent has in its context."""

    def __init__(self, store: Store, project: str, agent: AgentContext, links: Mapping[str, str]) -> None:
        self._store, self._project, self._agent = store, project, agent
        own = agent.repository_files
        linked = (re.escape(target) for name, target in links.items() if re.fullmatch(own, name))
        self._own = "|".join([own, *linked])

    def holds(self, node: Event | Memory) -> bool:
        """Tells whether the agent has loaded a file that holds the node."""
        if not (isinstance(node, Memory) and (keys := source_keys(node))):
            return False
        return bool(self._own_files(node)) or (self._agent.follows_imports and not self._imported.isdisjoint(keys))

    def _own_files(self, memory: Memory) -> list[str]:
        return [
            key
            for key, name in file_names(memory).items()
            if re.fullmatch(self._agent.home_files, key) or (memory.project != GLOBAL and re.fullmatch(self._own, name))
        ]

    @cached_property
    def _imported(self) -> set[str]:
        """The keys of the files that the agent's own name with `@path`, directly or through another."""
        imports: dict[str, set[str]] = {}
        waiting: list[str] = []
        with self._store.read() as reader:
            memories = reader.members("with @", self._project)
        for memory in memories:
            if keys := source_keys(memory):
                waiting += self._own_files(memory)
                for key in keys:
                    imports.setdefault(key, set()).update(included_keys(key, memory.text))
        found: set[str] = set()
        while waiting:
            new = imports.pop(waiting.pop(), set())
            found |= new
            waiting += new
        return found
