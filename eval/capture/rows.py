"""Reads the labelled turns that `treering eval --capture` scores."""

from __future__ import annotations

from pathlib import Path

from pydantic import BaseModel, Field, StrictBool, ValidationError

from treering.errors import InvalidInput
from treering.service.base.import_sources import read_file
from treering.service.client.transport import Json

SAMPLE = Path(__file__).with_name("sample_turns.jsonl")
_FORM = 'Each line looks like {"text": "Never push to main.", "keep": true, "kind": "rule"}.'
_IN_A_FOLDER = ("turns/dev.jsonl", "dev.jsonl")


class _Row(BaseModel):
    text: str = Field(pattern=r"\S")
    keep: StrictBool
    kind: str | None = None
    before: str | None = None
    answer: str | None = None


def read_rows(path: Path) -> list[Json]:
    """Returns the rows of a file, or of a data folder's `turns/dev.jsonl`, each with its `line`."""
    if path.is_dir():
        found = [path / name for name in _IN_A_FOLDER if (path / name).is_file()]
        if not found:
            raise InvalidInput(f"{path} has no {_IN_A_FOLDER[0]}.", "Name the file of labelled turns.")
        path = found[0]
    rows = []
    for number, line in enumerate(read_file(path).text.split("\n"), 1):
        try:
            if line.strip():
                rows.append(_Row.model_validate_json(line).model_dump() | {"line": number})
        except ValidationError as error:
            fault = error.errors()[0]
            field = f"`{fault['loc'][0]}`: " if fault["loc"] else ""
            raise InvalidInput(f"{path}, line {number}: {field}{fault['msg']}.", _FORM) from None
    if not rows:
        raise InvalidInput(f"{path} holds no turns.", _FORM)
    return rows
