"""The `search` command, which ranks memories and events for a query."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from treering.service.cli import views
from treering.service.cli.arguments import (
    CERTAINTY,
    KIND,
    PEEK,
    SCOPE,
    SCOPE_ALL,
    SINCE,
    UNTIL,
    argument,
    flag,
    memory_priority,
)
from treering.service.cli.command import CommandContext, command
from treering.service.cli.output import paint
from treering.service.client import workplace
from treering.service.client.transport import Json
from treering.service.text.times import local_day, local_period

_FILTERS = ("type", "kind", "certainty", "priority", "tag", "author", "thread", "since", "until", "superseded")


@command(
    argument("words", nargs="*", metavar="QUERY", help="what to look for; `-` reads stdin"),
    argument("-n", "--limit", type=int, metavar="N", help="at most this many hits (10)"),
    SCOPE,
    SCOPE_ALL,
    argument("--type", help="memory or event"),
    KIND,
    CERTAINTY,
    argument("-p", "--priority", help="P0, P1 or P2"),
    argument("-t", "--tag", help="only memories with this tag"),
    argument("--author", help="only memories by this author"),
    argument("--thread", help="only memories in this thread"),
    SINCE,
    UNTIL,
    flag("--superseded", help="return superseded memories as they are"),
    PEEK,
)
def search(context: CommandContext, args: Namespace) -> None:
    """Find memories and events by meaning and by keyword, best first."""
    query = context.text(args.words, "query", implied_stdin=True)
    filters = local_period({name: getattr(args, name) for name in _FILTERS}) | {
        "priority": memory_priority(args.priority)
    }
    filters |= {} if args.scope == "all" else workplace.here(context.session, context.project)
    result = context.session.get(
        "/search", q=query, project=context.project, scope=args.scope, limit=args.limit, peek=args.peek, **filters
    )
    strong = [hit for hit in result["hits"] if not hit["weak"]]
    shown = strong if strong and args.limit is None else result["hits"]
    context.reply(result, (line for hit in shown for line in _hit_lines(hit, context.project)))
    if hidden := len(result["hits"]) - len(shown):
        context.terminal.hint(f"{views.plural(hidden, 'weak match', 'weak matches')} not shown; --limit shows them.")
    elif not strong:
        context.terminal.hint(views.nothing_found(context.project, args.scope, is_new=context.is_project_new()))


def _hit_lines(hit: Json, project: str) -> Iterator[str]:
    notes = [
        hit["kind"] or hit["type"],
        str(local_day(hit["created_at"])),
        hit["ref"],
        *views.reach_notes(hit),
        hit["archived"] and "archived",
        hit["weak"] and "weak match",
        hit["project"] != project and f"in {hit['project']}",
        hit["superseded_by"] and f"superseded by {hit['superseded_by']}",
        hit["type"] == "memory" and hit["title"] and f'from "{views.shorten(hit["title"], 60)}"',
    ]
    yield f"{paint(hit['id'], 'cyan')}  {views.shorten(hit['text'], 240)}  {views.in_brackets(notes)}"
    for old in hit["replaces"]:
        yield paint(f"{'':15}replaces {views.replacement_text(old)}", "dim")
