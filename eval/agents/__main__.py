"""Installs the real agents from npm, and runs each in a scratch home folder against a mock model."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from treering.eval.agents import distiller, openclaw, session
from treering.eval.agents.programs import PROGRAMS
from treering.eval.agents.scratch import Checks, Scratch, scratch_home
from treering.service.hooks.agent_logins import DISTILLERS

# Each with the agents that it is for.
_TRIALS: dict[str, tuple[Callable[[Scratch], Checks], Collection[str]]] = {
    "setup": (session.try_setup, PROGRAMS.keys() - {"openclaw"}),
    "gateway": (openclaw.try_gateway, ("openclaw",)),
    "plugin": (session.try_plugin, ("claude",)),
    "plugin-beside-setup": (session.try_plugin_beside_setup, ("claude",)),
    "distiller": (distiller.try_distiller, DISTILLERS),
}


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(prog="python -m treering.eval.agents", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"{', '.join(PROGRAMS)} (default: all)")
    parser.add_argument("--folder", type=Path, required=True, help="has Node in node/, and gets the programs")
    parser.add_argument("--only", choices=_TRIALS, help="run only this trial")
    args = parser.parse_args()
    if unknown := set(args.agents) - PROGRAMS.keys():
        parser.error(f"there is no agent {unknown.pop()}")
    agents, programs = args.agents or list(PROGRAMS), args.folder.resolve() / "programs"
    # Not this machine's PATH, which may have its own agents and `treering`.
    path = os.pathsep.join([str(programs.with_name("node") / "bin"), str(programs / "node_modules/.bin"), os.defpath])
    install = ["npm", "install", "--prefix", str(programs), "--save-exact", "--no-audit", "--no-fund"]
    subprocess.run(install + [PROGRAMS[each].package for each in agents], env=os.environ | {"PATH": path}, check=True)
    failures = 0
    for agent in agents:
        for name, (trial, tried) in _TRIALS.items():
            if agent in tried and args.only in (None, name):
                print(f"{PROGRAMS[agent].package}: {name}", flush=True)
                with scratch_home(agent, path) as scratch:
                    for check, passed in trial(scratch):
                        print(f"  {'ok  ' if passed else 'FAIL'}  {check}", flush=True)
                        failures += not passed
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
