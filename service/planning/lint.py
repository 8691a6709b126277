"""Finds the faults in a plan, and fixes those that need no judgement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from treering.graph import rules, staleness
from treering.graph.model import Event
from treering.graph.reader import Reader
from treering.service.memories import views
from treering.service.planning import redundant_edges
from treering.service.planning.duplicates import DuplicateEvents
from treering.service.planning.title_match import title_keys
from treering.service.schemas.plan import RULES, LintFinding, LintQuery, LintReport, Rule
from treering.service.store.store import Store
from treering.service.text import empty_outcomes

_FIXABLE: tuple[Rule, ...] = ("redundant-edge", "stale-claim")
_COMPARED = 20
# The event, what is wrong with it, and the id that the message names.
Fault = tuple[Event, str, str | None]


@dataclass(frozen=True)
class Linter:
    """The use cases that check and fix a plan."""

    store: Store
    duplicates: DuplicateEvents

    def check(self, query: LintQuery) -> LintReport:
        """Returns the findings of the chosen rules."""
        lint = _Lint(self.store, self.duplicates, query)
        with self.store.snapshot() as reader:
            findings = [finding for rule in lint.chosen for finding in lint.findings(reader, rule)]
        return LintReport(findings=findings, counts=Counter(finding.rule for finding in findings))

    def fix(self, query: LintQuery) -> LintReport:
        """Removes redundant edges and releases stale claims. Returns what is left, and what was fixed."""
        lint = _Lint(
            self.store, self.duplicates, query.model_copy(update={"skip": [*query.skip, *(set(RULES) - set(_FIXABLE))]})
        )
        with self.store.transaction("lint") as tx:
            fixed = [finding for rule in lint.chosen for finding in lint.findings(tx.reader, rule)]
            for finding in fixed:
                if finding.other:
                    tx.unlink("depends_on", finding.event.id, finding.other)
                else:
                    tx.event(finding.event.id, status="todo", agent=None)
        return self.check(query).model_copy(update={"fixed": fixed})


class _Lint:
    """Does the slow reading and encoding when it is made, so that `findings` can run under the store's lock."""

    def __init__(self, store: Store, duplicates: DuplicateEvents, query: LintQuery) -> None:
        self._store, self._duplicates, self._query = store, duplicates, query
        self.chosen = [rule for rule in RULES if rule in (query.only or RULES) and rule not in query.skip]
        with store.snapshot() as reader:
            events = reader.open_events(query.project)
            # A lease ends by itself, and its renewals are not written down.
            self._claims = {event.id: event for event in events if event.status == "doing" and not event.lease}
            claimed = {member for key in self._claims for member in (key, *reader.descendants(key))}
        self._written = self._last_written(claimed) if "stale-claim" in self.chosen else {}
        if "duplicate" in self.chosen:
            self._duplicates.prepare((event.project, event.title) for event in events)

    def findings(self, reader: Reader, rule: Rule) -> list[LintFinding]:
        """Returns what one rule finds."""
        finders: dict[Rule, Callable[[Reader, list[Event]], Iterator[Fault]]] = {
            "empty-outcome": self._empty_outcomes,
            "no-acceptance": self._without_acceptance,
            "orphan": self._orphans,
            "duplicate": self._duplicate_events,
            "redundant-edge": self._redundant_edges,
            "stale-claim": self._stale_claims,
            "superseded-basis": self._on_superseded,
        }
        return [
            LintFinding(
                rule=rule, event=views.event_brief(reader, e), message=said, other=other, fixable=rule in _FIXABLE
            )
            for e, said, other in finders[rule](reader, reader.events_in(self._query.project))
        ]

    def _empty_outcomes(self, reader: Reader, events: list[Event]) -> Iterator[Fault]:
        for event in events:
            if (result := reader.result(event)) and empty_outcomes.is_empty_outcome(result.text):
                what = "outcome" if event.status == "done" else "reason"
                yield event, f'Its {what} {result.id} says only "{_gist(result.text)}".', result.id

    def _without_acceptance(self, reader: Reader, events: list[Event]) -> Iterator[Fault]:
        for event in events:
            if event.open and not event.acceptance and not rules.open_parts(reader, event.id):
                yield event, "Nothing says when it is done.", None

    def _orphans(self, reader: Reader, events: list[Event]) -> Iterator[Fault]:
        sizes = Counter(event.project for event in events)
        for event in (event for event in events if event.open):
            parent = reader.parent(event.id)
            if parent and not reader.event(parent).open:
                yield event, f"It is open, but its parent {parent} is {reader.event(parent).status}.", parent
            elif sizes[event.project] > 1 and not _has_edges(reader, event):
                yield event, "It has no parent, part, dependency or dependant.", None

    def _duplicate_events(self, reader: Reader, events: list[Event]) -> Iterator[Fault]:
        earlier: dict[tuple[str, str | None, int], list[Event]] = {}
        for event in sorted((e for e in events if e.status != "done"), key=lambda e: (e.open, e.created_at)):
            groups = [
                earlier.setdefault((event.project, reader.parent(event.id), key), [])
                for key in title_keys(event.title).keys
            ]
            for other in (other for group in groups for other in group[:_COMPARED] if event.open):
                ordered = other.id in (*reader.targets("depends_on", event.id), *reader.sources("depends_on", event.id))
                if not ordered and self._duplicates.alike(other, event.title, event.description):
                    standing = "" if other.open else ", which was abandoned"
                    yield event, f'It repeats {other.id} "{_gist(other.title)}"{standing}.', other.id
                    break
            for group in groups:
                group.append(event)

    def _redundant_edges(self, reader: Reader, events: list[Event]) -> Iterator[Fault]:
        for event, other, way in redundant_edges.redundant_dependencies(reader, events):
            yield event, f'It already waits for {other.id} "{_gist(other.title)}" through {way.id}.', other.id

    def _stale_claims(self, reader: Reader, events: list[Event]) -> Iterator[Fault]:
        limit = self._store.clock() - timedelta(hours=self._query.stale_hours)
        # An event that has changed since the journal was read is not stale.
        for event in (event for event in events if self._claims.get(event.id) == event):
            family = (event.id, *reader.descendants(event.id))
            last = max(self._written.get(member, event.created_at) for member in family)
            if last <= limit:
                yield event, f"{event.agent or 'Someone'} holds it, with no news since {last:%Y-%m-%d %H:%M} UTC.", None

    def _on_superseded(self, reader: Reader, events: list[Event]) -> Iterator[Fault]:
        found = {}
        for newer, older in reader.pairs("supersedes"):
            memory = reader.memory(older)
            # `built_on` covers the versions before the one that it is given.
            if not reader.supersession(newer) and self._query.project in (None, memory.project):
                for event in staleness.events_built_on(reader, memory):
                    found[event.id] = f'It rests on {older} "{_gist(memory.text)}", superseded by {newer}.', older
        return ((event, *found[event.id]) for event in events if event.id in found)

    def _last_written(self, event_ids: set[str]) -> dict[str, datetime]:
        times: dict[str, str] = {}
        for event_id in event_ids:
            for entry in self._store.history(event_id):
                about = (op["target"] for op in entry["ops"] if op.get("relation") == "about")
                if event_id in (*about, *(op.get("id") for op in entry["ops"])):
                    times[event_id] = entry["at"]
        return {node: datetime.fromisoformat(at).astimezone(UTC) for node, at in times.items()}


def _has_edges(reader: Reader, event: Event) -> bool:
    ends = reader.targets, reader.sources
    return any(end("depends_on", event.id) or end("part_of", event.id) for end in ends)


def _gist(text: str) -> str:
    line = " ".join(text[:200].split())
    return line if len(line) <= 60 else f"{line[:57]}..."
