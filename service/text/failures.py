"""Finds, in the output of a command that failed, the line that names the error."""

from __future__ import annotations

import re
from itertools import dropwhile, takewhile

from treering.service.text.ellipsis import cut_end

_ERROR_LINE = re.compile(
    r"\w(?:Error|Exception)\b[: ]|\berror(?:\[\w+\]| TS\d+)?:|\bERR(?:OR|!)|^(?:fatal|panic|Error):"
    r"|\.\w{1,4}:\d+:\d+: |command not found|错误[:：]"
)
_VERDICT_LINE = re.compile(r"^\s*(?:--- )?FAIL(?:ED)?\b|^\s*[×✖✕] ")
_VAGUE_ERROR_LINE = re.compile(r"error|fail|denied|refused|not found|no such|cannot|timed out|失败", re.IGNORECASE)
# A line that only divides a log, perhaps with a title: "===== ERRORS =====".
_DIVIDER = re.compile(r"\s*(?:([=_*!#⎯─-])\1{3}.*\1{4}|[\W_]*)\s*")
_LINE_CHARS = 200


def error_line(output: str) -> str:
    """Returns the line of an output that best names its error, or ""."""
    lines = [line for line in _telling_lines(output) if not line.lstrip().startswith("raise ")]
    found = (
        line for pattern in (_ERROR_LINE, _VERDICT_LINE, _VAGUE_ERROR_LINE) for line in lines if pattern.search(line)
    )
    return cut_end(next(found, "").removeprefix("E "), _LINE_CHARS)


def summary(failure: str) -> str:
    """Sums a failed attempt up by its first line, which says what ran, and its error or else its last line."""
    if "\n" not in failure or not (lines := _telling_lines(failure)):
        return failure
    first, *rest = lines
    error = error_line("\n".join(rest)) or "".join(rest[-1:])
    if _VERDICT_LINE.search(error):  # it only names a test, and what went wrong is indented below it
        below = [*dropwhile(lambda line: not _VERDICT_LINE.search(line), rest)][1:]
        error = " ".join([error, *map(str.strip, takewhile(lambda line: line[0].isspace(), below))])
    return f"{cut_end(first, _LINE_CHARS)} {cut_end(error, _LINE_CHARS)}".strip()


def _telling_lines(output: str) -> list[str]:
    return [line[:500] for line in output.split("\n") if not _DIVIDER.fullmatch(line[:500].strip())]
