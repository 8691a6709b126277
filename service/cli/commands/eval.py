"""The `eval` command, which measures recall for the user's own questions, or capture with their own LLM."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from treering.errors import InvalidInput, NotFound
from treering.service.base import limits
from treering.service.base.import_sources import read_file
from treering.service.cli import views
from treering.service.cli.arguments import BUDGET, SCOPE, argument, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.commands.eval_questions import EvalQuestion, read_questions
from treering.service.client.transport import Json


@command(
    argument(
        "file", nargs="?", metavar="FILE", help="JSON Lines or a JSON list: question, expected, and optionally project"
    ),
    argument("--history", metavar="REPO", help="instead, replay this repository's commits on a scratch store"),
    flag("--capture", help="instead, score your LLM and the built-in distiller on FILE's labelled turns, or on ours"),
    argument("-k", "-n", "--limit", type=int, default=10, metavar="N", help="how many search hits count (10)"),
    BUDGET,
    SCOPE,
)
def eval_(context: CommandContext, args: Namespace) -> None:
    """Score your own questions on your own store, without reinforcing anything.

    Each line is like {"question": "How is money stored?", "expected": ["integer cents"]}. An expected answer is an
    id, a ref, or a piece of the text.

    With --history no questions are needed: each later commit's subject is asked, with only the commits before it
    imported, and the answers are the commits that it cites and the files that it changes. It takes a few minutes.

    With --capture each line is like {"text": "Never push to main.", "keep": true, "kind": "rule"}, and FILE may be a
    data folder with turns/dev.jsonl. The turns go through a scratch store, and to your LLM outside its daily cap.
    """
    if args.capture and args.history is None:
        _hand_over(context, "capture.compare", args.file)
    if args.capture or (args.file is None) == (args.history is None):
        raise UsageError(
            "Give either FILE or --history REPO, or --capture.", "For example: `treering eval --history .`"
        )
    if args.history is not None:
        _hand_over(context, "replay", args.history)
    if not 1 <= args.limit <= limits.PAGE_ITEMS:
        raise UsageError(f"--limit is {args.limit}.", f"Give a number from 1 to {limits.PAGE_ITEMS}.")
    source = read_file(Path(args.file).expanduser())
    questions = read_questions(source.text, source.name)
    budget = limits.DEFAULT_BUDGET if args.budget is None else args.budget
    results = []
    for done, question in enumerate(questions):
        if done and done % 50 == 0:
            context.terminal.progress(f"Asked {done} of {len(questions)} questions")
        try:
            results.append(_ask(context, question, args.limit, budget, args.scope))
        except (InvalidInput, NotFound) as error:
            raise type(error)(f"{source.name}, {question.place}: {error.cause}", error.fix) from None
    ranks = sorted({rank for rank in (1, 5, args.limit) if rank <= args.limit})
    answers = [result["expected"] for result in results]
    report = {
        "questions": len(results),
        "recall_at": {str(k): _mean([[0 < (a["rank"] or 0) <= k for a in each] for each in answers]) for k in ranks},
        "budget": budget,
        "recall_in_budget": _mean([[answer["in_pack"] for answer in each] for each in answers]),
        "misses": [result for result in results if not all(a["rank"] and a["in_pack"] for a in result["expected"])],
        "warnings": [source.warning] if source.warning else [],
    }
    context.reply(report, _lines(report, args.limit))


def _hand_over(context: CommandContext, module: str, path: str | None) -> NoReturn:
    """Becomes a measuring program. Those load the engines and the model, which a command never does itself."""
    options = ["--json"] if context.terminal.as_json else []
    paths = [] if path is None else ["--", os.path.expanduser(path)]
    os.execv(sys.executable, [sys.executable, "-P", "-m", f"treering.eval.{module}", *options, *paths])


def _ask(context: CommandContext, question: EvalQuestion, limit: int, budget: int, scope: str | None) -> Json:
    where = {"project": question.project or context.project, "scope": scope, "peek": True}
    hits = context.session.get("/search", q=question.text, limit=limit, **where)["hits"]
    items = context.session.post("/recall", task=question.text, budget=budget, **where)["items"]
    expected = []
    for answer in question.expected:
        matches = _has_key if _is_key(context, answer) else _has_text
        rank = next((rank for rank, hit in enumerate(hits, 1) if matches(hit, answer)), None)
        expected.append({"answer": answer, "rank": rank, "in_pack": any(matches(item, answer) for item in items)})
    return {"place": question.place, "question": question.text, "project": where["project"], "expected": expected}


def _is_key(context: CommandContext, answer: str) -> bool:
    """Says whether an answer is an id or a ref. Those are never matched as text, which a short one would match."""
    if re.fullmatch(r"[em]\d{12}", answer):
        return True
    lists = ("/memories", "/events") if len(answer) <= limits.NAME_CHARS and answer.isprintable() else ()
    return any(context.session.get(path, ref=answer, limit=1)["total"] for path in lists)


def _has_key(found: Json, key: str) -> bool:
    return key in (found["id"], found["ref"])


def _has_text(found: Json, piece: str) -> bool:
    """Says whether a hit or an item shows the piece. What a pack cut away does not count, nor does "replaces X"."""
    return _plain(piece) in _plain(found["text"].partition(' (replaces "')[0])


def _plain(text: str) -> str:
    return " ".join(text.replace("⏎", " ").casefold().split())


def _mean(questions: list[list[bool]]) -> float:
    return sum(sum(found) / len(found) for found in questions) / len(questions)


def _lines(report: Json, limit: int) -> Iterator[str]:
    yield views.plural(report["questions"], "question")
    figures = {f"recall@{rank}": value for rank, value in report["recall_at"].items()}
    figures[f"recall in {report['budget']} tokens"] = report["recall_in_budget"]
    for name, value in figures.items():
        yield f"  {name:<{max(map(len, figures))}}  {value:.3f}"
    for miss in report["misses"]:
        yield ""
        yield f"Missed, {miss['place']} ({miss['project']}): {views.shorten(miss['question'], 100)}"
        for answer in miss["expected"]:
            searched = f"rank {answer['rank']}" if answer["rank"] else f"not in the top {limit}"
            packed = "in the pack" if answer["in_pack"] else "not in the pack"
            yield f"  {views.shorten(answer['answer'], 60)}: {searched}, {packed}"
