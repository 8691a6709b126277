"""The `inbox` command, which lists and answers the questions that wait for a person."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Iterator

from treering.errors import Conflict
from treering.service.cli import views
from treering.service.cli.arguments import argument, flag, user_name
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.client.transport import Json
from treering.service.text.times import local_day

_LABELS = {"question": "Asks", "attempts": "Stuck", "review": "Review"}
_QUESTION_ID = re.compile(r"q\d{12}")


@command(
    argument(
        "words",
        nargs="*",
        metavar="[answer] EVENT TEXT",
        help="an event or a question, and your answer; `-` reads stdin",
    ),
    flag("--uphold", help="of a review: the challenged decision stays"),
    flag("--supersede", help="of a review: your answer takes the decision's place"),
    flag("--all", help="list the questions of every project"),
)
def inbox(context: CommandContext, args: Namespace) -> None:
    """List the questions that wait for a person, or answer one.

    treering inbox
    treering inbox answer "Send receipts" "Use the existing Postmark account"
    treering inbox answer "Add search" --supersede "Postgres, since SQLite has one writer"

    An answer becomes a confirmed memory, and the event is ready again. Name the question by its id in place of the
    event, and the answer is refused if somebody else has answered it meanwhile.
    """
    if args.words in ([], ["list"]) and not (args.uphold or args.supersede):
        found = context.session.get("/inbox", project=None if args.all else context.project)
        context.reply(found, (line for entry in found["questions"] for line in _question_lines(entry, args.all)))
        how = 'Answer with `treering inbox answer QUESTION "TEXT"`, which also takes an event.'
        if any(entry["kind"] == "review" for entry in found["questions"]):
            how += " For a review, add --uphold or --supersede."
        context.terminal.hint(how if found["questions"] else "No question waits for you.")
        return
    words = args.words[1:] if args.words[:1] == ["answer"] else args.words
    if not words:
        raise UsageError("No event is named.", 'Write `treering inbox answer EVENT "TEXT"`.')
    if args.uphold and args.supersede:
        raise UsageError("A decision cannot be both upheld and superseded.", "Give one of the two.")
    text = context.text(words[1:], "answer")
    verdict = "uphold" if args.uphold else "supersede" if args.supersede else None
    question = words[0] if _QUESTION_ID.fullmatch(words[0]) else None
    path = context.session.path(_asker(context, question) if question else words[0], "event")
    author = os.environ.get("TREERING_AUTHOR") or user_name()
    event = context.session.post(f"{path}/answer", answer=text, verdict=verdict, author=author, question_id=question)
    context.reply(event, _answer_lines(event))


def _asker(context: CommandContext, question_id: str) -> str:
    for entry in context.session.get("/inbox")["questions"]:
        if entry.get("question_id") == question_id:
            return str(entry["event"]["id"])
    raise Conflict(
        f"The question {question_id} is no longer open, so nothing was stored.",
        "`treering inbox` lists those that wait.",
    )


def _question_lines(entry: Json, with_project: bool) -> Iterator[str]:
    yield views.event_line(entry["event"])
    yield from views.field("Question", entry.get("question_id"))
    yield from views.field("Project", entry["project"] if with_project else None)
    yield from views.field(_LABELS[entry["kind"]], entry["question"])
    yield from views.field("Also holds", *map(views.event_line, entry["held"]))
    yield from views.field("Since", str(local_day(entry["asked_at"])))


def _answer_lines(event: Json) -> Iterator[str]:
    yield views.event_line(event)
    effect = {"uphold": ", and upholds the decision", "supersede": ", and supersedes the decision", None: ""}
    yield from views.field("Answer", f"{event['memory']} is confirmed{effect[event['verdict']]}")
    yield from views.field("Released", views.plural(len(event["released"]), "event"))
