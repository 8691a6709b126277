"""Turns an executor's feedback into changes to the plan, or into a failed attempt with its reason."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from treering.errors import Conflict, InvalidInput, NotFound, TreeringError
from treering.graph import lookup, rules
from treering.graph.chain import abandonment_reason, current_results
from treering.graph.commits import check_editable
from treering.graph.model import Event, Memory, Question
from treering.graph.reader import Reader
from treering.graph.state import text_key
from treering.graph.transaction import Transaction
from treering.graph.write_scope import in_project_of
from treering.service.memories.auto_link import AutoLinker
from treering.service.planning import leases, transitions
from treering.service.planning.duplicates import DuplicateEvents
from treering.service.planning.events import Events
from treering.service.planning.feedback_events import FeedbackEvents
from treering.service.planning.leases import Leases
from treering.service.planning.runs import RunReports
from treering.service.schemas import executor_feedback
from treering.service.schemas.events import Completion
from treering.service.schemas.executor_feedback import Feedback
from treering.service.schemas.runs import FeedbackCheck, FeedbackCheckResult, FeedbackReport, Verdict
from treering.service.store.store import Store
from treering.service.text import failures
from treering.service.text.sanitize import clean

_FAILURE_CHARS = 4_000


@dataclass(frozen=True)
class FeedbackHandler:
    """The use cases that take an executor's feedback."""

    store: Store
    linker: AutoLinker
    events: Events
    duplicates: DuplicateEvents
    leases: Leases
    reports: RunReports

    def submit(self, name: str, report: FeedbackReport) -> Verdict:
        """Applies the feedback whole, or else counts a failed attempt and returns the reason."""
        feedback, reason = _read(report.feedback)
        self.leases.expire()
        if feedback and (planned := [*feedback.into, *feedback.events]):
            with self.store.read() as reader:
                project = lookup.event(reader, name, report.project).project
            self.duplicates.prepare((project, each.title) for each in planned)
        with in_project_of(name, report.project, "event"), self.store.transaction("feedback", report.agent) as tx:
            event = lookup.event(tx.reader, name, report.project)
            _check_entitled(tx.reader, event, report)
            tx.author = report.agent or event.agent or tx.author
            created: list[str] = []
            if feedback:
                created, reason = _try(self.duplicates, tx, event, feedback, report.max_new_events)
            applied = None if reason else feedback
            if applied and applied.result == "failed":
                reason = applied.reason or "The executor gave no reason."
            if reason:
                reason = _count_attempt(tx, event, reason, report.max_attempts)
            summary = failures.summary(reason) or (_summary(applied) if applied else "")
            tx.on_commit.append(partial(self.reports.add, event, applied.result if applied else "refused", summary))
            written = tx.written_ids()
            lessons = [
                memory.id for memory in map(tx.reader.find_memory, written) if memory and memory.role == "lesson"
            ]
        self.linker.index_and_link(lessons)
        view = self.events.reply_to_write(event.id, *written)
        return Verdict(event=view, accepted=not reason, reason=reason, created=created)

    def check(self, request: FeedbackCheck) -> FeedbackCheckResult:
        """Says why the feedback would be refused, and changes nothing."""
        feedback, problem = _read(request.feedback)
        if feedback and request.event:
            with in_project_of(request.event, request.project, "event"), self.store.transaction("check") as tx:
                event = lookup.event(tx.reader, request.event, request.project)
                _, problem = _try(self.duplicates, tx, event, feedback, request.max_new_events)
                tx.roll_back()
        return FeedbackCheckResult(problem=problem)


def _read(given: object) -> tuple[Feedback | None, str]:
    try:
        return executor_feedback.parse_feedback(given), ""
    except InvalidInput as error:
        return None, clean(str(error))


def _check_entitled(reader: Reader, event: Event, report: FeedbackReport) -> None:
    if report.lease:
        leases.check_held(event, report.lease)
        return
    transitions.check_reportable(event, report.agent)
    if reader.has_open_question(event):
        raise Conflict(f"{event.id} waits for a person.", "Answer its question first: see `treering inbox`.")


def _count_attempt(tx: Transaction, event: Event, reason: str, limit: int) -> str:
    if len(reason) > _FAILURE_CHARS:  # a check's output says what ran at its start, and what failed at its end
        reason = f"{reason[: _FAILURE_CHARS // 4]}\n…\n{reason[-3 * _FAILURE_CHARS // 4 :]}"
    attempts = event.attempts + 1
    tx.event(event.id, status="todo", agent=None, attempts=attempts, failure=reason)
    if attempts >= limit:
        text = f"How should this go on? {attempts} {'attempt has' if attempts == 1 else 'attempts have'} failed."
        tx.event(event.id, question=Question("attempts", text, tx.at))
    return reason


def _try(
    duplicates: DuplicateEvents, tx: Transaction, event: Event, feedback: Feedback, room: int
) -> tuple[list[str], str]:
    """Applies feedback, and returns the new events' ids, or else why it was rolled back."""
    try:
        return _apply(duplicates, tx, event, feedback, room), ""
    except TreeringError as error:
        tx.roll_back()
        # The fix of a look-up or a cycle is advice for a person at a terminal.
        return [], clean(error.cause if isinstance(error, NotFound | Conflict) else str(error))


def _apply(duplicates: DuplicateEvents, tx: Transaction, event: Event, feedback: Feedback, room: int) -> list[str]:
    reader, result = tx.reader, feedback.result
    new_events = FeedbackEvents(duplicates, tx, event, room)
    tx.event(event.id, status="todo", agent=None)
    if result == "split":
        new_events.split(feedback.into)
    parent = reader.parent(event.id)
    others = new_events.add(feedback.events, reader.event(parent) if parent else None)
    new_events.join()
    known = {text_key(memory.text) for memory in current_results(reader, event.id, "lesson")}
    for key, lesson in {text_key(lesson): lesson for lesson in feedback.lessons}.items():
        if key not in known:
            transitions.produce(tx, event, "lesson", lesson)

    if result == "done":
        _complete(tx, event, feedback, [other for other in others if other.id in new_events.created])
    elif result == "blocked":
        _wait(tx, event, others + [lookup.event(reader, name, event.project) for name in feedback.depends_on])
    elif result == "abandon":
        transitions.record_abandonment(tx, event, feedback.reason)
    elif result == "challenge":
        decision = _decision(reader, event, str(feedback.decision))
        tx.event(event.id, question=Question("review", feedback.reason, tx.at, decision.id))
    elif result == "question":
        tx.event(event.id, question=Question("question", feedback.question, tx.at))
    if result in ("done", "abandon"):
        tx.event(event.id, agent=event.agent or tx.author)
    return new_events.created


def _complete(tx: Transaction, event: Event, feedback: Feedback, follow_ups: list[Event]) -> None:
    if text_key(feedback.outcome) == text_key(event.title):
        raise InvalidInput("The outcome only repeats the title.", "Say what was chosen, and why.")
    for other in follow_ups:
        rules.add_dependency(tx, other, event)
    given = {name: getattr(feedback, name) for name in ("outcome", "constraints", "rejected")}
    transitions.record_completion(tx, event, Completion.model_construct(**given))


def _wait(tx: Transaction, event: Event, others: list[Event]) -> None:
    if not any(other.open for other in others):
        reason = abandonment_reason(tx.reader, others[0])
        why = f" (see {reason.id})" if reason else ""
        raise InvalidInput(
            f"There is nothing to wait for: {others[0].id} is already {others[0].status}{why}.",
            "Do the work, or ask a `question`.",
        )
    for other in others:
        rules.add_dependency(tx, event, other)


def _decision(reader: Reader, event: Event, name: str) -> Memory:
    named = lookup.resolve(reader, name, event.project, partial=True)
    decision = reader.result(named) if isinstance(named, Event) else named
    if decision is None or named.project != event.project:
        raise InvalidInput(f"{named.id} holds no decision of this project.", "Give the id of one in the pack.")
    check_editable(decision)
    if not reader.is_current(decision.id):
        newest = reader.newest(decision.id)
        raise InvalidInput(f"{decision.id} no longer holds.", f"Build on {newest.id} instead." if newest else "")
    return decision


def _summary(feedback: Feedback) -> str:
    named = [each.title for each in (*feedback.into, *feedback.events)] + feedback.depends_on
    own = {"done": feedback.outcome, "question": feedback.question, "split": "", "blocked": ""}
    return own.get(feedback.result, feedback.reason) or "; ".join(named)
