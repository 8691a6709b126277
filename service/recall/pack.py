"""Fits a pack's entries into its token budget, and prints them.

The tokenizer never joins a line's end to a next line that begins with no space, so a text's count is the sum of its
lines' counts, and each line is counted once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable
from operator import attrgetter
from typing import NamedTuple, get_args

from treering.graph.commits import is_commit
from treering.graph.model import Memory
from treering.service.recall.render import FULL, GIST, TITLE, Detail, Heading, ItemRenderer, PackEntry
from treering.service.recall.sections import Sections
from treering.service.text.tokens import count_tokens_cached

SECTIONS: tuple[Heading, ...] = get_args(Heading)
# No line is shorter, so with less room there is no point in trying.
_SHORTEST_LINE = 10
# With less room than this a title is cut so short that it is not worth its label.
_ROOM_FOR_A_TITLE = 20
# The footer that counts what is missing: its frame, and each section in it.
_FOOTER_TOKENS, _FOOTER_TOKENS_EACH = 5, 4
# Below this the room goes to an item rather than to the count of what is missing.
_FOOTER_FROM = 150
# After this many lines in a row that don't fit, the rest of a list is not tried.
_PATIENCE = 4
# Hits are weighed for as long as the budget could hold them at this size, within these bounds.
_TOKENS_PER_HIT = 32
_FEWEST_HITS, _MOST_HITS = 36, 600


class BudgetClaim(NamedTuple):
    """One turn at the budget: these entries are brought in, or up to this detail, while they fit."""

    entries: Callable[[Sections], list[PackEntry]]
    detail: Detail
    share: float = 1.0  # of the whole budget, that the entries may take together
    or_title: bool = False  # whether one that does not fit may come in as a title


# The claims in order: first a little for all that matters most, then more detail, then the rest.
CLAIMS = (
    BudgetClaim(lambda s: s.rules[:1], GIST, or_title=True),
    BudgetClaim(lambda s: s.task, TITLE),
    BudgetClaim(lambda s: s.rules, GIST, 0.3, or_title=True),
    BudgetClaim(lambda s: s.direct, TITLE, 0.75),
    BudgetClaim(lambda s: s.goal, GIST, 0.15, or_title=True),
    BudgetClaim(lambda s: s.blockers, TITLE, 0.12),
    BudgetClaim(lambda s: s.path, TITLE, 0.1),
    BudgetClaim(lambda s: s.direct, GIST, 0.75),
    BudgetClaim(lambda s: s.task, GIST, 0.3),
    BudgetClaim(lambda s: s.rules, FULL, 0.35),
    BudgetClaim(lambda s: s.rejected, GIST, 0.15, or_title=True),
    BudgetClaim(lambda s: s.further[:6], GIST, 0.3, or_title=True),
    BudgetClaim(lambda s: s.related[:5], GIST, 0.25, or_title=True),
    BudgetClaim(lambda s: s.lessons, GIST, 0.25),
    BudgetClaim(lambda s: s.files, TITLE, 0.12),
    BudgetClaim(lambda s: s.reverted, GIST, 0.2, or_title=True),
    BudgetClaim(lambda s: s.changes[:3], GIST, 0.3, or_title=True),
    BudgetClaim(lambda s: s.waiting, TITLE, 0.06),
    BudgetClaim(lambda s: s.direct, FULL, 0.5),
    BudgetClaim(lambda s: s.rules + s.direct + s.blockers + s.path + s.further, TITLE),
    BudgetClaim(lambda s: s.rules + s.direct + s.further, GIST),
    BudgetClaim(lambda s: s.task, FULL, 0.25),
    BudgetClaim(lambda s: s.related[:1], FULL, 0.4),
    BudgetClaim(lambda s: s.rejected, GIST, 0.3, or_title=True),
    BudgetClaim(lambda s: sorted(s.related, key=lambda entry: -entry.worth), GIST, or_title=True),
    BudgetClaim(lambda s: s.reverted + s.changes, TITLE),
    BudgetClaim(lambda s: _packed(s.changes[:1]), FULL),
    BudgetClaim(lambda s: _packed(s.changes[:8]), GIST),
    BudgetClaim(lambda s: s.rejected + s.waiting, TITLE),
    BudgetClaim(lambda s: s.path[:1] + s.blockers + s.rejected, GIST),
    BudgetClaim(lambda s: _packed(s.rules + s.task + s.goal + s.direct + s.further + s.rejected + s.related), FULL),
)


class Packed(NamedTuple):
    """A pack's text, with the entries that it shows and the count of those that found no room."""

    text: str
    tokens: int
    entries: list[PackEntry]
    omitted: dict[Heading, int]


def hits_for_budget(budget: int, taken: int = 0) -> int:
    """Returns how many hits are worth weighing for a budget, when `taken` other entries already claim it."""
    return max(min(budget // _TOKENS_PER_HIT, _MOST_HITS) - taken, _FEWEST_HITS)


def fit_to_budget(
    sections: Sections, renderer: ItemRenderer, budget: int, *, weak: bool, shown: Container[str] | None
) -> Packed:
    """Hands out the budget by `CLAIMS`. `weak` marks Related as doubtful, and items in `shown` are then taken out."""
    packer = _Packer(budget, sections.entries, renderer, weak=weak, footer=shown is None)
    for claim in CLAIMS:
        packer.offer(claim.entries(sections), claim.detail, claim.share, shrink=claim.or_title)
    if shown is not None:
        packer.take_out(shown)
    return packer.print()


def _packed(entries: list[PackEntry]) -> list[PackEntry]:
    return [entry for entry in entries if entry.detail is not None]


class _Packer:
    """Keeps track of the room that is left while entries are offered."""

    def __init__(
        self, budget: int, entries: list[PackEntry], renderer: ItemRenderer, *, weak: bool, footer: bool
    ) -> None:
        self.budget = budget
        self._entries = entries
        self._renderer = renderer
        self._weak = weak
        self._opened: set[Heading] = set()
        self._taken: list[PackEntry] = []
        self._groups: set[object] = set()
        self._room = budget
        if footer and budget >= _FOOTER_FROM:
            self._room -= _FOOTER_TOKENS + _FOOTER_TOKENS_EACH * len({entry.section for entry in entries})

    def offer(self, entries: Iterable[PackEntry], detail: Detail, share: float = 1.0, *, shrink: bool = False) -> None:
        """Brings entries in, or up to this detail, in order, while they fit and together take at most `share`."""
        allowance = int(self.budget * share)
        misses = 0
        for entry in entries:
            if entry.detail is None or entry.detail < min(detail, entry.most):
                room = min(self._room, allowance - entry.tokens)
                if misses == _PATIENCE or room + entry.tokens < _SHORTEST_LINE:
                    return
                fitted = self._fit(entry, min(detail, entry.most), room)
                if not fitted and shrink and entry.detail is None and room >= _ROOM_FOR_A_TITLE:
                    fitted = self._fit(entry, TITLE, room)
                misses = 0 if fitted else misses + 1
            allowance -= entry.tokens

    def take_out(self, shown: Container[str]) -> None:
        """Removes these items, none of which counts as omitted.

        The goal stays only beside a task, and the files beside a commit or if the first of them is not in `shown`.
        """
        news = [entry for entry in self._taken if entry.node and entry.node.id not in shown]
        first_file = next((entry.role for entry in self._taken if entry.section == "files"), "")
        beside = {
            "task": any(entry.section == "task" for entry in news),
            "files": any(is_commit(entry.node) for entry in news) or first_file not in shown,
        }
        self._entries = self._taken = [e for e in self._taken if e in news or (not e.node and beside[e.section])]

    def print(self) -> Packed:
        """Returns the pack, dropping the last entries taken should it exceed the budget."""
        while (printed := self._printed()).tokens > self.budget:
            self._taken.pop().detail = None
        return printed

    def _printed(self) -> Packed:
        by_section: dict[Heading, list[PackEntry]] = {section: [] for section in SECTIONS}
        present = {entry.node.id for entry in self._taken if entry.node}
        groups: dict[object, list[PackEntry]] = {}
        for entry in sorted(self._taken, key=attrgetter("order")):
            groups.setdefault((entry.section, entry.group), []).append(entry)
        for group in groups.values():
            for place, entry in enumerate(sorted(group, key=self._place_in_group) if len(group) > 1 else group):
                leads = place == 0 or bool(entry.dispute)
                if entry.refers or entry.leads != leads:
                    entry.leads = leads
                    entry.line, entry.text, *_ = self._renderer.line(entry, entry.detail or TITLE, present)
                by_section[entry.section].append(entry)
        omitted = Counter(entry.section for entry in self._entries if entry.detail is None and entry.node)
        lines: list[str] = []
        for section, entries in by_section.items():
            if entries:
                _begin_block(lines, self._heading(section))
                lines += [entry.line for entry in entries]
        if omitted and lines and self.budget >= _FOOTER_FROM:
            counts = ", ".join(f"{omitted[section]} {section}" for section in SECTIONS if omitted[section])
            _begin_block(lines, f"(omitted: {counts})\n")
        shown = [entry for entries in by_section.values() for entry in entries]
        return Packed("".join(lines), sum(map(count_tokens_cached, lines)), shown, dict(omitted))

    def _place_in_group(self, entry: PackEntry) -> tuple[float, int]:
        """The turns of a conversation print in the order in which they were said, and a dispute newest first."""
        if entry.dispute and entry.node:
            time, position = self._renderer.recency(entry.node)
            return -time, -position
        if isinstance(node := entry.node, Memory) and node.thread:
            return self._renderer.recency(node)
        return entry.order, 0

    def _fit(self, entry: PackEntry, detail: Detail, room: int) -> bool:
        if entry.detail is None:
            entry.leads = bool(entry.dispute) or (entry.section, entry.group) not in self._groups
        line, text, whole, fragment = self._renderer.line(entry, detail)
        if fragment and entry.section in self._opened:  # it is better than nothing, but no more than that
            return False
        more = count_tokens_cached(line) - entry.tokens
        heading = (
            0
            if entry.section in self._opened
            else count_tokens_cached(self._heading(entry.section)) + bool(self._opened)
        )
        if more > room or more + heading > self._room:
            return False
        self._room -= more + heading
        if entry.detail is None:
            self._opened.add(entry.section)
            self._groups.add((entry.section, entry.group))
            self._taken.append(entry)
        entry.line, entry.text, entry.detail = line, text, FULL if whole else detail
        entry.tokens += more
        return True

    def _heading(self, section: Heading) -> str:
        caution = "(weak matches)\n" if self._weak and section == "related" else ""
        return f"## {section.capitalize()}\n{caution}"


def _begin_block(lines: list[str], first: str) -> None:
    if lines:
        lines[-1] += "\n"
    lines.append(first)
