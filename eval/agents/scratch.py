"""A scratch home folder in which one real agent runs, with none of this machine's settings or keys."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from treering.eval.agents.mock_model import MockModel, mock_model
from treering.eval.agents.programs import PROGRAMS, URL
from treering.service.client.transport import Json
from treering.service.hooks.installed_commands import read_settings

Checks = Iterator[tuple[str, bool]]
"""What was checked, and whether it held."""

_SECONDS = 600


@dataclass
class Scratch:
    """The folder, with a repository in it, and the mock that the agent is pointed at."""

    agent: str
    home: Path
    model: MockModel
    environment: dict[str, str]
    folder: str = "shop"
    """Where programs run, in the home folder. It names the project."""

    @property
    def data(self) -> Path:
        """Treering's data folder."""
        return self.home / "data"

    def run(self, *words: str) -> subprocess.CompletedProcess[str]:
        """Runs a program in `folder`."""
        return subprocess.run(
            words,
            env=self.environment,
            cwd=self.home / self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_SECONDS,
        )

    def treering(self, *words: str, may_fail: bool = False) -> str:
        """Runs a command of Treering's, and returns its output."""
        ran = self.run(sys.executable, "-P", "-m", "treering", *words)
        if ran.returncode and not may_fail:
            raise RuntimeError(f"`treering {' '.join(words)}` failed: {ran.stderr}")
        return ran.stdout

    def add_settings(self, name: str, settings: Json) -> None:
        """Adds top-level keys to a JSON or TOML file in the home folder."""
        file = self.home / name
        merged = (read_settings(file) or {}) | json.loads(json.dumps(settings).replace(URL, self.model.url))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(tomlkit.dumps(merged) if file.suffix == ".toml" else json.dumps(merged, indent=2))


@contextmanager
def scratch_home(agent: str, path: str) -> Iterator[Scratch]:
    """Makes the folder for an agent that is on the PATH `path`, and stops its service at the end."""
    with tempfile.TemporaryDirectory(prefix="treering-agent-") as folder, mock_model() as model:
        home, program = Path(folder).resolve(), PROGRAMS[agent]
        cache = os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface")
        environment = {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8", "TMPDIR": str(home / "tmp")}
        environment |= {"HF_HOME": cache, "TREERING_HOME": str(home / "data")}
        environment |= {name: value.replace(URL, model.url) for name, value in program.variables.items()}
        scratch = Scratch(agent, home, model, environment)
        for name, settings in program.settings.items():
            scratch.add_settings(name, settings)
        (home / scratch.folder).mkdir()
        (home / "tmp").mkdir()
        scratch.run("git", "init")
        try:
            yield scratch
        finally:
            scratch.treering("stop")
