"""The `setup` command, which connects coding agents, and the `hook` command that it installs."""

from __future__ import annotations

import os
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import closing

from treering.errors import NotFound, TreeringError
from treering.service.base.home import Home
from treering.service.base.server_url import remote_server
from treering.service.cli.arguments import argument, flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.commands.status import remote_state
from treering.service.cli.output import Style, paint
from treering.service.client.launcher import Launcher
from treering.service.client.session import Session
from treering.service.client.transport import Json
from treering.service.hooks import agent_setup
from treering.service.hooks import hook as hooks
from treering.service.hooks.agents import AGENTS, adapter_of
from treering.service.hooks.agents.adapter import Script
from treering.service.hooks.invocation import Invocation

_NAMES = ", ".join(AGENTS)
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
_MODEL_LATER = " It searches by keywords until it has the model; `treering status` shows how far that is."


@command(
    argument("agents", nargs="*", metavar="AGENT", help=f"{_NAMES} (default: all that are installed)"),
    flag("-n", "--dry-run", help="show the changes as a diff, and make none"),
    flag("--remove", help="take Treering out of the agents' settings; its memories stay"),
    flag("--no-start", help="don't start the service"),
    argument(
        "--import",
        dest="import_repositories",
        action=BooleanOptionalAction,
        help="import each repository at the first session in it, and this one now (default: ask at a terminal)",
    ),
    argument(
        "--distiller",
        nargs="?",
        const="",
        metavar="AGENT",
        help="let this agent, or the one that you are logged in to, distil sessions in the background",
    ),
    argument("--no-distiller", dest="distiller", action="store_const", const="off", help="switch that off"),
    argument("--distiller-model", metavar="MODEL", help="the model that it uses (default: the agent's own)"),
)
def setup(context: CommandContext, args: Namespace) -> None:
    """Add Treering's MCP server and hooks to your coding agents.

    Your own settings stay as they are, and each changed file gets a backup beside it. Running it again is safe.
    It offers to import each repository's documents and git history, and saves the answer as `import_repositories`.
    It also offers an agent that you are logged in to as the background distiller, and saves that answer as `llm`.
    """
    from treering.service.cli.commands import setup_distiller  # loads a TOML writer, which `--help` can do without

    agents = _chosen_agents(args.agents, args.remove)
    distiller = setup_distiller.requested(args, agents)
    invocation = None if args.remove else Invocation.current()
    reports = [_set_up(name, invocation, dry_run=args.dry_run) for name in agents]
    result = {"agents": reports, "dry_run": args.dry_run, "remove": args.remove}
    errors = [report["error"] for report in reports if report["error"]]
    lines = [line for report in reports for line in _lines(report, args)] or ["No agent is installed."]
    if not context.terminal.as_json:
        context.terminal.lines(lines)
    is_set_up = len(errors) < len(reports) and not args.remove
    if is_set_up or args.remove or distiller:
        result["distiller"] = setup_distiller.choose(context, args, agents, distiller)
    if is_set_up:
        result |= _start(context, args)
    if errors:
        raise TreeringError(" ".join(errors), "", **result)
    context.reply(result, [])


def _start(context: CommandContext, args: Namespace) -> Json:
    """Settles whether repositories are imported, starts the service, and imports the current one."""
    from treering.service.cli.commands import setup_imports  # loads the importers, which `--help` can do without

    wanted = setup_imports.choose(context, args.import_repositories, dry_run=args.dry_run)
    is_ready = not (args.dry_run or args.no_start) and _warm_up(context)
    imported = setup_imports.import_current(context) if wanted and is_ready else None
    if not context.terminal.as_json:
        context.terminal.lines(setup_imports.lines(imported))
    if wanted and not imported:
        context.terminal.hint(f"Each repository {'would be' if args.dry_run else 'is'} imported at its first session.")
    elif not wanted and args.import_repositories is None:
        context.terminal.hint("To start from what a repository already knows, run `treering import .` in it.")
    return {"import_repositories": wanted, "imported": imported}


@command(argument("agent", metavar="AGENT", help=_NAMES))
def hook(context: CommandContext, args: Namespace) -> None:
    """Answer one of an agent's hooks, given as JSON on stdin. `treering setup` installs it.

    It always exits 0, within two seconds, and neither injects nor captures while TREERING_NO_HOOKS is set.
    """
    hooks.run(args.agent, context.named_project)


def _chosen_agents(named: list[str], removing: bool) -> list[str]:
    names = list(dict.fromkeys(name.lower() for name in named))
    if unknown := [name for name in names if name not in AGENTS]:
        raise UsageError(f"There is no agent {unknown[0][:80]!r}.", f"Choose from {_NAMES}.")
    names = names or [name for name in AGENTS if agent_setup.is_installed(name)]
    if not names and not removing:
        raise NotFound("No coding agent was found.", f"Name one to set it up anyway: {_NAMES}.")
    return names


def _set_up(name: str, invocation: Invocation | None, *, dry_run: bool) -> Json:
    files: list[Json] = []
    try:
        for change in agent_setup.changes(name, invocation):
            backup = None if dry_run else change.apply()
            details = {"diff": change.diff} if dry_run else {"backup": backup and str(backup)}
            files.append({"path": str(change.path), "action": change.action} | details)
        if files and not (invocation or dry_run):
            agent_setup.remove_empty_folders(name)
    except TreeringError as error:
        return {"agent": name, "files": files, "next": None, "error": str(error)}
    return {"agent": name, "files": files, "next": adapter_of(name).next_step if invocation else None, "error": None}


def _lines(report: Json, args: Namespace) -> Iterator[str]:
    if report["error"]:
        state = paint("failed", "red")
    elif not report["files"]:
        state = "nothing to remove" if args.remove else "already set up"
    elif args.dry_run:
        state = "would change"
    else:
        state = paint("removed" if args.remove else "set up", "green")
    yield f"{paint(adapter_of(report['agent']).title, 'bold')}: {state}"
    scripts = {str(entry.path) for entry in adapter_of(report["agent"]).entries() if isinstance(entry, Script)}
    if plugin := [file for file in report["files"] if file["path"] in scripts]:
        action = plugin[0]["action"] if len({file["action"] for file in plugin}) == 1 else "update"
        place = os.path.commonpath([file["path"] for file in plugin])
        what = place if len(plugin) == 1 else f"{len(plugin)} files of our plugin in {place}"
        yield f"  would {action} {what}" if args.dry_run else f"  {action}d {what}"
    for file in (file for file in report["files"] if file not in plugin):
        if args.dry_run:
            yield from (paint(line, _DIFF_STYLES.get(line[:1], "dim")) for line in file["diff"].splitlines())
        else:
            yield f"  {file['action']}d {file['path']}" + (f" (backup: {file['backup']})" if file["backup"] else "")
    if report["next"]:
        yield f"  {paint('Next:', 'yellow')} {report['next']}"


def _warm_up(context: CommandContext) -> bool:
    """Starts the service, or tries a team's server. The first start begins the model's download."""
    try:
        if server := remote_server():
            state = remote_state(server)
            if state["status"] == "ok":
                context.terminal.hint(f"{server.url} is ready. Start your agents with the same two variables set.")
            else:
                context.terminal.warn(state["detail"] or f"{server.url} is {state['status']}.")
            return bool(state["status"] in ("ok", "degraded"))
        with closing(Session(Launcher(Home(), context.terminal).url())) as session:
            is_complete = session.get("/health")["status"] != "starting"
    except TreeringError as error:
        context.terminal.warn(str(error))
        return False
    context.terminal.hint("The service is ready." + ("" if is_complete else _MODEL_LATER))
    return True
