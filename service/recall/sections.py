"""Collects what belongs in each section of a pack, most important first."""

from __future__ import annotations

import math
from collections.abc import Callable

from treering.embeddings import chunker
from treering.graph import rules
from treering.graph.chain import abandonment_reason, chain_items
from treering.graph.commits import subject_of
from treering.graph.model import GLOBAL, Event, Memory
from treering.graph.reader import Reader
from treering.graph.state import text_key
from treering.service.memories.file_sources import document_of
from treering.service.memories.lifecycle import LEADING_HITS
from treering.service.recall import weights
from treering.service.recall.candidates import Candidate, Ranking
from treering.service.recall.history.ranking import HistoryHits, shown_for
from treering.service.recall.rank import QueryTarget
from treering.service.recall.render import FULL, GIST, GIST_SIZE, PackEntry
from treering.service.recall.resolve import recency, rivals_of
from treering.service.store.search_index import searchable_text
from treering.service.text.empty_outcomes import is_empty_outcome
from treering.service.text.stubs import is_few_words, is_stub

_LABEL_SIZE = 40
_LONG_TEXT_CHARS = 1_500
_FILES_SHOWN = 5
_RIVALS_SHOWN = 3
# Within a section, these print after what people have written here.
_OTHER_PROJECTS, _COMMITS, _TURNS = 10**6, 2 * 10**6, 10**12


def says_something(reader: Reader, node: Event | Memory) -> bool:
    """Tells whether a hit is of use. A bare heading, a list of links and a "done" about nothing more are not."""
    if isinstance(node, Event):
        return True
    if node.event and node.role == "outcome" and is_empty_outcome(node.text):
        return bool(reader.event(node.event).description)
    if not document_of(node):
        return True
    bare_heading = node.heading.endswith(node.text) and node.kind not in ("constraint", "preference")
    return not (is_stub(node.text) or (bare_heading and is_few_words(node.text)))


class Sections:
    """The entries of one pack, in the groups that claim its budget. A node is in the first group that asks for it."""

    def __init__(self, ranking: Ranking, task: QueryTarget, skip_rule: Callable[[Memory], bool]) -> None:
        self._reader, self._ranking, self._task = ranking.reader, ranking, task
        self.entries: list[PackEntry] = []
        self.taken: set[str] = set()
        self.rules: list[PackEntry] = []
        self.goal: list[PackEntry] = []
        self.task: list[PackEntry] = []
        self.path: list[PackEntry] = []
        self.blockers: list[PackEntry] = []
        self.waiting: list[PackEntry] = []
        self.direct: list[PackEntry] = []
        self.further: list[PackEntry] = []
        self.rejected: list[PackEntry] = []
        self.related: list[PackEntry] = []
        self.lessons: list[PackEntry] = []
        self.changes: list[PackEntry] = []
        self.reverted: list[PackEntry] = []
        self.files: list[PackEntry] = []
        self.goal_text = ""
        self._add_rules(skip_rule)
        if task.event:
            self._add_task(task.event)
            self._add_chain(task.event)

    def admits(self, node: Event | Memory) -> bool:
        """Tells whether a node may be added. An archived memory comes in only through the chain."""
        return node.id not in self.taken and not (isinstance(node, Memory) and node.archived)

    def leading_ids(self, *, weak: bool) -> list[str]:
        """Returns the packed items that count as hit: the direct decisions, and the best of Related unless weak."""
        leading = (*self.direct, *self.related[: 0 if weak else LEADING_HITS])
        return [entry.node.id for entry in leading if entry.node and entry.detail is not None]

    def _add_rules(self, skip: Callable[[Memory], bool]) -> None:
        """The most relevant get room first, but they print oldest first, so that the start of a pack stays the same."""
        projects = (GLOBAL,) if self._ranking.query.request.scope == "global" else (GLOBAL, self._task.project)
        around = None if self._ranking.query.request.scope == "global" else self._ranking.query.request.superproject
        binding = (
            rule
            for rule in self._reader.rules()
            # A superproject's paths and branches are not the submodule's.
            if rule.project in projects
            or None in projects
            or (rule.project == around and not (rule.paths or rule.branch))
        )
        for rule in sorted(binding, key=lambda rule: -self._ranking.score_of(rule.id)):
            if skip(rule):
                self.taken.add(rule.id)
            self._add(self.rules, PackEntry(rule, "rules", rule.created_at.timestamp(), "a P0 rule"))

    def _add_task(self, event: Event) -> None:
        why = "named by the question" if self._task.named else "the event closest to the question"
        reader = self._reader
        ancestors = reader.ancestors(event.id)
        self._event(self.task, event, "This task" if self._task.certain else "Closest task", why, 0)
        for height, parent in enumerate(ancestors, 1):
            self._event(self.path, reader.event(parent), "Part of", "the task is part of it", -height)
        for other in rules.blockers(reader, event):
            self._event(self.blockers, reader.event(other), "Blocked by", "the task waits for it", 1)
        for other in rules.open_parts(reader, event.id):
            self._event(self.waiting, reader.event(other), "Open part", "part of the task", 2)
        for other in reader.sources("depends_on", event.id):
            if reader.event(other).open:
                self._event(self.waiting, reader.event(other), "Unblocks", "it waits for the task", 3)

    def _add_chain(self, event: Event) -> None:
        as_stored = not self._ranking.query.recipe.supersede
        for item in chain_items(self._reader, event, self._relevance, as_stored=as_stored):
            if item.section == "decisions":
                entry = PackEntry(item.node, "decisions", item.position, item.why, matched=item.matched)
                self._add(self.direct if item.is_direct else self.further, entry, of_chain=True)
                continue
            reason = abandonment_reason(self._reader, item.node) if isinstance(item.node, Event) else None
            # An abandoned event that is shown under Task already has only its reason left to tell.
            node = reason if reason and item.node.id in self.taken else item.node
            self._add(self.rejected, PackEntry(node, "rejected", len(self.entries), item.why), of_chain=True)
            self.taken.update([reason.id] if reason else [])

    def add_history(self, history: HistoryHits, skip: Callable[[Event | Memory], bool], *, unasked: bool) -> None:
        """Adds the relevant commits to Related, the reverted ones to Rejected, and the likeliest files."""
        subjects: set[str] = set()
        for change in (change for change in history.changes if change.relevant):
            if found := shown_for(self._reader, change.commit):
                commit, reverted = found
                # A merge repeats the subject of its only commit, and a cherry-pick that of its original.
                if (subject := text_key(subject_of(commit).partition(" (#")[0])) not in subjects and not skip(commit):
                    subjects.add(subject)
                    entry = PackEntry(
                        commit, "rejected" if reverted else "related", _COMMITS + len(subjects), change.why
                    )
                    if unasked and change.share < weights.UNASKED_FULL_COMMIT_SHARE:
                        entry.most = GIST
                    self._add(self.reverted if reverted else self.changes, entry)
        if history.changes and skip(history.changes[0].commit):
            return  # files are drawn from the commits, so whoever wants none of those wants no files
        for place, (file, share) in enumerate(history.files[:_FILES_SHOWN]):
            if share >= weights.MIN_SHOWN_FILE_SHARE:
                self.files.append(PackEntry(None, "files", place, file.why, role=file.path))
        self.entries += self.files

    def add_hits(self, candidates: list[Candidate], *, unasked: bool) -> None:
        """Adds hits, best first, to Related or else to Rejected, and then the project's goal.

        In a pack that nobody asked for, turns come last and in the order of time, and of what was stored whole only
        a short best hit may take more than a gist.
        """
        score, ids = math.inf, self._ranking.index.ids
        for hit in candidates:
            node = hit.node
            # One that was moved down for repeating another is worth no more than those before it.
            score = min(score, hit.score)
            entry = PackEntry(node, "related", len(self.entries), hit, matched=ids[hit.slot])
            entry.worth = score - weights.LENGTH_COST * math.log(
                _LABEL_SIZE + min(chunker.size(searchable_text(node)), GIST_SIZE)
            )
            if isinstance(node, Memory) and node.event and node.role in ("rejected", "abandonment"):
                entry.section = "rejected"
                entry.node = self._reader.event(node.event) if node.role == "abandonment" else node
            if unasked and isinstance(node, Memory) and node.thread:
                entry.order, entry.most = _TURNS + node.created_at.timestamp(), GIST
            elif unasked and (isinstance(node, Event) or document_of(node)):
                entry.most = GIST if self.related or len(searchable_text(node)) > _LONG_TEXT_CHARS else FULL
            self._add(self.related, entry)
        event = self._task.event
        project = self._reader.find_project(event.project if event else self._task.project or "")
        if project and project.goal and (event or self.related or self.changes):  # the goal alone would be padding
            self.goal_text = project.goal
            self.goal.append(PackEntry(None, "task", -math.inf, "the project's goal"))
            self.entries += self.goal

    def add_lessons(self, lessons: list[Memory]) -> None:
        """Adds lessons of other projects to Related."""
        for place, lesson in enumerate(lessons):
            why = f"a lesson from the project {lesson.project}, which clearly applies"
            self._add(self.lessons, PackEntry(lesson, "related", _OTHER_PROJECTS + place, why, elsewhere=True))

    def _relevance(self, event_id: str) -> float:
        result = self._reader.event(event_id).result_id
        return max(self._ranking.score_of(event_id), self._ranking.score_of(result or event_id))

    def _event(self, into: list[PackEntry], event: Event, role: str, why: str, order: float) -> None:
        self._add(into, PackEntry(event, "task", order, why, role))

    def _add(self, into: list[PackEntry], entry: PackEntry, *, of_chain: bool = False) -> None:
        """Adds an entry, and beside it those that it may conflict with. The newest is the first to get room."""
        if not entry.node or entry.node.id in self.taken or not (of_chain or self.admits(entry.node)):
            return
        sides = {entry.node.id: (recency(self._ranking, entry.node), entry)}
        for rival in [] if entry.elsewhere else rivals_of(self._ranking, entry.node)[:_RIVALS_SHOWN]:
            if self.admits(rival):
                # What stands against a rejection is no rejection itself.
                section = "related" if entry.section == "rejected" else entry.section
                why = f"it may conflict with {entry.node.id}"
                side = PackEntry(rival, section, entry.order, why, worth=entry.worth, most=entry.most)
                side.dispute = entry.dispute = entry.node.id
                sides[rival.id] = recency(self._ranking, rival), side
        self.taken.update(sides)
        for _, side in sorted(sides.values(), key=lambda pair: pair[0], reverse=True):
            into.append(side)
            self.entries.append(side)
