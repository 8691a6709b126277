"""A small tmpfs that a scenario may fill. It is mounted in a private namespace, so the scenario runs in a child."""

from __future__ import annotations

import errno
import json
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from treering.errors import TreeringError
from treering.eval.stress.scenario import Findings

# Only the namespace's root may mount, and PostgreSQL refuses to run as root.
_MOUNT = 'mount -t tmpfs -o size={}m treering "$0" && exec unshare --map-user=1 --map-group=1 "$@"'


def run_module(mount_point: Path, megabytes: int, module: str, *arguments: object) -> Findings | None:
    """Hands the arguments to a module that calls `report`, and returns its findings, or None if no tmpfs mounts."""
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT.format(megabytes), str(mount_point)]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        return None
    command = [*mounted, sys.executable, "-P", "-m", module]
    child = subprocess.run(command, input=pickle.dumps(arguments), capture_output=True)
    if child.returncode:
        raise TreeringError(child.stderr.decode(errors="replace").strip()[-1000:])
    return Findings(**json.loads(child.stdout))


def report(scenario: Callable[..., Findings]) -> None:
    """Runs the scenario in the child, and prints its findings for the parent."""
    arguments: tuple[Any, ...] = pickle.load(sys.stdin.buffer)
    try:
        print(json.dumps(asdict(scenario(*arguments))))
    except TreeringError as error:
        sys.exit(error.cause)


def fill(filler: Path) -> None:
    """Lets a file grow until its disk is full."""
    try:
        with filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
