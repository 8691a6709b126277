"""The `show` and `history` commands, which print one event or memory."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from treering.service.cli import views
from treering.service.cli.arguments import NAME
from treering.service.cli.command import CommandContext, command
from treering.service.cli.output import paint
from treering.service.client.transport import Json
from treering.service.text.times import local_day

_FIELDS_IN_HISTORY = {"title", "description", "acceptance", "status", "priority", "tags", "ref", "kind", "certainty"}
_RELATIONS = {
    "depends_on": ("waits for", "no longer waits for"),
    "part_of": ("is part of", "is no longer part of"),
    "supersedes": ("replaces", "no longer replaces"),
}


@command(NAME)
def show(context: CommandContext, args: Namespace) -> None:
    """Show an event or a memory in full, and flag work that was built on a superseded decision."""
    item = context.session.get(context.session.path(args.name))
    context.reply(item, views.event_details(item) if "title" in item else views.memory_details(item))


@command(NAME)
def history(context: CommandContext, args: Namespace) -> None:
    """Show every version of a memory, or all that an event produced, and who changed what."""
    found = context.session.get(f"/history/{context.session.resolve(args.name)}")
    context.reply(found, _history_lines(found))


def _history_lines(found: Json) -> Iterator[str]:
    if found["versions"]:
        yield paint("Versions, oldest first", "bold")
    for version in found["versions"]:
        yield f"  {local_day(version['created_at'])}  {views.memory_line(version)}"
        for old in version["supersedes"]:
            yield paint(f"{'':14}replaces {old['id']} because {views.shorten(old['reason'], 200)}", "dim")
    yield paint("Changes", "bold")
    for change in found["changes"]:
        author = f" by {change['author']}" if change["author"] else ""
        what = paint(views.shorten("; ".join(filter(None, map(_operation, change["details"]))), 120), "dim")
        yield f"  {change['at'][:19].replace('T', ' ')}  {change['action']}{author}  {what}".rstrip()


def _operation(op: Json) -> str:
    """Words one operation of the journal. It is empty for those that the versions already show."""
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
