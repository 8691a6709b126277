"""The commands that show what Treering did and correct it: `activity`, `mark`, `unmark` and `undo`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime

from treering.service.cli import views
from treering.service.cli.arguments import ALL_PROJECTS, NAME, SINCE, UNTIL, argument, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.output import paint
from treering.service.client.session import without_none
from treering.service.client.transport import Json
from treering.service.text.times import local_period

_PROMPTS_SHOWN = 10
_EFFECTS = {
    "wrong": "It is no longer shown as current.",
    "noisy": "It will be shown less, and not unasked for a like prompt.",
    "useful": "It will be shown sooner, above all for a like prompt.",
}
_OPENINGS = {"start": "session start", "resume": "session resumed", "compact": "after a compaction"}
_CHANGES = {"contested": ("changed?", "may have changed"), "replaced": ("replaced", "in place of")}


@command(
    argument("-s", "--session", metavar="ID", help="only this session, with all its prompts; the id's start will do"),
    SINCE,
    UNTIL,
    argument("-n", "--limit", type=int, metavar="N", help="at most this many sessions (5)"),
    flag("--marks", help="list what you have marked instead"),
    ALL_PROJECTS,
)
def activity(context: CommandContext, args: Namespace) -> None:
    """Show what your agents were told for each prompt, at what cost and why, and what each session taught.

    The latest session comes last. Only you see your activity.
    """
    project = None if args.all else context.project
    if args.marks:
        found = context.session.get("/marks", project=project)
        context.reply(found, (line for item in found["marks"] for line in _mark_lines(item)))
        context.terminal.hint("Take one back: treering unmark ID" if found["marks"] else "You have marked nothing.")
        return
    period = local_period({"since": args.since, "until": args.until})
    prompts = None if args.session or args.since or context.terminal.as_json else _PROMPTS_SHOWN
    query = {"session": args.session, "limit": args.limit, "prompts": prompts, **period}
    found = context.session.get("/activity", project=project, **query)
    context.reply(found, (line for each in reversed(found["sessions"]) for line in _session_lines(each, args.all)))
    if found["sessions"]:
        more = " --limit shows earlier sessions." if found["more"] else ""
        context.terminal.hint(f"To correct it: treering mark ID wrong|noisy|useful, or treering undo ID.{more}")
    elif args.session or args.since or args.until:
        context.terminal.hint("No activity fits. Try without the filter.")
    else:
        context.terminal.hint("No activity yet. It is logged once `treering setup` has connected an agent.")


@command(
    NAME,
    argument("verdict", metavar="MARK", help="wrong, noisy or useful"),
    argument(
        "--for", dest="prompt", metavar="PROMPT", help="what it is noisy or useful for (default: its last prompt)"
    ),
)
def mark(context: CommandContext, args: Namespace) -> None:
    """Mark an item wrong, noisy or useful, so that ranking learns from it.

    A wrong memory stops being current, for everyone. Noisy and useful change only your own rankings.
    """
    name, verdict = (args.verdict, args.name) if args.name.lower() in _EFFECTS else (args.name, args.verdict)
    if verdict.lower() not in _EFFECTS:
        raise UsageError(
            f"{verdict[:40]!r} is not a mark.", "Give wrong, noisy or useful; `treering unmark` removes one."
        )
    body = without_none(mark=verdict, prompt=args.prompt)
    item = context.session.transport.request("PUT", f"/marks/{context.session.resolve(name)}", body=body)
    context.reply(item, _mark_lines(item))
    context.terminal.hint(f"{_EFFECTS[item['mark']]} To take that back: treering unmark {item['id']}")
    if item["mark"] == "wrong" and item["replaces"]:
        old = views.shorten(item["replaces"][0]["text"], 60)
        context.terminal.hint(f'It had replaced "{old}". To restore that: treering undo {item["id"]}')


@command(NAME)
def unmark(context: CommandContext, args: Namespace) -> None:
    """Take back a mark, or an undo."""
    item = context.session.transport.request("DELETE", f"/marks/{context.session.resolve(args.name)}")
    context.reply(item, [_item_line(item)])


@command(NAME)
def undo(context: CommandContext, args: Namespace) -> None:
    """Take back a memory that should not have been learnt: it stops being current, and what it replaced holds again.

    Its text stays in the history. To erase that too, use `treering forget`.
    """
    item = context.session.post(f"{context.session.path(args.name, 'memory')}/undo")
    context.reply(item, _mark_lines(item))
    context.terminal.hint(f"To take that back: treering unmark {item['id']}")


def _item_line(item: Json, note: str = "") -> str:
    standing = f"marked {item['mark']}" if item["mark"] else "" if item["current"] else "no longer holds"
    aside = views.in_brackets([item["kind"], note, standing])
    return f"{paint(item['id'], 'cyan')}  {views.shorten(item['text'])}  {aside}"


def _mark_lines(item: Json) -> Iterator[str]:
    yield _item_line(item)
    yield from (paint(f'{"":15}for "{views.shorten(prompt)}"', "dim") for prompt in item["prompts"])
    yield from (f"Restored {_item_line(old)}" for old in item["restored"])


def _session_lines(session: Json, with_project: bool) -> Iterator[str]:
    where, tokens = f"in {session['project']}" if with_project else "", f"{session['tokens']:,} tokens added"
    aside = views.in_brackets([_time(session["last_at"]), session["agent"], where, tokens])
    yield f"{paint('Session ' + session['session'], 'bold')}  {aside}"
    if earlier := session["earlier_prompts"]:
        yield paint(f"  {earlier:,} earlier: treering activity --session {session['session']}", "dim")
    for prompt in session["prompts"]:
        yield from _prompt_lines(prompt, session["last_at"])
    yield f"  {paint('Taught', 'bold')}" if session["taught"] else paint("  Taught nothing.", "dim")
    for item in session["taught"]:
        label, relation = _CHANGES.get(item["change"], (item["change"], ""))
        yield f"    {label:9}{_item_line(item, 'by a tool or command' if item['by_tool'] else '')}"
        yield from (
            paint(f"{'':13}{relation} {other['id']}  {views.shorten(other['text'])}", "dim") for other in item["others"]
        )
        if item["change"] == "proposed" and item["current"]:
            yield paint(f"{'':13}treering review accept {item['id']}   or   treering review drop {item['id']}", "dim")
    yield ""


def _prompt_lines(prompt: Json, last_at: str) -> Iterator[str]:
    said = prompt["prompt"] and (
        f"edit of {prompt['prompt']}" if prompt["occasion"] == "edit" else f'"{views.shorten(prompt["prompt"])}"'
    )
    what = ", ".join(filter(None, [_OPENINGS.get(prompt["occasion"]), said])) or "(forgotten)"
    got = views.plural(prompt["tokens"], "token") if prompt["tokens"] else f"nothing: {prompt['why_nothing']}"
    day, _, hour = _time(prompt["at"]).partition(" ")
    yield f"  {paint(hour if _time(last_at).startswith(day) else f'{day} {hour}', 'dim')}  {what}  →  {got}"
    for item in prompt["items"]:
        yield f"    {_item_line(item)}"
        yield paint(f"{'':19}{views.plural(item['tokens'], 'token')}: {item['why']}", "dim")
    if prompt["also"]:
        yield paint(f"    with {', '.join(prompt['also'])}", "dim")


def _time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"
