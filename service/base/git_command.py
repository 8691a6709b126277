"""Runs git without the network, and without any program that the repository's settings name."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

from treering.errors import NotFound

# The other GIT_ variables, such as the GIT_DIR that a git hook is given, would point at another repository.
_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")
_VARIABLES = {
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops the fetch in versions that do not know the variable above
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}


def run_git(
    folder: Path, arguments: list[str], stdin: str = "", deadline: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Runs git in a folder. Raises `TimeoutError` once `time.monotonic` passes `deadline`."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_KEPT_VARIABLES)}
    command = ["git", "--no-pager", "-C", str(folder), "-c", "core.fsmonitor=", *arguments]
    left = None if deadline is None else max(deadline - time.monotonic(), 0)
    try:
        return subprocess.run(
            command, input=stdin.encode(), capture_output=True, env=kept | _VARIABLES, check=False, timeout=left
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError("git did not answer in time") from None
    except OSError as error:
        raise NotFound(f"Git cannot be run: {error.strerror}.", "Install it to import a history.") from None
