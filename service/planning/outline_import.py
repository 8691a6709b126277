"""Turns an outline into events, all or none. The same outline again changes nothing."""

from __future__ import annotations

import re
from collections import Counter

from pydantic import ValidationError

from treering.errors import Conflict, InvalidInput, NotFound
from treering.graph import lookup, rules
from treering.graph.chain import abandonment_reason
from treering.graph.model import Event
from treering.graph.transaction import Transaction
from treering.graph.write_scope import in_projects
from treering.service.planning import outline_parser, transitions
from treering.service.planning.duplicates import DuplicateEvents
from treering.service.planning.event_writes import add_event, enrich
from treering.service.planning.outline_parser import OutlineStep
from treering.service.planning.title_match import title_keys
from treering.service.schemas.events import Part
from treering.service.schemas.fields import describe
from treering.service.schemas.plan import PlannedStep, PlanReport, PlanRequest
from treering.service.store.indexer import Indexer
from treering.service.store.store import Store
from treering.service.text.conflict_markers import refuse_conflict_markers
from treering.service.text.sanitize import clean

_TICKED = "Done; no outcome was recorded."
_SEPARATOR = re.compile("[,;，；、]")
_STEP_NUMBER = re.compile(r"(?:step |phase |#)?(\d{1,4})\.?", re.IGNORECASE)
_NOTHING = ("none", "nothing", "n/a", "-", "无")


def import_outline(store: Store, indexer: Indexer, duplicates: DuplicateEvents, request: PlanRequest) -> PlanReport:
    """Creates, updates and finishes the events that a Markdown outline describes."""
    refuse_conflict_markers(request.text, "The outline")
    # Cleaning strips the start of a text, which line numbers and indentation depend on.
    lead = request.text.removesuffix(request.text.lstrip())
    parts = {step: _part(step) for step in outline_parser.parse_outline(lead + clean(request.text))}
    duplicates.prepare(((request.project, part.title) for part in parts.values()), done=True)
    with in_projects(request.project), store.transaction("plan") as tx:
        plan = _Plan(tx, request, parts)
        plan.place(duplicates)
        plan.order()
        plan.tick()
        report = plan.report()
        touched = tx.written_ids()
        if request.dry_run:
            tx.roll_back()
    report.warnings += indexer.index_now(touched)
    return report


def _part(step: OutlineStep) -> Part:
    try:
        return Part(title=step.title, description="\n".join(step.notes), acceptance=step.acceptance)
    except ValidationError as error:
        raise InvalidInput(f"Line {step.line}: {describe(error.errors())}.", "Correct the outline.") from None


class _Plan:
    """One outline, as it is written into one transaction."""

    def __init__(self, tx: Transaction, request: PlanRequest, parts: dict[OutlineStep, Part]) -> None:
        self._tx, self._request, self._parts = tx, request, parts
        self._ids: dict[OutlineStep, str] = {}
        self._new: set[OutlineStep] = set()
        self._warnings: list[str] = []
        self._by_title: dict[str, list[OutlineStep]] = {}
        for step, part in parts.items():
            self._by_title.setdefault(title_keys(part.title).letters, []).append(step)

    def place(self, duplicates: DuplicateEvents) -> None:
        """Matches each step to the event of that title under the same parent, of any status, or creates one."""
        tx, project = self._tx, self._request.project
        root = lookup.event(tx.reader, self._request.parent, project) if self._request.parent else None
        wholes = {step.parent for step in self._parts}
        taken: set[str] = set()
        for step, part in self._parts.items():
            parent = self._event(step.parent) if step.parent else root
            found = duplicates.with_same_title(tx.reader, project, part.title, parent.id if parent else None)
            free = (event for event in reversed(found) if event.id not in taken)
            if known := min(free, key=lambda event: event.status == "abandoned", default=None):
                event = enrich(tx, known, part)
            else:
                if parent and not parent.open:
                    self._warnings.append(f"Line {step.line} is new, but is part of work that is {parent.status}.")
                event = add_event(tx, part, project, parent)
                # With criteria of its own, a whole still has to be checked after its last part.
                tx.event(event.id, split=step in wholes and not part.acceptance)
                self._new.add(step)
            self._ids[step] = event.id
            taken.add(event.id)

    def order(self) -> None:
        """Adds the dependencies that the numbering and the `after:` lines give."""
        for step in (step for step in self._parts if self._event(step).open):
            try:
                before = [self._event(step.previous)] if step.previous else []
                for other in before + [event for text in step.after for event in self._named(step, text)]:
                    rules.add_dependency(self._tx, self._event(step), other)
            except (Conflict, NotFound) as error:
                fix = error.fix if isinstance(error, Conflict) else "After `after:`, give a step's title or number."
                raise type(error)(f"Line {step.line}: {error.cause}", fix) from None

    def tick(self) -> None:
        """Finishes the ticked steps, and the split events whose parts are all finished."""
        reader = self._tx.reader
        for step in reversed(self._parts):
            event = self._event(step)
            if not event.open:
                continue
            done = [part for part in reader.sources("part_of", event.id) if reader.event(part).status == "done"]
            if rules.open_parts(reader, event.id):
                self._warnings += [f"Line {step.line} is ticked, but stays open for its parts."] if step.ticked else []
            elif event.split and done:
                outcome = f"Done through its parts: {', '.join(done)}."
                transitions.finish(self._tx, event, "done", outcome, source=transitions.FROM_PARTS)
            elif step.ticked and event.status == "doing":
                self._warnings.append(f"Line {step.line} is ticked, but stays open: {event.agent} holds it.")
            elif step.ticked:
                transitions.finish(self._tx, event, "done", _TICKED)

    def report(self) -> PlanReport:
        """Returns what became of each step."""
        reader, dry_run = self._tx.reader, self._request.dry_run
        changed = {op.get("id") or op["source"] for op in self._tx.ops}
        shown = []
        for step in self._parts:
            event, new = self._event(step), step in self._new
            reason = abandonment_reason(reader, event)
            shown.append(
                PlannedStep(
                    id=None if new and dry_run else event.id,
                    title=event.title,
                    line=step.line,
                    depth=step.depth,
                    status=event.status,
                    change="new" if new else "updated" if event.id in changed else "unchanged",
                    acceptance=list(event.acceptance),
                    after=[reader.event(other).title for other in reader.targets("depends_on", event.id)],
                    reason=reason.text if reason else None,
                )
            )
        counts = Counter(step.change for step in shown)
        return PlanReport(
            steps=shown,
            created=counts["new"],
            updated=counts["updated"],
            unchanged=counts["unchanged"],
            applied=not dry_run,
            warnings=self._warnings,
        )

    def _named(self, step: OutlineStep, text: str) -> list[Event]:
        """A title may hold commas, so the whole text is tried before its pieces."""
        if text.casefold().rstrip(".。") in _NOTHING:
            return []
        whole = self._steps_called(step, text) or lookup.find_exact(
            self._tx.reader, text, self._request.project, "event"
        )
        names = [text] if whole else _SEPARATOR.split(text)
        return [self._one(step, name.strip().strip('"“”`')) for name in names if name.strip()]

    def _one(self, step: OutlineStep, name: str) -> Event:
        found = self._steps_called(step, name)
        if len(found) > 1:
            lines = ", ".join(str(other.line) for other in found[:8])
            raise Conflict(f"{name[:80]!r} could mean the steps on lines {lines}.", "Give them different titles.")
        return self._event(found[0]) if found else lookup.event(self._tx.reader, name, self._request.project)

    def _steps_called(self, step: OutlineStep, name: str) -> list[OutlineStep]:
        """Finds steps by title, or else by number, preferring the siblings of `step`."""
        found = self._by_title.get(title_keys(name).letters, []) if name else []
        if not found and (number := _STEP_NUMBER.fullmatch(name)):
            found = [other for other in self._parts if other.number == number[1]]
        found = [other for other in found if other is not step]
        return [other for other in found if other.parent is step.parent] or found

    def _event(self, step: OutlineStep) -> Event:
        return self._tx.reader.event(self._ids[step])
