"""Scores the user's LLM beside the built-in distiller. `treering eval --capture` runs this in a process of its own."""

from __future__ import annotations

import argparse
import json
import math
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import tomlkit

from treering.errors import TreeringError
from treering.eval.capture.rows import SAMPLE, read_rows
from treering.eval.capture.score import TurnResult, capture_rows, score
from treering.eval.scratch_service import leave_the_users_store, serving
from treering.eval.terminal import Progress, markdown_table
from treering.service.base.config import Config, load_config
from treering.service.base.home import Home
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.features.capture.llm_worker import BATCH_TURNS
from treering.service.text.ellipsis import cut_end
from treering.service.text.sanitize import safe_line

_OURS = (
    "These turns were written and labelled by a model for Treering. They are cleaner than real ones and flatter every "
    "distiller: name a file of your own for figures to trust."
)
_NO_LLM = "No LLM is configured, so only the built-in distiller was scored. `treering setup --distiller` chooses one."
_MISTAKES_SHOWN = 10


def compare(session: Session, home: Home, config: Config, rows: Sequence[Json]) -> Json:
    """Scores the rows on the scratch service of `home`, first without the LLM of `config` and then with it."""
    progress = Progress()

    def distil(sent: int) -> None:
        state = session.post("/distiller/run")
        if state["waiting"] or (state["problem"] and sent <= BATCH_TURNS):
            raise TreeringError(f"{state['problem'] or 'The LLM did not finish'}.", "Nothing was scored with it.")
        problems.update(filter(None, [state["problem"]]))
        progress(f"with {config.llm}", sent, len(rows))

    problems: set[str] = set()
    alone = capture_rows(session, rows, prefix="alone", settle=lambda sent: progress("built-in", sent, len(rows)))
    report: Json = {"built_in": _figures(alone), "with_llm": None}
    if config.llm != "off":
        write_settings(home, config)
        began = time.monotonic()
        results = capture_rows(session, rows, prefix="llm", per_project=BATCH_TURNS, settle=distil)
        cost = {"calls": session.get("/status")["distiller"]["calls_today"], "seconds": round(time.monotonic() - began)}
        named = {"llm": f"{config.llm} {config.llm_model}".strip(), "problems": sorted(problems)}
        report["with_llm"] = _figures(results) | named | cost
    return report


def write_settings(home: Home, config: Config) -> None:
    """Gives the scratch service the user's models. It calls the LLM only when told to, and without a cap."""
    settings = config.model_dump(mode="json", exclude_defaults=True)
    models = {name: value for name, value in settings.items() if name.startswith(("llm", "model", "runtime"))}
    own = {"llm_daily_calls": 1_000_000, "llm_quiet_seconds": 3_600, "private_projects": ["*"]}
    home.config.write_text(tomlkit.dumps(models | own), "utf-8")


def _figures(results: Sequence[TurnResult]) -> Json:
    counts = score(results)
    mistakes = [
        {"line": result.row["line"], "mistake": mistake, "text": result.row["text"]}
        for result in sorted(results, key=lambda result: not result.false_rules)
        if (mistake := _mistake(result))
    ]
    return asdict(counts) | {"precision": counts.precision, "recall": counts.recall, "mistakes": mistakes}


def _mistake(result: TurnResult) -> str:
    if result.false_rules:
        return "false P0"
    return "" if result.row["keep"] == bool(result.confirmed) else "missed" if result.row["keep"] else "wrongly kept"


def lines(report: Json) -> Iterator[str]:
    """Words a report for a terminal."""
    alone, helped = report["built_in"], report["with_llm"]
    scored = {"built-in": alone} | ({f"with {helped['llm']}": helped} if helped else {})
    yield f"{alone['turns']} turns, of which {alone['deserving']} deserve a memory\n"
    table = [
        [name, _share(s["right"], s["kept"]), _share(s["right"], s["deserving"]), str(s["false_p0"])]
        for name, s in scored.items()
    ]
    yield markdown_table(["distiller", "precision", "recall", "false P0"], table)
    if helped:
        yield f"\n{helped['calls']} calls in {helped['seconds']} s"
        yield from (f"{problem}." for problem in helped["problems"])
    name, last = [*scored.items()][-1]
    if mistakes := last["mistakes"]:
        yield f"\nMistakes, {name}" + (f" (--json has all {len(mistakes)}):" if mistakes[_MISTAKES_SHOWN:] else ":")
    for each in mistakes[:_MISTAKES_SHOWN]:
        yield f"  line {each['line']}, {each['mistake']}: {cut_end(safe_line(each['text']), 80)}"
    yield from (f"\n{note}" for note in report["notes"])


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2f} ({part} of {whole})" if whole else "-"


def _run(turns: Path | None) -> Json:
    rows = read_rows(turns or SAMPLE)
    leave_the_users_store()
    config = load_config(Home())
    for name in Config.model_fields:  # they are in `config` now, and would override the scratch service's file
        os.environ.pop(f"TREERING_{name.upper()}", None)
    if config.llm != "off":
        calls = 2 * math.ceil(len(rows) / BATCH_TURNS)
        print(f"This makes about {calls} calls to {config.llm}, outside the daily cap.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="treering-capture-") as folder:
        home = Home(folder)
        write_settings(home, config.model_copy(update={"llm": "off"}))
        timeout = 3 * BATCH_TURNS * config.llm_timeout + 60
        with serving(home.path) as service, closing(Session(service.url, timeout=timeout)) as session:
            report = compare(session, home, config, rows)
    return report | {"notes": [_OURS] * (turns is None) + [_NO_LLM] * (config.llm == "off")}


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(prog="python -m treering.eval.capture.compare", description=__doc__)
    parser.add_argument("turns", type=Path, nargs="?", metavar="FILE")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    try:
        report = _run(args.turns)
    except TreeringError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(json.dumps(report, ensure_ascii=False) if args.json else "\n".join(lines(report)))
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch service is stopped too
    sys.exit(main())
