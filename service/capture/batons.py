"""The batons on disk: one for each session and line of work, and `essence.md`, which shows a project's latest."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from treering.service.capture.files import write_whole
from treering.service.core import Treering
from treering.service.home import file_name
from treering.service.knowledge import quotes
from treering.service.parts import Part
from treering.service.recall.tokens import count_tokens

log = logging.getLogger("treering")

DEFAULT_BUDGET = 600
_FILE_BUDGET = 1_500
_KEPT_PER_PROJECT = 50
HEADINGS = {
    "intent": "Intent",
    "state": "Last said",
    "findings": "Findings",
    "files": "Files changed",
    "verified": "Verified",
    "failed": "Failed paths",
    "open": "Open problems",
}


class Item(BaseModel):
    text: str = ""
    source: str = ""
    memory: str | None = None  # in place of a text, so that the baton follows what becomes of the memory
    check: str | None = None  # the command that it is about


class Baton(BaseModel):
    project: str
    session: str
    line: str = ""
    agent: str = ""
    at: datetime
    sections: dict[str, list[Item]] = {}  # each oldest first

    @property
    def name(self) -> str:
        return file_name(f"{self.session}@{self.line}" if self.line else self.session)


def baton_text(
    core: Treering,
    project: str,
    *,
    line: str | None = None,
    session: str | None = None,
    budget: int = DEFAULT_BUDGET,
) -> str:
    """That session's own baton, else the latest on that line, else the project's latest; "" if there is none."""
    baton = core.part(Batons).find(project, line, session)
    return render(core, baton, budget) if baton else ""


def render(core: Treering, baton: Baton, budget: int) -> str:
    """The longest section loses its oldest item until the text fits."""
    outdated = _outdated(core, baton)
    sections = {
        name: [text for item in baton.sections.get(name, []) if (text := _text(core, item, outdated))]
        for name in HEADINGS
    }
    where = ", ".join(filter(None, (f"{baton.at:%Y-%m-%d %H:%M} UTC", baton.agent, baton.line)))
    while any(sections.values()):
        parts = [f"## Hand-off ({where})"]
        for name, texts in sections.items():
            if texts:
                body = ", ".join(texts) if name == "files" else "\n- ".join(texts)
                parts.append(f"### {HEADINGS[name]}\n- {body}")
        if count_tokens(text := "\n".join(parts)) <= budget:
            return text
        lone = {name for name in ("intent", "open") if len(sections[name]) == 1}
        longest = max(sections, key=lambda n: (bool(sections[n]), n not in lone, sum(map(len, sections[n]))))
        # The first intent is what the session set out to do.
        del sections[longest][1 if longest == "intent" and len(sections[longest]) > 2 else 0]
    return ""


def _outdated(core: Treering, baton: Baton) -> list[str]:
    """The findings that no longer hold, which the baton's other items may quote."""
    with core.store.lock:
        state = core.store.state
        found = (state.memories.get(item.memory or "") for items in baton.sections.values() for item in items)
        pairs = [(memory, state.newest(memory.id)) for memory in found if memory]
    return [old.text for old, new in pairs if not (new and old.text in new.text)]


def _text(core: Treering, item: Item, outdated: list[str]) -> str:
    text = item.text
    for finding in outdated:
        text = quotes.marked(text, finding, holds=False)
    if item.memory:
        with core.store.lock:
            state = core.store.state
            memory = state.newest(item.memory) if item.memory in state.memories else None
        text = memory.text if memory else ""
    text = " ".join(text.split())
    return text if len(text) <= 300 else f"{text[:299]}…"


class Batons(Part):
    def __init__(self, core: Treering) -> None:
        super().__init__(core)
        self._lock = threading.RLock()
        self._projects: dict[str, list[Baton]] = {}  # each latest first
        self._shown: dict[tuple[str, str], list[str | None]] = {}  # the versions on pages that were refreshed

    def of(self, project: str) -> list[Baton]:
        with self._lock:
            if project not in self._projects:
                found = [baton for path in self._folder(project).glob("*.json") if (baton := _load(path))]
                if not found:
                    return []
                self._projects[project] = sorted(found, key=lambda baton: baton.at, reverse=True)
            return self._projects[project]

    def find(self, project: str, line: str | None, session: str | None) -> Baton | None:
        return max(
            self.of(project), key=lambda baton: (baton.session == session, baton.line == line, baton.at), default=None
        )

    def take(self, project: str, session: str, line: str, at: datetime) -> Baton:
        """A copy to work on. A session that is new to a line carries on from the one before it."""
        on_line = [baton for baton in self.of(project) if baton.line == line]
        if own := next((baton for baton in on_line if baton.session == session), None):
            return own.model_copy(deep=True)
        last = next((baton.model_copy(deep=True) for baton in on_line if line and baton.at <= at), None)
        sections = last.sections | {"intent": last.sections.get("intent", [])[:1], "state": []} if last else {}
        return Baton(project=project, session=session, line=line, at=at, sections=sections)

    def save(self, baton: Baton) -> None:
        with self._lock:
            others = [other for other in self.of(baton.project) if other.name != baton.name]
            batons = sorted([baton, *others], key=lambda each: each.at, reverse=True)
            self._write(baton)
            for old in batons[_KEPT_PER_PROJECT:]:
                for path in self._paths(old):
                    path.unlink(missing_ok=True)
            self._projects[baton.project] = batons[:_KEPT_PER_PROJECT]
            self._write_essence(baton.project)

    def drop(self, project: str, unwanted: Callable[[Item], bool]) -> None:
        with self._lock:
            for baton in self.of(project):
                kept = {name: [item for item in items if not unwanted(item)] for name, items in baton.sections.items()}
                # A memory that superseded one of the baton's is shown under another id.
                if kept != baton.sections or any(item.memory for items in kept.values() for item in items):
                    baton.sections = kept
                    self._write(baton)
            if self.of(project):
                self._write_essence(project)

    def refresh(self) -> None:
        """Writes the pages again whose memories have been replaced, removed or restored."""
        with self.core.store.lock:
            projects = list(self.core.store.state.projects)
        with self._lock:
            for baton in (baton for project in projects for baton in self.of(project)):
                ids = [item.memory for items in baton.sections.values() for item in items if item.memory]
                with self.core.store.lock:
                    state = self.core.store.state
                    newest = [state.newest(key) if key in state.memories else None for key in ids]
                versions = [memory.id if memory else None for memory in newest]
                if versions != self._shown.get((baton.project, baton.name), ids):
                    self._write(baton)
                    self._write_essence(baton.project)
                    self._shown[baton.project, baton.name] = versions

    def _folder(self, project: str) -> Path:
        return self.core.home.sessions / file_name(project) / "batons"

    def _paths(self, baton: Baton) -> tuple[Path, Path]:
        notes = self.core.home.notes / file_name(baton.project)
        return self._folder(baton.project) / f"{baton.name}.json", notes / "batons" / f"{baton.name}.md"

    def _write(self, baton: Baton) -> None:
        data, page = self._paths(baton)
        write_whole(data, baton.model_dump_json(exclude_defaults=True))
        write_whole(page, render(self.core, baton, _FILE_BUDGET) + "\n")

    def _write_essence(self, project: str) -> None:
        latest, *others = self.of(project)
        lines = [render(self.core, latest, _FILE_BUDGET), *(["", "## Other sessions"] if others else [])]
        for baton in others:
            label = " ".join(filter(None, (f"{baton.at:%Y-%m-%d %H:%M}", baton.agent, baton.line or baton.session)))
            lines.append(f"- [{label}](batons/{quote(baton.name)}.md)")
        write_whole(self.core.home.notes / file_name(project) / "essence.md", "\n".join(lines) + "\n")


def _load(path: Path) -> Baton | None:
    try:
        return Baton.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        log.warning("The baton %s cannot be read, and is passed over.", path)
        return None
