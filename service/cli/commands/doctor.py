"""The `doctor` command, which prints what the admin feature's checks find and repair."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing

from treering.service.base.address import Address, find_address
from treering.service.base.home import Home
from treering.service.base.server_url import remote_url, require_local
from treering.service.cli.arguments import flag
from treering.service.cli.command import CommandContext, UsageError, command
from treering.service.cli.output import Style, paint
from treering.service.cli.views import plural
from treering.service.client.launcher import Launcher
from treering.service.client.transport import Json, Transport
from treering.service.hooks.agents import AGENTS

_STYLES: dict[str, Style] = {"ok": "green", "note": "yellow", "repaired": "cyan", "problem": "red", "skipped": "dim"}
_ANSWER_SECONDS = 3600
_INDENT = " " * 22


@command(
    flag("--check", "--dry-run", "-n", help="change nothing, and say what would be done"),
    flag("--fix", "--repair", help="also make the repairs that give something up, such as a damaged record"),
    flag("--agents", help="check only the agents, which works with a team's server too"),
)
def doctor(context: CommandContext, args: Namespace) -> None:
    """Check the store and your agents, whether or not the service runs, and make the repairs that lose nothing.

    It checks the settings, permissions, free space, journal, edges, graph, vectors, model and side files.
    Then it runs the hook and the MCP server in each agent's settings, which stores nothing.
    --fix keeps what it replaces, and lists what is lost. The exit code is 1 while a problem remains.
    """
    if args.check and args.fix:
        raise UsageError("--check changes nothing, so it does not go with --fix.", "Give one of them.")
    home = Home()
    findings = [] if args.agents else _check_store(context, home, args)
    is_sound = all(finding["status"] != "problem" for finding in findings)
    findings += _check_agents(context, may_start=is_sound and not args.check)
    problems, repaired = (sum(each["status"] == status for each in findings) for status in ("problem", "repaired"))
    report = {"ok": not problems, "home": str(home.path), "problems": problems, "repaired": repaired}
    context.reply(report | {"findings": findings}, [*_lines(findings), "", _verdict(findings, problems, repaired)])
    if problems:
        sys.exit(1)


def _check_store(context: CommandContext, home: Home, args: Namespace) -> list[Json]:
    require_local("`treering doctor` without --agents")
    from treering.service.features.admin import doctor

    launcher = Launcher(home, context.terminal)
    service = doctor.ServiceControl(launcher.server, launcher.stop, _examine)
    found = doctor.doctor(
        home, "check" if args.check else "fix" if args.fix else "repair", service, context.terminal.progress
    )
    return [finding.model_dump() for finding in found]


def _check_agents(context: CommandContext, *, may_start: bool) -> list[Json]:
    from treering.service.hooks import agent_check, agent_setup

    def start_service() -> bool:
        if may_start and not remote_url():
            Launcher(Home(), context.terminal).url()
        return bool(remote_url() or find_address(Home()))

    installed = filter(agent_setup.is_installed, AGENTS)
    return [agent_check.check_agent(agent, context.project, start_service) for agent in installed]


def _examine(address: Address, mode: str) -> Json:
    with closing(Transport(lambda: address.server, timeout=_ANSWER_SECONDS)) as transport:
        return transport.request("POST", "/doctor", body={"mode": mode})


def _lines(findings: list[Json]) -> Iterator[str]:
    for finding in findings:
        status = paint(finding["status"].ljust(9), _STYLES[finding["status"]])
        yield f"{status}{finding['check']:<13}{finding['detail']}"
        yield from (f"{_INDENT}- {line}" for line in finding["lost"])
        if finding["fix"]:
            yield _INDENT + paint(finding["fix"], "bold")


def _verdict(findings: list[Json], problems: int, repaired: int) -> str:
    done = f"Made {plural(repaired, 'repair')}. " if repaired else ""
    done += "What was lost is listed above. " if any(finding["lost"] for finding in findings) else ""
    sound = "The store is sound." if any(finding["check"] != "agents" for finding in findings) else "No problem."
    if not findings:
        sound = "No coding agent was found, so nothing was checked."
    return done + (f"{plural(problems, 'problem remains', 'problems remain')}." if problems else sound)
