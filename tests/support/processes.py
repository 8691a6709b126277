"""The real command and the real service, as processes, each on a data folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from support.forked_service import ForkedService
from treering.service.base.address import find_address
from treering.service.base.home import Home, create_data_folder

# Only a hung test waits this long; the first start may have to download the model.
PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str


@dataclass(frozen=True)
class Cli:
    """`treering`, as typed in the folder `cwd`."""

    home: Path
    cwd: Path
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def env(self):
        return os.environ | {"TREERING_HOME": str(self.home)} | self.variables

    @property
    def address(self):
        """Where the service listens, or None if there is none."""
        return find_address(Home(self.home))

    def inside(self, folder):
        return replace(self, cwd=folder)

    def using(self, **variables):
        return replace(self, variables=self.variables | {name: str(value) for name, value in variables.items()})

    def start(self, *words, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "treering", *map(str, words)], cwd=self.cwd, env=self.env, **streams
        )

    def run(self, *words, stdin=b""):
        with self.start(*words, stdin=subprocess.PIPE) as process:
            try:
                out, err = process.communicate(stdin, PATIENCE_SECONDS)
            finally:
                process.kill()
        result = Result(process.returncode, out.decode(), err.decode())
        assert "Traceback" not in result.err and "error: Unexpected" not in result.err, result.err
        return result

    def text(self, *words, stdin=b""):
        """The stdout of a command that must succeed."""
        result = self.run(*words, stdin=stdin)
        assert result.code == 0, result.err
        return result.out

    def json(self, *words, stdin=b""):
        return json.loads(self.text("--json", *words, stdin=stdin))

    def with_service(self):
        """Starts the service as a command would, but forked, which is far quicker. Returns this command line."""
        create_data_folder(home := Home(self.home))
        service = ForkedService(["--detached"], self.env, home.log)
        wait_until(lambda: self.address or service.poll() is not None)
        return self

    def kill_service(self):
        """As `kill -9` does."""
        os.kill(self.address.pid, signal.SIGKILL)
        wait_until(lambda: self.address is None)


@contextmanager
def command_line(folder):
    """A command line with a new data folder under `folder`. Its service, if one was started, is killed at the end.

    A clean stop takes seconds, for files that nobody will read.
    """
    (folder / "work").mkdir(parents=True)
    cli = Cli(folder / "data", folder / "work")
    try:
        yield cli
    finally:
        with suppress(ProcessLookupError):
            if cli.address:
                cli.kill_service()


def wait_until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *map(str, words)], cwd=folder, check=True, capture_output=True)


def repository(folder):
    folder.mkdir(parents=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "--message", "Start")
    return folder
