"""The marks around all that Treering puts into an agent's context, so that it is never captured as news."""

from __future__ import annotations

import re

OPEN, CLOSE = "<treering-memory>", "</treering-memory>"
# Gemini CLI escapes angle brackets, so the marks count in that form too.
_MARK = re.compile(r"(?:<|&lt;)(/?treering-memory)", re.IGNORECASE)
# An agent may cut a long injection short, which loses the closing mark.
_MARKED = re.compile(rf"{OPEN}.*?(?:{CLOSE}|\Z)|&lt;treering-memory&gt;.*?(?:&lt;/treering-memory&gt;|\Z)", re.DOTALL)
# A pack that came through a tool or was pasted has no marks. Its lines are known by their form. Seven digits may be
# a commit or someone's ticket, so they count only after another line of a pack.
_ITEM = r"- \[(?:[em]\d{12}|m\d{6}|[0-9a-f]{7})(?: [^\]\n]*)?\] .*"
_HEADING = r"## (?:Rules|Task|Decisions|Rejected|Related)\s+(?:Goal: .*\s+|\(weak matches\)\s+)?"
_FILES = r"\s+## Files(?:\s*\n[ \t]*- (?:\S*/.*|\S+(?=[ \t\r]*$)))+"
_PACK_LINE = re.compile(
    rf"^[ \t]*(?:(?:(?:{_HEADING}){{1,2}}|(?!- \[\d)|(?=- \[\d+[a-f])){_ITEM}(?:\n[ \t]*{_ITEM})*(?:{_FILES})?"
    r"|\(omitted: \d[^\n)]*\))[ \t\r]*$\n?",
    re.MULTILINE,
)


def mark(text: str) -> str:
    """Wraps a text in the marks, escaping any inside it so that stored text cannot close them early."""
    inner = _MARK.sub(r"‹\1", text.strip())
    return f"{OPEN}\n{inner}\n{CLOSE}" if inner else ""


def strip(text: str) -> str:
    """Removes all that Treering injected from a text: what is marked, and the lines of unmarked packs."""
    return _PACK_LINE.sub("", _MARKED.sub("", text)).strip()
