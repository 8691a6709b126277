"""The service process: takes the data folder's lock, listens on the loopback and serves until told to stop."""

from __future__ import annotations

import errno
import fcntl
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NoReturn

from treering import __version__
from treering.errors import Conflict, InvalidInput, TreeringError
from treering.service.client.address import HOST, Address, find, installed_build, prepare, publish, unusable
from treering.service.home import Home

log = logging.getLogger("treering")

KEEP_ALIVE_SECONDS = 3600
DRAIN_SECONDS = 10
_LOCK_WAIT_SECONDS = 5
_WATCH_SECONDS = 2
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def serve(
    home: Home, port: int = 0, *, detached: bool = False, announce: Callable[[Address], None] = lambda address: None
) -> None:
    """Runs in the foreground until a signal ends it. Port 0 takes any free port; `announce` is told which."""
    os.umask(0o077)
    _log_to_stderr()
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is respected
            signal.signal(number, _interrupt)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            prepare(home)
            lock = stack.enter_context(home.lock.open("a"))
            _acquire(lock, home)
            listener = stack.enter_context(_listen(port))
            address = Address(os.getpid(), listener.getsockname()[1], __version__, installed_build(), detached)
            stack.callback(_Presence(home, address, lock).withdraw)
        except OSError as error:
            raise unusable(home, error) from None
        log.info("Treering %s serves %s at %s (pid %d)", __version__, home.path, address.url, address.pid)
        announce(address)
        _run(home, listener)
    log.info("Stopped")


def _run(home: Home, listener: socket.socket) -> None:
    # The matrices are small, and BLAS threads that spin between them would take the encoder's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A question gives up the interpreter at many short native calls, and must not wait long for it during an import.
    sys.setswitchinterval(0.0002)
    # These take seconds to import. Clients already have the address, and their connections queue meanwhile.
    import uvicorn

    from treering.service.core import Treering
    from treering.service.http.app import create_app

    core = Treering(home)
    try:
        core.start()
        threading.Thread(target=_freeze_once, args=(core.ready,), daemon=True).start()
        config = uvicorn.Config(
            create_app(core),
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        uvicorn.Server(config).run(sockets=[listener])
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        core.close()


def _freeze_once(ready: threading.Event) -> None:
    """Otherwise every full collection would walk the whole store, in the middle of some request."""
    ready.wait()
    gc.freeze()


def _acquire(lock: IO[str], home: Home) -> None:
    """Waits briefly for a holder without an address, which is just starting or just leaving."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        if holder := find(home):
            raise Conflict(
                f"{home.path} is already served by pid {holder.pid} on port {holder.port}.",
                "Use that service, or end it with `treering stop`.",
                pid=holder.pid,
                port=holder.port,
            )
        if time.monotonic() > deadline:
            raise Conflict(f"Another process holds {home.lock}.", "End it, or set TREERING_HOME to another folder.")
        time.sleep(0.05)


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InvalidInput(f"{port} is not a port.", "Give one from 1 to 65535, or 0 for any free port.")
    try:
        listener = socket.create_server((HOST, port), backlog=2048)
    except OSError as error:
        fix = "Choose another with --port, or --port 0 for any free one."
        if error.errno == errno.EADDRINUSE:
            raise Conflict(f"Port {port} is already in use.", fix) from None
        raise TreeringError(f"Port {port} cannot be opened: {error.strerror}.", fix) from None
    # Accepted sockets inherit this. Without it, a reply's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Presence:
    """Keeps the address published, and ends the service if its data folder is deleted under it."""

    def __init__(self, home: Home, address: Address, lock: IO[str]) -> None:
        self._home = home
        self._address = address
        self._lock = lock
        self._published = publish(home, address)
        self._over = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="presence", daemon=True)
        self._watcher.start()

    def withdraw(self) -> None:
        self._over.set()
        self._watcher.join()
        if _is_at(self._published, self._home.address):
            with suppress(OSError):
                self._home.address.unlink()
        # Clients take the release of the address to mean that the folder is free.
        self._lock.close()
        self._published.close()

    def _watch(self) -> None:
        while not self._over.wait(_WATCH_SECONDS):
            if not _is_at(self._lock, self._home.lock):
                log.warning("%s was deleted or moved, so the service is stopping", self._home.lock)
                os.kill(os.getpid(), signal.SIGTERM)
                return
            if not _is_at(self._published, self._home.address):
                with suppress(OSError):
                    lost, self._published = self._published, publish(self._home, self._address)
                    lost.close()


def _is_at(file: IO[str], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except OSError:
        return False


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _log_to_stderr() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    log.setLevel(logging.INFO)
