"""The commands that shape the event graph: `add`, `edit`, `dep` and `split`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from treering.service.cli import views
from treering.service.cli.arguments import (
    CERTAINTY,
    KIND,
    NAME,
    TAGS,
    argument,
    flag,
    memory_priority,
    repeated,
    split_commas,
)
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.reach_options import REACH, reach_fields
from treering.service.client.session import without_none
from treering.service.client.transport import Json

_EVENT_FIELDS = (
    argument("-d", "--description", metavar="TEXT", help="what the work is; `-` reads stdin"),
    repeated("-a", "--acceptance", "--accept", metavar="TEXT", help="what must hold when it is done"),
    argument("--parent", metavar="EVENT", help="the event that it is part of"),
    repeated("--depends-on", "--after", "--dep", metavar="EVENT", help="an event that must finish first"),
    argument("-p", "--priority", help="0 (most urgent) to 4 for an event, P0 to P2 for a memory"),
    TAGS,
    argument("--ref", help="your own key for it"),
)
_MEMORY_LABELS = {"kind", "certainty", "priority", "tags", "paths", "branch", "personal"}
_DEPENDENCY_VERBS = {"add": "PUT", "remove": "DELETE", "rm": "DELETE"}


@command(
    argument("words", nargs="+", metavar="TITLE", help="what is to be done"),
    *_EVENT_FIELDS,
    flag("--force", help="add it even if it repeats an open or abandoned event"),
)
def add(context: CommandContext, args: Namespace) -> None:
    """Add an event: a unit of work."""
    title = context.text(args.words, "title")
    fields = _event_fields(context, args)
    event = context.session.post("/events", title=title, project=context.project, force=args.force, **fields)
    context.reply(event, [views.event_line(event), *views.field("Abandoned", event["reason"] or "")])
    if event["duplicate"]:
        standing = "was tried and abandoned" if event["status"] == "abandoned" else "is in the plan already"
        context.terminal.hint(f"This {standing}, so no event was added. --force adds one anyway.")


@command(NAME, argument("--title", help="the event's new title"), *_EVENT_FIELDS, KIND, CERTAINTY, *REACH)
def edit(context: CommandContext, args: Namespace) -> None:
    """Change an event, or a memory's kind, certainty, priority, tags or reach.

    A list that is given replaces the old one, and an empty value ("") clears a field.
    A memory's text is changed with `treering supersede`.
    """
    changes = _event_fields(context, args) | without_none(title=args.title, kind=args.kind, certainty=args.certainty)
    changes |= (reach := reach_fields(context, args))
    if not changes:
        raise UsageError(
            "No change is given.", "See `treering edit --help`; `treering supersede` changes a memory's text."
        )
    path = context.session.path(args.name)
    is_event = path.startswith("/events")
    if misplaced := changes.keys() & {"kind", "certainty", *reach} if is_event else changes.keys() - _MEMORY_LABELS:
        option = min(misplaced).replace("_", "-").replace("paths", "path")
        raise UsageError(f"{'An event' if is_event else 'A memory'} has no --{option}.", "See `treering edit --help`.")
    if not is_event:
        changes |= without_none(priority=memory_priority(args.priority))
    item = context.session.transport.request("PATCH", path, body=changes)
    context.reply(item, [views.event_line(item) if is_event else views.memory_line(item)])


def _event_fields(context: CommandContext, args: Namespace) -> Json:
    session = context.session
    fields = without_none(
        description=context.stdin() if args.description == "-" else args.description,
        acceptance=args.acceptance and [item for item in args.acceptance if item],
        depends_on=args.depends_on and [session.resolve(name, "event") for name in args.depends_on if name],
        priority=args.priority and (args.priority.lstrip("Pp") or args.priority),
        tags=split_commas(args.tag),
    )
    if args.parent is not None:
        fields["parent"] = session.resolve(args.parent, "event") if args.parent else None
    if args.ref is not None:
        fields["ref"] = args.ref or None
    return fields


@command(
    argument("words", nargs="+", metavar="[add|remove] EVENT OTHER", help="EVENT waits for each OTHER"),
    repeated("--on", metavar="OTHER", help="the same as a further argument"),
    flag("--remove", help="the same as the word `remove`"),
)
def dep(context: CommandContext, args: Namespace) -> None:
    """Make an event wait for others, or stop it waiting.

    treering dep add "Login page" "Choose a token format"
    treering dep remove "Login page" "Choose a token format"
    """
    words = args.words + (args.on or [])
    method = _DEPENDENCY_VERBS[words.pop(0)] if words[0] in _DEPENDENCY_VERBS else "PUT"
    if len(words) > 2 and words[1] == "on":
        del words[1]
    if len(words) < 2:
        raise UsageError(
            "A dependency needs two events.", "Write `treering dep add EVENT OTHER`: EVENT waits for OTHER."
        )
    first, *others = (context.session.resolve(name, "event") for name in words)
    for other in others:
        event = context.session.transport.request(
            "DELETE" if args.remove else method, f"/events/{first}/dependencies/{other}"
        )
    waits = [views.event_line(brief) for brief in event["related_events"] if brief["id"] in event["depends_on"]]
    context.reply(event, [views.event_line(event), *views.field("Depends on", *waits or ["nothing"])])


@command(
    NAME,
    argument("parts", nargs="*", metavar="PART", help="the title of each part"),
    argument("--into", nargs="+", action="extend", default=[], metavar="PART", help="the same, as an option"),
    flag("--in-order", help="make each part wait for the one before it"),
)
def split(context: CommandContext, args: Namespace) -> None:
    """Split an event into parts. What depended on it now waits for all of them."""
    titles = args.parts + args.into
    if not titles:
        raise UsageError("No parts are given.", 'Write `treering split EVENT "First part" "Second part"`.')
    parts = [
        {"title": title, "depends_on": [titles[index - 1]] if args.in_order and index else []}
        for index, title in enumerate(titles)
    ]
    event = context.session.post(f"{context.session.path(args.name, 'event')}/split", into=parts)
    context.reply(event, _with_parts(context, event))


def _with_parts(context: CommandContext, event: Json) -> Iterator[str]:
    """Formats an event and its parts. As a generator, it fetches nothing when --json is given."""
    yield from views.tree([event, *(context.session.get(f"/events/{part}") for part in event["parts"])])
