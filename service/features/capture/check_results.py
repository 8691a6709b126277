"""Reads a turn's shell commands: which are checks (tests, linters, builds), which failed, and with what error."""

from __future__ import annotations

import re

from treering.service.text.failures import error_line
from treering.service.text.transcripts.model import ToolUse

_SHELLS = re.compile(r"bash|shell|exec|terminal|command|^run|^sh$", re.IGNORECASE)
_CHECK = re.compile(
    r"(?:\w+=\S* )*(?:(?:uv|poetry|pipenv) run |npx |bunx |bundle exec |python[\d.]* -m |\S{0,80}/)?"
    r"(?:pytest|unittest|tox|nox|mypy|pyright|ruff|jest|vitest|mocha|tsc|tsgo|eslint|rspec|phpunit|ctest|make"
    r"|golangci-lint"
    r"|(?:npm|pnpm|yarn|bun|mise|just|deno)(?: run)? (?:test|check|lint|build|typecheck)|node --test|mvnw?|gradlew?"
    r"|(?:go|cargo|dotnet|swift|mix|docker|playwright) (?:test|build|vet|check|clippy))\b"
)
_READ_ONLY = re.compile(
    r"(?:cd|ls|cat|head|tail|grep|rg|find|sed|awk|echo|wc|which|pwd|test|diff|sleep|nl|tee|gh|jq|sort|export|source"
    r"|git (?:status|diff|log|show|add|branch|grep|commit))\b"
)
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")
_REPORTS_FAILURE = re.compile(r"\b[1-9]\d* (?:failed|errors?)\b|\berror TS\d|^(?:--- )?FAIL(?:ED)?\b", re.MULTILINE)
_DECLINED = re.compile(r"doesn't want to proceed|interrupted by user|Command aborted", re.IGNORECASE)


def action(use: ToolUse) -> str:
    """Returns the part of a shell command that does something, by which runs are compared; "" if it only reads."""
    if not use.output or not _SHELLS.search(use.name) or _DECLINED.search(use.output[:300]):
        return ""
    pieces = [" ".join(piece.replace("2>&1", "").split()) for piece in _SEPARATOR.split(use.command.partition("\n")[0])]
    effective = [piece for piece in pieces if piece and not _READ_ONLY.match(piece)]
    if checked := [piece for piece in effective if is_check(piece)]:
        return " && ".join(checked)
    return effective[0] if effective and not _READ_ONLY.match(use.command.rpartition("&& ")[2]) else ""


def is_check(command: str) -> bool:
    """Tells whether a command runs tests, a linter or a build."""
    return bool(_CHECK.match(command))


def covers(later: str, earlier: str) -> bool:
    """Tells whether a later run tries all that an earlier one did, as `pytest` does for `pytest -x tests/a.py`."""
    new, old = (
        [word for word in run.split() if word not in ("-q", "-v", "-x", "-vv", "-s")] for run in (later, earlier)
    )
    return (
        new == old or earlier in later.split(" && ") or (is_check(later) and "&&" not in old and old[: len(new)] == new)
    )


def adds_options(later: str, earlier: str) -> bool:
    """Tells whether a later command is an earlier one with a further option or variable.

    That is never so for a check, where the option may only leave out what failed.
    """
    if is_check(earlier) or later == earlier or "--help" in later or "--dry-run" in later:
        return False
    return later.startswith(f"{earlier} --") or (later.endswith(f" {earlier}") and "=" in later.split()[0])


def failed(use: ToolUse) -> bool:
    """Tells whether a tool call failed. A pipe into `tail` hides the exit status, so a check's output counts too."""
    return use.failed or (is_check(action(use)) and bool(_REPORTS_FAILURE.search(use.output)))


def error_of(use: ToolUse) -> str:
    """Returns the line of a tool's output that best names its error, or ""."""
    return error_line(use.output)
