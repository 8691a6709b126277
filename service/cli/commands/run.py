"""The `run` command: its options, its dry run and its summary. The loop itself is in `service.runner`."""

from __future__ import annotations

import os
import re
import shlex
import signal
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from treering import portable
from treering.service.cli import views
from treering.service.cli.arguments import BUDGET, argument, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.output import paint
from treering.service.client.transport import Json
from treering.service.runner import executors
from treering.service.runner.prompts import prompt_for
from treering.service.runner.settings import RunSettings, validate_check

if TYPE_CHECKING:
    from treering.service.runner.loop import Runner

_EXIT_WAITING, _EXIT_LIMITED = 3, 4
_MAX_PARALLEL = 32
_LISTED = 10
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}
_STOPS = {
    "steps": "Stopped at the limit of steps.",
    "time": "Stopped at the time limit.",
    "signal": "Interrupted.",
    "executor": "Stopped: the executor has not given feedback once. See that it works by itself.",
}


@command(
    argument("-e", "--executor", metavar="CMD", help="claude, codex, pi or any command (default: $TREERING_EXECUTOR)"),
    argument("-c", "--check", metavar="CMD", help="a shell command that must pass (default: $TREERING_CHECK)"),
    argument("-j", "--parallel", type=int, default=1, metavar="N", help="executors at once, in a git worktree each"),
    flag("-n", "--dry-run", help="show the order, the command and the first prompt, and change nothing"),
    argument("--max-steps", type=int, metavar="N", help="stop after this many attempts in all"),
    argument("--max-time", metavar="TIME", help="stop the run after this long, as in 90s, 20m or 2h"),
    argument("--timeout", default="30m", metavar="TIME", help="for each executor, and for each check (30m)"),
    argument("--max-attempts", type=int, default=3, metavar="N", help="tries before an event goes to a person (3)"),
    argument("--max-new-events", type=int, default=100, metavar="N", help="how far the run may grow the tree (100)"),
    argument("--lease", default="20s", metavar="TIME", help="how long a claim outlives a dead runner (20s)"),
    BUDGET,
)
def run(context: CommandContext, args: Namespace) -> None:
    """Hand each ready event, with its pack, to a fresh executor, until nothing is ready.

    treering run --executor claude --check "pytest -q"
    treering run --executor "codex --model o3" --parallel 3 --max-time 2h
    treering run --executor "python my_agent.py" --dry-run

    Exit status: 0 nothing is left, 3 the rest waits for a person or another agent, 4 a limit stopped the run.
    """
    # The loop loads filelock, which --help can do without.
    from treering.service.cli.commands.run_display import RunDisplay
    from treering.service.runner.loop import Runner
    from treering.service.runner.processes import require_posix

    require_posix()
    settings = _settings(args)
    if args.dry_run:
        _dry_run(context, settings)
        return
    received: list[int] = []
    with closing(RunDisplay(context.terminal)) as display:
        runner = Runner(settings, context.project, display)
        # Starts the service where its progress is shown, and has a bad budget refused before anything is claimed.
        context.session.get("/next", project=context.project, budget=settings.budget, peek=True)

        def interrupt(number: int, frame: object) -> None:
            received.append(number)
            runner.interrupt()
            signal.signal(number, signal.SIG_DFL)  # a second one ends it at once, and the watchdogs clear up

        for number in (signal.SIGINT, signal.SIGTERM, portable.HANG_UP):
            if number != portable.HANG_UP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, interrupt)
        runner.run()
    summary = _summary(context, runner)
    context.reply(summary, _summary_lines(summary))
    if received:
        raise SystemExit(128 + received[0])
    if any(summary["left"].values()):
        raise SystemExit(_EXIT_LIMITED if summary["stopped"] != "idle" else _EXIT_WAITING)


def _settings(args: Namespace) -> RunSettings:
    named = args.executor if args.executor is not None else os.environ.get("TREERING_EXECUTOR")
    if not named:
        raise UsageError("No executor is named.", f"Add --executor with {', '.join(executors.PRESETS)} or a command.")
    for name, least in ("parallel", 1), ("max_steps", 1), ("max_attempts", 1), ("max_new_events", 0):
        if (value := getattr(args, name)) is not None and value < least:
            raise UsageError(f"--{name.replace('_', '-')} is {value}.", f"Use {least} or more.")
    if args.parallel > _MAX_PARALLEL:
        raise UsageError(f"--parallel is {args.parallel}.", f"Use at most {_MAX_PARALLEL}.")
    check = (args.check if args.check is not None else os.environ.get("TREERING_CHECK", "")).strip()
    if check:
        validate_check(check)
    if not 1 <= (lease_seconds := _seconds(args.lease, "--lease")) <= 24 * _UNITS["h"]:
        raise UsageError(f"--lease is {args.lease}.", "Use 1s to 24h.")
    return RunSettings(
        executor=executors.resolve(named),
        folder=Path.cwd(),
        check=check or None,
        parallel=args.parallel,
        budget=args.budget,
        max_steps=args.max_steps,
        max_seconds=None if args.max_time is None else _seconds(args.max_time, "--max-time"),
        max_attempts=args.max_attempts,
        max_new_events=args.max_new_events,
        attempt_seconds=_seconds(args.timeout, "--timeout"),
        lease_seconds=lease_seconds,
    )


def _seconds(text: str, option: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?([smh]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"{option} is {text[:40]!r}, which is no length of time.", "Write it like 90s, 20m or 2h.")
    return float(found[1]) * _UNITS[found[2]]


def _summary(context: CommandContext, runner: Runner) -> Json:
    left: dict[str, list[Json]] = {"questions": [], "ready": [], "doing": [], "waiting": []}
    for event in context.list_all("events", project=context.project, status="open"):
        state = "ready" if event["ready"] else "doing" if event["status"] == "doing" else "waiting"
        brief = {name: event[name] for name in ("id", "title", "agent", "question")}
        left["questions" if event["question"] else state].append(brief)
    return {
        "project": context.project,
        "stopped": runner.stop_reason if left["ready"] or runner.stop_reason == "signal" else "idle",
        "results": Counter(step.result for step in runner.steps),
        "steps": [asdict(step) for step in runner.steps],
        "left": left,
    }


def _summary_lines(summary: Json) -> Iterator[str]:
    left, steps = summary["left"], summary["steps"]
    if steps:
        results = ", ".join(f"{number} {result}" for result, number in summary["results"].items())
        yield from ("", paint(f"{views.plural(len(steps), 'step')}: {results}.", "bold"))
    if summary["stopped"] in _STOPS:
        yield paint(_STOPS[summary["stopped"]], "yellow")
    if not any(left.values()):
        empty = f"{summary['project']} has no open events. `treering plan` adds some."
        yield "Nothing is left to do." if steps else empty
        return
    names = {"questions": "for a person", "ready": "ready", "doing": "with another agent", "waiting": "waiting"}
    yield "Left: " + ", ".join(f"{len(left[key])} {name}" for key, name in names.items() if left[key]) + "."
    for event in [*left["questions"], *left["doing"]][:_LISTED]:
        detail = event["question"] or f"held by {event['agent']}"
        yield f"  {paint(event['id'], 'cyan')}  {views.shorten(event['title'], 60)}: {views.shorten(detail, 300)}"
    if left["questions"]:
        yield paint("`treering inbox` takes your answers. Then run again.", "dim")


def _dry_run(context: CommandContext, settings: RunSettings) -> None:
    from treering.service.runner.worktrees import Repository

    if settings.parallel > 1:
        Repository(settings.folder)  # refuses a folder that is not in one, as the run would
    found = context.session.get("/next", project=context.project, budget=settings.budget, peek=True)
    events = context.list_all("events", project=context.project, status="open")
    first, prompt = found["event"], None
    if first:
        prompt = prompt_for(first, found["pack"]["text"], check=settings.check, isolated=settings.parallel > 1)
    ranks = {event["id"]: rank for rank, event in enumerate([first, *found["alternatives"]]) if event}
    rounds = _rounds(sorted(events, key=lambda event: ranks.get(event["id"], len(ranks))))
    shown = {
        "dry_run": True,
        "command": settings.executor.working,
        "check": settings.check,
        "rounds": [[{"id": event["id"], "title": event["title"]} for event in each] for each in rounds],
        "prompt": prompt,
    }
    lines = [f"Executor: {shlex.join(settings.executor.working)}", f"Check: {settings.check or 'none'}", ""]
    for number, each in enumerate(rounds):
        lines += [paint("Then:" if number else "Ready now:", "bold"), *(f"  {views.event_line(e)}" for e in each)]
    lines += ["", paint("The first prompt:", "bold"), "", prompt] if prompt else [found["note"]]
    context.reply(shown, lines)


def _rounds(events: list[Json]) -> list[list[Json]]:
    """Groups the open events in the order in which they would become ready, if each were done."""
    ids = {event["id"] for event in events}
    startable = {event["id"] for event in events if views.state_of(event) in ("todo", "blocked")}
    order = TopologicalSorter({event["id"]: ids & {*event["blocked_by"], *event["parts"]} for event in events})
    with suppress(CycleError):  # the events outside a cycle are still sorted
        order.prepare()
    rounds = []
    while ready := startable.intersection(order.get_ready()):
        rounds.append([event for event in events if event["id"] in ready])
        order.done(*ready)
    return rounds
