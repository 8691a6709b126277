"""The feedback that an executor gives: its published schema, and the other spellings that are understood."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from treering.errors import InvalidInput
from treering.service.base import limits
from treering.service.schemas.events import Rejection
from treering.service.schemas.fields import Many, Prose, QuotedProse, Texts, Title, Titles, Urgency, describe
from treering.service.text.empty_outcomes import is_empty_outcome

Result = Literal["done", "split", "blocked", "abandon", "challenge", "question", "failed"]

_RESULTS: dict[Result, str] = {
    "done": "complete completed success succeeded finished ok 完成",
    "split": "decompose decomposed subtasks 拆分",
    "blocked": "block wait waiting depends depends_on dependency dependencies new_events new_dependencies add 阻塞",
    "abandon": "abandoned give_up wontfix cancelled canceled 放弃",
    "challenge": "challenged assumption_failed failed_assumption upstream_failed upstream_assumption_failed 质疑",
    "question": "ask needs_person needs_a_person needs_human need_human needs_input needs_help human escalate 提问",
    "failed": "fail failure error 失败",
}
_RESULT_OF = {word: result for result, words in _RESULTS.items() for word in (result, *words.split())}
_FIELDS = {
    "result": "status type kind action",
    "outcome": "summary",
    "constraints": "constraint",
    "rejected": "rejected_options alternatives",
    "lessons": "lesson lessons_learned",
    "into": "parts subtasks children sub_events",
    "events": "new_events follow_ups followups tasks",
    "depends_on": "dependencies new_dependencies blocked_by after",
    "reason": "why error message",
    "decision": "assumption upstream decision_id challenged",
    "question": "questions",
}
_PLANNED = {"title": "name task", "acceptance": "acceptance_criteria criteria", "depends_on": _FIELDS["depends_on"]}
_REJECTED = {"option": "name title alternative", "reason": "why because"}
_REQUIRED: dict[Result, tuple[str, ...]] = {
    "done": ("outcome",),
    "split": ("into",),
    "abandon": ("reason",),
    "challenge": ("decision", "reason"),
    "question": ("question",),
}
# Where a result's own field is missing, what an executor put in its place.
_STAND_INS: dict[Result, tuple[str, str]] = {
    "done": ("outcome", "decision"),
    "split": ("into", "events"),
    "abandon": ("reason", "outcome"),
    "challenge": ("reason", "outcome"),
    "question": ("question", "reason"),
    "failed": ("reason", "outcome"),
}


def _word(text: str) -> str:
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", text[:100].strip()).lower()


def _respelt(given: dict[Any, Any], names: dict[str, str]) -> dict[str, Any]:
    """Null and empty values go, since a model that must fill a schema gives them for what does not apply."""
    found = {_word(str(name)): value for name, value in given.items() if value not in (None, "", [])}
    for name, others in names.items():
        if other := next((word for word in (name, *others.split()) if word in found), None):
            found[name] = found.pop(other)
    return found


def _planned(given: object) -> object:
    if isinstance(given, str):
        return {"title": given}
    return _respelt(given, _PLANNED) if isinstance(given, dict) else given


def _rejected(given: object) -> object:
    if isinstance(given, dict):
        return {name: value for name, value in _respelt(given, _REJECTED).items() if name in _REJECTED}
    return {"option": given}


class _Lenient(BaseModel):
    # A stray field is not worth another attempt, and `certainty` or a rule's priority is not an executor's to set.
    model_config = ConfigDict(extra="ignore", use_attribute_docstrings=True)


class Planned(_Lenient):
    """A new event."""

    title: Title
    description: Prose = ""
    acceptance: Texts = []
    depends_on: Titles = []
    """Ids or titles of events, which may be others in this feedback."""
    priority: Urgency | None = None
    """0 is the most urgent, 4 the least. By default that of the reporting event."""


_Planned = Annotated[Planned, BeforeValidator(_planned, json_schema_input_type=str | Planned)]
_Rejected = Annotated[Rejection, BeforeValidator(_rejected, json_schema_input_type=str | Rejection)]


class Feedback(_Lenient):
    """What became of an event."""

    result: Result
    outcome: Prose = ""
    """done: what was chosen, and why."""
    constraints: Texts = []
    """done: what later work must respect."""
    rejected: Annotated[list[_Rejected], Field(max_length=limits.LIST_ITEMS), Many] = []
    """done: the options that were turned down, each with its reason."""
    lessons: Texts = []
    """What was learnt that holds beyond this event."""
    into: Annotated[list[_Planned], Field(max_length=limits.LIST_ITEMS), Many] = []
    """split: the parts. The event finishes with the last of them."""
    events: Annotated[list[_Planned], Field(max_length=limits.LIST_ITEMS), Many] = []
    """New events. With blocked, this event waits for them."""
    depends_on: Titles = []
    """blocked: ids or titles of existing events that must finish first."""
    decision: Title | None = None
    """challenge: the id of the decision that does not hold, or the id or title of the event that made it."""
    reason: QuotedProse = ""
    """abandon, challenge, failed: why."""
    question: QuotedProse = ""
    """question: what a person must decide or provide."""


def feedback_schema() -> dict[str, Any]:
    """Returns the JSON Schema that is published for executors."""
    conditions = [
        {"if": {"properties": {"result": {"const": result}}}, "then": {"required": list(names)}}
        for result, names in _REQUIRED.items()
    ]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Feedback.model_json_schema() | {"allOf": conditions}


def parse_feedback(given: object) -> Feedback:
    """Reads feedback in any spelling that is understood. An error tells the next attempt what to do differently."""
    results = f"`result` is one of {', '.join(get_args(Result))}."
    if not isinstance(given, dict):
        raise InvalidInput("The feedback is not a JSON object.", f"End with one whose {results}")
    fields = _respelt(given, _FIELDS)
    said = fields.get("result", "done" if "outcome" in fields else None)
    result = _RESULT_OF.get(_word(said)) if isinstance(said, str) else None
    if result is None:
        raise InvalidInput("The feedback names no known result.", results)
    if result in _STAND_INS:
        own, other = _STAND_INS[result]
        if own not in fields and other in fields:
            fields[own] = fields.pop(other)
    if isinstance(asked := fields.get("question"), list) and all(isinstance(each, str) for each in asked):
        fields["question"] = "\n".join(asked)
    if result != "challenge":
        fields.pop("decision", None)
    try:
        feedback = Feedback.model_validate(fields | {"result": result})
    except ValidationError as error:
        raise InvalidInput(f"The feedback does not fit the schema: {describe(error.errors())}.") from None
    if result == "done" and (not feedback.outcome or is_empty_outcome(feedback.outcome)):
        raise InvalidInput(f'The outcome "{feedback.outcome[:60]}" says nothing.', "Say what was chosen, and why.")
    if missing := [name for name in _REQUIRED.get(result, ()) if not getattr(feedback, name)]:
        raise InvalidInput(f"The feedback `{result}` needs `{missing[0]}`.")
    if result == "blocked" and not (feedback.events or feedback.depends_on):
        if not feedback.question:
            raise InvalidInput("The feedback `blocked` needs `events` or `depends_on`.", "Or ask a `question`.")
        feedback.result = "question"
    return feedback
