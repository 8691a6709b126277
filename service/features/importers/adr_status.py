"""Tells what state a decision record is in, from the words of its status."""

from __future__ import annotations

import re
from collections.abc import Iterator

from treering.service.text.markdown import without_comments

ENDED = ("superseded", "rejected", "deprecated")
# A status may tell the record's history, so of several states the one that is listed first here holds.
_STATES = {
    "superseded": r"super[sc]eded|replaced|overridden|已?(?:被.{0,80})?(?:取代|替代)(?!了| ?\[?ADR)",
    "rejected": r"rejected|declined|not (?:accepted|approved|adopted)|cancell?ed|withdrawn|abandoned|won.?t do"
    r"|已?被?(?:拒[绝絕]|否[决決]|撤[回销]|驳回)|[不未][采採][纳納用]",
    "deprecated": r"deprecated|obsoleted?|retired|reverted|已?(?:[废廢][弃棄止]|[弃棄]用|过时|作废)",
    "accepted": r"accepted|approved|adopted|decided|active|final\b|(?:partially )?implemented"
    r"|已?(?:接受|[采採][纳納]|通过|批准)",
    "proposed": r"proposed|draft|pending|in.progress|(?:in.|under.)?review|experimental|on.hold|postponed"
    r"|提议|草[案稿]",
}
_STATE = re.compile(
    r"[\W\d_]*(?:(?:now|later|then) )?(?:{})(?! in part| partially)".format(
        "|".join(f"(?P<{state}>{words})" for state, words in _STATES.items())
    ),
    re.IGNORECASE,
)
# What follows a state, and not the same word in a sentence such as "Rejected options are listed below".
_AFTER_STATE = re.compile(r" ?(?:$|[^\w ]|\d|(?:by|in|on|as|since|because)\b)", re.IGNORECASE)
# Struck-out words, unticked boxes, fields that were left empty, and markup.
_UNSAID = re.compile(
    r"~~[^~]*~~|\[ \][^\[\n]*|\[x\]|\w{1,20} by[^\w\n]{0,60}(?:\||(?:n/?a|none|tbd|pending)\b|[-—]$)"
    r"|</?\w[^<>]*>|:\w+:|https://img\.shields\.io/badge/status",
    re.IGNORECASE | re.MULTILINE,
)
_CLAUSE_END = re.compile(r"[,;.&(，；。（→—]|->| and ")


def state_of(status: str) -> str:
    """Returns "proposed", "accepted" or one of `ENDED`, or "" if the status names no state."""
    named = set(_named_states(_UNSAID.sub(" ", without_comments(status))))
    return next((state for state in _STATES if state in named), "")


def _named_states(status: str) -> Iterator[str | None]:
    """Yields the states that each line or table cell begins with. What follows other words is about something else."""
    parts = (part for line in status.split("\n") for part in (line.split("|") if line.startswith("|") else [line]))
    is_first = True
    for part in parts:
        for clause in filter(re.compile(r"[^\W\d_]").search, _CLAUSE_END.split(part)):
            found = _STATE.match(clause)
            if not (found and (is_first or _AFTER_STATE.match(clause, found.end()))):
                break
            is_first = False
            yield found.lastgroup
