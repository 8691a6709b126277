"""Formats the service's events, memories and packs as lines for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime

from treering.service.cli.output import Style, paint
from treering.service.client.transport import Json
from treering.service.text.times import local_day

_MARKS: dict[str, tuple[str, Style]] = {
    "todo": ("[ ]", "bold"),
    "blocked": ("[!]", "yellow"),
    "deferred": ("[z]", "dim"),
    "needs you": ("[?]", "yellow"),
    "doing": ("[>]", "cyan"),
    "done": ("[x]", "green"),
    "abandoned": ("[-]", "dim"),
}
LEGEND = "  ".join(f"{mark} {state}" for state, (mark, _) in _MARKS.items())
_LABEL_WIDTH = 14
# Deeper levels are not indented further, so that a long chain of parts stays readable.
_TREE_DEPTH = 20


def shorten(text: str, width: int = 100) -> str:
    """Puts a text on one line, and cuts it to a width."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3].rstrip() + "..."


def plural(number: int, one: str, many: str = "") -> str:
    """Words a number of things, as in "1 event" or "1,200 events"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def sizes(counts: Json, last_separator: str = ", ") -> str:
    """Words how many projects, events and memories a reply counts."""
    first = ", ".join(plural(counts[f"{name}s"], name) for name in ("project", "event") if f"{name}s" in counts)
    return first + last_separator + plural(counts["memories"], "memory", "memories")


def first_few(names: Iterable[str], most: int = 5) -> str:
    """Joins the first distinct names with commas, and counts the rest."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most:,} more" if len(distinct) > most else "")


def in_brackets(notes: Iterable[str | None]) -> str:
    """Joins the notes that are not empty into a dim remark in brackets."""
    return paint(f"({', '.join(filter(None, notes))})", "dim")


def state_of(event: Json) -> str:
    """Returns an event's status, with `todo` refined to `deferred`, `blocked` or `needs you` where that holds."""
    if event.get("deferred"):
        return "deferred"
    if event["status"] == "todo" and event.get("needs_person"):
        return "needs you"
    return "blocked" if event["status"] == "todo" and event.get("blocked") else str(event["status"])


def event_line(event: Json) -> str:
    """Formats an event as one line: status mark, id, title, ref and agent."""
    notes = [event["ref"], event["status"] == "doing" and event.get("agent") and f"@{event['agent']}"]
    notes += [_deferral(event)]
    aside = paint("".join(f"  {note}" for note in notes if note), "dim")
    return f"{paint(*_MARKS[state_of(event)])} {paint(event['id'], 'cyan')}  {shorten(event['title'], 160)}{aside}"


def _deferral(event: Json) -> str:
    if not (deferred := event.get("deferred")):
        return ""
    moment = deferred["until"] and datetime.fromisoformat(deferred["until"]).astimezone()
    until = f" until {moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if moment else ""
    whole = "" if deferred["event"] == event["id"] else f" with {deferred['event']}"
    return f"deferred{whole}{until}"


def memory_line(memory: Json) -> str:
    """Formats a memory as one line: id, text, kind, and whether it still holds."""
    notes = [memory["kind"], "" if memory["priority"] == "P1" else memory["priority"], _memory_status(memory)]
    return f"{paint(memory['id'], 'cyan')}  {shorten(memory['text'])}  {in_brackets([*notes, *reach_notes(memory)])}"


def reach_notes(memory: Json) -> list[str]:
    """Says where a memory or a hit holds and whether it is personal. An older server says neither."""
    paths, branch = memory.get("paths"), memory.get("branch")
    notes = [
        paths and f"only in {first_few(paths)}",
        branch and f"only on {branch}",
        memory.get("personal") and "personal",
    ]
    return [note for note in notes if note]


def tree(events: list[Json]) -> Iterator[str]:
    """Formats events with the parts indented under their parent. One whose parent is not listed is a root."""
    listed = {event["id"] for event in events}
    children: dict[str | None, list[Json]] = {}
    for event in events:
        children.setdefault(event["parent"] if event["parent"] in listed else None, []).append(event)
    stack = [(event, 0) for event in reversed(children.get(None, []))]
    while stack:
        event, depth = stack.pop()
        waits = event["blocked_by"] if state_of(event) == "blocked" else []
        more = f" and {len(waits) - 2} more" if len(waits) > 2 else ""
        aside = paint(f"  waits for {', '.join(waits[:2])}{more}", "dim") if waits else ""
        if event.get("question"):
            aside = paint("  waits for a person: see `treering inbox`", "yellow")
        elif event.get("held_for"):
            aside = paint(f"  held until a person has reviewed {event['held_for']['decision']}", "yellow")
        yield "    " * min(depth, _TREE_DEPTH) + event_line(event) + aside
        stack += [(part, depth + 1) for part in reversed(children.get(event["id"], []))]


def event_details(event: Json) -> Iterator[str]:
    """Formats every field of an event."""
    known = {brief["id"]: event_line(brief) for brief in event["related_events"]}

    def named(ids: Iterable[str | None]) -> list[str]:
        return [known.get(key, key) for key in ids if key]

    yield event_line(event | {"title": ""}).rstrip()
    yield paint(event["title"], "bold")
    yield from field("Status", "ready" if event["ready"] else state_of(event))
    if event["question"]:
        yield from field("Question", event["question"], f'Answer with `treering inbox answer {event["id"]} "TEXT"`.')
    elif held := event["held_for"]:
        yield from field("Held", f"until a person has reviewed {held['decision']}: see `treering inbox`")
    yield from field("Deferred", (event.get("deferred") or {}).get("reason"))
    yield from field("Attempts", f"{event['attempts']} failed" if event["attempts"] else None)
    yield from field("Last failure", event["failure"])
    yield from field("Project", event["project"])
    yield from field("Priority", str(event["priority"]))
    yield from field("Tags", ", ".join(event["tags"]))
    yield from field("Created", str(local_day(event["created_at"])))
    yield from field("Finished", event["finished_at"] and str(local_day(event["finished_at"])))
    yield from field("Description", event["description"])
    yield from field("Acceptance", *(f"- {item}" for item in event["acceptance"]))
    yield from field("Part of", *named([event["parent"]]))
    yield from field("Parts", *named(event["parts"]))
    yield from field("Depends on", *named(event["depends_on"]))
    yield from field("Blocked by", *named(event["blocked_by"]))
    yield from field("Needed by", *named(event["dependants"]))
    if event["outcome"]:
        yield from field("Outcome", f"{event['outcome']}  {paint(event['outcome_id'] or '', 'dim')}")
    yield from field("Reason", event["reason"])
    yield from field("Constraints", *(f"- {item}" for item in event["constraints"]))
    yield from field("Rejected", *(f"- {item}" for item in event["rejected"]))
    yield from field("Answers", *event["answers"])
    yield from field("Challenged", *map(_challenge, event["challenged"]))
    for stale in event["built_on_superseded"]:
        yield paint("Built on a superseded decision:", "yellow")
        yield from field("Was", f"{stale['id']}  {shorten(stale['text'], 200)}")
        yield from field("Replaced by", stale["superseded_by"])
        yield from field("Because", stale["reason"])
    yield from affected_work_lines(event)


def memory_details(memory: Json) -> Iterator[str]:
    """Formats every field of a memory."""
    yield f"{paint(memory['id'], 'cyan')}  {paint(_memory_status(memory), 'yellow')}".rstrip()
    yield from field("Text", memory["text"])
    yield from field("Challenged", memory["challenge"] and _challenge(memory["challenge"]))
    yield from field("Kind", f"{memory['kind']}, {memory['certainty']}, {memory['priority']}")
    yield from field("Confidence", f"{memory['confidence']:.2f} ({memory['stage']})")
    yield from field("Reach", ", ".join(reach_notes(memory)))
    yield from field("Created", str(local_day(memory["created_at"])))
    for key in ("heading", "project", "author", "source", "thread", "ref"):
        yield from field(key.capitalize(), memory[key])
    yield from field("Shared by", memory.get("shared_by"))
    for key in ("tags", "files", "about", "links", "backlinks", "related"):
        yield from field(key.capitalize(), ", ".join(memory[key]))
    yield from field("Unresolved", ", ".join(f"[[{link}]]" for link in memory["unresolved_links"]))
    yield from field("Stale", *(f"{path}: {change}" for path, change in memory["stale_files"].items()))
    yield from conflict_lines(memory)
    yield from field("From", memory["event"] and f"{memory['event']} ({memory['role']})")
    yield from replaced_lines(memory)
    yield from affected_work_lines(memory)


def conflict_lines(memory: Json) -> Iterator[str]:
    """Lists the memories that this one may contradict."""
    return field("May conflict", *(f'{other["id"]} "{shorten(other["text"])}"' for other in memory["conflicts"]))


def replaced_lines(memory: Json) -> Iterator[str]:
    """Lists the memories that this one supersedes."""
    return field("Replaces", *map(replacement_text, memory["supersedes"]))


def replacement_text(old: Json) -> str:
    """Names a superseded memory, and says why it was replaced."""
    return f'{old["id"]} "{shorten(old["text"], 80)}" because {shorten(old["reason"], 200)}'


def affected_work_lines(item: Json) -> Iterator[str]:
    """Lists the events that were built on a decision which is now superseded."""
    if item["built_on_it"]:
        yield paint("Built on the superseded decision, so worth checking:", "yellow")
        yield from (f"  {event_line(event)}" for event in item["built_on_it"])


def field(label: str, *values: str | None) -> Iterator[str]:
    """Formats a label and its values, indented so that stored text cannot pass for another field."""
    lines = [line for value in values if value for line in value.split("\n")]
    for index, line in enumerate(lines):
        yield f"  {paint(('' if index else label).ljust(_LABEL_WIDTH), 'dim')}{line}"


def pack_lines(pack: Json) -> Iterator[str]:
    """Splits a pack into lines, with its headings in bold."""
    for line in pack["text"].rstrip("\n").split("\n") if pack["text"] else []:
        yield paint(line, "bold") if line.startswith("#") else line


def nothing_found(project: str, scope: str | None, *, is_new: bool) -> str:
    """Words the hint for a recall or a search that found nothing, in a project that may have no record yet."""
    if scope == "all":
        return "Nothing relevant is stored. Try other words, or store it with `treering remember`."
    if is_new:
        return f"Nothing relevant. Start the project {project} with `treering import .` or `treering remember`."
    return f"Nothing relevant in the project {project}. Try other words, or --all for every project."


def _challenge(challenge: Json) -> str:
    return f"{challenge['decision']} by {challenge['event']}: {challenge['reason']}"


def _memory_status(memory: Json) -> str:
    if memory.get("challenge"):
        return "challenged"
    if memory["superseded_by"]:
        return f"superseded by {memory['superseded_by']}"
    if memory["stage"] == "soil":
        return "archived"
    return "" if memory["current"] else "no longer holds"
