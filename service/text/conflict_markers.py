"""Finds the markers that a merge leaves in a text. What stands between them is undecided, so it is never stored."""

from __future__ import annotations

import re

from treering.errors import InvalidInput

# Git's markers have seven signs, unless `conflict-marker-size` asks for more. The `=======` between the two sides is
# left out, because it also underlines a heading.
_MARKER = re.compile(r"^\ufeff?(?:<{7,}(?: [^<>\n]*)?|(?:>{7,}|\|{7}) [^<>|\s][^\n]*|>{7})\r?$", re.MULTILINE)
_RULE = re.compile(r"[<>]{8,}\s*")


def is_marker(line: str) -> bool:
    """Tells whether a line opens or closes a conflict. A long row of angle brackets with no label is decoration."""
    return bool(_MARKER.fullmatch(line)) and not _RULE.fullmatch(line)


def marker_lines(text: str) -> list[int]:
    """Returns the numbers, from 1, of the lines that are conflict markers.

    A conflict that opens and closes within one fenced code block is a quoted example, and does not count.
    """
    if not _MARKER.search(text):
        return []
    from treering.service.text.markdown import fenced_blocks  # here, because the parser is slow to load

    lines = text.split("\n")
    found = {at for at, line in enumerate(lines) if is_marker(line)}
    for block in fenced_blocks(text):
        inside = [at for at in block.lines if at in found]
        if block.closed and inside and lines[inside[0]][0] == "<" and lines[inside[-1]][0] == ">":
            found.difference_update(inside)
    return [at + 1 for at in sorted(found)]


def conflict_lines(text: str) -> list[range]:
    """Returns the numbers of each whole conflict's lines, from the marker that opens it to the one that closes it."""
    markers = marker_lines(text)
    lines = text.split("\n") if markers else []
    signs = "".join(lines[number - 1].lstrip("\ufeff")[0] for number in markers)
    return [range(markers[each.start()], markers[each.end() - 1] + 1) for each in re.finditer(r"<\|?>", signs)]


def refuse_conflict_markers(text: str, name: str) -> None:
    """Raises InvalidInput, naming the file and the line, if a text has conflict markers."""
    if lines := marker_lines(text):
        raise InvalidInput(
            f"{name} has merge conflict markers, from line {lines[0]}, so it was not read.",
            "Resolve the conflict and save it. To quote a conflict, put it in a fenced code block.",
        )


def quote_conflicts(text: str) -> str:
    """Puts all from a text's first marker to its last into a code block, where nothing is taken for a statement."""
    if not (found := marker_lines(text)):
        return text
    lines = text.split("\n")
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    # A conflict that was pasted in part runs to that end of the text.
    start = found[0] - 1 if "<" in lines[found[0] - 1][:2] else 0
    end = found[-1] if lines[found[-1] - 1].startswith(">") else len(lines)
    return "\n".join([*lines[:start], fence, *lines[start:end], fence, *lines[end:]])
