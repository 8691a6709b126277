"""Finds secrets in CSV, tab-separated and Markdown tables, where only a column's heading says what a value is."""

from __future__ import annotations

import re

from treering.service.text.secret_names import HINTS, SecretKind, kind_of_heading
from treering.service.text.secret_values import is_credential, is_generated, is_password_in_prose

_HEADING_CHARS = 500
_VALUE = re.compile(r"""[\s"`]*+(.*[^\s"`])""")


def redact_columns(text: str) -> str:
    """Replaces the secrets in each column whose heading names one. A table ends at a line with other columns."""
    lines = text.split("\n")
    separator, width, columns = "", 0, dict[int, SecretKind]()
    for number, line in enumerate(lines):
        if columns and len(cells := _cells(line, separator)) == width:
            lines[number] = separator.join(_redacted(cell, columns.get(at)) for at, cell in enumerate(cells))
            continue
        separator, columns = next((sign for sign in "|\t," if sign in line), ""), {}
        if separator and len(line) <= _HEADING_CHARS and any(hint in line.lower() for hint in HINTS):
            headings = _cells(line, separator)
            # A list in code or prose has a space after each comma, or ends in one.
            if separator != "," or not re.search(r", |,\s*\Z|[(){}=]", line):
                width = len(headings)
                columns = {at: kind for at, heading in enumerate(headings) if (kind := kind_of_heading(heading))}
    return "\n".join(lines)


def _cells(line: str, separator: str) -> list[str]:
    """Splits a line so that joining gives it back, which the `csv` module cannot do."""
    sign = re.escape(separator)
    return re.findall(rf'{sign}((?:"[^"]{{0,500}}+")?(?:\\.|[^{sign}])*+)', separator + line)


def _redacted(cell: str, kind: SecretKind | None) -> str:
    found = _VALUE.match(cell) if kind else None
    if not found or " " in (value := found[1]):
        return cell
    if kind == "password":
        secret = is_password_in_prose(value, last=False)
    else:
        secret = is_credential(value) if kind == "credential" else is_generated(value, strictly=True)
    label = "password" if kind == "password" else "secret"
    return f"{cell[: found.start(1)]}[redacted-{label}]{cell[found.end(1) :]}" if secret else cell
