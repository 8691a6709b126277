"""Says what the records of the beads tracker mean as tasks."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, model_validator

from treering.graph.model import Deferral
from treering.service.features.importers.task_merge import Task
from treering.service.schemas.fields import Lower, Name, Names, QuotedProse, Time, Title
from treering.service.text.sanitize import clean

# These, and what `_deferral` tests, are what `bd ready` leaves out.
_ACTIVE = ("open", "in_progress", "hooked")
_NO_WORK_TYPES = ("gate", "molecule", "message", "merge-request", "agent", "role", "rig")
# The words by which beads tells from a close reason that the work failed.
_FAILED = re.compile(r"failed|rejected|won'?t ?fix|cancell?ed|abandoned|blocked|error|timeout|aborted", re.IGNORECASE)
_REPLACING_TYPES = {"supersedes": "Superseded by", "duplicates": "Duplicate of"}
_RELATED_TYPES = {"related", "relates-to", "discovered-from", "caused-by"}
# beads closes an issue whether or not the work was done. How the reason begins tells which.
_NOT_DONE = re.compile(
    r"\W*(?:won['’]?t[ _-]?(?:fix|do|implement)|will not (?:fix|do)|rejected|declined|ruled out|abandoned|cancell?ed"
    r"|obsolete|not (?:needed|planned|applicable|doing)|no longer (?:needed|relevant|applicable)"
    r"|(?:duplicate|dupe?|superseded|replaced|deferred|postponed)(?= (?:of|by|from|to|until)\b|\s*[:(—-]|\W*$))\b"
    r"|\W*(?:不做了?|不修复?|放弃|已?取消|已?废弃)",
    re.IGNORECASE,
)
_NAMES_SUCCESSOR = re.compile(r"\W*(?:duplicate of|dupe? of|superseded by|replaced by)\s+([\w.-]*\w)", re.IGNORECASE)
_ACCEPTANCE_MARK = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s*)?")
_UNSET = (None, "", "0001-01-01T00:00:00Z")  # the last is how Go writes a time that was never set
_NO_REASON = "Closed without a recorded reason."

_Id = Annotated[Name, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class _LenientModel(BaseModel):
    """A record whose field names may be in any case, and whose empty fields count as absent."""

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name.strip().lower(): value for name, value in fields.items() if value not in _UNSET}


class _Dependency(_LenientModel):
    """An edge from a beads issue to another."""

    depends_on_id: _Id
    type: Annotated[Name, Lower, AfterValidator(lambda kind: kind.replace("_", "-"))] = "blocks"
    metadata: Any = ""


class _Comment(_LenientModel):
    """A comment on a beads issue."""

    text: QuotedProse = ""
    author: Name | None = None
    created_at: Time | None = None


class Remembered(_LenientModel):
    """What `bd remember` has stored."""

    key: _Id
    value: QuotedProse = ""


class Issue(_LenientModel):
    """One line of a beads export."""

    id: _Id
    title: Title
    description: QuotedProse = ""
    design: QuotedProse = ""
    notes: QuotedProse = ""
    acceptance_criteria: Annotated[
        QuotedProse, BeforeValidator(lambda v: "\n".join(map(str, v)) if type(v) is list else v)
    ] = ""
    status: Annotated[Name, Lower, AfterValidator(lambda status: re.sub("[ -]", "_", status))] = "open"
    issue_type: Annotated[Name, Lower] = "task"
    defer_until: Time | None = None
    await_type: Name = ""
    pinned: bool = False
    is_template: bool = False
    ephemeral: bool = False
    priority: Annotated[int, BeforeValidator(lambda v: v.strip().lstrip("Pp") if type(v) is str else v)] = 2
    assignee: Name | None = None
    labels: Names = []
    created_at: Time | None = None
    updated_at: Time | None = None
    closed_at: Time | None = None
    close_reason: QuotedProse = ""
    dependencies: list[_Dependency] = []
    comments: list[_Comment] = []

    def others(self, *kinds: str) -> list[str]:
        """Returns the ids of the issues to which this one has an edge of these kinds."""
        return [edge.depends_on_id for edge in self.dependencies if edge.type in kinds]


def tasks(issues: dict[str, tuple[int, Issue]]) -> dict[str, Task]:
    """Turns a file's issues, each with its line, into tasks."""
    by_id, parts = {ref: issue for ref, (_, issue) in issues.items()}, defaultdict(list)
    for issue in by_id.values():
        for parent in issue.others("parent-child"):
            parts[parent].append(issue)
    return {ref: _task(issue, line, by_id, parts) for ref, (line, issue) in issues.items()}


def _deferral(issue: Issue, issues: dict[str, Issue], has_parts: bool) -> Deferral | None:
    """Says why beads would not offer an issue, apart from its blockers."""
    conditions = issue.others("conditional-blocks")
    unmet = [ref for ref in conditions if ref not in issues or not _FAILED.search(issues[ref].close_reason)]
    reasons = {
        "Pinned in beads, as context and not as work.": issue.pinned or issue.status == "pinned",
        f"A gate in beads, which waits for {issue.await_type}.": issue.await_type,
        "A template in beads.": issue.is_template,
        "Ephemeral in beads.": issue.ephemeral,
        # A molecule only groups its steps, which are offered.
        f"Its type in beads is {issue.issue_type}.": issue.issue_type in _NO_WORK_TYPES
        and not (issue.issue_type == "molecule" and has_parts),
        f"To be done only if {', '.join(unmet)} fails.": unmet,
        f"Its status in beads is {issue.status}.": issue.status not in _ACTIVE
        and not (issue.status == "deferred" and issue.defer_until),
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), ""):
        return Deferral(reason=clean(reason))
    return Deferral(issue.defer_until, "Deferred in beads.") if issue.defer_until else None


def _awaited(issue: Issue, issues: dict[str, Issue], parts: dict[str, list[Issue]]) -> Iterator[str]:
    """Yields an issue's blockers. A pinned one blocks nothing, and `waits-for` means the other's parts."""
    for ref in issue.others("blocks", "conditional-blocks"):
        yield from [] if ref in issues and issues[ref].status == "pinned" else [ref]
    for edge in (edge for edge in issue.dependencies if edge.type == "waits-for"):
        others = [part for part in parts[edge.depends_on_id] if part is not issue]
        closed = [part for part in others if part.status == "closed"] if "any-children" in str(edge.metadata) else []
        yield from [part.id for part in closed or others] or [edge.depends_on_id]


def _task(issue: Issue, line: int, issues: dict[str, Issue], parts: dict[str, list[Issue]]) -> Task:
    sections = [issue.description, issue.design and f"Design: {issue.design}", issue.notes and f"Notes: {issue.notes}"]
    # Texts that are cut or joined are cleaned again, because that can bring a name and its secret together.
    criteria = (clean(_ACCEPTANCE_MARK.sub("", item)) for item in issue.acceptance_criteria.splitlines())
    task = Task(
        ref=issue.id,
        line=line,
        title=issue.title,
        description=clean("\n\n".join(filter(None, sections))),
        acceptance=[item for item in criteria if item],
        priority=min(max(issue.priority, 0), 4),
        tags=issue.labels,
        created_at=issue.created_at,
        updated_at=issue.updated_at,
        deleted=issue.status in ("tombstone", "deleted"),
        parents=issue.others("parent-child"),
        depends_on=list(_awaited(issue, issues, parts)),
        related=issue.others(*_RELATED_TYPES),
        comments=[dict(each, ref=issue.id) for each in issue.comments if each.text],
    )
    # In both of these the issue that holds the edge is the one that gives way.
    replaced = next(((words, ref) for kind, words in _REPLACING_TYPES.items() for ref in issue.others(kind)), None)
    if replaced:
        task.status, task.successor = "abandoned", replaced[1]
        reason = issue.close_reason
        task.result = reason if replaced[1] in reason else clean(f"{' '.join(replaced)}. {reason}")
    elif issue.status == "closed":
        task.status = "abandoned" if _NOT_DONE.match(issue.close_reason) else "done"
        task.result = issue.close_reason or _NO_REASON
        if named := _NAMES_SUCCESSOR.match(issue.close_reason):
            task.mentioned_successor = named[1]
    else:
        task.deferral = _deferral(issue, issues, bool(parts[issue.id]))
        if issue.status in ("in_progress", "hooked"):
            task.status, task.agent = "doing", issue.assignee
    if task.result:
        task.finished_at = issue.closed_at or issue.updated_at
    return task
