"""The `demo` command, which prints a pack from example data in a scratch folder."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import signal
import tempfile
import tomllib
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from treering import portable
from treering.errors import InvalidInput
from treering.service.base.home import Home
from treering.service.base.text_files import decode
from treering.service.cli import views
from treering.service.cli.arguments import BUDGET, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.commands import demo_data
from treering.service.cli.output import paint
from treering.service.client.launcher import Launcher
from treering.service.client.session import Session
from treering.service.client.transport import Json

_INHERITED_SETTINGS = ("model", "runtime")
_REMOTE_VARIABLES = ("TREERING_URL", "TREERING_DATABASE_URL")


@command(BUDGET, flag("--keep", help="keep the scratch folder, to try other commands on it"))
def demo(context: CommandContext, args: Namespace) -> None:
    """Load a small example into a scratch folder and print a pack. Your own data is not touched.

    The example has two projects, auth (the default) and billing.
    """
    project = context.named_project or demo_data.PROJECT
    if project not in demo_data.TASKS:
        raise UsageError(f"The example has no project {project[:80]!r}.", f"Use {' or '.join(demo_data.TASKS)}.")
    task = demo_data.TASKS[project]
    unset = "".join(f"unset {name}; " for name in _REMOTE_VARIABLES if os.environ.get(name))
    with (
        _scratch_home(keep=args.keep) as home,
        closing(Session(home=home.path, observer=context.terminal)) as session,
    ):
        demo_data.load(session)
        events = session.get("/events", project=project)["events"]
        pack = session.post("/recall", task=task, project=project, budget=args.budget)
    shown = {"project": project, "task": task, "events": events, "pack": pack}
    context.reply(shown | {"home": str(home.path) if args.keep else None, "warnings": pack["warnings"]}, _lines(shown))
    if args.keep:
        context.terminal.hint(
            f"\nTo explore it: {unset}export TREERING_HOME={shlex.quote(str(home.path))} TREERING_PROJECT={project}"
        )
    else:
        context.terminal.hint('\nThe example is gone (--keep keeps it). Start your own with `treering add "TITLE"`.')


@contextmanager
def _scratch_home(*, keep: bool) -> Iterator[Home]:
    # Of the user's settings only the model is taken, which may be the only one that they have.
    for name in [name for name in os.environ if name.startswith("TREERING_")]:
        if name.removeprefix("TREERING_").lower() not in (*_INHERITED_SETTINGS, "home", "debug"):
            del os.environ[name]
    for number in (signal.SIGTERM, portable.HANG_UP):
        signal.signal(number, signal.default_int_handler)
    home = Home(tempfile.mkdtemp(prefix="treering-demo-"))
    kept = False
    try:
        with suppress(OSError, ValueError, TypeError, InvalidInput):
            own = tomllib.loads(decode(Home().config.read_bytes(), "config.toml").text)
            lines = [
                f"{name} = {json.dumps(own[name], ensure_ascii=False)}\n" for name in _INHERITED_SETTINGS if name in own
            ]
            home.config.write_text("".join(lines), "utf-8")
        yield home
        kept = keep
    finally:
        Launcher(home).stop()
        if not kept:
            shutil.rmtree(home.path, ignore_errors=True)


def _lines(shown: Json) -> Iterator[str]:
    pack = shown["pack"]
    yield paint("$ treering list", "green")
    yield from views.tree(shown["events"])
    yield ""
    yield paint(f"$ treering recall {shlex.quote(shown['task'])}", "green")
    yield from views.pack_lines(pack)
    yield ""
    yield paint(f"{pack['tokens']:,} of {views.plural(pack['budget'], 'token')}", "dim")
