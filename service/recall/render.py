"""Words each entry of a pack at one of three levels of detail: title, gist or full."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Final, Literal, NamedTuple

from treering.embeddings.terms import terms
from treering.graph import rules, staleness
from treering.graph.chain import abandonment_reason, is_side_effect
from treering.graph.commits import body_of, is_commit, subject_of
from treering.graph.model import GLOBAL, Event, Memory, Role
from treering.graph.reach import limits_note
from treering.service.memories import file_refs, views
from treering.service.memories.file_sources import STATUS_MARK, document_of
from treering.service.recall.candidates import Candidate, Ranking
from treering.service.recall.rank import QueryTarget
from treering.service.recall.resolve import recency, rivals_of
from treering.service.schemas.recall import Section
from treering.service.text import failures
from treering.service.text.empty_outcomes import is_empty_outcome
from treering.service.text.excerpts import excerpt, truncate, unwrapped
from treering.service.text.stubs import is_few_words, without_markup
from treering.service.text.times import local_day
from treering.service.text.turn_features import mentions_time

# Files are lines of the text and no items of the reply, so they are no `Section` there.
Heading = Literal[Section, "files"]
Detail = Literal[0, 1, 2]
TITLE: Detail = 0
GIST: Detail = 1
FULL: Detail = 2
DETAIL_NAMES: Final = ("title", "gist", "full")

# Sizes in characters of English, by detail. A full item still ends somewhere: `show` has the rest.
GIST_SIZE = 440
_BODY = (70, GIST_SIZE, 12_000)
_HEADING = (60, 120, 2_000)
_ASIDE = (30, 110, 400)
_GOAL = (100, 300, 2_000)
_NAMED = (1, 3, 8)
_FAILURE = (200, 700, 4_100)
_COMMIT_BODY = (0, 240, 700)
_REVERT_REASON = (120, 300, 600)
_PATH_SIZE = 200
_QUOTE_SIZE = 90
_REFERENCES = re.compile(r"\n#+ (?:References?|Links|参考\w*)\s*\n")
_PULL_REQUEST = re.compile(r" \(#\d+\)\.?$")
_SENTENCES = re.compile(r".{60,}(?<!e\.g)(?<!i\.e)(?:[.!?](?=[ …])|[。！？])")
_WHOLE_SENTENCES = re.compile(r"[^…].*[.!?。！？]…")
_PRODUCED: dict[Role | None, str] = {
    "constraint": "Constraint from {title}: {text}",
    "answer": "A person's answer for {title}: {text}",
    "lesson": "Lesson from {title}: {text}",
    "rejected": "{text} (rejected in: {title})",
}
_CHANGES = {"changed": "has changed since", "gone": "is gone"}


@dataclass(eq=False, slots=True)
class PackEntry:
    """Something that could be in the pack. It is rendered only if there may be room for it."""

    node: Event | Memory | None  # None for the goal and for a file
    section: Heading
    order: float  # its place in the section
    why: str | Candidate
    role: str = ""  # what an event is to the task, or a file's path
    matched: str | None = None  # the older version that led to a memory
    worth: float = 0  # of a hit, for the room that it takes
    most: Detail = FULL  # the detail beyond which it is not worth more room
    elsewhere: bool = False  # a lesson of another project, of which nothing but its own text is shown
    detail: Detail | None = None  # None while it is left out
    line: str = ""
    text: str = ""
    tokens: int = 0
    leads: bool = True  # it is the first of its group, and says for all of them which file or day they are from
    refers: bool = False  # a warning in it names another item
    dispute: str = ""  # the same for the entries that may conflict with each other

    @property
    def group(self) -> object:
        """What it has in common with the entries that print beside it: a dispute, a document, or a day's turns."""
        node = self.node
        if self.dispute:
            return self.dispute
        if isinstance(node, Memory) and self.section in ("rules", "related") and not self.elsewhere:
            if document := document_of(node):
                return node.project, document
            if node.thread and self.section == "related":
                return node.project, node.thread, local_day(node.created_at)
        return self


class Line(NamedTuple):
    """An entry in words."""

    printed: str
    text: str  # the part after the label
    whole: bool = False  # more detail would add nothing
    fragment: bool = False  # it is cut too short to be of use


class ItemRenderer:
    """Renders the entries of one pack, inside the read that ranked them."""

    def __init__(self, ranking: Ranking, task: QueryTarget, goal: str, root: str | None) -> None:
        self._reader, self._ranking, self._task = ranking.reader, ranking, task.event
        self._goal, self._root = goal, root
        self._stale: list[Memory] | None = None
        self._short_ids: dict[str, str] = {}
        self._any_question = bool(ranking.reader.open_questions())
        self._asks_for_dates = ranking.query.asks_when or bool(ranking.query.periods)
        others = set(ranking.reader.project_names()) - {GLOBAL} if task.project is None else ()
        self._home = next(iter(others)) if len(others) == 1 else task.project  # the project that needs no label

    def line(self, entry: PackEntry, detail: Detail, present: Container[str] = ()) -> Line:
        """Words an entry. A warning quotes the item that it names, unless that is among those `present` in the pack."""
        node = entry.node
        if entry.section == "files":
            return Line(f"- {truncate(entry.role, _PATH_SIZE)}\n", entry.role, whole=True)
        if node is None:
            text = truncate(self._goal, _GOAL[detail])
            return Line(f"Goal: {text}\n", text)
        whole = fragment = False
        if isinstance(node, Event):
            status = "blocked" if node.status == "todo" and rules.blockers(self._reader, node) else node.status
            text, marks = self._event(node, entry, detail, present), [self._day(node, self._asks_for_dates), status]
        elif is_commit(node):
            text, marks = self._commit(node, entry, detail), [self._day(node, self._asks_for_dates)]
        else:
            text, whole, fragment = self._memory(node, entry, detail)
            warnings, marks = self._warnings(node, entry, detail, present), self._marks(node, entry)
            text, whole = text + limits_note(node) + warnings, whole and not warnings
        if node.shared_by:
            marks.append(f"by {_in_label(node.shared_by)}")
        if node.project != self._home:
            marks.append(f"@{_in_label(node.project)}")
        # Both `git show` and `treering show` take a commit's short hash.
        name = str(node.ref)[:7] if is_commit(node) else self._id(node)
        return Line(f"- [{' '.join(filter(None, (name, *marks)))}] {text}\n", text, whole, fragment)

    def recency(self, node: Event | Memory) -> tuple[float, int]:
        """Returns a key that orders nodes as they were said."""
        return recency(self._ranking, node)

    def look_up_ids(self, node_ids: list[str]) -> None:
        """Finds out how these ids are shown, which takes less time for many at once."""
        self._short_ids |= self._ranking.source.short_ids(node_ids)

    def _id(self, node: Event | Memory) -> str:
        if node.id not in self._short_ids:
            self.look_up_ids([node.id])
        return self._short_ids[node.id]

    def _day(self, node: Event | Memory, wanted: object) -> str:
        finished = node.finished_at if isinstance(node, Event) else None
        return local_day(finished or node.created_at).isoformat() if wanted else ""

    def _marks(self, memory: Memory, entry: PackEntry) -> list[str]:
        """A date and a certainty are shown where a reader needs them: to place words in time, or to weigh a doubt."""
        rivals = rivals_of(self._ranking, memory)
        wanted = self._asks_for_dates or any(
            local_day(rival.created_at) != local_day(memory.created_at) for rival in rivals
        )
        if document_of(memory):  # whose date is that of its import, unless it records a decision
            dated = wanted and memory.kind == "decision"
        elif memory.thread and entry.section == "related":
            dated = entry.leads
        else:
            dated = wanted or mentions_time(memory.text)
        doubt = memory.certainty == "intuition" or any(rival.certainty != memory.certainty for rival in rivals)
        certainty = memory.certainty if doubt else ""
        return [self._day(memory, dated), "challenged" if self._reader.challengers(memory.id) else certainty]

    def _commit(self, commit: Memory, entry: PackEntry, detail: Detail) -> str:
        text = truncate(_PULL_REQUEST.sub("", subject_of(commit)), _HEADING[GIST])
        if edge := self._reader.supersession(commit.id):
            revert = self._reader.memory(edge.source).ref
            text += f" ✗ reverted in {revert[:7]}" if revert else " ✗ reverted"
            return text + (f": {_prose(edge.reason, _REVERT_REASON[detail])}" if edge.reason else "")
        size = _REVERT_REASON[detail] if entry.section == "rejected" else _COMMIT_BODY[detail]
        return f"{text} — {reason}" if size and (reason := _prose(body_of(commit), size)) else text

    def _memory(self, memory: Memory, entry: PackEntry, detail: Detail) -> tuple[str, bool, bool]:
        """Returns a memory's text with its origin, whether that is whole, and whether it is a fragment."""
        if entry.elsewhere:
            return truncate(memory.text, _BODY[GIST]), True, False
        event = self._reader.event(memory.event) if memory.event else None
        if event and memory.role == "outcome" and is_empty_outcome(memory.text):
            # What the work was is all that is known of what came of it.
            return f"Done: {self._described(event, entry, detail)}", False, not detail and entry.section == "related"
        body = self._body(memory, entry, detail)
        whole, cut_short = "…" not in body, not detail and "…" in body and not _WHOLE_SENTENCES.fullmatch(body)
        if document := document_of(memory):
            shown = without_markup(body, keep_urls=detail == FULL)
            whole, cut_short = whole and shown == body, cut_short or (not whole and is_few_words(shown))
            text = f"{_place(memory, document if entry.leads or not memory.heading else '', detail)}: {shown}"
        elif event:
            title = truncate(event.title, _HEADING[detail])
            text = _PRODUCED.get(memory.role, "{title} → {text}").format(title=title, text=body)
        elif memory.heading and memory.heading not in memory.text[: len(memory.heading) + 10]:
            text = f"{truncate(memory.heading, _HEADING[detail])}: {body}"
        elif memory.thread and memory.author and not memory.text.startswith(memory.author):
            text = f"{truncate(memory.author, 40)}: {body}"
        else:
            text = body
        return text, whole and "…" not in text, cut_short and entry.section == "related"

    def _body(self, memory: Memory, entry: PackEntry, detail: Detail) -> str:
        size, text = _BODY[detail], memory.text
        if memory.kind != "decision":
            return self._excerpt(text, size, entry)
        if document_of(memory):  # a record ends with links, and with what the item says in its own way
            text = _REFERENCES.split(text.rpartition(STATUS_MARK)[0] or text)[0]
        if not (matched := self._excerpt(text, size, entry)).startswith("…"):
            return matched
        # The part that matched may be an option that was turned down. The start says what was decided.
        start, matched = truncate(unwrapped(text[:size]), size // 2), self._excerpt(text, size // 2, entry)
        return f"{start.removesuffix('…')} {matched}" if detail else truncate(text, size)

    def _warnings(self, memory: Memory, entry: PackEntry, detail: Detail, present: Container[str]) -> str:
        """Says what a memory replaced, and why it may not hold."""
        if entry.elsewhere:
            return ""
        text = ""
        if self._reader.targets("supersedes", memory.id):
            text += self._replaces(memory, detail, entry.matched) + self._built_on(memory, detail)
        if rivals := rivals_of(self._ranking, memory):
            named = self._named([rival.id for rival in rivals[: _NAMED[min(detail, GIST)]]], entry, present)
            age = "(older), which" if self.recency(memory) > self.recency(rivals[0]) else "(newer), so this"
            text += f" ⚠ may conflict with {named} {age} may have changed"
        if memory.file_hashes:
            root = file_refs.root_of(self._reader, memory.project, self._root if memory.project == self._home else None)
            changes = [
                f"{truncate(path, 120)} {_CHANGES[how]}" for path, how in file_refs.changed_files(memory, root).items()
            ]
            text += f" ⚠ {', '.join(changes[:3])}" if changes else ""
        if self._any_question and (challenge := views.challenge_of(self._reader, memory.id)):
            text += f" ⚠ challenged, and under review: {truncate(challenge.reason, _ASIDE[detail])}"
        return text

    def _named(self, ids: list[str], entry: PackEntry, present: Container[str]) -> str:
        entry.refers = True
        return ", ".join(
            self._id(other) + ("" if other.id in present else f' "{truncate(other.text, _QUOTE_SIZE)}"')
            for other in map(self._reader.memory, ids)
        )

    def _event(self, event: Event, entry: PackEntry, detail: Detail, present: Container[str]) -> str:
        if entry.section == "rejected":
            reason = abandonment_reason(self._reader, event)
            because = f" ✗ {excerpt(reason.text, _BODY[detail], self._ranking.term_weights)}" if reason else ""
            return truncate(event.title, _HEADING[detail]) + because
        if event is self._task:
            return f"{entry.role}: {self._asked(event, entry, detail, present)}"
        text = self._described(event, entry, detail)
        return f"{entry.role}: {text}" if entry.role else text

    def _described(self, event: Event, entry: PackEntry, detail: Detail) -> str:
        text = truncate(event.title, _HEADING[max(detail, GIST)])
        if detail and event.description and not (event is self._task and entry.node is not event):
            size = _BODY[detail] // (3 - detail) if entry.node is event else _BODY[GIST] // 2
            text += f" — {self._excerpt(event.description, size, entry)}"
        return text

    def _asked(self, event: Event, entry: PackEntry, detail: Detail, present: Container[str]) -> str:
        text = truncate(event.title, _HEADING[min(detail + 1, FULL)])
        if event.status == "doing" and event.agent:
            text += f" (held by {truncate(event.agent, 40)})"
        if detail and event.description:
            text += f" — {truncate(event.description, _BODY[detail])}"
        if detail and event.acceptance:
            text += f" | Done when: {truncate('; '.join(event.acceptance), 2 * _BODY[detail])}"
        if detail and event.reopened_because:
            text += f" | Reopened because: {truncate(event.reopened_because, _BODY[detail])}"
        if event.failure and event.open:
            text += f" | The last attempt failed: {_ends(event.failure, _FAILURE[detail])}"
        if deferred := views.deferral_of(self._reader, event):
            text += " ⚠ deferred" + (f" until {deferred.until.date()}" if deferred.until else "")
            text += f": {truncate(deferred.reason, _BODY[detail])}" if deferred.reason else ""
        if challenge := views.held_for(self._reader, event):
            text += f" ⚠ held until a person has reviewed {self._named([challenge.decision], entry, present)}"
        elif event.question and self._reader.has_open_question(event):
            text += f" ⚠ waits for a person: {truncate(event.question.text, _BODY[detail])}"
        if self._stale is None:
            self._stale = staleness.superseded_basis(self._reader, event)
        if self._stale:
            newest = dict.fromkeys(new.id for old in self._stale if (new := self._reader.newest(old.id)))
            text += " ⚠ built on a superseded decision"
            text += (
                f"; now see {self._named(list(newest)[: _NAMED[detail]], entry, present)}" if newest and detail else ""
            )
        return text

    def _excerpt(self, text: str, size: int, entry: PackEntry) -> str:
        """Takes the part of a long hit that matched, and the start of anything else, where a decision is stated."""
        hit, index = entry.why, self._ranking.index
        if len(text) * 3 <= size or (len(text) <= size and text.isascii()) or isinstance(hit, str):
            return truncate(unwrapped(text[: size + 1]) if len(text) > size else text, size)
        passage = 0
        if index.ids[hit.slot] == hit.node.id:
            passage = index.passages.best_row(hit.slot, self._ranking.matches) - index.passages.rows(hit.slot).start
        return excerpt(text, size, self._ranking.term_weights, passage)

    def _replaces(self, memory: Memory, detail: Detail, matched: str | None) -> str:
        """Names the versions that a memory replaced, always including the one that the query matched."""
        edges = filter(None, map(self._reader.supersession, self._reader.walks.older(memory.id)))
        older = [edge.target for edge in edges if self._reader.node(edge.target) and not is_side_effect(edge)]
        named = older[: _NAMED[detail]]
        if matched in older and matched not in named:
            named[-1] = str(matched)
        clauses = []
        for old in views.replaced_versions(self._reader, named):
            event = self._reader.memory(old.id).event
            by_other_work = memory.event not in (None, event) and memory.role != "answer"
            what = self._reader.event(event).title if event and by_other_work else old.text
            if memory.heading and (heading := self._reader.memory(old.id).heading) not in ("", memory.heading):
                what = heading
            because = f" because {truncate(old.reason, _ASIDE[detail])}" if old.reason else ""
            clauses.append(f'replaces "{truncate(what, _ASIDE[min(detail, GIST)])}"{because}')
        if len(older) > len(named):
            clauses.append(f"{len(older) - len(named)} more replaced")
        return f" ({'; '.join(clauses)})" if clauses else ""

    def _built_on(self, memory: Memory, detail: Detail) -> str:
        events = staleness.events_built_on(self._reader, memory) if detail else []
        named = [f"{self._id(e)} {truncate(e.title, _ASIDE[1])} ({e.status})" for e in events[: _NAMED[detail]]]
        if len(events) > len(named):
            named.append(f"{len(events) - len(named)} more")
        return f" ⚠ built on the superseded one: {', '.join(named)}" if named else ""


def _in_label(name: str) -> str:
    """Shortens a name for an item's label, which a closing bracket in it would end."""
    return truncate(name, 40).replace("]", ")")


def _ends(text: str, size: int) -> str:
    """Keeps a failure's summary, which names what failed and its error, and the end of its log."""
    if not (whole := truncate(text, size)).endswith("…"):
        return whole
    head = truncate(failures.summary(text), 2 * size // 3).removesuffix("…")
    tail = truncate(text[::-1], max(size - len(head), size // 3)).removesuffix("…")[::-1]
    return f"{head}… {tail}"


def _prose(text: str, size: int) -> str:
    """Cuts a commit's reason, after a whole sentence where there is one."""
    cut = without_markup(truncate(unwrapped(text), size))
    return f"{whole[0]}…" if cut.endswith("…") and (whole := _SENTENCES.match(cut)) else cut


def _place(passage: Memory, document: str, detail: Detail) -> str:
    """Says where a passage stands: under which two headings, leaving out one that only repeats the file's name."""
    *above, heading = passage.heading.split(" > ")
    heading = truncate(heading, _HEADING[detail])
    if above and not set(terms(above[-1])) <= set(terms(document_of(passage))):
        heading = f"{truncate(above[-1], _HEADING[TITLE])} > {heading}"
    section = f"§ {heading}" if heading else ""
    return f"{truncate(document, _PATH_SIZE)} {section}".strip()
