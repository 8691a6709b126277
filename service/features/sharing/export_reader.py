"""Parses and validates the lines of an export. A bad line is reported and the rest is kept."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError, create_model

from treering.errors import InvalidInput
from treering.graph.model import Edge, Relation
from treering.graph.records import HistoryEntry, Op
from treering.service.features.sharing import records
from treering.service.features.sharing.export_pieces import StagedExport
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


def read(lines: Iterable[str], contents: StagedExport) -> None:
    """Parses the lines of an export, in place of what `contents` held."""
    contents.clear()
    promised, found = 0, 0
    for number, line in enumerate(lines, 1):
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
                contents.clear()
                contents.problems.append((number, unknown))
                return
        except (InvalidInput, ValidationError) as error:
            named = None if '"ops"' in line else _OWN_ID.search(line)
            contents.problems.append((number, (f"{named[1]}: " if named else "") + records.error_message(error)))
    if found < promised:
        contents.problems.append((None, f"It is incomplete: {promised - found} of its lines are missing."))


def _add_line(contents: StagedExport, number: int, value: dict[str, Any]) -> None:
    kind = str(value.pop("type", None))
    cleaned: list[str] = []
    if kind == "edge":
        contents.add_edge(number, Edge(**_EdgeLine.model_validate(value, context=cleaned).model_dump()))
    elif kind == "history":
        line = _HistoryLine.model_validate(value)
        entry = HistoryEntry(at=line.model_dump(mode="json", include={"at"})["at"], action=line.action, ops=[])
        entry["ops"] = [_op(op) for op in line.ops]
        if line.author:
            entry["author"] = line.author
        contents.add_history(number, entry)
    elif kind in _NODES:
        values = _NODES[kind].model_validate(value, context=cleaned).model_dump()
        if values.get("forgotten"):
            kept = {name: values[name] for name in ("id", "project", "created_at", "forgotten")}
            values = _NODES[kind].model_validate(kept).model_dump()
        wording = () if values.get("forgotten") else ("title", "text")
        for name in ("project", "created_at", *wording):
            if records.is_blank(values.get(name, True)):
                raise InvalidInput(f"`{name}` is required.")
        contents.add_node(number, kind, values.pop("id"), values)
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
