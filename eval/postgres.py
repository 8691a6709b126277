"""A real PostgreSQL with pgvector in a scratch folder, on the loopback, for the tests and the measurements."""

from __future__ import annotations

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from treering.errors import TreeringError
from treering.service.base.home import Home

VARIABLE = "TREERING_TEST_POSTGRES"
_START_SECONDS = 120


def find_binaries(named: str | None = None) -> Path:
    """Returns the folder of `postgres` and `initdb`: the one named, that of `make postgres`, or the system's."""
    on_path = shutil.which("postgres")
    usual = [Path(sys.prefix, "postgres", "bin"), *([Path(on_path).resolve().parent] if on_path else [])]
    for folder in [Path(named)] if named else [*usual, *Path("/usr/lib/postgresql").glob("*/bin")]:
        if (folder / "initdb").exists() and (folder / "pg_config").exists():
            shared = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True).strip()
            if Path(shared, "extension", "vector.control").exists():
                return folder.absolute()
    raise TreeringError(
        "No PostgreSQL with pgvector was found.", f"Run `make postgres`, or set {VARIABLE} to the folder of `initdb`."
    )


class Cluster:
    """A PostgreSQL server on a free port. Unless `synced` is off it has the default settings."""

    def __init__(self, binaries: Path, folder: Path, replica_of: Cluster | None = None, *, synced: bool = True) -> None:
        self._settings = [] if synced else ["-c", "fsync=off"]
        self.password: str = replica_of.password if replica_of else secrets.token_hex(12)
        self.binaries, self._folder = binaries, folder
        self._process: subprocess.Popen[Any] | None = None
        self._process_options: dict[str, Any] = {"cwd": folder, "stdin": subprocess.DEVNULL}
        if os.getuid() == 0:
            self._give_up_root()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        (folder / "password").write_text(self.password)
        (folder / "password").chmod(0o644)
        options = ["-U", "treering", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C", "-N"]
        if replica_of:
            options = ["-d", replica_of.url("postgres"), "--write-recovery-conf", "--checkpoint=fast", "-N"]
        program = "pg_basebackup" if replica_of else "initdb"
        made = self._run(self.binaries / program, "-D", "data", *options)
        if made.returncode:
            raise TreeringError(f"{program} failed: {made.stderr.decode(errors='replace').strip()}")

    def url(self, database: str) -> str:
        """Returns the URL of one of the server's databases."""
        return f"postgresql://treering:{self.password}@127.0.0.1:{self._port}/{database}"

    def new_database(self) -> str:
        """Creates an empty database and returns its URL."""
        import psycopg

        name = f"store_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def adopt(self, home: Path) -> str:
        """Points a data folder at a new database, unless it has one, and returns the URL."""
        config = Home(home).config
        home.mkdir(parents=True, exist_ok=True)
        text = config.read_text() if config.exists() else ""
        if not (url := tomllib.loads(text).get("database_url")):
            config.write_text(f'database_url = "{(url := self.new_database())}"\n{text}')
        return str(url)

    def start(self) -> None:
        """Starts the server and waits until it accepts connections."""
        address = ["-h", "127.0.0.1", "-p", str(self._port)]
        with (self._folder / "log").open("ab") as log:
            command = [str(self.binaries / "postgres"), "-D", "data", "-k", "", *address, *self._settings]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._process_options)
        deadline = time.monotonic() + _START_SECONDS
        while self._run(self.binaries / "pg_isready", "-q", "-U", "treering", *address).returncode:
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise TreeringError(f"PostgreSQL did not start: {(self._folder / 'log').read_text()[-500:].strip()}")
            time.sleep(0.05)

    def crash(self) -> None:
        """Ends every process at once, with no checkpoint, so the next start recovers from the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    def _run(self, *command: str | Path) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(command, capture_output=True, **self._process_options)

    def _give_up_root(self) -> None:
        """Runs the server as `nobody`, since it refuses root, and copies the programs if `nobody` cannot reach them."""
        nobody = pwd.getpwnam("nobody")
        os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
        self._process_options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        if self._run("test", "-x", self.binaries / "postgres").returncode:
            copy = shutil.copytree(self.binaries.parent, self._folder / "programs", symlinks=True)
            self.binaries = copy / self.binaries.name


@contextmanager
def scratch_cluster(
    binaries: Path | None = None, replica_of: Cluster | None = None, *, synced: bool = True
) -> Iterator[Cluster]:
    """Runs a server in /var/tmp, because /tmp may lie in memory, where a durable write costs nothing."""
    binaries = binaries or find_binaries(os.environ.get(VARIABLE))
    parent = "/var/tmp" if os.access("/var/tmp", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="treering-postgres-", dir=parent) as folder:
        cluster = Cluster(binaries, Path(folder), replica_of, synced=synced)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.crash()
