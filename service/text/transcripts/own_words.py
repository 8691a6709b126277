"""Takes out of a user's message what the agent's program has put into it. Such text has no record of its own."""

from __future__ import annotations

import re

from treering.service.text import injection_marks
from treering.service.text.conflict_markers import quote_conflicts

# A block that was cut short runs to the end.
_WRAPPED = re.compile(
    r"<(system[-_]reminder|system[-_]instructions?|environment_context|environment_details|user_instructions"
    r"|(?-i:INSTRUCTIONS)|permissions|turn_aborted|user_shell_command|user_action|subagent_notification"
    r"|task-notification|teammate-message|local-command-\w+|command-(?:name|message)|bash-(?:input|stdout|stderr)"
    r"|ide_\w+|[\w-]{1,30}-hook|hook_\w+|session_context|state_snapshot)(?: [^<>]{0,500})?>.*?(?:</\1>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
# A file may hold the mark that closes it, so these run to the last such mark.
_ATTACHED = re.compile(
    r"<(skill|file(?= name=)|attached_files)(?: [^<>]{0,500})?>(?:.*</\1>|.*)"
    r"|--- Content from referenced files ---(?:.*--- End of content ---|.*)",
    re.DOTALL | re.IGNORECASE,
)
_UNWRAPPED = re.compile(r"</?(?:command-args|user_query)>|\[Request interrupted by user[^\]\n]{0,30}\]")
_PASTED = re.compile(r'<pasted_content( id="\w{1,40}"|)>(.*?)(?:</pasted_content\1>|\Z)', re.DOTALL)
# Whole messages that the programs write in the user's name, and mark in no other way.
_GENERATED = re.compile(
    r"This session is being continued from a previous|Caveat: The messages below were generated"
    r"|Base directory for this skill:|Stop hook feedback:|Operation stopped by hook:|Implement the following plan:\n"
    r"|# AGENTS\.md instructions for|Another language model started to solve|A previous agent produced the plan below"
    r"|Generate a file named AGENTS\.md that serves as a contributor guide"
    r"|The conversation history before this point was compacted"
    r"|I ran the following shell command:\n```|System: Please continue\.|<task-notification>|<teammate-message "
)
_REQUEST_AFTER_CONTEXT = "## My request for Codex:"
_ELEMENT = re.compile(r"<([a-z]+[-_][\w-]+)(?: [^<>]{0,500})?>.*</\1>", re.DOTALL)
_TYPED_ELEMENTS = ("command-args", "user_query")


def own_words(text: str) -> str:
    """Returns a user's message without what the agent's program has put into it."""
    text = injection_marks.strip(text)
    if _GENERATED.match(text):
        return ""
    text = _ATTACHED.sub("", _WRAPPED.sub("", text)).rpartition(_REQUEST_AFTER_CONTEXT)[2]
    return quote_conflicts(_PASTED.sub(_fenced, _UNWRAPPED.sub("", text)).strip())


def _fenced(pasted: re.Match[str]) -> str:
    """Returns what Claude Code marks as pasted as a code block, which is kept and never taken for an instruction."""
    fence = "`" * max([2, *map(len, re.findall("`+", pasted[2]))]) + "`"
    return f"\n{fence}\n{pasted[2].strip()}\n{fence}\n"


def is_markup(text: str) -> bool:
    """Tells whether a text is one element such as `<some-notice>`, the form in which programs write to the model."""
    element = _ELEMENT.fullmatch(text.strip())
    return element is not None and not any(f"<{name}>" in text for name in _TYPED_ELEMENTS)
