"""Parses and validates the lines of an export. A bad line is reported and the rest is kept."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError, create_model

from treering.errors import InvalidInput
from treering.graph.model import Edge, Relation
from treering.graph.records import HistoryEntry, Op
from treering.service.features.sharing import records
from treering.service.features.sharing.exporter import VERSION
from treering.service.schemas.common import Request
from treering.service.schemas.fields import Time


class _PutOp(Request):
    op: Literal["put"]
    type: Literal["project", "event", "memory"]
    id: records.ProjectName
    set: dict[str, Any]


class _EdgeLine(Request):
    relation: Relation
    source: records.NodeId
    target: records.NodeId
    at: Time | None = None
    reason: records.StoredText = ""


class _LinkOp(_EdgeLine):
    op: Literal["link", "unlink"]


class _HistoryLine(Request):
    at: Time
    action: records.StoredLine
    author: records.StoredLine | None = None
    ops: list[Annotated[_PutOp | _LinkOp, Field(discriminator="op")]]


_NODES: dict[str, type[Request]] = {
    "project": create_model(
        "ProjectLine", __base__=records.FIELDS["project"], id=(records.ProjectName, ...), active_days=(list[date], [])
    ),
    "event": create_model("EventLine", __base__=records.FIELDS["event"], id=(records.EventId, ...)),
    "memory": create_model("MemoryLine", __base__=records.FIELDS["memory"], id=(records.MemoryId, ...)),
}
_OWN_ID = re.compile(r'"id"\s*:\s*"([em][0-9]{12})"')
_COUNT: TypeAdapter[int] = TypeAdapter(int)


@dataclass
class ParsedExport:
    """The valid records of an export, with their line numbers, and the problems with the other lines."""

    # By type and id: the line's number, and the other fields.
    nodes: dict[tuple[str, str], tuple[int, dict[str, Any]]] = field(default_factory=dict)
    edges: dict[Edge, int] = field(default_factory=dict)
    history: list[HistoryEntry] = field(default_factory=list)
    problems: list[tuple[int | None, str]] = field(default_factory=list)
    # The numbers of the lines from which a secret or a control character was taken out.
    cleaned: list[int] = field(default_factory=list)


def read(text: str) -> ParsedExport:
    """Parses the text of an export."""
    contents, promised, found = ParsedExport(), 0, 0
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip("\ufeff \t"):
            continue
        found += 1
        try:
            value = records.parse(line)
            if "treering" not in value:
                _add_line(contents, number, value)
            elif str(value.get("version")) in map(str, range(1, VERSION + 1)):
                promised += 1 + _COUNT.validate_python(value.get("records", 0))
            else:
                unknown = f"This Treering reads exports up to version {VERSION}. Upgrade Treering."
                return ParsedExport(problems=[(number, unknown)])
        except (InvalidInput, ValidationError) as error:
            named = None if '"ops"' in line else _OWN_ID.search(line)
            contents.problems.append((number, (f"{named[1]}: " if named else "") + records.error_message(error)))
    if found < promised:
        contents.problems.append((None, f"It is incomplete: {promised - found} of its lines are missing."))
    _add_projects_to_history(contents)
    return contents


def _add_projects_to_history(contents: ParsedExport) -> None:
    """Adds the project to each change of `created_at`. A sync can set that alone, and the past is replayed from it."""
    for op in (op for entry in contents.history for op in entry["ops"] if op["op"] == "put"):
        node = contents.nodes.get((op["type"], op["id"]))
        if node and op["type"] != "project" and "created_at" in op["set"]:
            op["set"].setdefault("project", node[1]["project"])


def _add_line(contents: ParsedExport, number: int, value: dict[str, Any]) -> None:
    kind = str(value.pop("type", None))
    cleaned: list[str] = []
    if kind == "edge":
        contents.edges.setdefault(Edge(**_EdgeLine.model_validate(value, context=cleaned).model_dump()), number)
    elif kind == "history":
        line = _HistoryLine.model_validate(value)
        entry = HistoryEntry(at=line.model_dump(mode="json", include={"at"})["at"], action=line.action, ops=[])
        entry["ops"] = [_op(op) for op in line.ops]
        if line.author:
            entry["author"] = line.author
        contents.history.append(entry)
    elif kind in _NODES:
        values = _NODES[kind].model_validate(value, context=cleaned).model_dump()
        if values.get("forgotten"):
            kept = {name: values[name] for name in ("id", "project", "created_at", "forgotten")}
            values = _NODES[kind].model_validate(kept).model_dump()
        wording = () if values.get("forgotten") else ("title", "text")
        for name in ("project", "created_at", *wording):
            if records.is_blank(values.get(name, True)):
                raise InvalidInput(f"`{name}` is required.")
        key = kind, values.pop("id")
        if contents.nodes.setdefault(key, (number, values))[1] != values:
            raise InvalidInput(f"Line {contents.nodes[key][0]} has this id already.")
    else:
        raise InvalidInput("`type` must be project, event, memory, edge or history.")
    if cleaned:
        contents.cleaned.append(number)


def _op(op: _PutOp | _LinkOp) -> Op:
    plain: Op = {"op": op.op} | op.model_dump(mode="json", exclude_unset=True)
    if isinstance(op, _PutOp):
        cleaned = records.FIELDS[op.type].model_validate(op.set).model_dump(mode="json", exclude_unset=True)
        required = {"created_at"} if op.type == "project" else {"created_at", "project"}
        given = required & cleaned.keys()
        if given and not all(map(cleaned.get, given | {"created_at"})):
            raise InvalidInput(f"The first change of {op.id} needs {' and '.join(sorted(required))}.")
        plain["set"] = {name: cleaned[name] for name in op.set}
    return plain
