"""Edits JSON text, and leaves all that did not change as it was written.

It takes comments, and JSON5's bare keys and single quotes, in which OpenClaw's settings are often written.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

_BLANK = re.compile(r"(?:[ \t\r\n]+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_INDENT = re.compile(r"^([ \t]+)[\"'\w]", re.MULTILINE)
_BARE_KEY = re.compile(r"(?!\d)[\w$]+")
_SINGLE_QUOTED = re.compile(r"'((?:[^'\\\n]|\\.)*+)'")
_SCALARS = json.JSONDecoder()
# Parsing, copying and writing all recurse.
_DEEPEST = 100


@dataclass
class _Node:
    """A JSON value together with its text."""

    value: Any
    source: str
    children: list[_Child] = field(default_factory=list)
    tail: str = ""  # what lies before the closing bracket
    dangling: bool = False  # a comma follows the last child


@dataclass
class _Child:
    """A member of an object or an item of an array, with the blanks and comments around it."""

    lead: str
    key: str | None
    head: str  # the key as written, up to its value
    node: _Node
    trail: str = ""  # what lies before the comma


class Document:
    """A parsed JSON file that remembers its text. Bad JSON raises `ValueError`; an empty file is an empty object."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        if _skip(text, 0) == len(text):
            text = f"{text.rstrip()}{self._newline}{{}}{self._newline}".lstrip()
        start = _skip(text, 0)
        self._root, end = _parse(text, start)
        if _skip(text, end) < len(text):
            _refuse("Extra data", text, _skip(text, end))
        self._before, self._after = text[:start], text[end:]
        self._step = found[1] if (found := _INDENT.search(text)) else "  "
        self.value = self._root.value

    def with_value(self, value: Any) -> str:
        """Returns the text for a new value, reusing the old text wherever the value is the same."""
        return self._before + self._render(self._root, value, "") + self._after

    def _render(self, node: _Node, value: Any, indent: str) -> str:
        if node.value == value:
            return node.source
        if type(node.value) is not type(value) or not isinstance(value, dict | list):
            return self._dump(value, indent)
        last = node.children[-1].lead if node.children else ""
        inner = last.rpartition("\n")[2] if "\n" in last else indent + self._step
        inner = inner[: len(inner) - len(inner.lstrip())]
        wanted: list[tuple[str | None, Any]] = (
            list(value.items()) if isinstance(value, dict) else [(None, item) for item in value]
        )
        parts: list[str] = []
        comments = ""  # those before a removed child, which stay
        for child in node.children:
            kept: list[tuple[str | None, Any]]
            if child.key is not None and isinstance(value, dict):
                kept = [(child.key, value[child.key])] if child.key in value else []
                wanted = [member for member in wanted if member[0] != child.key]
                # Of two members with one key, only the last counts.
                if kept and node.value[child.key] is not child.node.value:
                    kept = [(child.key, child.node.value)]
            elif wanted and (wanted[0][1] == child.node.value or wanted[0][1] not in node.value):
                kept = [wanted.pop(0)]
            else:
                kept = []
            if not kept:
                comments = self._join(comments, child.lead).rstrip()
                continue
            body = self._render(child.node, kept[0][1], inner)
            parts.append(self._join(comments, child.lead) + child.head + body + child.trail)
            comments = ""
        tail = self._join(comments, node.tail)
        for key, item in wanted:
            head = "" if key is None else f"{json.dumps(key, ensure_ascii=False)}: "
            if parts and "\n" not in node.source:  # so that removing it again restores the line
                parts.append(f" {head}{self._dump(item, indent)}")
                continue
            parts.append(f"{tail.rstrip()}{self._newline}{inner}{head}{self._dump(item, inner)}")
            tail = self._newline + indent
        inside = ",".join(parts) + ("," if node.dangling and parts else "") + tail
        return node.source[0] + (inside if inside.strip() else "") + node.source[-1]

    def _join(self, comments: str, blank: str) -> str:
        """Appends blank text to comments, on a new line if a line comment would otherwise swallow what follows."""
        open_ended = "//" in comments.rpartition("\n")[2] and not blank.startswith(("\r", "\n"))
        return comments + (self._newline if open_ended else "") + blank

    def _dump(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", self._newline + indent)


def _parse(text: str, start: int, depth: int = 0) -> tuple[_Node, int]:
    closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closer is None:
        value, end = _scalar(text, start)
        return _Node(value, text[start:end]), end
    if depth == _DEEPEST:
        _refuse(f"Nested more than {_DEEPEST} deep", text, start)
    children: list[_Child] = []
    at, comma = start + 1, False
    while not text.startswith(closer, begin := _skip(text, at)):
        if children and not comma:
            _refuse(f"Expecting ',' or '{closer}'", text, begin)
        key, value_at = _key(text, begin) if closer == "}" else (None, begin)
        node, end = _parse(text, value_at, depth + 1)
        after = _skip(text, end)
        comma = text.startswith(",", after)
        children.append(_Child(text[at:begin], key, text[begin:value_at], node, text[end:after] if comma else ""))
        at = after + 1 if comma else end
    value = {c.key: c.node.value for c in children} if closer == "}" else [c.node.value for c in children]
    return _Node(value, text[start : begin + 1], children, text[at:begin], comma), begin + 1


def _scalar(text: str, start: int) -> tuple[Any, int]:
    if quoted := _SINGLE_QUOTED.match(text, start):
        inside = re.sub(r'\\.|"', lambda found: {"\\'": "'", '"': '\\"'}.get(found[0], found[0]), quoted[1])
        return json.loads(f'"{inside}"'), quoted.end()
    return _SCALARS.raw_decode(text, start)


def _key(text: str, start: int) -> tuple[str, int]:
    if not ((bare := _BARE_KEY.match(text, start)) or text.startswith(('"', "'"), start)):
        _refuse("Expecting a key", text, start)
    key, end = (bare[0], bare.end()) if bare else _scalar(text, start)
    if not text.startswith(":", colon := _skip(text, end)):
        _refuse("Expecting ':'", text, colon)
    return key, _skip(text, colon + 1)


def _skip(text: str, at: int) -> int:
    return found.end() if (found := _BLANK.match(text, at)) else at


def _refuse(message: str, text: str, at: int) -> NoReturn:
    raise json.JSONDecodeError(message, text, at)
