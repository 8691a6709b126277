"""Looking at what is stored: `list`, `show` and `history`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from treering.errors import NotFound
from treering.service.cli import views
from treering.service.cli.command import KIND, NAME, Context, UsageError, argument, command, flag
from treering.service.cli.terminal import paint
from treering.service.client.transport import Json

_FIELDS_IN_HISTORY = {"title", "description", "acceptance", "status", "priority", "tags", "ref", "kind", "certainty"}
_RELATIONS = {
    "depends_on": ("waits for", "no longer waits for"),
    "part_of": ("is part of", "is no longer part of"),
    "supersedes": ("replaces", "no longer replaces"),
}


@command(
    argument("-s", "--status", help="todo, doing, done, abandoned, blocked, ready or open"),
    flag("-m", "--memories", help="list memories in place of events"),
    KIND,
    argument("-t", "--tag", help="only those with this tag"),
    flag("--superseded", help="list superseded memories too"),
    flag("-a", "--all", help="of every project"),
    argument("-n", "--limit", type=int, metavar="N", help="at most this many"),
)
def list_(context: Context, args: Namespace) -> None:
    """Show the project's events as a tree, or its memories."""
    if args.limit is not None and args.limit < 1:
        raise UsageError("--limit must be at least 1.", "Leave it out to list everything.")
    of_memories = args.memories or args.kind or args.superseded
    if of_memories and args.status:
        raise UsageError("Memories have no status.", "Use --kind or --tag to choose among them.")
    key = "memories" if of_memories else "events"
    query = (
        {"kind": args.kind, "tag": args.tag, "superseded": args.superseded} if of_memories else {"status": args.status}
    )
    items = _everything(context, key, query | {"project": None if args.all else context.project})
    if args.tag and not of_memories:
        items = [event for event in items if args.tag in event["tags"]]
    shown = items[: args.limit]
    context.reply({key: shown, "total": len(items)}, _by_project(shown, key, headed=args.all))

    if not items and (args.status or args.kind or args.tag):
        context.terminal.hint(f"No {key} fit. Try without the filter.")
    elif not items:
        where = "any project" if args.all else f"the project {context.project}"
        how = 'treering remember "TEXT"' if of_memories else 'treering add "TITLE"'
        context.terminal.hint(f"No {key} in {where}. Add one with `{how}`, or see `treering projects`.")
    else:
        total = views.count(len(items), "memory", "memories") if of_memories else views.count(len(items), "event")
        part = f"{len(shown):,} of " if len(shown) < len(items) else ""
        context.terminal.hint(f"{part}{total}" + ("" if of_memories else f"    {views.LEGEND}"))


def _everything(context: Context, key: str, query: Json) -> list[Json]:
    try:
        return [item for page in context.session.pages(f"/{key}", **query) for item in page[key]]
    except NotFound:
        if context.named_project:
            raise
        return []  # nothing has been written in this folder's project yet


def _by_project(items: list[Json], key: str, *, headed: bool) -> Iterator[str]:
    for project in dict.fromkeys(item["project"] for item in items):
        own = [item for item in items if item["project"] == project]
        if headed:
            yield paint(f"{project}:", "bold")
        yield from views.tree(own) if key == "events" else map(views.memory_line, own)


@command(NAME)
def show(context: Context, args: Namespace) -> None:
    """Show an event or a memory in full, and flag work that was built on a superseded decision."""
    item = context.session.get(context.session.path(args.name))
    context.reply(item, views.event_details(item) if "title" in item else views.memory_details(item))


@command(NAME)
def history(context: Context, args: Namespace) -> None:
    """Show every version of a memory, or all that an event produced, and who changed what."""
    found = context.session.get(f"/history/{context.session.resolve(args.name)}")
    context.reply(found, _history_lines(found))


def _history_lines(found: Json) -> Iterator[str]:
    if found["versions"]:
        yield paint("Versions, oldest first", "bold")
    for version in found["versions"]:
        yield f"  {version['created_at'][:10]}  {views.memory_line(version)}"
        for old in version["supersedes"]:
            yield paint(f"{'':14}replaces {old['id']} because {views.gist(old['reason'], 200)}", "dim")
    yield paint("Changes", "bold")
    for change in found["changes"]:
        author = f" by {change['author']}" if change["author"] else ""
        what = paint(views.gist("; ".join(filter(None, map(_operation, change["details"]))), 120), "dim")
        yield f"  {change['at'][:19].replace('T', ' ')}  {change['action']}{author}  {what}".rstrip()


def _operation(op: Json) -> str:
    """One of the journal's operations in a few words; empty for those that the versions already show."""
    if op["op"] == "put":
        if "project" in op["set"]:
            return "created"
        shown = {name: value for name, value in op["set"].items() if name in _FIELDS_IN_HISTORY}
        return "; ".join(f"{name}: {_value(value)}" for name, value in shown.items())
    if op["op"] in ("link", "unlink") and op["relation"] in _RELATIONS:
        made, removed = _RELATIONS[op["relation"]]
        return f"{op['source']} {made if op['op'] == 'link' else removed} {op['target']}"
    return ""


def _value(value: object) -> str:
    return "none" if value in (None, "", []) else ", ".join(value) if isinstance(value, list) else str(value)
