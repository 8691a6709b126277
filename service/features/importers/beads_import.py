"""Reads beads files, and imports them into a project's plan."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from pydantic import ValidationError

from treering.graph.write_scope import in_projects
from treering.service.features.importers import beads
from treering.service.features.importers.task_merge import TaskFile, TaskMerge
from treering.service.schemas.fields import describe
from treering.service.schemas.imports import ImportFile, ImportReport
from treering.service.store.store import Store
from treering.service.text.conflict_markers import conflict_lines

DESCRIPTION = "a beads issues.jsonl, as `bd export` writes it"


def recognises(file: ImportFile) -> bool:
    """Tells whether any line of a file is an issue, with an id and a title, or a remembered note."""
    names = ({name.strip().lower() for name in each} for _, each in _values(file.text) if isinstance(each, dict))
    return any({"id", "title"} <= each or {"_type", "key", "value"} <= each for each in names)


def load(store: Store, files: Sequence[ImportFile], report: ImportReport) -> list[str]:
    """Merges beads files into the report's project in one transaction, and returns the ids that it wrote."""
    parsed = list(map(_read, files))
    with in_projects(report.project), store.transaction("import") as tx:
        for tasks in parsed:
            TaskMerge(store, tx, report, tasks).run()
    return tx.written_ids()


def _read(file: ImportFile) -> TaskFile:
    """Parses a beads export. A bad line is reported and the others are kept."""
    # `bd list --json` prints an array, and like anything piped that may be a selection.
    whole = file.name != "stdin" and not file.text.lstrip("\ufeff \r\n").startswith("[")
    found = TaskFile("beads", file.name, file.repository or file.name, whole)
    conflicts = conflict_lines(file.text)
    for lines in conflicts:
        found.report(lines[0], f"there are merge conflict markers up to line {lines[-1]}, so neither side was read")
    undecided = set(chain.from_iterable(conflicts))
    issues: dict[str, tuple[int, beads.Issue]] = {}
    for line, fields in (value for value in _values(file.text) if value[0] not in undecided):
        try:
            if not isinstance(fields, dict):
                found.report(line, str(fields) if isinstance(fields, ValueError) else "not a JSON object")
            elif (kind := str(fields.get("_type", "issue")).strip().lower()) == "issue":
                both = [(line, issue := beads.Issue.model_validate(fields))]
                # A merge in git can leave two lines for one issue, and the one updated last wins.
                if first := issues.get(issue.id):
                    is_later = first[1].updated_at and issue.updated_at and first[1].updated_at > issue.updated_at
                    both.insert(1 if is_later else 0, first)
                    found.report(both[0][0], f"{issue.id} is also on line {both[1][0]}, which was used", skipped=True)
                issues[issue.id] = both[-1]
            elif kind == "memory" and (note := beads.Remembered.model_validate(fields)).value:
                found.notes.append({"text": note.value, "ref": note.key, "kind": "fact"})
            else:
                found.skips.append(f"line {line} is neither an issue nor a note with a text")
        except ValidationError as error:
            found.report(line, describe(error.errors()))
    found.tasks = beads.tasks(issues)
    return found


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Yields each line's value or error. `bd list --json` prints one array, whose items are numbered like lines."""
    text = text.removeprefix("\ufeff")
    if text.lstrip().startswith("[") and isinstance(whole := _parse(text), list):
        yield from enumerate(whole, 1)
        return
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line := line.strip().strip("\ufeff\x1a"):
            yield number, _parse(line)


def _parse(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        return ValueError(f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except (RecursionError, ValueError):
        return ValueError("not valid JSON: nested too deeply, or a number is too long")
