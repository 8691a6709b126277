"""Tells an agent, at a session's start, when to store a memory and when to replace one."""

from __future__ import annotations

# Worded as facts, because an agent distrusts context that reads like orders.
_GUIDANCE = (
    "Later sessions know only what is stored. {remember} is for a decision with its reason, a lasting rule from the "
    "user or a lesson, worded to stand alone, not for a task's details. {supersede} is for a stored item that the user "
    "changes or that proves wrong."
)
_NAMES = {
    "mcp": {"remember": "Treering's `remember` tool", "supersede": "`supersede`"},
    "command": {"remember": '`treering remember "TEXT"`', "supersede": '`treering supersede ID "TEXT" -r "WHY"`'},
}


def guidance_for(tools: str) -> str:
    """Returns the guidance for an agent that has the MCP tools, or only the command."""
    return _GUIDANCE.format_map(_NAMES[tools])
