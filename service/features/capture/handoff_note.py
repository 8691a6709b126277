"""A session's hand-off as it is stored, and as Markdown within a token budget."""

from __future__ import annotations

from datetime import datetime

from pydantic import BaseModel

from treering.graph.chain import own_newest
from treering.graph.model import Memory
from treering.graph.reach import limits_note, place, reach_of
from treering.graph.reader import Reader
from treering.service.base.home import file_name
from treering.service.memories import turn_quotes
from treering.service.store.store import Store
from treering.service.text.ellipsis import cut_end
from treering.service.text.tokens import count_tokens

_ITEM_CHARS = 300
_HEADINGS = {
    "intent": "Intent",
    "state": "Last said",
    "findings": "Findings",
    "files": "Files changed",
    "verified": "Verified",
    "failed": "Failed paths",
    "open": "Open problems",
}


class HandoffItem(BaseModel):
    """One entry in a section of a hand-off."""

    text: str = ""
    source: str = ""
    memory: str | None = None  # in place of a text, so that the hand-off follows what becomes of the memory
    check: str | None = None  # the command that it is about


class HandoffNote(BaseModel):
    """Where one session's work stands on one line of work (a branch or a worktree)."""

    project: str
    session: str
    line: str = ""
    agent: str = ""
    owner: str = ""  # the name of the token that captured it, whose alone it is; "" for the store's owner
    at: datetime
    sections: dict[str, list[HandoffItem]] = {}  # each oldest first

    @property
    def name(self) -> str:
        """The stem of the hand-off's file names."""
        stem = f"{self.session}@{self.line}" if self.line else self.session
        return file_name(f"{self.owner}:{stem}" if self.owner else stem)


def render(store: Store, note: HandoffNote, budget: int) -> str:
    """Returns a hand-off as Markdown. The longest section loses its oldest item until the text fits the budget."""
    with store.read() as reader:
        outdated = outdated_quotes(reader, note)
        note = _without_other_places(store.state, note)
        sections = {
            name: [text for item in note.sections.get(name, []) if (text := _item_text(reader, item, outdated))]
            for name in _HEADINGS
        }
    where = ", ".join(filter(None, (f"{note.at:%Y-%m-%d %H:%M} UTC", note.agent, note.line)))
    while any(sections.values()):
        parts = [f"## Hand-off ({where})"]
        for name, texts in sections.items():
            if texts:
                body = ", ".join(texts) if name == "files" else "\n- ".join(texts)
                parts.append(f"### {_HEADINGS[name]}\n- {body}")
        if count_tokens(text := "\n".join(parts)) <= budget:
            return text
        lone = {name for name in ("intent", "open") if len(sections[name]) == 1}
        longest = max(sections, key=lambda n: (bool(sections[n]), n not in lone, sum(map(len, sections[n]))))
        # The first intent is what the session set out to do.
        del sections[longest][1 if longest == "intent" and len(sections[longest]) > 2 else 0]
    return ""


def current_version(reader: Reader, memory_id: str) -> Memory | None:
    """Returns the newest version of a memory, or None if there is none or the id is unknown."""
    return own_newest(reader, memory_id) if reader.find_memory(memory_id) else None


def _without_other_places(whole: Reader, note: HandoffNote) -> HandoffNote:
    """Leaves out what quotes a turn that is limited to another branch or folder than the reader's."""
    if (where := place.get()) is None:
        return note

    def holds(item: HandoffItem) -> bool:
        turns = turn_quotes.notes_of(whole, note.project, item.source)
        return bool(item.memory) or all(where.admits(reach_of(turn)) for turn in turns)

    return note.model_copy(
        update={"sections": {name: [*filter(holds, items)] for name, items in note.sections.items()}}
    )


def outdated_quotes(reader: Reader, note: HandoffNote) -> list[str]:
    """Returns the findings and the sentences of turns that no longer hold, which the hand-off's items may quote."""
    items = [item for items in note.sections.values() for item in items]
    sources = dict.fromkeys(item.source for item in items if item.text)
    turns = (turn for source in sources for turn in turn_quotes.notes_of(reader, note.project, source))
    found = (reader.find_memory(item.memory or "") for item in items)
    pairs = ((memory, reader.newest(memory.id)) for memory in found if memory)
    findings = [old.text for old, new in pairs if not (new and old.text in new.text)]
    return [*findings, *(sentence for turn in turns for sentence in turn_quotes.marked_sentences(turn.text))]


def _item_text(reader: Reader, item: HandoffItem, outdated: list[str]) -> str:
    text = item.text
    for finding in outdated:
        text = turn_quotes.marked(text, finding, holds=False)
    if item.memory:
        text = memory.text + limits_note(memory) if (memory := current_version(reader, item.memory)) else ""
        text = f"(may have changed) {text}" if memory and reader.conflicts(memory.id) else text
    return cut_end(text, _ITEM_CHARS, trim=False)
