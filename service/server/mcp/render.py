"""Renders the service's replies as short text for a model. Stored text is marked, so that capture skips it later."""

from __future__ import annotations

import re

from treering.graph.reach import describe_limits
from treering.service.client.transport import Json
from treering.service.text import injection_marks
from treering.service.text.times import local_day

_HIT_CHARS = 500


def is_id(text: str) -> bool:
    """Says whether a text is the whole id of an event or a memory."""
    return bool(re.fullmatch(r"[em][0-9]{12}", text))


def is_short_id(text: str) -> bool:
    """Says whether a text has the form of a short id or a commit's hash, as a pack shows them."""
    return bool(re.fullmatch(r"m[0-9]{6}|[0-9a-f]{7}", text))


def pack(reply: Json) -> str:
    """Renders a pack, with its warnings."""
    return _with_warnings(injection_marks.mark(reply["text"]) or "Nothing relevant is stored.", reply)


def hits(reply: Json) -> str:
    """Renders the hits of a search, one to a line, without the weak ones."""
    lines = []
    for hit in (hit for hit in reply["hits"] if not hit["weak"]):
        source = f"{_one_line(hit['title'])} → " if hit["type"] == "memory" and hit["title"] else ""
        label = f"{hit['id']} {local_day(hit['created_at'])} {hit['kind'] or 'event'} @{_one_line(hit['project'])}"
        replaces = "".join(
            f' (replaces "{_one_line(old["text"], 80)}": {_one_line(old["reason"])})' for old in hit["replaces"][:2]
        )
        lines.append(f"- [{label}] {source}{_one_line(hit['text'])}{_limits(hit)}{replaces}")
    nothing = "Nothing relevant is stored. Try other words, or all_projects."
    return _with_warnings(injection_marks.mark("\n".join(lines)) or nothing, reply)


def details(node: Json) -> str:
    """Renders one event or memory in full."""
    if "title" in node:
        names = ("description", "acceptance", "outcome", "reason", "constraints", "rejected")
        fields = (f"{name}: {'; '.join(v) if isinstance(v, list) else v}" for name in names if (v := node[name]))
        return injection_marks.mark("\n".join([event(node), *fields]))
    status = node["certainty"] if node["current"] else f"NO LONGER HOLDS, see {node['superseded_by'] or node['event']}"
    return injection_marks.mark(
        f"[{node['id']} {local_day(node['created_at'])} {status}]\n{node['text']}{_limits(node)}"
    )


def stored(memory: Json) -> str:
    """Renders a memory that was just written, with what it replaces or may contradict."""
    lines = [
        f"{'Known already, and reinforced,' if memory['duplicate'] else 'Stored'} as {memory['id']}{_limits(memory)}."
    ]
    lines += [
        f'It may conflict with {old["id"]} "{_one_line(old["text"])}"; if so, supersede one.'
        for old in memory["conflicts"]
    ]
    lines += [f"It replaces {old['id']}." for old in memory["supersedes"]]
    lines += [f"Built on the old one, so check it: {event(other)}" for other in memory["built_on_it"]]
    return _with_warnings("\n".join(lines), memory)


def event(reply: Json) -> str:
    """Renders an event as one line: id, status and title."""
    state = "blocked" if reply["blocked"] else reply["status"]
    if deferred := reply.get("deferred"):
        state = f"deferred until {deferred['until'][:10]}" if deferred["until"] else "deferred"
    return f"{reply['id']} ({state}) {_one_line(reply['title'])}"


def reported(reply: Json) -> str:
    """Renders an event whose status was just changed, with any warnings."""
    return _with_warnings(injection_marks.mark(event(reply)), reply)


def planned(reply: Json) -> str:
    """Renders a batch of new events, and says which of them existed already."""
    lines = [_with_warnings(event(new) + _duplicate_note(new), new) for new in reply["events"]]
    return _with_warnings("\n".join(lines) or "No events were given.", reply)


def _duplicate_note(reply: Json) -> str:
    if not reply["duplicate"]:
        return ""
    abandoned = f"Abandoned before: {_one_line(reply['reason'] or 'no reason is kept')}"
    return f"\n  {abandoned if reply['status'] == 'abandoned' else 'Planned already'} (not added; force adds it anyway)"


def next_event(reply: Json) -> str:
    """Renders the event to work on next, its pack, and a few alternatives."""
    if not reply["event"]:
        return str(reply["note"])
    others = "".join(f"\nAlso ready: {event(other)}" for other in reply["alternatives"][:3])
    return f"Next: {event(reply['event'])}. Claim it with report.\n{pack(reply['pack'])}{others}"


def in_doubt(text: str, project: str | None, doubt: str) -> str:
    """Adds to a reply which project it is about."""
    return f"{text}\nThis used the project {project}, as {doubt}. Tell the user; for another, give `project`."


def _limits(memory: Json) -> str:
    return describe_limits(memory.get("paths", ()), memory.get("branch"))


def _one_line(text: str, size: int = _HIT_CHARS) -> str:
    line = " ".join(text.split())
    return line if len(line) <= size else f"{line[:size]}…"


def _with_warnings(text: str, reply: Json) -> str:
    return "\n".join([text, *reply.get("warnings", ())])
