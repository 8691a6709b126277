"""Knows which rules files each agent loads by itself, so that a hook does not repeat them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

from treering.graph.model import GLOBAL, Event, Memory
from treering.service.memories.file_sources import file_names, included_keys, source_keys
from treering.service.store.store import Store

# By the path in the repository. Claude Code, Cursor and Gemini CLI also load the files of the folders that they work
# in. Codex and pi load only those above the folder that they were started in.
_IN_REPOSITORY = {
    "claude": r"(?:.*/)?(?:CLAUDE(?:\.local)?\.md|\.claude/rules/.*)",
    "codex": r"AGENTS(?:\.override)?\.md",
    "copilot": r"(?:AGENTS|CLAUDE)\.md|\.github/copilot-instructions\.md",
    "cursor": r"(?:.*/)?(?:AGENTS\.md|\.cursor/rules/.*)|\.cursorrules",
    "gemini": r"(?:.*/)?GEMINI\.md",
    "openclaw": r"(?:AGENTS|BOOTSTRAP|IDENTITY|MEMORY|SOUL|USER)\.md",
    "opencode": r"(?:.*/)?AGENTS\.md",
    "pi": r"AGENTS\.md",
}
_IN_HOME = {
    "claude": r".*/\.claude/(?:CLAUDE\.md|rules/.*|projects/[^/]+/memory/MEMORY\.md)",
    "codex": r".*/\.codex/AGENTS(?:\.override)?\.md",
    "copilot": r".*/\.copilot/copilot-instructions\.md",
    "gemini": r".*/\.gemini/GEMINI\.md",
    "opencode": r".*/opencode/AGENTS\.md",
    "pi": r".*/\.pi/agent/AGENTS\.md",
}
_FOLLOW_IMPORTS = ("claude", "gemini")


class LoadedRules:
    """The memories that come from the files which an agent has in its context."""

    def __init__(self, store: Store, project: str, agent: str | None, links: Mapping[str, str]) -> None:
        self._store, self._project, self._agent = store, project, (agent or "").lower()
        own = _IN_REPOSITORY.get(self._agent, "")
        linked = (re.escape(target) for name, target in links.items() if re.fullmatch(own, name))
        self._own = "|".join([own, *linked])

    def holds(self, node: Event | Memory) -> bool:
        """Tells whether the agent has loaded a file that holds the node."""
        if not (isinstance(node, Memory) and self._agent in _IN_REPOSITORY and (keys := source_keys(node))):
            return False
        return bool(self._own_files(node)) or (self._agent in _FOLLOW_IMPORTS and not self._imported.isdisjoint(keys))

    def _own_files(self, memory: Memory) -> list[str]:
        return [
            key
            for key, name in file_names(memory).items()
            if re.fullmatch(_IN_HOME.get(self._agent, ""), key)
            or (memory.project != GLOBAL and re.fullmatch(self._own, name))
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
