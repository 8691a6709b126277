"""Fitting entries into a token budget, and printing them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import get_args

from treering.service.recall.tokens import count_tokens
from treering.service.recall.wording import Detail
from treering.service.replies import PackItem, Section

SECTIONS: tuple[Section, ...] = get_args(Section)
# No line is shorter, so with less room there is no point in trying.
_SHORTEST_LINE = 16
# The footer that counts what is missing: its frame, and each section in it.
_FOOTER_TOKENS, _FOOTER_TOKENS_EACH = 5, 4
# Below this the room goes to an item rather than to the count of what is missing.
_FOOTER_FROM = 150
# After this many lines in a row that don't fit, the rest of a list is not tried.
_PATIENCE = 6


@dataclass(eq=False, slots=True)
class Entry:
    """Something that could be in the pack. Its words are only made if there may be room for them."""

    id: str | None  # None for a line that is no item
    section: Section
    words: Callable[[Detail], tuple[str, str]]  # what precedes the text on its line, and the text
    why: Callable[[], str] = str
    ref: str | None = None
    order: float = 0  # its place in the section
    worth: float = 0  # of a hit, for the room that it takes
    detail: Detail | None = None  # None while it is left out
    line: str = ""
    text: str = ""
    tokens: int = 0


@dataclass
class Packer:
    budget: int
    entries: list[Entry]
    weak: bool = False
    _used: int = 0
    _opened: set[Section] = field(default_factory=set)
    _taken: list[Entry] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.budget >= _FOOTER_FROM:
            self._used = _FOOTER_TOKENS + _FOOTER_TOKENS_EACH * len({entry.section for entry in self.entries})

    @property
    def room(self) -> int:
        return self.budget - self._used

    def offer(self, entries: Iterable[Entry], detail: Detail, share: float = 1.0, *, shrink: bool = False) -> None:
        """Brings entries in, or up to this detail, in order, while they fit and together take at most `share`."""
        allowance = int(self.budget * share)
        misses = 0
        for entry in entries:
            if entry.detail is not None and entry.detail >= detail:
                allowance -= entry.tokens
                continue
            if misses == _PATIENCE or min(self.room, allowance) + entry.tokens < _SHORTEST_LINE:
                return
            fitted = self._fit(entry, detail, allowance)
            if not fitted and shrink and entry.detail is None:
                fitted = any(self._fit(entry, Detail(less), allowance) for less in range(detail - 1, -1, -1))
            misses = 0 if fitted else misses + 1
            allowance -= entry.tokens

    def take_out(self, ids: Container[str]) -> None:
        """What is left is only news, so nothing counts as omitted, and the goal stays only beside a task."""
        news = [entry for entry in self._taken if entry.id and entry.id not in ids]
        beside_task = any(entry.section == "task" for entry in news)
        self.entries = self._taken = [e for e in self._taken if e in news or (beside_task and not e.id)]

    def print(self) -> tuple[str, int, list[PackItem], dict[Section, int]]:
        """The text, its tokens, its items and the count of what is left out. The whole is counted once more."""
        while True:
            shown = sorted(self._taken, key=lambda entry: (SECTIONS.index(entry.section), entry.order))
            omitted = Counter(entry.section for entry in self.entries if entry.id and entry.detail is None)
            blocks = [
                self._heading(section) + "".join(entry.line for entry in shown if entry.section == section)
                for section in SECTIONS
                if any(entry.section == section for entry in shown)
            ]
            if omitted and shown and self.budget >= _FOOTER_FROM:
                counts = ", ".join(f"{omitted[section]} {section}" for section in SECTIONS if omitted[section])
                blocks.append(f"(omitted: {counts})\n")
            text = "\n".join(blocks)
            if (tokens := count_tokens(text)) <= self.budget:
                return text, tokens, [_item(entry) for entry in shown if entry.id], dict(omitted)
            self._taken.pop().detail = None

    def _fit(self, entry: Entry, detail: Detail, allowance: int) -> bool:
        lead, text = entry.words(detail)
        line = f"{lead}{text}\n"
        if line != entry.line:
            tokens = count_tokens(line)
            heading = (
                0 if entry.section in self._opened else count_tokens(self._heading(entry.section)) + bool(self._opened)
            )
            if tokens > allowance or tokens - entry.tokens + heading > self.room:
                return False
            self._used += tokens - entry.tokens + heading
            self._opened.add(entry.section)
            if entry.detail is None:
                self._taken.append(entry)
            entry.line, entry.text, entry.tokens = line, text, tokens
        entry.detail = detail
        return True

    def _heading(self, section: Section) -> str:
        caution = "(weak matches)\n" if self.weak and section == "related" else ""
        return f"## {section.capitalize()}\n{caution}"


def _item(entry: Entry) -> PackItem:
    detail = Detail(entry.detail or 0).name.lower()
    return PackItem.model_validate(
        {
            "id": entry.id,
            "section": entry.section,
            "text": entry.text,
            "ref": entry.ref,
            "why": entry.why(),
            "detail": detail,
        }
    )
