"""Finds the data folder's service, starts it when there is none and replaces it after an upgrade."""

from __future__ import annotations

import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO

from treering import __version__, portable
from treering.errors import NoReply, TreeringError, Unreachable
from treering.service.base.address import Address, find_address, is_held
from treering.service.base.build import installed_build
from treering.service.base.home import Home, create_data_folder, private_opener, unusable_folder_error
from treering.service.base.server_url import TOKEN_VARIABLE, URL_VARIABLE, Server
from treering.service.client.transport import Json, SingleUseTransport

SILENCE_SECONDS = 90
STOP_SECONDS = 20
LOG_BYTES = 5 * 2**20
_POLL_SECONDS = 0.05


class Observer:
    """Receives progress and warnings while a caller waits for the service. This base class ignores them."""

    def progress(self, text: str) -> None:
        """Reports the state of some long work, and an empty text once it is over."""

    def warn(self, text: str) -> None:
        """Reports something that the user should know, such as a repair."""


class Launcher:
    """Starts, finds and stops the service of one data folder."""

    def __init__(self, home: Home, observer: Observer | None = None) -> None:
        self.home = home
        self._observer = observer or Observer()
        self._build_checked = False

    def url(self) -> str:
        """Returns the URL of a service that is ready to answer, and starts one if need be."""
        return self.server().url

    def server(self) -> Server:
        """Returns the URL and the owner's token of a service that is ready to answer, and starts one if need be."""
        # Only once: a client that outlives an upgrade must not keep replacing the newer service.
        if not self._build_checked:
            self._replace_outdated()
            self._build_checked = True
        try:
            return self._wait_until_ready().server
        finally:
            self._observer.progress("")

    def start(self) -> None:
        """Makes sure that a service of this build runs, without waiting until it is ready."""
        self._replace_outdated()
        self._launch()

    def stop(self) -> Address | None:
        """Ends the service and waits until it has gone. Returns what was running."""
        address = find_address(self.home)
        if address:
            self._terminate(address)
        return address

    def _wait_until_ready(self) -> Address:
        launched = waited = False
        detail = ""
        last_heard = time.monotonic()
        while time.monotonic() - last_heard < SILENCE_SECONDS:
            address = find_address(self.home)
            if address is None:
                if launched:
                    raise self._start_error()
                launched, waited = self._launch(), True
                last_heard = time.monotonic()
                continue
            health = probe(address, "/health", timeout=1)
            if health and is_answering(health):
                if waited:
                    self._relay_notices(address)
                return address
            before, detail = detail, health["detail"] if health else self._progress()
            if health or detail != before:
                last_heard = time.monotonic()
            waited = True
            self._observer.progress(f"Starting the service: {detail}" if detail else "Starting the service")
            time.sleep(2 * _POLL_SECONDS)
        raise TreeringError(
            f"The service has not answered for {SILENCE_SECONDS} s.",
            f"Run `treering stop` and try again; its log is {self.home.log}.",
        )

    def _progress(self) -> str:
        """Returns how far a service that does not answer yet has read its journal, if that takes long."""
        try:
            return self.home.progress.read_text(errors="replace")[:100]
        except OSError:
            return ""

    def _relay_notices(self, address: Address) -> None:
        status = probe(address, "/status", timeout=10) or {}
        for notice in status.get("notices", []):
            self._observer.warn(notice)
        if status.get("status") == "degraded":
            self._observer.warn(status["detail"])

    def _replace_outdated(self) -> None:
        address = find_address(self.home)
        if address is None or not is_outdated(address):
            return
        if not address.detached:
            self._observer.warn(f"`treering serve` (pid {address.pid}) runs another build. Restart it to use this one.")
            return
        with self._launch_lock():
            if find_address(self.home) == address:
                self._observer.warn(f"Treering was updated, so its service is restarting as {__version__}.")
                self._terminate(address)

    def _launch(self) -> bool:
        """Starts the service and waits for its address. False if another client got there first."""
        import subprocess
        import threading

        with self._launch_lock():
            if find_address(self.home):
                return False
            with self._open_log() as log:
                # -P keeps the working folder off the import path.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "treering", "serve", "--detached"],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env=_environment(self.home),
                    start_new_session=True,
                    creationflags=portable.NEW_SESSION,
                )
            reaper = threading.Thread(target=process.wait, daemon=True)
            reaper.start()
            deadline = time.monotonic() + SILENCE_SECONDS
            try:
                while reaper.is_alive() and not find_address(self.home) and time.monotonic() < deadline:
                    reaper.join(_POLL_SECONDS)
            except KeyboardInterrupt:  # it has no address yet, so `stop` could not find it
                process.kill()
                process.wait()
                raise
            return True

    @contextmanager
    def _launch_lock(self) -> Iterator[None]:
        """Lets one client at a time start or replace the service."""
        from filelock import FileLock  # slow to import, and most commands find the service running

        try:
            create_data_folder(self.home)
            with FileLock(self.home.launch_lock, mode=0o600):
                yield
        except OSError as error:
            raise unusable_folder_error(self.home, error) from None

    def _open_log(self) -> IO[bytes]:
        log = self.home.log
        if log.exists() and log.stat().st_size > LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        return open(log, "ab", opener=private_opener)

    def _start_error(self) -> TreeringError:
        try:
            lines = self.home.log.read_bytes()[-8000:].decode(errors="replace").strip().splitlines()
        except OSError:
            lines = []
        errors = [found[1] for line in lines[-1:] if (found := re.search(r"(?:^error:| ERROR) (.*)", line))]
        cause = (
            errors[0] if errors else f"it ended without giving a reason. Its last output was: {lines[-1:] or 'none'}."
        )
        return TreeringError(f"The service could not start: {cause}", f"Its log is {self.home.log}.")

    def _terminate(self, address: Address) -> None:
        with suppress(FileNotFoundError, ProcessLookupError), self.home.address.open() as published:
            # Every acknowledged write is in the journal, so a service that will not leave may be killed.
            for number in (signal.SIGTERM, portable.KILL):
                if not is_held(published):
                    return
                os.kill(address.pid, number)
                deadline = time.monotonic() + STOP_SECONDS
                while is_held(published) and time.monotonic() < deadline:
                    time.sleep(_POLL_SECONDS)


def probe(address: Address, path: str, timeout: float) -> Json | None:
    """Sends one GET to exactly this service, and starts none. Returns None if it does not answer in time."""
    with (
        suppress(Unreachable, NoReply),
        closing(SingleUseTransport(lambda: address.server, timeout=timeout)) as transport,
    ):
        return transport.request("GET", path)
    return None


def is_answering(health: Json) -> bool:
    """Whether the service that gave this reply to `/health` takes requests, as it does while it fetches the model."""
    return bool(health["status"] != "starting" or health.get("answering"))


def is_outdated(address: Address) -> bool:
    """Whether this install should replace that service.

    A later release is left alone, so that two installs do not take turns replacing each other.
    """
    if address.version == __version__:
        return address.build != installed_build()
    return _release(address.version) <= _release(__version__)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _environment(home: Home) -> dict[str, str]:
    """Returns the environment for the service: the caller's, without a team's server and with absolute paths."""
    environment = {name: value for name, value in os.environ.items() if name not in (URL_VARIABLE, TOKEN_VARIABLE)}
    environment["TREERING_HOME"] = str(home.path)
    if paths := environment.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in paths.split(os.pathsep) if path)
    for name in ("TREERING_MODEL", "HF_HOME"):
        if os.path.isdir(environment.get(name, "")):
            environment[name] = os.path.abspath(environment[name])
    return environment
